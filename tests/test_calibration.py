"""The guarantee, on scores alone."""

import math
from fractions import Fraction

import numpy as np
import pytest

from skerry import BetaOptim, Refusal
from skerry.conformal.calibration import Calibration
from skerry.conformal.ranks import conformal_quantile, exact, needed, rank
from skerry.conformal.tails import Tails


def calibrated(method, depths, *more):
    return Calibration(method, Tails.fit(depths[:0]), depths, *more)


@pytest.mark.parametrize("level", [0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
def test_the_rank_is_the_least_that_reaches_the_level(level):
    percent = round(100 * level)
    for n in range(5, 201):
        wanted = next(k for k in range(1, n + 2) if 100 * k >= percent * (n + 1))
        assert rank(n, exact(level)) == wanted
        assert (wanted <= n) == (n >= needed(exact(level)))
        scores = np.arange(n, 0, -1.0)
        for groups in (None, np.arange(n)):
            found = conformal_quantile(scores, exact(level), groups)
            assert found == wanted if wanted <= n else math.isnan(found)


@pytest.mark.parametrize("targets", [1, 10, 50])
@pytest.mark.parametrize("n", [19, 24, 100, 500])
def test_joint_coverage_is_between_the_level_and_one_rank_more(targets, n):
    """Targets have unlike scales and tails fixed from few rows; each draw's coverage is computed exactly."""
    rng = np.random.default_rng([targets, n])
    scales = rng.uniform(0.1, 10, targets)
    tails = Tails.fit(rng.exponential(scales, (200, targets)))
    coverage = []
    for _ in range(300):
        calibration = calibrated("beta-optim", tails.depth(rng.exponential(scales, (n, targets))))
        coverage.append(np.prod(1 - np.exp(-tails.score(calibration.thresholds(0.9)) / scales)))
    error = 3.5 * np.std(coverage) / math.sqrt(len(coverage))
    assert 0.9 - error <= np.mean(coverage) <= 0.9 + 1 / (n + 1) + error


def test_tails_never_saturate_and_invert_exactly_even_with_ties():
    tails = Tails.fit(np.column_stack([np.repeat([-np.inf, 1.0, 2.0], 400), np.ones(1200)]))
    scores = np.array([1.5, 2, 50, 1e6, 1e12])[:, None].repeat(2, axis=1)
    assert (np.diff(tails.depth(scores), axis=0) > 0).all()
    np.testing.assert_allclose(tails.score(tails.depth(scores)), scores)


def test_partly_labelled_rows_do_not_lower_the_threshold():
    rng = np.random.default_rng(0)
    complete, partial = rng.exponential(size=(200, 5)), rng.exponential(size=(400, 5))
    partial[:, 1:] = np.nan
    alone, mixed = (calibrated("beta-optim", d).thresholds(0.9) for d in (complete, np.vstack([complete, partial])))
    np.testing.assert_array_equal(alone, mixed)


def test_bonferroni_serves_where_too_few_rows_are_complete():
    depths = np.random.default_rng(0).exponential(size=(200, 2))
    depths[:100, 0] = depths[100:, 1] = np.nan
    np.testing.assert_array_equal(*(calibrated(m, depths).thresholds(0.9) for m in ("beta-optim", "bonferroni")))


def test_thresholds_stay_nested_where_bonferroni_takes_over():
    depths = np.random.default_rng(0).exponential(size=(400, 2))
    depths[0], depths[15:200, 0], depths[200:, 1] = 9, np.nan, np.nan
    calibration = calibrated("beta-optim", depths)
    assert (calibration.thresholds(0.95) >= calibration.thresholds(0.9)).all()


def test_entities_weigh_the_same_and_are_what_is_counted():
    groups = np.r_[np.zeros(1000, int), np.arange(1, 20)]
    scores = np.r_[np.zeros(1000), np.arange(1.0, 20)]
    assert conformal_quantile(scores, Fraction(9, 10), groups) == 18
    with pytest.raises(Refusal, match=r"at least 99 labelled calibration entities, and there are 20"):
        calibrated("beta-optim", scores[:, None], groups).thresholds(0.99)


def test_segments_get_their_own_thresholds_and_stay_nested():
    rng = np.random.default_rng(0)
    segments = np.repeat([0, 1, 2], [500, 30, 4])
    depths = rng.exponential(np.array([1, 5, 5])[segments])[:, None]
    calibration = calibrated("beta-optim", depths, None, segments, ("a", "b", "c"))
    at_90, pooled = calibration.thresholds(0.9), calibration.cuts([0.9], [*"abc", "new"], 4)[0].pooled
    assert at_90[1] > 2 * at_90[0] and at_90[2] == at_90[3]
    assert pooled.tolist() == [False, False, True, True]
    assert calibration.segment_of(["B ", "new", "a"], 3).tolist() == [1, 3, 0]
    assert (np.diff([calibration.thresholds(level) for level in (0.5, 0.9, 0.96, 0.97, 0.99)], axis=0) >= 0).all()


def correlated(n, rng):
    scale = rng.uniform(0.5, 2, (n, 1)) * np.geomspace(0.01, 100, 8)
    return scale * (rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 8))), scale


@pytest.mark.parametrize("scaled", [True, False])
def test_beta_optim_covers_any_models_targets_together_and_beats_bonferroni(scaled):
    rng = np.random.default_rng(1)
    (y, scale), (new, new_scale) = correlated(4000, rng), correlated(20_000, rng)
    sets = {
        method: BetaOptim(calibration=method)
        .fit(y, 0 * y, scale if scaled else None)
        .predict_sets(0 * new, new_scale if scaled else None)
        for method in ("beta-optim", "bonferroni")
    }
    assert sets["beta-optim"].contains(new).all(1).mean() == pytest.approx(0.9, abs=0.02)
    assert (sets["beta-optim"].width() < 0.92 * sets["bonferroni"].width()).all()
    np.testing.assert_allclose(sets["beta-optim"].probability[:8], sets["beta-optim"].contains(new).mean(0), atol=0.02)


def test_beta_optim_with_one_target_is_split_conformal_on_all_rows():
    sets = BetaOptim(0.95).fit(np.arange(1.0, 20), np.zeros(19)).predict_sets([100.0])
    assert sets.of(0) == [pytest.approx((81, 119, 1))]


def test_beta_optim_refuses_what_it_cannot_use():
    y = np.arange(30.0)
    with pytest.raises(Refusal, match="row 3"):
        BetaOptim().fit(y, y, np.abs(y - 3))
    with pytest.raises(Refusal, match="both fit and predict_sets"):
        BetaOptim().fit(y, y, y + 1).predict_sets(y)
