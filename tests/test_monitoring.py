"""The tracker and the alarms, in simulation."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.alarms import first_alarm
from skerry.density.features import Feature
from skerry.monitoring.drift import Profile
from skerry.monitoring.retraining import Policy, Signal, Situation, decide
from skerry.monitoring.tracking import Tracker


@pytest.mark.parametrize("labels", [24, 10_000])
@pytest.mark.parametrize(("correlation", "nights"), [(0, 15), (0.3, 35)])
def test_the_coverage_alarm_is_quiet_without_drift_and_quick_with_it(labels, correlation, nights):
    rng = np.random.default_rng(0)
    assert np.mean([first_alarm(rng, labels, correlation, 500) < np.inf for _ in range(200)]) < 0.05
    assert np.median([first_alarm(rng, labels, correlation, 500, miss=0.25) for _ in range(100)]) <= nights


def alarms(training, new):
    training, new = pd.Series(training), pd.Series(new)
    distance, threshold = Profile.fit(Feature.fit("x", training, False), training).distance(new)
    return distance > threshold


def test_the_feature_alarm_goes_by_effect_size():
    rng = np.random.default_rng(0)
    numbers, words = rng.normal(size=5000), rng.choice(list("abcd"), 5000)
    assert not alarms(numbers, rng.normal(0.01, size=1_000_000))
    assert alarms(numbers, rng.normal(1, size=500))
    assert alarms(numbers, np.full(500, np.nan)) and alarms(numbers, np.zeros(500))
    assert not alarms(words, rng.choice(list("ABCD"), 500)) and alarms(words, rng.choice(list("abxy"), 500))


@pytest.mark.parametrize("labels", [1, 24, 2000])
@pytest.mark.parametrize("growth", [0.5, 4])
def test_tracking_brings_coverage_back_to_the_level(labels, growth):
    """Depths are exponential when the model is right, and here their scale has changed for good."""
    rng, tracker, calibrated, covered = np.random.default_rng(0), Tracker(), np.full((1, 1, 1), np.log(10)), []
    for _ in range(2000 if labels == 1 else 300):
        missed = rng.exponential(growth, labels) > tracker.moved(calibrated, [0.9], []).item()
        tracker = tracker.after(0.9, np.array([missed.sum()]), np.array([labels]))
        covered.append(1 - missed.mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.012)


def test_each_segment_is_tracked_to_the_level():
    rng, tracker, calibrated, misses = np.random.default_rng(0), Tracker(), np.full((1, 3, 1), np.log(10)), []
    for _ in range(400):
        thresholds = tracker.moved(calibrated, [0.9], ["calm", "wild"])[0, :2]
        misses.append((rng.exponential([[1], [5]], (2, 10)) > thresholds).sum(1))
        tracker = tracker.after(0.9, misses[-1], np.array([10, 10]), ["calm", "wild"])
    np.testing.assert_allclose(np.mean(misses, axis=0) / 10, 0.1, atol=0.015)


COVERAGE, PRICE = Signal("coverage", 1.2, 1, True), Signal("feature:price", 0.5, 0.3, True)


@pytest.mark.parametrize(
    ("signals", "situation", "actions", "reason"),
    [
        ([], {}, {}, None),
        ([COVERAGE], {}, {"coverage": "retrain", "age": "none"}, "coverage"),
        ([COVERAGE], {"pinned": True}, {"coverage": "pinned", "age": "none"}, None),
        ([COVERAGE], {"new_labels": False}, {"coverage": "no new labels", "age": "none"}, None),
        ([COVERAGE], {"attempt_days": 4}, {"coverage": "cooldown", "age": "none"}, None),
        ([], {"champion_days": 13.9, "attempt_days": 13.9}, {"age": "retrain"}, "age"),
        ([], {"champion_days": 20}, {"age": "cooldown"}, None),
        ([PRICE], {"answered": {PRICE.signal}}, {PRICE.signal: "already retrained", "age": "none"}, None),
        ([], {"overdue": "coverage"}, {}, "coverage"),
        ([], {"overdue": "coverage", "pinned": True}, {}, None),
    ],
)
def test_the_retraining_policy(signals, situation, actions, reason):
    usual = {"champion_days": 6, "attempt_days": 6, "pinned": False, "new_labels": True}
    decision = decide(signals, Situation(**usual | situation), Policy(retrain_days=14, cooldown_days=5))
    assert {signal.signal: signal.action for signal in decision.signals} == actions
    assert decision.reason == reason


def test_a_feature_may_cause_another_retraining_once_it_has_come_back():
    def night(signal, answered):
        return decide([signal], Situation(6, 6, False, True, answered), Policy(14, 5))

    first = night(PRICE, frozenset())
    assert first.reason == PRICE.signal and night(PRICE, first.answered).reason is None
    calm = night(Signal(PRICE.signal, 0.1, 0.3, False), first.answered)
    assert night(PRICE, calm.answered).reason == PRICE.signal
