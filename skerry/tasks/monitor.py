"""One night's watch: judges new labels, tracks, checks the alarms, and decides whether to retrain."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from skerry.conformal.metrics import Outcomes
from skerry.estimator.model import Model
from skerry.estimator.watching import promise_of
from skerry.monitoring.afresh import Afresh
from skerry.monitoring.alarms import Judged, standing
from skerry.monitoring.findings import Standing
from skerry.monitoring.retraining import Decision, Policy, Signal, Situation, decide
from skerry.monitoring.signals import FROM_LABELS, label_signals
from skerry.monitoring.silence import longest_silence, silence_of_series
from skerry.storage.ledger import Step
from skerry.storage.registry import Version
from skerry.storage.store import Store
from skerry.tasks import gate, signals, tracking
from skerry.tasks.asking import asked_model
from skerry.tasks.resources import compute_for

WINDOW = timedelta(days=30)  # of live coverage: long enough to hold every day of the week several times
MANY_CORRECTED = 0.05  # of the window's records: more have misled the slow term


@dataclass(frozen=True)
class Watch:
    outcomes: int
    signals: list[Signal]
    retrain: str | None  # why, if a retraining is due
    found: Afresh | None = field(default=None, repr=False)

    @property
    def is_spoiled(self) -> bool:
        """Whether the retraining is for labels that have been corrected since the last one."""
        return any(signal.signal == "corrected" and signal.action == "retrain" for signal in self.signals)


def monitor(store: Store, now: datetime) -> Watch:
    return store.despite_damage(lambda: _monitor(store, now))


def _monitor(store: Store, now: datetime) -> Watch:
    """All in one step, so that a label moves the slow term exactly once."""
    champion, attempt = store.models.champion(), store.models.last_trained()
    model = asked_model(store, champion.model_version)
    with store.step("monitor", now) as step:
        state = step.state
        outcomes = store.outcomes.judge(step, since=_judged_until(store, step))
        found = tracking.look_afresh(store, champion, model)
        corrected, spoiling = store.labelled.far_corrections(since=state.monitored, made=attempt.seq)
        many = max(signals.FEWEST_CORRECTED, MANY_CORRECTED * (state.standing.window.records if state.standing else 0))
        tracking.settle(step, found, corrected=corrected >= many)
        any_new = outcomes > 0 or store.outcomes.may_be_reweighed(step, state.monitored)
        _follow_outcomes(store, step, champion, model, found, any_new=any_new)

        checks = []
        if found and (outcomes or store.labelled.any_since(state.monitored) or _any_on(state.alarms)):
            promise = promise_of(model, store.settings.level[0], compute_for(store.settings))
            checks += label_signals(found, promise, state.standing)
        checks += signals.of_corrections(spoiling, attempt)
        checks += signals.of_forgetting(state, champion)
        checks += signals.of_silence(state)
        checks += signals.of_bounds(store, champion, model)
        checks += signals.of_features(store, champion, model, since=state.monitored)
        checks += signals.cleared(checks, state)
        decision = _decided(store, step, champion, checks, found)
        _publish(step, champion, decision.signals)
        state.monitored = step.seq
    return Watch(outcomes, list(decision.signals), decision.reason, found)


def _judged_until(store: Store, step: Step) -> int:
    """Once a damaged file of sets is restored, the labels that came meanwhile are due."""
    state, lost = step.state, tuple(store.lost())
    if not state.lost_answers:
        state.whole_until = state.monitored
    is_restored = bool(set(state.lost_answers) - set(lost))
    state.lost_answers = lost
    return state.whole_until if is_restored else state.monitored


def stands(outcomes: Outcomes, level: float, store: Store, model: Model) -> Standing:
    assert outcomes.turns is not None, "these are live outcomes"
    judged = Judged(outcomes.missed, outcomes.turns, outcomes.weights, outcomes.segments)
    return standing(judged, promise_of(model, level, compute_for(store.settings)))


def _any_on(alarms: Sequence[Signal]) -> bool:
    """An alarm from the labels stays on, and may start a retraining, on a night that brings none."""
    return any(alarm.signal.startswith(FROM_LABELS) for alarm in alarms)


def _follow_outcomes(
    store: Store, step: Step, champion: Version, model: Model, found: Afresh | None, *, any_new: bool
) -> None:
    """Note any silence, move the slow term, and publish how the window stands."""
    state = step.state
    by_target = store.outcomes.deliveries(step)
    if framing := store.schema.framing:
        state.silence = silence_of_series(state.advances, timedelta(microseconds=framing.grid.step), step.now)
    elif store.schema.keyed_by != "row":
        state.silence = longest_silence(by_target, store.outcomes.waiting_since(step), step.now)
    latest = [deliveries[-1] for deliveries in by_target.values() if deliveries]
    if not latest or (state.standing and not any_new):
        return
    is_early = any(one.is_early for one in store.labelled.ripeness().values())
    for tally in store.outcomes.tallies(step, state.settled):
        state.labelled_at = step.now
        if store.settings.tracking and found and not is_early:
            delay = max(one.delay for one in latest)
            tracking.advance_slow_term(store, step, model, tally, float(found.recent.turns[-1]), delay)
    state.labelled_at = min(state.labelled_at or max(one.judged_at for one in latest), step.now)
    if window := store.outcomes.window(step, state.labelled_at - WINDOW):
        level = _newest_level(window, store.settings.level[0])
        measured = stands(window[level], level, store, model)
        state.standing = measured.while_early() if is_early else measured
        marginal = store.settings.calibration == "marginal"
        shaped = {at: replace(own, correlation=measured.correlation) for at, own in window.items()}
        by_level = {at: own.coverage(marginal=marginal) for at, own in shaped.items()}
        for name, part in model.totals.items():
            for at, own in store.outcomes.window(step, state.labelled_at - WINDOW, name).items():
                by_level.setdefault(at, []).extend(replace(own, correlation=measured.correlation).each_target(name))
                if at == level:
                    state.totals = state.totals | {name: stands(own, level, store, part)}
        store.outcomes.publish_coverage(step, champion.model_version, "live", by_level)
        _follow_questions(store, step, champion, state.labelled_at - WINDOW)


def _follow_questions(store: Store, step: Step, champion: Version, start: datetime) -> None:
    found = store.outcomes.frequencies(step, start) if store.settings.quantile or store.settings.above else []
    if found:
        store.outcomes.publish_frequencies(step, champion.model_version, "live", found)
    worst = max((one for one in found if one.band is None), key=lambda one: one.excess, default=None)
    step.state.untrue = str(worst) if worst and worst.excess > 0 else ""


def _newest_level(window: dict[float, Outcomes], monitored: float) -> float:
    """The monitored one, unless the levels have changed and the newest labels are of sets at another."""
    newest = {level: np.nanmax(own.turns) for level, own in window.items() if own.turns is not None}
    return max(newest, key=lambda level: (newest[level], level == monitored))


def _decided(store: Store, step: Step, champion: Version, checks: Sequence[Signal], found: Afresh | None) -> Decision:
    """Put the night to the retraining policy, and remember what it says."""
    state, settings, attempt = step.state, store.settings, store.models.last_trained()
    state.earliest_night = earliest = min(step.now, state.earliest_night or step.now)

    def days_since(made: datetime) -> float:
        """In a backfill, what was made after these nights is as old as the backfill."""
        return (step.now - (made if made <= step.now else earliest)) / timedelta(days=1)

    state.learn_since = since = (found and found.since) or 0.0
    break_days = days_since(store.labelled.time_of(since)) if since else np.inf
    state.break_is_new = break_days < WINDOW.days
    is_young = break_days < settings.retrain_days
    situation = Situation(
        champion_days=days_since(champion.trained_at),
        attempt_days=days_since(attempt.trained_at),
        pinned=champion.pinned,
        new_labels=store.labelled.any_since(attempt.seq),
        answered=frozenset(state.answered_features),
        awaits_rows=is_young and store.labelled.count("calibration", since=since) < gate.FEWEST_ROWS,
        overdue=state.retrain_due,
    )
    decision = decide(checks, situation, Policy(settings.retrain_days, settings.cooldown_days))
    state.answered_features = tuple(sorted(decision.answered))
    state.retrain_due = decision.reason
    return decision


def _publish(step: Step, champion: Version, checks: Sequence[Signal]) -> None:
    stamp = {"checked_at": step.now, "model_version": champion.model_version, "seq": step.seq}
    step.publish("drift", (asdict(check) | stamp for check in checks))
    step.state.alarms = tuple(check for check in checks if check.alarm)
