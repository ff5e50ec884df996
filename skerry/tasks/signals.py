"""A night's signals that the store gives: corrections, silence, bounds and features."""

from skerry.estimator.model import Model
from skerry.monitoring.drift import MIN_DRIFT_ROWS
from skerry.monitoring.retraining import Signal
from skerry.storage.registry import Version
from skerry.storage.state import State
from skerry.storage.store import Store

FEWEST_CORRECTED = 5  # labels: fewer are typing mistakes, which training shrugs off,
CORRECTED_SHARE = 0.002  # as it does this share of its rows
DRIFT_CELLS = 1_000_000  # bounds the memory of the check on features,
DRIFT_ROWS = 2000  # but never to fewer rows than keep its noise near a tenth of the threshold
WHILE_ON = ("bound:", "target:", "corrected", "forgotten", "labels")
"""The signals that are listed only while they alarm, and once more when they clear."""


def of_corrections(count: int, attempt: Version) -> list[Signal]:
    """From how many of the labels that the last training saw have since been corrected by far."""
    limit = max(FEWEST_CORRECTED, CORRECTED_SHARE * (attempt.n_train or 0))
    return [Signal("corrected", count, limit, True)] if count >= limit else []


def of_forgetting(state: State, champion: Version) -> list[Signal]:
    return [Signal("forgotten", 1, 1, True)] if champion.model_version in state.taught else []


def of_silence(state: State) -> list[Signal]:
    silence = state.silence
    return [Signal("labels", silence.days, silence.limit, True)] if silence and silence.is_stale else []


def of_bounds(store: Store, champion: Version, model: Model) -> list[Signal]:
    """No threshold can reach a label beyond a bound, such as a first negative one. Only retraining lifts it."""
    passed = store.labelled.beyond(model.targets.limits(), since=champion.seq)
    return [Signal(f"bound:{name}", count, 1, True) for name, count in passed.items()]


def of_features(store: Store, champion: Version, model: Model, since: int) -> list[Signal]:
    if not model.origin.profiles:
        return []
    most = max(DRIFT_ROWS, DRIFT_CELLS // len(store.schema.features))
    table = store.batches.newest_features(champion, since, least=MIN_DRIFT_ROWS, most=most)
    if len(table) < MIN_DRIFT_ROWS:
        return []
    signals = []
    for profile in model.origin.profiles:
        distance, limit = profile.distance(table[profile.feature.name])
        signals.append(Signal(f"feature:{profile.feature.name}", distance, limit, distance > limit))
    return signals


def cleared(signals: list[Signal], state: State) -> list[Signal]:
    """One last check for each alarm that has gone."""
    names = {signal.signal for signal in signals}
    gone = (alarm for alarm in state.alarms if alarm.signal.startswith(WHILE_ON) and alarm.signal not in names)
    return [Signal(alarm.signal, 0, alarm.threshold, False) for alarm in gone]
