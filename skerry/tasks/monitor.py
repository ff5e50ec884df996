"""One night's watch: judges new labels, tracks the threshold, checks for drift and decides on retraining."""

import glob
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry import sql
from skerry.model.alarms import MIN_DRIFT_ROWS, Cusums, Profile, tolerated
from skerry.model.features import category
from skerry.model.metrics import Coverage
from skerry.model.predictor import Model
from skerry.saving import load_folder
from skerry.storage import registry, tables
from skerry.storage.registry import Version
from skerry.storage.workspace import Step, Workspace, set_state, state
from skerry.tasks.calibrate import local_compute
from skerry.tasks.evaluate import publish_coverage, strata
from skerry.tasks.score import OUTPUTS, load_tracker
from skerry.tasks.split import Split, chosen_rows

WINDOW = timedelta(days=30)
SAMPLE_CELLS = 1_000_000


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
    live: Coverage | None  # joint, at the monitored level, over the window
    signals: tuple[Signal, ...]
    retrain: str | None  # why, if a retraining is due


def monitor(workspace: Workspace, now: datetime) -> Watch:
    """All in one step, so that a label steers the tracker and the alarms exactly once."""
    champion = registry.champion(workspace)
    saved = load_folder(workspace.model_folder(champion.model_version))
    with workspace.step("monitor", now) as step:
        since, signals, live = state(step.db, "monitored", 0), [], None
        if outcomes := _judge(workspace, step, since):
            _track(workspace, step)
            signals += _coverage_signal(workspace, step, champion, saved["model"])
            live = _live_coverage(workspace, step, champion)
        signals += _feature_signals(workspace, step, champion, saved["profiles"], since)
        signals, reason = _decide(workspace, step, champion, signals)
        stamp = {"checked_at": now, "model_version": champion.model_version, "seq": step.seq}
        step.append("drift", [pa.Table.from_pylist([asdict(s) | stamp for s in signals], tables.SCHEMAS["drift"])])
        set_state(step.db, "monitored", step.seq)
    return Watch(outcomes, live, tuple(signals), reason)


def _judge(workspace: Workspace, step: Step, since: int) -> int:
    (batches,) = sql.one(step.db, "monitor.due", since=since, targets=workspace.schema.target_names)
    if not batches:
        return 0
    files = {
        name: [
            glob.escape(str(path))
            for batch in batches
            for path in (workspace.tables / name).glob(f"{batch:07d}-*.parquet")
        ]
        for name in OUTPUTS
    }
    return step.append(
        "outcomes",
        sql.select(step.db, "monitor.judge", seq=step.seq, now=step.now, **files).to_arrow_reader(250_000),
    )


def _track(workspace: Workspace, step: Step) -> None:
    settings, tracker = workspace.settings, load_tracker(workspace, step.db)
    joint, targets = settings.calibration != "marginal", len(workspace.schema.targets)
    counts = sql.select(step.db, "monitor.completed", joint=joint, targets=targets, seq=step.seq).df()
    if not settings.tracking:
        return
    for level, rows in counts.groupby("level"):
        sums = rows.groupby(rows["segment"].map(category))[["misses", "labels"]].sum()
        tracker = tracker.after(
            level,
            sums["misses"].to_numpy(),
            sums["labels"].to_numpy(),
            sums.index if settings.segment else None,
        )
    set_state(step.db, "tracker", [[*key, offset] for key, offset in tracker.offsets.items()])


def _coverage_signal(workspace: Workspace, step: Step, champion: Version, model: Model) -> list[Signal]:
    """Tracking hides decay, so the alarm counts the misses that the champion's untracked threshold would have had."""
    level, calibration = workspace.settings.level[0], model.calibration
    sql.run(step.db, "monitor.choose_completed", level=level, version=champion.model_version, most=20_000)
    rows = chosen_rows(workspace, step.db, Split(**state(step.db, "split")))
    if not len(rows):
        return []
    thresholds = calibration.thresholds(level)[0][calibration.lines(rows.segments, len(rows))]
    missed = model.predictor.depths(rows.table, rows.y, local_compute(workspace)) > thresholds + 1e-4
    misses = missed.mean(1).sum() if calibration.method == "marginal" else missed.any(1).sum()
    units = champion.n_calibration if calibration.groups is None else len(np.unique(calibration.groups))
    cusums = Cusums(**state(step.db, "cusums")).after(float(misses), len(rows), tolerated(level, units))
    set_state(step.db, "cusums", asdict(cusums))
    return [Signal("coverage", cusums.statistic, 1.0, cusums.statistic >= 1)]


def _live_coverage(workspace: Workspace, step: Step, champion: Version) -> Coverage | None:
    schema, period, by_level = workspace.schema, state(step.db, "split")["period"], {}
    for level in workspace.settings.level:
        window = {"level": level, "since": step.now - WINDOW, "most": SAMPLE_CELLS, "period": period}
        cells = sql.select(step.db, "monitor.window", targets=schema.target_names, **window).df()
        records = cells.drop_duplicates("n").sort_values("n")
        covered, width, median = figures = np.full((3, len(records), len(schema.targets)), np.nan)
        figures[:, cells["n"], cells["target"]] = cells[["covered", "width", "median"]].to_numpy(float).T
        units = pd.factorize(records["unit"])[0] if schema.entity or period else None
        by_level[level] = strata(
            workspace, covered, width, median, records["segment"] if schema.segment else None, units
        )
    publish_coverage(step, champion.model_version, "live", by_level.items())
    return next((row for row in by_level[workspace.settings.level[0]] if row.scope == "joint"), None)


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
    settings, latest = workspace.settings, registry.versions(step.db)
    attempt = max(latest, key=lambda version: version.trained_at)
    age = (step.now - champion.trained_at) / timedelta(days=1)
    # Nights are never exactly a day apart, and a model ends its training after its night began.
    slack = min(0.25, settings.retrain_days / 4)
    if signals or age + slack >= settings.retrain_days:
        signals = [*signals, Signal("age", age, settings.retrain_days, age + slack >= settings.retrain_days)]
    if champion.pinned:
        action = "pinned"
    elif not sql.one(step.db, "monitor.has_labels_since", since=attempt.seq)[0]:
        action = "no new labels"
    elif step.now - attempt.trained_at < timedelta(days=settings.cooldown_days - slack):
        action = "cooldown"
    else:
        action = "retrain"
    # A season differs from the whole year however often the model is retrained, so a feature gets one go.
    answered = set(state(step.db, "answered_features", []))
    answered -= {signal.signal for signal in signals if signal.statistic < signal.threshold / 2}
    signals = [
        replace(s, action="already retrained" if s.signal in answered else action) if s.alarm else s for s in signals
    ]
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
