"""Round the user's own model: baselines and BetaOptim's quantiles. Also weights, and what explains an answer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import skerry
from skerry import BetaOptim, DisjointRegressor, Refusal


def fast(**params):
    return DisjointRegressor(preset="fast", **params)


def demand(n, seed, low=0, high=10):
    """The forecast knows something that the features do not."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.uniform(low, high, n), "noise": rng.normal(size=n)})
    X["mine"] = 30 * X["size"] + 20 * rng.normal(size=n)
    return X, X["mine"] + 2 + rng.normal(size=n)


@pytest.fixture(scope="module")
def following():
    return fast(baseline="mine").fit(*demand(2000, 0))


def test_the_error_round_a_baseline_is_learned_with_its_bias(following):
    X, y = demand(2000, 1)
    sets = following.predict_sets(X)
    assert sets.contains(y).mean() == pytest.approx(0.9, abs=0.04) and sets.width().mean() < 1.15 * 3.29
    assert (following.predict(X) - X["mine"]).mean() == pytest.approx(2, abs=0.2)


def test_it_is_followed_outside_the_training_range_also_after_saving(following, tmp_path):
    following.save(tmp_path)
    X, y = demand(500, 1, 30, 40)
    loaded = DisjointRegressor.load(tmp_path)
    assert loaded.baseline == "mine" and np.abs(loaded.predict(X) - y).mean() < 2
    assert loaded.predict_sets(X).contains(y).mean() > 0.9


def test_rows_with_no_forecast_are_answered_from_their_features(following):
    X, y = demand(2000, 1)
    sets = following.predict_sets(X.assign(mine=np.nan))
    assert sets.contains(y).mean() > 0.85 and sets.unusual.all() and sets.width().mean() < 1.4 * 3.29 * 20


def test_a_poor_baseline_costs_next_to_nothing_and_still_leads_outside_the_range():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (3000, 2))
    y = 3 * X[:, 0] + 0.1 * rng.normal(size=3000)
    X = np.column_stack([X, y + 2 * np.sin(40 * X[:, 0] * X[:, 1])])  # mistakes that cannot be learned
    model, alone = fast(baseline=2).fit(X[:2000], y[:2000]), fast().fit(X[:2000, :2], y[:2000])
    assert model.predict_sets(X[2000:]).width().mean() < 1.2 * alone.predict_sets(X[2000:, :2]).width().mean()
    assert model.predict([[30, 5, 90]]) == pytest.approx(90, abs=6)


def test_a_baseline_carries_growth_and_may_be_for_some_targets_only():
    rng = np.random.default_rng(0)
    level = 100 + np.arange(1200) * (np.arange(1200) > 900)  # which no trend of the history would show
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1200), "mine": level + 9 * rng.normal(size=1200)})
    y = pd.DataFrame({"other": rng.normal(size=1200), "load": X["mine"] + rng.normal(size=1200)})
    medians = fast(baseline={"load": "mine"}).fit(X[:900], y[:900]).predict(X[900:])
    assert (np.abs(medians - y[900:]).mean() < 2).all()


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ("mine", "say which one"),
        ({"a": "mien"}, "not among the features.*mine"),
        ({"c": "mine"}, "no target"),
        ({"a": "kind"}, "not numbers"),
        ({"a": "blank"}, r"\(empty\)"),
    ],
)
def test_a_baseline_that_cannot_be_used_is_refused(baseline, words):
    X, y = demand(100, 0)
    with pytest.raises(Refusal, match=words):
        fast(baseline=baseline).fit(X.assign(kind=["p", "q"] * 50, blank=np.nan), pd.DataFrame({"a": y, "b": -y}))


@pytest.mark.parametrize("calibration", ["beta-optim", "bonferroni", "marginal"])
@pytest.mark.parametrize("targets", [1, 3])
def test_each_of_two_quantiles_is_mended_by_itself(targets, calibration, tmp_path):
    y = np.random.default_rng(0).exponential(size=(8000, targets))
    lower, upper = np.full_like(y, -5), np.full_like(y, 1)  # one is far too timid, and the other too bold
    fitted = BetaOptim(calibration=calibration, bounds=(-np.inf, np.inf))
    fitted.fit(y[:4000], lower=lower[:4000], upper=upper[:4000]).save(tmp_path)
    loaded = BetaOptim.load(tmp_path)
    sets = loaded.predict_sets(lower=upper[4000:], upper=lower[4000:])  # and they have crossed
    assert loaded.get_params() == fitted.get_params()
    covered = sets.contains(y[4000:])
    assert (covered if calibration == "marginal" else covered.all(1)).mean() == pytest.approx(0.9, abs=0.025)
    below, above = (y[4000:] < sets.hull()[0]).mean(), (y[4000:] > sets.hull()[1]).mean()
    assert below == pytest.approx(above, rel=0.4) and sets.probability.mean() == pytest.approx(covered.mean(), abs=0.02)


def test_beta_optim_says_what_it_needs(tmp_path):
    y = np.random.default_rng(0).normal(size=100)
    fitted = BetaOptim().fit(y, y / 2)
    fitted.save(tmp_path)
    np.testing.assert_array_equal(BetaOptim.load(tmp_path).predict_sets(y).lower, fitted.predict_sets(y).lower)
    for ask, words in [
        (lambda: fitted.predict_sets(lower=y, upper=y), "to both"),
        (lambda: BetaOptim().fit(y, lower=y), "its two quantiles"),
        (lambda: BetaOptim().fit(y[:18], lower=y[:18] / 2, upper=y[:18] / 3), "at least 19"),
        (lambda: DisjointRegressor.load(tmp_path), "BetaOptim.load"),
    ]:
        with pytest.raises(Refusal, match=words):
            ask()


def two_kinds(n, seed, share):
    """The model is not told which rows are the noisy ones."""
    rng = np.random.default_rng(seed)
    X, is_noisy = rng.uniform(size=(n, 2)), rng.random(n) < share
    return X, X[:, 0] + is_noisy + rng.normal(size=n) * np.where(is_noisy, 1, 0.2), is_noisy


def test_weights_for_a_shift_make_sets_and_quantiles_hold_after_it():
    X, y, is_noisy = two_kinds(6000, 0, 0.2)
    model = fast().fit(X, y, sample_weight=np.where(is_noisy, 0.8 / 0.2, 0.2 / 0.8))
    X, y, is_noisy = two_kinds(5000, 1, 0.8)
    for weight in (None, np.where(is_noisy, 4, 0.25)):
        for shape in ("pieces", "upper"):
            covered = model.predict_sets(X, shape=shape, sample_weight=weight).contains(y)
            assert covered.mean() == pytest.approx(0.9, abs=0.04)
    assert (y <= model.predict_distribution(X).quantile(0.75)[:, 0]).mean() == pytest.approx(0.75, abs=0.06)
    assert (y <= model.predict(X)).mean() == pytest.approx(0.5, abs=0.06)  # so training was weighed too


def test_with_each_rows_own_weight_the_covered_share_of_weight_is_never_short():
    X, y, _ = two_kinds(360, 0, 0.2)
    model, (X, y) = fast(level=0.7).fit(X[:300], y[:300]), (X[300:], y[300:])
    weight, covered = 0.3 + np.abs(y - X[:, 0]), []  # the heavy rows are the hard ones
    for row in range(60):
        others = np.arange(60) != row
        model.conformalize(X[others], y[others], weight[others])
        covered.append(model.predict_sets(X[[row]], sample_weight=weight[[row]]).contains(y[[row]]).item())
    assert 0.7 <= np.average(covered, weights=weight) < 0.8
    with pytest.raises(Refusal, match="a row that weighs up to"):
        model.predict_sets(X[:1], sample_weight=[100])


def test_weights_that_cannot_be_used_are_refused_and_rows_of_weight_zero_are_left_out():
    X, y, _ = two_kinds(200, 0, 0.2)
    for weight, words in [(-y, "from 0 up"), (0 * y, "zero"), (np.exp(20 * y), "worth fewer"), ([1], "200 rows")]:
        with pytest.raises(Refusal, match=words):
            fast().fit(X, y, sample_weight=weight)
    wrong = np.where(np.arange(200) < 100, y, 1e6)
    some, without = fast().fit(X, wrong, np.arange(200) < 100), fast().fit(X[:100], y[:100])
    np.testing.assert_array_equal(some.predict_sets(X).upper, without.predict_sets(X).upper)
    with pytest.raises(Refusal, match="without weights"):
        without.predict_sets(X, sample_weight=np.ones(200))


def test_a_search_takes_weights_and_scores_bounds_by_the_pinball_loss():
    X, y, is_noisy = two_kinds(400, 0, 0.2)
    search = GridSearchCV(fast(shape="upper"), {"level": [0.8]}, scoring=skerry.SCORERS, refit="neg_set_score", cv=2)
    sets = skerry.predict_sets(search.fit(X, y, sample_weight=1 + is_noisy), X)
    figures = skerry.compare(y, sets, {"same": sets, "flat": (None, np.full(400, 1.0))})
    np.testing.assert_allclose(figures.loc["same"], figures.loc["skerry"])
    with pytest.raises(Refusal, match="lower, upper"):
        skerry.compare(y, sets, {"array": np.zeros((400, 2))})
    assert figures.loc["flat", "set_score"] == pytest.approx(np.maximum(0.8 * (y - 1), 0.2 * (1 - y)).mean() / 0.2)


def test_explain_tells_what_moves_the_median_from_what_moves_the_width():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"place": rng.uniform(-1, 1, 4000), "calm": rng.choice(["yes", "no"], 4000)}, range(4000, 0, -1))
    X["idle"], calm = rng.normal(size=4000), (X["calm"] == "yes").to_numpy()
    y = 5 * X["place"] + rng.normal(size=4000) * np.where(calm, 0.2, 1.5)
    found = fast().fit(X, y).explain(X[:200])
    assert list(found) == ["row", "target", "column", "median", "width", "index"] and found["index"][3] == 3999
    median, width = (found.pivot(index="row", columns="column", values=name) for name in ("median", "width"))
    assert np.abs(median["place"] - 5 * X["place"][:200].to_numpy()).mean() < 0.4 and width["place"].mean() < -3
    assert width["calm"][calm[:200]].mean() < -1 and width["calm"][~calm[:200]].mean() > 0.5
    assert median[["calm", "idle"]].abs().mean().max() < 0.2 and abs(width["idle"].mean()) < 0.18


def test_a_blank_forecast_keeps_the_trend(tmp_path):
    rng, day = np.random.default_rng(0), np.arange(2450) // 5
    X = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "a": rng.uniform(size=2450)})
    X["mine"] = 100 + 20 * X["a"] + 0.5 * day + 5 * rng.normal(size=2450)
    y = X["mine"] + 2 * rng.normal(size=2450)
    fast(baseline="mine").fit(X[:2000], y[:2000]).save(tmp_path)
    for new, error in ((X[-150:], 2.5), (X[-150:].assign(mine=np.nan), 7)):
        model = DisjointRegressor.load(tmp_path)
        assert np.abs(model.predict(new) - y[-150:]).mean() < error
        assert model.predict_sets(new).contains(y[-150:]).mean() > 0.8


def test_sets_hold_where_forecasts_are_rare_or_impossible_and_as_a_bias_goes_on_growing():
    rng = np.random.default_rng(0)
    skewed, even, noise = np.exp(1.5 + rng.normal(size=2000)), rng.uniform(50, 150, 2000), rng.normal(size=2000)
    for forecasts, labels in ((skewed, lambda f: f * np.exp(0.2 * noise)), (even, lambda f: 1.25 * f + 2 * noise)):
        model = fast(baseline=0).fit(forecasts[:, None], labels(forecasts))
        for far in (np.full(2000, 200.0), np.full(2000, 500.0)):
            assert model.predict_sets(far[:, None]).contains(labels(far)).mean() > 0.85
        assert (model.predict_sets([[-1], [-900]]).hull()[0] < 0.5).all()


def test_a_quantile_that_ties_with_most_labels_keeps_them():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = rng.gamma(2, 50, 1000) * (rng.random(1000) < 0.3)
        ends = {"lower": np.zeros(1000), "upper": rng.uniform(100, 200, 1000)}
        sets = BetaOptim().fit(y, **ends).predict_sets(**ends)
        assert sets.contains(y).mean() >= 0.9 and sets.probability.min() >= 0.9
