"""One night's watch: judges new labels, steers the threshold, checks the alarms, and decides whether to retrain."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

import numpy as np

from skerry.conformal.calibration import Calibration
from skerry.conformal.metrics import Coverage
from skerry.estimator.model import Model
from skerry.frames import category
from skerry.monitoring.alarms import tolerated
from skerry.monitoring.drift import MIN_DRIFT_ROWS
from skerry.monitoring.retraining import Decision, Policy, Signal, Situation, decide
from skerry.monitoring.tracking import joint_misses, tally
from skerry.storage.ledger import Step
from skerry.storage.registry import Version
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for

WINDOW = timedelta(days=30)  # of live coverage: long enough to hold every day of the week several times
DRIFT_CELLS = 1_000_000  # bounds the memory of the check on features,
DRIFT_ROWS = 2000  # but never to fewer rows than keep its noise near a tenth of the threshold


@dataclass(frozen=True)
class Watch:
    outcomes: int
    live: tuple[float, Coverage] | None  # a level, and its headline over the window
    signals: list[Signal]
    retrain: str | None  # why, if a retraining is due


def monitor(store: Store, now: datetime) -> Watch:
    """All in one step, so that a label steers the tracker and the alarms exactly once."""
    champion = store.models.champion()
    model = store.models.load(champion.model_version)
    with store.step("monitor", now) as step:
        signals, live = [], None
        if outcomes := store.outcomes.judge(step, since=step.state.monitored):
            if store.settings.tracking:
                _track(store, step, model.calibration)
            signals += _coverage_signal(store, step, champion, model)
            live = _live_coverage(store, step, champion)
        signals += _bound_signals(store, step, champion, model)
        signals += _feature_signals(store, step, champion, model)
        decision = _decided(store, step, champion, signals)
        stamp = {"checked_at": now, "model_version": champion.model_version, "seq": step.seq}
        step.publish("drift", (asdict(signal) | stamp for signal in decision.signals))
        step.state.monitored = step.seq
    return Watch(outcomes, live, list(decision.signals), decision.reason)


def _track(store: Store, step: Step, calibration: Calibration) -> None:
    """A corrected label steers nothing: its first value already has."""
    tracker = step.state.get_tracker()
    for level, rows in store.outcomes.tallies(step).groupby("level"):
        tallies = rows.drop(columns=["level", "segment"]).groupby(rows["segment"].map(category)).sum()
        if (found := joint_misses(tallies, calibration, level)) is not None:
            segments = found.index if store.schema.segment else None
            tracker = tracker.after(level, found["misses"].to_numpy(), found["trials"].to_numpy(), segments)
    step.state.set_tracker(tracker)


def _live_coverage(store: Store, step: Step, champion: Version) -> tuple[float, Coverage] | None:
    """Publish the window's coverage. The headline is joint where that can be, or else the worst target's."""
    window = store.outcomes.since(step, step.now - WINDOW)
    by_level = {level: outcomes.coverage() for level, outcomes in window.items()}
    store.outcomes.publish_coverage(step, champion.model_version, "live", by_level)
    monitored = store.settings.level[0]
    level = monitored if monitored in by_level else next(iter(by_level))
    headlines = [row for row in by_level[level] if row.scope in ("joint", "target")]
    return (level, min(headlines, key=lambda row: (row.scope != "joint", row.picp))) if headlines else None


def _coverage_signal(store: Store, step: Step, champion: Version, model: Model) -> list[Signal]:
    """Tracking hides decay, so the alarm counts the misses that the champion's untracked threshold would have had."""
    level, calibration = store.settings.level[0], model.calibration
    rows = store.labelled.first_judged(step, unseen_at=champion.seq)
    (sets,) = model.sets(rows.table, [level], compute_for(store.settings), segments=rows.segments)
    known = ~np.isnan(rows.y)
    found = joint_misses(tally(known & ~sets.contains(rows.y), known), calibration, level)
    if found is None:
        return []
    counted = champion.n_calibration if calibration.entities is None else len(np.unique(calibration.entities))
    misses, trials = float(found["misses"].sum()), int(found["trials"].sum())
    step.state.cusums = step.state.cusums.after(misses, trials, tolerated(level, counted))
    statistic = step.state.cusums.statistic
    return [Signal("coverage", statistic, 1.0, statistic >= 1)]


def _bound_signals(store: Store, step: Step, champion: Version, model: Model) -> list[Signal]:
    """No threshold can reach a label beyond a bound, such as a first negative one. Only retraining lifts it."""
    passed = store.labelled.beyond(model.targets.limits(), since=champion.seq)
    counts = dict.fromkeys(step.state.passed_bounds, 0) | passed  # one last check clears an alarm
    step.state.passed_bounds = tuple(passed)
    return [Signal(f"bound:{name}", count, 1, count >= 1) for name, count in counts.items()]


def _feature_signals(store: Store, step: Step, champion: Version, model: Model) -> list[Signal]:
    most = max(DRIFT_ROWS, DRIFT_CELLS // len(store.schema.features))
    table = store.batches.newest_features(champion, step.state.monitored, least=MIN_DRIFT_ROWS, most=most)
    if len(table) < MIN_DRIFT_ROWS:
        return []
    signals = []
    for profile in model.origin.profiles:
        distance, limit = profile.distance(table[profile.feature.name])
        signals.append(Signal(f"feature:{profile.feature.name}", distance, limit, distance > limit))
    return signals


def _decided(store: Store, step: Step, champion: Version, signals: Sequence[Signal]) -> Decision:
    """Put the night to the retraining policy, and remember what it says."""
    state, attempt = step.state, store.models.last_trained()
    state.earliest_night = earliest = min(step.now, state.earliest_night or step.now)

    def days_since(version: Version) -> float:
        """In a backfill, a model made after these nights is as old as the backfill."""
        made = version.trained_at if version.trained_at <= step.now else earliest
        return (step.now - made) / timedelta(days=1)

    situation = Situation(
        champion_days=days_since(champion),
        attempt_days=days_since(attempt),
        pinned=champion.pinned,
        new_labels=store.labelled.any_since(attempt.seq),
        answered=frozenset(state.answered_features),
        overdue=state.retrain_due,
    )
    decision = decide(signals, situation, Policy(store.settings.retrain_days, store.settings.cooldown_days))
    state.answered_features = tuple(sorted(decision.answered))
    state.retrain_due = decision.reason
    return decision
