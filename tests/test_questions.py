"""Shapes and distributions, on a table with two modes, counts, grades, piles and bounds."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from skerry import DisjointRegressor, Refusal
from skerry.conformal.rows import Rows
from skerry.density.compute import Compute
from tests.test_sets import LEVELS, table

SHAPES = ["interval", "upper", "lower"]
SHARES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.99])


@pytest.fixture(scope="module")
def model():
    X, y = table(3000, 0)
    X_cal, y_cal = table(5000, 2)
    return DisjointRegressor(preset="fast", bounds={"share": (0, 1)}).fit(X, y, X_cal=X_cal, y_cal=y_cal)


@pytest.fixture(scope="module")
def new():
    return table(5000, 1)


def assert_come_true(quantiles, y, within=4):
    """Where values repeat, a quantile's share lies between that of the labels below it and of those up to it."""
    y = np.asarray(y, float).reshape(len(y), -1, 1)
    error = within * np.sqrt(SHARES * (1 - SHARES) * 2 / len(y))
    assert ((y < quantiles).mean(0) <= SHARES + error).all()
    assert ((y <= quantiles).mean(0) >= SHARES - error).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_one_piece_that_holds_what_its_score_says(model, new, shape):
    X, y = new[0].copy(), new[1] + 0.3 * (new[1].index % 5 == 0)[:, None]  # fractions, even of whole targets
    X.loc[:19, "b"] = np.geomspace(10, 1e30, 20)
    y.loc[20:39] *= np.geomspace(2, 1e9, 20)[:, None]
    shaped = model.model_.shaped(shape)
    depths = shaped.depths(Rows(y.to_numpy(float), X), Compute.choose())
    by_level = [model.predict_sets(X, level, shape=shape) for level in LEVELS]
    for sets in by_level:
        threshold, contained = shaped.calibration.thresholds(sets.level), sets.contains(y)
        assert (sets.pieces == 1).all() and (sets.lower <= sets.upper).all() and np.isfinite(sets.width()).all()
        assert contained[depths <= threshold].all()
        assert (contained & (depths > threshold + 0.01) & np.isfinite(depths)).mean() < 1e-3
    for inner, outer in pairwise(by_level):
        assert (outer.lower <= inner.lower).all() and (inner.upper <= outer.upper).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_covers_all_targets_together_and_its_probabilities_come_true(model, new, shape):
    sets = model.predict_sets(new[0], shape=shape)
    # Most rows' lower bounds for counts and rain are a pile at zero, which no label can miss.
    assert 0.87 < sets.contains(new[1]).all(1).mean() < (0.98 if shape == "lower" else 0.93)
    np.testing.assert_allclose(sets.probability.reshape(-1, 6).mean(0), sets.contains(new[1]).mean(0), atol=0.012)


@pytest.mark.parametrize("targets", [1, 10, 50])
def test_joint_coverage_is_exact_in_every_shape(targets):
    """Of n rows, each calibrated by the others, exactly the level's share is covered. So a new row is, at that rate."""
    rng = np.random.default_rng(targets)
    X = rng.uniform(size=(340, 2))
    y = X[:, :1] + rng.normal(size=(340, 1)) + rng.standard_t(3, size=(340, targets))
    model = DisjointRegressor(preset="fast").fit(X[:300], y[:300])
    X, y, covered = X[300:], y[300:], []
    for row in range(40):
        others = np.arange(40) != row
        model.conformalize(X[others], y[others])
        covered.append([model.predict_sets(X[[row]], shape=shape).contains(y[[row]]).all() for shape in SHAPES])
    assert np.sum(covered, axis=0).tolist() == [36] * 3


def test_a_bound_is_open_as_far_as_its_target_can_go(model, new):
    upper, lower = (model.predict_sets(new[0][:50], shape=shape) for shape in ("upper", "lower"))
    assert (upper.hull()[0] == [-np.inf, 0, 0, 0, 0, -np.inf]).all()
    assert (lower.hull()[1][:, [0, 4]] == [np.inf, 1]).all()
    np.testing.assert_allclose(upper.width(), upper.hull()[1] - model.predict(new[0][:50]))
    assert " up to " in upper.describe(0) and " from " in lower.describe(0) and "inf" not in repr(upper)
    assert all(np.isfinite(ax.get_xlim()).all() for ax in upper.plot(new[1][:50]).axes)


def test_bounds_hold_for_labels_far_beyond_the_density(model, new):
    X, y = new[0][:400], new[1][:400].assign(modes=np.random.default_rng(0).normal(0, 1000, 400))
    far = pickle.loads(pickle.dumps(model)).conformalize(X[:200], y[:200])
    for shape in ("upper", "lower"):
        assert far.predict_sets(X[:200], shape=shape).contains(y[:200]).all(1).sum() >= 181
    assert far.predict_distribution(X[200:]).quantile(0.9)[:, 0].mean() == pytest.approx(1280, rel=0.3)


def test_quantiles_come_true_never_cross_and_are_possible_values(model, new):
    distribution = model.predict_distribution(new[0])
    quantiles = distribution.quantile(SHARES)
    assert quantiles.shape == (5000, 6, 7) and distribution.quantile(0.5).shape == (5000, 6)
    assert_come_true(quantiles, new[1])
    assert (np.diff(quantiles) >= 0).all() and (quantiles[:, [1, 2, 5]] % 1 == 0).all()
    assert quantiles[:, 1:5].min() == 0 and quantiles[:, 4].max() == 1
    np.testing.assert_allclose(distribution.quantile(SHARES[::-1]), quantiles[..., ::-1], atol=1e-3)


def test_the_cdf_is_the_quantiles_inverse_and_agrees_with_the_pieces(model, new):
    distribution, sets = model.predict_distribution(new[0]), model.predict_sets(new[0])
    for share in SHARES:
        quantile = distribution.quantile(share)
        assert (distribution.cdf(quantile) > share - 1e-3).all()
        assert (distribution.cdf(quantile - 1e-4) < share + 1e-3).all()
    first = sets.starts.reshape(-1, 6)
    mass = distribution.cdf(sets.upper[first]) - distribution.cdf(sets.lower[first] - 1e-9)
    assert np.abs(mass - sets.probability[first]).mean() < 0.015


def test_chances_come_true_also_at_a_pile(model, new):
    distribution = model.predict_distribution(new[0])
    for values in (0, [0, 3, 1, 0.5, 0.8, 100]):
        chances, happened = distribution.cdf(values), (new[1] <= values).to_numpy()
        np.testing.assert_allclose(chances.mean(0), happened.mean(0), atol=0.03)
        tenths = pd.DataFrame({"said": chances.ravel(), "seen": happened.ravel()}).groupby(chances.ravel() // 0.2)
        np.testing.assert_allclose(*tenths.mean().to_numpy().T, atol=0.05)
    assert (distribution.cdf(np.inf) == 1).all() and (distribution.cdf(-np.inf) == 0).all()
    assert (distribution.cdf(1)[:, 4] == 1).all() and (distribution.cdf(-1e-9)[:, 1:5] == 0).all()


def test_values_go_by_name_or_position(model, new):
    X, y = new[0][:6], new[1][:6]
    distribution, first = model.predict_distribution(X), y.iloc[0]
    np.testing.assert_array_equal(distribution.cdf(y[y.columns[::-1]]), distribution.cdf(y.to_numpy()))
    for given in (first[::-1], first[::-1].to_dict()):
        np.testing.assert_array_equal(distribution.cdf(given), distribution.cdf(first.to_numpy()))
    assert np.isnan(distribution.cdf(np.nan)).all()
    for ask, words in [
        (lambda: distribution.cdf(y[:3]), "6 rows, but value has 3"),
        (lambda: distribution.cdf(y[::-1]), "another order"),
        (lambda: distribution.quantile(90), "For 90%, write 0.9"),
        (lambda: distribution.sample(0), "whole number from 1"),
        (lambda: distribution.sample(10**8), "the limit is"),
        (lambda: model.predict_sets(X, shape="uper"), "upper"),
    ]:
        with pytest.raises(Refusal, match=words):
            ask()
    nothing = model.predict_distribution(X[:0])
    assert nothing.sample(3).shape == (0, 6, 3) and nothing.cdf(0).shape == (0, 6)


def test_samples_keep_the_dependence_between_targets_and_none_between_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3500, 2))
    y = X[:, :1] + rng.normal(size=(3500, 1)) + 0.3 * rng.normal(size=(3500, 8))
    y[:3000][rng.random((3000, 8)) < 0.05] = np.nan
    distribution = DisjointRegressor(preset="fast").fit(X[:3000], y[:3000]).predict_distribution(X[3000:])
    samples = distribution.sample(200)
    for statistic in (np.sum, np.max):
        low, high = np.quantile(statistic(samples, axis=1), [0.05, 0.95], axis=1)
        real = statistic(y[3000:], axis=1)
        assert ((low <= real) & (real <= high)).mean() == pytest.approx(0.9, abs=0.05)
    assert abs(np.corrcoef(samples[:, 0])[np.triu_indices(500, 1)].mean()) < 0.01
    assert (samples <= distribution.quantile(0.9)[..., None]).mean() == pytest.approx(0.9, abs=0.01)
    np.testing.assert_array_equal(samples, distribution.sample(200))


def test_quantiles_hold_in_each_segment_and_when_a_column_is_blank():
    rng = np.random.default_rng(0)
    X, part = pd.DataFrame({"a": rng.normal(size=9000), "b": rng.normal(size=9000)}), rng.integers(2, size=9000)
    y = 3 * X["a"] + X["b"] + part + rng.normal(size=9000) * (1 + 2 * part)  # the model does not see the segment
    model = DisjointRegressor(preset="fast").fit(X[:7000], y[:7000], segments=part[:7000])
    for features in (X, X.assign(a=np.nan)):
        quantiles = model.predict_distribution(features[7000:], segments=part[7000:]).quantile(SHARES)
        for own in (part[7000:] == 0, part[7000:] == 1):
            assert_come_true(quantiles[own], y[7000:][own])


def test_samples_stay_on_a_scale_of_grades():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    stars = np.digitize(X[:, 0] + rng.normal(size=1500), [-2, -0.7, 0.7, 2]) + 1
    samples = DisjointRegressor(preset="fast").fit(X, stars).predict_distribution(X).sample(100)
    assert np.unique(samples).tolist() == [1, 2, 3, 4, 5]


def test_a_saved_model_gives_the_same_answers(model, new, tmp_path):
    pickle.loads(pickle.dumps(model)).set_params(shape="upper").save(tmp_path)
    loaded, X = DisjointRegressor.load(tmp_path), new[0][:100]
    np.testing.assert_array_equal(loaded.predict_sets(X).upper, model.predict_sets(X, shape="upper").upper)
    np.testing.assert_array_equal(loaded.predict_distribution(X).sample(5), model.predict_distribution(X).sample(5))


def test_the_plot_draws_densities_on_one_axis_for_each_target(model, new):
    sets = model.predict_sets(new[0][:50])
    figure = sets.plot(new[1][:50], targets=["modes", "rain"])
    assert "the model's density" in [text.get_text() for text in figure.legends[0].texts]
    assert len({ax.get_xlim() for ax in figure.axes}) == 2
    assert pickle.loads(pickle.dumps(sets)).densities is None
