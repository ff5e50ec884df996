"""Tracking, the alarms and the verdict as pure functions, in simulation."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from benchmarks.worlds import Setting, changed, creeping, simulate, steady, weather
from skerry.density.features import Feature
from skerry.monitoring.afresh import afresh
from skerry.monitoring.alarms import Judged, Promise, standing
from skerry.monitoring.drift import Profile
from skerry.monitoring.recent import Aim, Recent
from skerry.monitoring.retraining import Policy, Signal, Situation, decide
from skerry.monitoring.ripeness import Ripeness, ripeness
from skerry.monitoring.silence import Delivery, longest_silence, silence
from skerry.monitoring.verdict import Circumstances, verdict
from skerry.monitoring.widths import Widths, widening


@pytest.mark.parametrize("level", [0.9, 0.99])
@pytest.mark.parametrize(("labels", "delay"), [(3, 1), (3, 60), (30, 7), (30, 21), (300, 60)])
def test_with_no_drift_late_labels_do_no_harm(level, labels, delay):
    nights = simulate(steady, Setting(level, labels, delay, calibration_rows=5000), delay + 60, seed=0)
    assert not nights["alarm"].any() and not nights["signal"].any()
    assert nights["nightly width"].mean() < 1.05 * nights["frozen width"].mean()
    assert nights["nightly true"].min() > level - 0.35 * (1 - level)


@pytest.mark.parametrize("level", [0.9, 0.99])
@pytest.mark.parametrize(("start", "delay"), [(0, 1), (30, 21)])
@pytest.mark.parametrize(("shift", "noise"), [(9, 1), (1.5, 1), (0, 2), (0, 0.4), (4, 3)])
def test_a_lasting_shift_is_seen_by_the_second_night_and_mended_by_the_fourth(level, start, delay, shift, noise):
    nights = simulate(changed(start, shift, noise), Setting(level, 300, delay), start + delay + 12, seed=1)
    first = start + delay
    assert not nights["signal"][:first].any() and nights["signal"][first : first + 2].any()
    assert nights["alarm"][first] or shift < 9
    assert (nights["nightly true"][first + 3 :] - level).abs().max() < 0.03
    assert nights["nightly width"][first + 3 :].max() < 1.3 and nights["nightly width"].max() < 5


@pytest.mark.parametrize("level", [0.9, 0.99])
def test_one_bad_night_is_undone_by_the_next(level):
    nights = simulate(changed(10, shift=9, until=11), Setting(level, 200, 1), 20, seed=0)
    assert (nights["nightly true"][12:] - level).abs().max() < 0.04 and nights["nightly width"].max() < 1.25


def test_errors_that_linger_or_creep_are_followed_with_late_labels():
    stormy, growing = (simulate(world, Setting(0.9, 60, 7), 150, seed=2) for world in (weather, creeping))
    assert stormy["nightly true"].mean() > 0.87 and stormy["nightly width"].max() < 1.8
    assert growing["frozen true"][-30:].mean() < 0.82 and growing["nightly true"][-30:].mean() > 0.87


def recent(errors, turns, segments=None, joint=None):
    """Round a Gaussian model whose sets have the radius 2."""
    usual = np.abs(np.random.default_rng(9).normal(size=(2000, errors.shape[1]))) / 2
    codes, names = pd.factorize(np.array(segments or [""] * len(errors)))
    return Recent(
        turns=np.asarray(turns, float),
        errors=errors,
        spreads=np.ones_like(errors),
        limits=np.full((1, *errors.shape), 2.0),
        radii=lambda rows, shift: np.abs(errors[rows] - shift),
        aims=[Aim(usual, joint, np.full(errors.shape[1], 0.0455))],
        weights=np.ones(len(errors)),
        segments=codes,
        segment_names=tuple(names) if segments else (),
    )


@pytest.mark.parametrize("joint", [None, 0.13])
def test_only_the_target_that_has_changed_is_corrected(joint):
    errors, turns = np.random.default_rng(0).normal(size=(3000, 3)), np.arange(3000) // 200
    errors[2000:] = errors[2000:] * [1, 3, 1] + [0, 0, -5]
    errors[2100::2, 0] = np.nan
    found = afresh(recent(errors, turns, joint=joint))
    assert found.since == 10
    np.testing.assert_allclose(found.tracking.pooled.factors[0], [1, 3, 1], rtol=0.1)
    np.testing.assert_allclose(found.tracking.pooled.shift, [0, 0, -5], atol=0.15)


def test_only_the_segment_that_has_changed_is_corrected():
    errors, turns = np.random.default_rng(0).normal(size=(3000, 1)), np.arange(3000) // 150
    segments = np.tile(["a", "b", "c"], 1000)
    errors[(segments == "c") & (turns >= 17)] += 8
    own = afresh(recent(errors, turns, list(segments))).tracking.segments
    np.testing.assert_allclose([own[name].shift[0] for name in "abc"], [0, 0, 8], atol=0.25)
    np.testing.assert_allclose([own[name].factors[0, 0] for name in "abc"], 1, atol=0.2)


def test_a_few_typing_mistakes_move_nothing():
    errors = np.random.default_rng(0).normal(size=(3000, 1))
    errors[-3:] = 1e6
    found = afresh(recent(errors, np.arange(3000) // 100))
    assert found.since is None and found.moved == 0 and found.tracking.pooled.factors == pytest.approx(1, abs=0.05)


def verdict_on(*nights, segments=None, expected=0.1, **more):
    """Each night is its misses and its labels."""
    missed = np.concatenate([np.arange(n) < misses for misses, n in nights])[:, None] * 1.0
    turns = np.repeat(np.arange(len(nights)), [n for _, n in nights])[:, None] * 1.0
    judged = Judged(missed, turns, np.ones(len(missed)), segments and pd.Series(segments))
    stands = standing(judged, Promise(0.9, ["y"], True, 2000, expected, np.array([expected])))
    return verdict(Circumstances(0.9, tracking=True, has_ids=True, has_time=False, standing=stands, **more))


GOOD = [(18, 200), (22, 200), (20, 200)] * 9


@pytest.mark.parametrize(
    ("nights", "word", "advice"),
    [
        (GOOD, "kept", None),
        ([*GOOD, (200, 200)], "broken", "too narrow"),
        ([*GOOD, *[(200, 200)] * 4], "broken", "too narrow"),
        ([*GOOD, *[(200, 200)] * 2, (19, 200), (20, 200)], "broken", "The newest labels are covered"),
        ([(400, 400)], "broken", "too narrow"),
        ([*GOOD, (56, 200)], "broken", "too narrow"),
        ([*GOOD, (37, 200)], "inconclusive", "Watch the next nights"),
        ([(9, 70)], "inconclusive", "Send more labels"),
        ([*GOOD, *[(0, 200)] * 3], "too_wide", "wider than they need be"),
    ],
)
def test_the_verdict_on_some_nights(nights, word, advice):
    found = verdict_on(*nights)
    assert found.verdict == word
    assert advice in found.advice[0] if advice else not found.advice
    misses, labels = nights[-1]
    assert f"{1 - misses / labels:.1%} of {labels} records" in " ".join(found.reasons)  # the newest night's own


def test_sets_that_cover_more_by_design_are_not_too_wide():
    assert verdict_on(*[(4, 200)] * 30).verdict == "too_wide"
    assert verdict_on(*[(4, 200)] * 30, expected=0.02).verdict == "kept"


def test_a_segment_breaks_its_own_promise_unless_it_has_too_few_records():
    found = verdict_on(*[(19, 200)] * 6, segments=(["Far North"] * 45 + ["South"] * 155) * 6)
    assert found.verdict == "broken" and "segment Far North is 57.8% of 270 records" in found.reasons[0]
    assert verdict_on((19, 200), (20, 200), segments=["Tiny"] * 2 + ["South"] * 398).verdict == "kept"


def test_a_bad_night_is_never_kept_however_nights_usually_swing():
    swinging = [(2, 200), (45, 200), (5, 200), (30, 200)] * 7
    assert verdict_on(*swinging, (60, 200)).verdict == "inconclusive"
    assert verdict_on(*swinging, (150, 200)).verdict == "broken"


@pytest.mark.parametrize(
    ("days_ago", "delay", "waiting", "is_stale"),
    [
        ([3, 2, 1], 2, 2, False),
        ([152, 151, 150], 2, 151, True),
        ([11, 10, 9], 60, 68, True),
        ([152, 151, 150], 2, None, False),  # nothing has been scored since
        ([85, 55, 25], 15, 25, False),  # monthly
        ([20], 30, 20, False),
        ([], None, 61, False),
        ([], None, 150, True),
    ],
)
def test_labels_are_stale_only_against_their_own_rhythm(days_ago, delay, waiting, is_stale):
    now = datetime(2026, 6, 1, tzinfo=UTC)
    deliveries = [Delivery(now - timedelta(days), delay, delay) for days in days_ago]
    assert silence(deliveries, waiting and now - timedelta(waiting), now).is_stale == is_stale


def test_far_wider_sets_are_found_for_each_target_but_not_in_a_few_large_records():
    sizes = np.exp(np.random.default_rng(0).normal(size=(1000, 2))) * [1e6, 1e-3]
    usual = Widths.of(sizes)
    found = widening(Widths.of(sizes[:200] * [1, 25]), [usual], usual, ["big", "small"])
    assert found.is_clear and found.target == "small" and found.ratio == pytest.approx(25, rel=0.2)
    assert not widening(Widths.of(sizes.max(0, keepdims=True)), [usual], usual, ["big", "small"]).is_clear
    wide = verdict_on(*GOOD, widening=replace(found, ratio=25))
    assert wide.verdict == "too_wide" and "25.0 times" in wide.reasons[0] and "narrow" not in " ".join(wide.advice)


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
        ([COVERAGE], {"awaits_rows": True}, {"coverage": "too few labels", "age": "none"}, None),
        ([Signal("corrected", 9, 5, True)], {"attempt_days": 1}, {"corrected": "retrain", "age": "none"}, "corrected"),
        ([Signal("labels", 9, 7, True)], {}, {"labels": "none", "age": "none"}, None),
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


def arrivals_of(delays, labels, nights):
    """Of 300 records a night, as they stand after so many nights. Each night's are (300,)."""
    rows = []
    for night in range(nights):
        age = nights - 1 - night
        came = pd.DataFrame({"delay": delays[night], "label": labels[night]}).query("delay <= @age")
        figures = came.groupby("delay")["label"].agg(
            labels="size", mean="mean", squares=lambda y: y.var(ddof=0) * len(y)
        )
        own = figures.reset_index() if len(came) else pd.DataFrame({"delay": [0], "labels": [0]})
        rows.append(own.assign(turn=float(night), records=300, age=age))
    return pd.concat(rows, ignore_index=True).astype({"delay": int})


def test_nights_are_held_back_only_while_labels_that_depend_on_their_delay_are_coming():
    rng = np.random.default_rng(0)
    days, other = rng.gamma(4, 0.75, (2, 40, 300))
    early, later = (ripeness(arrivals_of(days.astype(int), days, nights)) for nights in (3, 40))
    assert early.is_early and early.unripe == (0, 1, 2)
    assert not later.is_early and 4 <= len(later.unripe) <= 7 and later.unripe[-1] == 39
    assert ripeness(arrivals_of(days.astype(int), other, 8)) == Ripeness()
    assert ripeness(arrivals_of(np.full((40, 300), 5), days, 6)) == Ripeness()
    only_half_ever = np.where(other > 3, 5, 1000)
    assert ripeness(arrivals_of(only_half_ever, days, 6)).is_early
    assert ripeness(arrivals_of(only_half_ever, days, 8)) == Ripeness()


def test_a_small_segment_that_shifts_leaves_the_other_small_ones_alone():
    errors, turns = np.random.default_rng(0).normal(size=(1080, 1)), np.arange(1080) // 120
    segments = np.tile(list("abcdefgh"), 135)
    errors[(segments == "c") & (turns >= 4)] += 9
    tracking = afresh(recent(errors, turns, list(segments))).tracking
    assert tracking.segments.pop("c").shift[0] == pytest.approx(9, abs=0.4)
    assert all(one.factors.item() < 1.2 and abs(one.shift[0]) < 0.4 for one in tracking.corrections)


def test_a_segment_is_judged_by_each_target_as_its_labels_come():
    missed = np.column_stack([np.arange(2000) % 20 == 0, np.arange(2000) % 20 == 1]) * 1.0
    turns, segments = (
        np.arange(2000)[:, None] // 200 + np.zeros(2),
        np.array(["a", "b"] * 900 + ["c"] * 18 + ["a"] * 182),
    )
    missed[1600:, 1] = turns[1600:, 1] = np.nan
    missed[segments == "c", 0] = 1
    promise = Promise(0.9, ["quick", "slow"], True, 2000, 0.1, np.array([0.05, 0.05]))
    (short,) = standing(Judged(missed, turns, np.ones(2000), pd.Series(segments)), promise).short
    assert (short.segment, short.target, short.share) == ("c", "quick", 0)


def test_one_target_whose_labels_stop_is_named():
    now = datetime(2026, 6, 1, tzinfo=UTC)
    daily = {
        name: [Delivery(now - timedelta(last + k), 1, 1) for k in (2, 1, 0)]
        for name, last in (("hours", 0), ("cost", 40))
    }
    found = longest_silence(daily, {"hours": now, "cost": now - timedelta(40)}, now)
    assert "no label of cost has been judged for 40 days" in verdict_on(*GOOD, silence=found).reasons[0]


def test_a_day_of_closure_among_swinging_nights_does_not_set_the_radius():
    rng, turns = np.random.default_rng(0), 1 + np.arange(24 * 43) // 24
    errors = (0.7 * rng.normal(size=44)[turns] + 0.7 * rng.normal(size=len(turns)))[:, None]
    errors[turns == 41], errors[turns > 41] = -12, 0.7 * rng.normal(size=(48, 1))
    pooled = afresh(recent(errors, turns)).tracking.pooled
    assert pooled.factors.item() < 1.3 and abs(pooled.shift.item()) < 0.5


def test_a_shift_is_not_taken_to_have_passed_by_labels_of_another_target_or_segment():
    errors, turns = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) // 100
    errors[1500:, 1] += 9
    errors[1800:, 1] = np.nan
    assert afresh(recent(errors, turns)).moved[1] == pytest.approx(9, abs=0.3)
    segments = ["even" if turn % 2 == 0 else "odd" for turn in turns]
    errors = errors[:, :1] + 9 * ((turns % 2 == 0) & (turns > 12))[:, None]
    assert afresh(recent(errors, turns, segments)).tracking.segments["even"].shift[0] == pytest.approx(9, abs=0.3)
