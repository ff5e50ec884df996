"""One night's watch: has new labels judged, checks the alarms, and decides whether to retrain."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from skerry import sql
from skerry.model.alarms import MIN_DRIFT_ROWS, Cusums, Profile, tolerated
from skerry.model.cells import SLACK
from skerry.model.metrics import Coverage
from skerry.model.predictor import Model
from skerry.model.tracking import joint_misses, tally
from skerry.saving import load_folder
from skerry.storage import registry, tables
from skerry.storage.registry import Version
from skerry.storage.workspace import Step, Workspace, set_state, state
from skerry.tasks.calibrate import local_compute
from skerry.tasks.judge import SAMPLE_CELLS, judge, live_coverage, track
from skerry.tasks.split import Split, chosen_rows


@dataclass(frozen=True)
class Signal:
    signal: str  # 'coverage', 'age', or 'feature:' and a name
    statistic: float
    threshold: float
    alarm: bool
    action: str = "none"


@dataclass(frozen=True)
class Watch:
    outcomes: int
    live: tuple[float, Coverage] | None  # a level, and its headline over the window
    signals: tuple[Signal, ...]
    retrain: str | None  # why, if a retraining is due


def monitor(workspace: Workspace, now: datetime) -> Watch:
    """All in one step, so that a label steers the tracker and the alarms exactly once."""
    champion = registry.champion(workspace)
    saved = load_folder(workspace.model_folder(champion.model_version))
    with workspace.step("monitor", now) as step:
        since, signals, live = state(step.db, "monitored", 0), [], None
        if outcomes := judge(workspace, step, since):
            if workspace.settings.tracking:
                track(workspace, step, saved["model"].calibration)
            signals += _coverage_signal(workspace, step, champion, saved["model"])
            live = live_coverage(workspace, step, champion.model_version)
        signals += _feature_signals(workspace, step, champion, saved["profiles"], since)
        signals, reason = _decide(workspace, step, champion, signals)
        stamp = {"checked_at": now, "model_version": champion.model_version, "seq": step.seq}
        step.append("drift", [pa.Table.from_pylist([asdict(s) | stamp for s in signals], tables.SCHEMAS["drift"])])
        set_state(step.db, "monitored", step.seq)
    return Watch(outcomes, live, tuple(signals), reason)


def _coverage_signal(workspace: Workspace, step: Step, champion: Version, model: Model) -> list[Signal]:
    """Tracking hides decay, so the alarm counts the misses that the champion's untracked threshold would have had."""
    level, calibration = workspace.settings.level[0], model.calibration
    sql.run(step.db, "monitor.choose_fresh", made=champion.seq, most=20_000)
    rows = chosen_rows(workspace, step.db, Split(**state(step.db, "split")))
    thresholds = calibration.thresholds(level)[0][calibration.lines(rows.segments, len(rows))]
    depths = model.predictor.depths(rows.table, rows.y, local_compute(workspace))
    if (found := joint_misses(tally(depths > thresholds + SLACK, ~np.isnan(depths)), calibration, level)) is None:
        return []
    units = champion.n_calibration if calibration.groups is None else len(np.unique(calibration.groups))
    misses, labels = float(found["misses"].sum()), int(found["labels"].sum())
    cusums = Cusums(**state(step.db, "cusums")).after(misses, labels, tolerated(level, units))
    set_state(step.db, "cusums", asdict(cusums))
    return [Signal("coverage", cusums.statistic, 1.0, cusums.statistic >= 1)]


def _feature_signals(
    workspace: Workspace, step: Step, champion: Version, profiles: tuple[Profile, ...], since: int
) -> list[Signal]:
    most = max(2000, SAMPLE_CELLS // len(workspace.schema.features))
    newest = sql.select(
        step.db, "monitor.newest_records", made=champion.seq, since=since, least=MIN_DRIFT_ROWS, most=most
    )
    table = workspace.schema.feature_frame(newest.to_arrow_table())
    if len(table) < MIN_DRIFT_ROWS:
        return []
    distances = {profile.feature.name: profile.distance(table[profile.feature.name]) for profile in profiles}
    return [Signal(f"feature:{name}", far, limit, far > limit) for name, (far, limit) in distances.items()]


def _decide(
    workspace: Workspace, step: Step, champion: Version, signals: list[Signal]
) -> tuple[list[Signal], str | None]:
    """Give each alarm its action. A retraining stays due until one has been done."""
    settings = workspace.settings
    attempt = [version for version in registry.versions(step.db) if version.trained_at == version.created_at][-1]
    earliest = min(step.now, datetime.fromisoformat(state(step.db, "earliest_night", step.now.isoformat())))
    set_state(step.db, "earliest_night", earliest.isoformat())

    def days_since(version: Version) -> float:
        """In a backfill, a model made after these nights is as old as the backfill."""
        return (step.now - (version.trained_at if version.trained_at <= step.now else earliest)) / timedelta(days=1)

    age = days_since(champion)
    # Nights are never exactly a day apart, and a model ends its training after its night began.
    slack = min(0.25, settings.retrain_days / 4)
    if signals or age + slack >= settings.retrain_days:
        signals = [*signals, Signal("age", age, settings.retrain_days, age + slack >= settings.retrain_days)]
    if champion.pinned:
        action = "pinned"
    elif not sql.one(step.db, "monitor.has_labels_since", since=attempt.seq)[0]:
        action = "no new labels"
    elif days_since(attempt) < settings.cooldown_days - slack:
        action = "cooldown"
    else:
        action = "retrain"
    # A season differs from the whole year however often the model is retrained, so a feature gets one go.
    answered = set(state(step.db, "answered_features", []))
    answered -= {signal.signal for signal in signals if signal.statistic < signal.threshold / 2}
    actions = dict.fromkeys(answered, "already retrained")
    if action == "retrain" and days_since(attempt) + slack < settings.retrain_days:
        actions["age"] = "cooldown"  # a champion that beats its challengers stays old, and is challenged no more often
    signals = [replace(s, action=actions.get(s.signal, action)) if s.alarm else s for s in signals]
    causes = [signal.signal for signal in signals if signal.action == "retrain"]
    answered |= {cause for cause in causes if cause.startswith("feature:")}
    set_state(step.db, "answered_features", sorted(answered))
    reason = ", ".join(causes[:4]) or (state(step.db, "retrain_due") if action == "retrain" else None)
    set_state(step.db, "retrain_due", reason)
    return signals, reason


def retrain_due(workspace: Workspace) -> str | None:
    with workspace.store() as db:
        reason: str | None = state(db, "retrain_due")
    return reason
