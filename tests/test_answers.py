"""Ordinary tables that averages would hide a wrong answer on, each with the right one."""

import numpy as np
import pandas as pd
import pytest
import torch

from skerry import BetaOptim, DisjointRegressor, Refusal
from skerry.density.course import Course
from skerry.density.lattice import Lattice
from skerry.density.targets import Target

N, FIT = 6000, 3000  # rows in all, and those to fit on
GAUSSIAN = 3.29  # the width of a unit Gaussian's 90% interval

pytestmark = pytest.mark.slow


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.uniform(0, 1, (N, 3)), columns=list("abc"))


def fit(X, y, rows=FIT, **params):
    return DisjointRegressor(preset="fast", **params).fit(X[:rows], y[:rows])


def by(key, values):
    return pd.Series(np.ravel(values)).groupby(np.asarray(key)).mean()


def test_each_quarter_of_five_orders_of_magnitude_has_sets_of_its_own_size(X, rng):
    y = np.exp(12 * X["a"] + 0.3 * rng.normal(size=N))
    sets, quarter = fit(X, y).predict_sets(X[FIT:]), (4 * X["a"][FIT:]).astype(int)
    assert sets.lower.min() >= 0 and by(quarter, sets.contains(y[FIT:])).between(0.85, 0.96).all()
    assert by(quarter, sets.width()[:, 0] / (0.984 * np.exp(12 * X["a"][FIT:]))).between(0.85, 1.3).all()


@pytest.mark.parametrize("seed", [0, 4])
def test_series_of_very_different_sizes_each_get_sets_of_their_size(seed):
    """A short training leaves each series' spread off by up to a third, which `segments` then takes out."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 1, (N, 3)), columns=list("abc"))
    size = 10.0 ** rng.integers(0, 4, N)
    X, y = X.assign(series=[f"s{one:.0f}" for one in size]), size * (5 + X["a"] + 0.3 * rng.normal(size=N))
    model = fit(X, y)
    width = model.predict_sets(X[FIT:]).width()[:, 0]
    assert by(size[FIT:], width / (0.3 * GAUSSIAN * size[FIT:])).between(0.65, 1.5).all()
    own, new = slice(FIT, FIT + 1500), slice(FIT + 1500, None)
    sets = model.conformalize(X[own], y[own], segments=size[own]).predict_sets(X[new], segments=size[new])
    assert by(size[new], sets.contains(y[new])).between(0.83, 0.96).all()


def test_a_log_normal_gets_the_shortest_set_and_no_negative_bound(X, rng):
    y = np.exp(rng.normal(size=N))
    model = fit(X, y)
    # The shortest interval runs from 0.04 to 3.6. The one that is central in logarithms is 5.0 long.
    assert model.predict_sets(X[FIT:]).width().mean() < 4.1
    assert model.predict_sets(X[FIT:].assign(a=50), 0.99).lower.min() >= 0


def test_calibration_labels_lift_a_bound_that_was_inferred_but_not_one_that_was_declared(X, rng):
    y = np.abs(rng.normal(size=N))
    for bounds in (None, (0, None)):
        model = fit(X, y, 600, bounds=bounds)
        if bounds:
            with pytest.raises(Refusal, match="outside their target's bounds"):
                model.conformalize(X[FIT:], y[FIT:] - 1)
        else:
            assert model.conformalize(X[FIT:], y[FIT:] - 1).predict_sets(X[:9]).lower.min() < -0.5


def test_mostly_zero_is_one_piece_at_zero(X, rng):
    model = fit(X, (rng.random(N) < 0.07) * rng.gamma(4, 250, N))
    sets = model.predict_sets(X[FIT:])
    assert (sets.hull()[1] == 0).mean() > 0.8 and sets.probability[sets.starts].mean() == pytest.approx(0.93, abs=0.02)
    assert not model.predict(X[FIT:]).any()


def test_a_constant(X):
    assert fit(X, np.full(N, 0.37), 400).predict_sets(X[:1]).describe(0) == "100% at 0.37"


@pytest.mark.parametrize(
    ("make", "pile", "limits"),
    [
        (lambda a, noise: np.minimum(100, 80 + 30 * a + 8 * noise), 100, (0, 100)),
        (lambda a, noise: np.round(70 + 40 * a + 10 * noise).clip(0, 100), 100, (0, 100)),
        (lambda a, noise: np.maximum(-1.5, 4 * a - 4 + noise), -1.5, (-1.5, 9)),
        (lambda a, noise: np.where(noise > 0.25, 9.99, 20 * a + 3 * noise), 9.99, (-20, 30)),
    ],
    ids=["cap", "cap of counts", "floor", "inside"],
)
def test_a_pile_is_a_piece_whose_probability_comes_true_and_no_set_passes_a_cap(make, pile, limits, X, rng):
    y = make(X["a"], rng.normal(size=N))
    sets = fit(X, y).predict_sets(X[FIT:])
    own = (sets.lower == pile) & (sets.upper == pile)
    assert own.sum() > 0.5 * (N - FIT) and limits[0] <= sets.lower.min() and sets.upper.max() <= limits[1]
    assert sets.probability[own].mean() == pytest.approx(sets.holds(y[FIT:])[own].mean(), abs=0.03)
    assert 0.88 < sets.contains(y[FIT:]).mean() < 0.95


def test_rows_that_are_sure_of_a_pile_do_not_pay_for_the_others(X, rng):
    is_open = X["a"] > 0.5
    y = is_open * np.exp(3 + X["b"] + 0.3 * rng.normal(size=N))
    covered = fit(X, y).predict_sets(X[FIT:]).contains(y[FIT:])
    assert by(is_open[FIT:], covered).min() > 0.86  # they would get 80%


@pytest.mark.parametrize(
    "spell", [lambda k: k / 2, lambda k: 0.1 * k, lambda k: np.float32(0.012 + k / 1000), lambda k: np.round(k / 3, 3)]
)
def test_evenly_spaced_values_are_counted_as_whole_numbers_are(spell, X, rng):
    k = np.round(10 + 30 * X["a"].to_numpy() + 2 * rng.normal(size=N))
    counts, spaced = (fit(X, y, 1000).predict_sets(X[FIT:]) for y in (k, spell(k)))
    spacing = spell(np.array([0.0, 30]))[1] / 30 - spell(np.array([0.0]))[0] / 30
    np.testing.assert_allclose(spaced.width() / spacing, (spaced.width() / spacing).round(), atol=0.05)
    assert spaced.width().mean() / spacing == pytest.approx(counts.width().mean(), rel=0.1)
    assert spaced.contains(spell(k)[FIT:]).mean() > 0.86
    assert np.abs(spaced.lower[:, None] - spell(np.arange(-20.0, 70))).min(1).max() < 0.01 * spacing


def test_measurements_are_no_lattice_and_round_prices_no_pile(rng):
    assert Lattice.find(rng.normal(0, 5, 5000).round(2)) is None
    prices = np.where(rng.random(5000) < 0.2, rng.integers(10, 30, 5000) * 1e4, rng.uniform(1e5, 3e5, 5000).round())
    target = Target.describe("price", np.append(prices, 9e4), (None, None))
    assert (target.piles, target.lower, target.upper) == ((), 0, np.inf)


@pytest.mark.parametrize("strays", [0.05, 0.037])
def test_a_rounded_measurement_with_strays_has_only_the_piles_that_stand_out(strays, rng):
    y = (1 + rng.gamma(4, 0.12, 5000)).round(1) + strays * (rng.random(5000) < 0.01)
    rounded = Target.describe("y", y, (None, None))
    assert (rounded.value(np.array(rounded.piles)) < 1.15).all()
    with_default = Target.describe("y", np.where(rng.random(5000) < 0.35, 1.8, y), (None, None))
    assert 1.8 in with_default.value(np.array(with_default.piles))


@pytest.fixture(scope="module")
def leaning():
    """A model that leans on `after`, which is nearly the label. `gappy` says much by being blank."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.uniform(0, 1, (N, 3)), columns=["a", "b", "gappy"]).assign(kind=rng.integers(0, 12, N))
    gap = rng.random(N) < 0.3
    y = 10 * X["a"] + np.where(gap, 8, 0) + np.linspace(-4, 4, 12)[X["kind"]] + rng.normal(size=N)
    X = X.assign(kind="k" + X["kind"].astype(str), gappy=X["gappy"].mask(gap))
    both = pd.DataFrame({"y": y, "z": 5 * X["b"] + rng.normal(size=N)})
    X = X.assign(after=both["z"] + 0.02 * rng.normal(size=N), serial=[f"n{i}" for i in range(N)], same=1)
    return fit(X, both), X[FIT:], both[FIT:]


@pytest.mark.parametrize(
    "blank",
    [{"a": np.nan}, {"after": None}, {"kind": ""}, {"kind": "new"}, {"gappy": np.nan}, {"a": None, "after": None}],
)
def test_the_level_holds_with_blank_columns_and_they_are_named(blank, leaning):
    model, X, y = leaning
    sets = model.predict_sets(X.assign(**blank))
    assert 0.87 < sets.contains(y).all(1).mean() < 0.985
    assert sets.causes() == dict.fromkeys(blank, len(X)) and set(sets.unusual_column) <= set(blank)


def test_scattered_blanks_widen_their_own_rows_only_and_a_saved_model_knows_them_too(leaning, tmp_path):
    model, X, y = leaning
    columns = ["a", "b", "kind", "after"]
    holes = np.random.default_rng(2).random((len(X), 4)) < 0.2
    holed = X.assign(**dict(X[columns].mask(holes).items()))
    sets, has_hole = model.predict_sets(holed), holes.any(1)
    assert by(has_hole, sets.contains(y).all(1)).min() > 0.87
    np.testing.assert_array_equal(sets.unusual, has_hole)
    np.testing.assert_allclose(sets.width()[~has_hole], model.predict_sets(X).width()[~has_hole], rtol=1e-3)
    model.save(tmp_path)
    pd.testing.assert_frame_equal(DisjointRegressor.load(tmp_path).predict_sets(holed).to_pandas(), sets.to_pandas())


def test_more_patterns_of_blanks_than_are_calibrated_one_by_one(rng):
    X = pd.DataFrame(rng.normal(size=(N, 20))).add_prefix("x")
    y = X.sum(axis=1) + rng.normal(size=N)
    sets = fit(X, y).predict_sets(X[FIT:].mask(rng.random((N - FIT, 20)) < 0.3))
    assert sets.contains(y[FIT:]).mean() == pytest.approx(0.9, abs=0.035)


def test_a_new_category_is_not_widened_by_rows_that_are_sure_of_a_pile(X, rng):
    X = X.assign(is_open=rng.choice(["yes", "no"], N, p=[0.9, 0.1]), colour=rng.choice(["red", "blue"], N))
    y = np.where(X["is_open"] == "yes", np.exp(2 + 4 * X["a"] + 0.2 * rng.normal(size=N)), 0)
    model = fit(X, y)
    usual, new = (model.predict_sets(X[FIT:].assign(colour=colour)) for colour in ("red", "green"))
    assert new.width().mean() < 1.4 * usual.width().mean()


def test_columns_that_are_left_out_are_recorded(leaning):
    assert leaning[0].left_out_ == {"serial": "text that does not recur", "same": "one value"}


DAYS = np.arange(1186)
WEEK = np.sin(2 * np.pi * DAYS / 7)


@pytest.mark.parametrize(
    ("make", "best"),
    [
        (lambda noise, kind: 100 + 0.2 * DAYS + 10 * WEEK + 2 * noise, 6.6),
        (lambda noise, kind: 100 * np.exp(DAYS / 600 + 0.1 * WEEK + 0.03 * noise), 66),
        (lambda noise, kind: 300 + np.array([0.2, 0, -0.1])[kind] * DAYS + 2 * noise, 6.6),
        (lambda noise, kind: 100 + 10 * WEEK + 2 * noise, 6.6),
    ],
    ids=["linear", "compound", "each its own", "none"],
)
def test_a_trend_is_carried_on_and_a_far_date_is_marked(make, best, rng, tmp_path):
    kind = rng.integers(0, 3, len(DAYS))
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(DAYS)), "kind": np.array(list("pqr"))[kind]})
    y = make(rng.normal(size=len(DAYS)), kind)
    fit(X, y, 1096).save(tmp_path)
    model = DisjointRegressor.load(tmp_path)
    sets = model.predict_sets(X[1096:])
    assert sets.contains(y[1096:]).mean() > 0.8 and sets.width().mean() < 1.5 * best and not sets.unusual.any()
    far = model.predict_sets(X[:1].assign(day=pd.Timestamp("2033-01-01")))
    assert far.unusual_column.tolist() == ["day"] and np.isfinite(far.upper).all()


DATES = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=910)})


@pytest.mark.parametrize(
    "make",
    [
        lambda day, rng: np.round(10 + day / 40 + 0.3 * rng.normal(size=len(day))),
        lambda day, rng: np.round(6 + day / 100 + 0.3 * rng.normal(size=len(day))) / 2,
        lambda day, rng: np.cumsum(rng.poisson(5, len(day))),
    ],
    ids=["whole numbers", "a few half steps", "a running total"],
)
@pytest.mark.parametrize("seed", [2, 102])
def test_a_rising_series_of_counted_values_passes_its_last_one(make, seed):
    y = make(np.arange(len(DATES)), np.random.default_rng(seed))
    sets = fit(DATES, y, 730).predict_sets(DATES[730:])
    assert sets.contains(y[730:]).mean() > 0.75 and sets.upper[-1] > y[:730].max()
    assert np.add.reduceat(sets.probability, sets.starts).min() > 0.5


def test_a_trend_that_runs_through_a_bound_is_marked(rng):
    y = 20 + np.arange(len(DATES)) / 10 + rng.normal(size=len(DATES))
    sets = fit(DATES, y, 730, bounds=(0, 100)).predict_sets(DATES[730:])
    assert not sets.unusual[:50].any() and set(sets.unusual_column[-50:]) == {"day"}


def test_a_level_that_wanders_widens_with_distance_as_it_should():
    days, covered, radii = np.arange(-1095.0, 91), [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        level = np.cumsum(rng.normal(0, 0.7, len(days)))
        course = Course.fit(days[:1096], (level + rng.normal(0, 2, len(days)))[:1096])
        radii.append(1.645 * np.sqrt(course.variance(days[1110:])))
        # Without a slope it is the networks that carry on the latest level.
        expected = course.location(days[1110:]) if course.slope else level[1066:1096].mean()
        covered.append(np.abs(level[1110:] - expected) < radii[-1])
    radius, best = np.mean(radii, axis=0), 1.645 * 0.7 * np.sqrt(days[1110:])
    assert np.mean(covered) > 0.85 and radius[-1] > 1.3 * radius[0] and radius[-1] < 2 * best[-1]


def test_the_months_after_a_wandering_level_are_covered():
    covered = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        y = 100 + np.cumsum(rng.normal(0, 0.7, 820)) + rng.normal(0, 2, 820)
        covered.append(fit(DATES, y, 730).predict_sets(DATES[730:820]).contains(y[730:]).mean())
    assert 0.8 < np.mean(covered) < 0.99


def test_probabilities_come_true_where_the_density_is_too_timid_or_too_bold(X, rng):
    y = X["a"] + rng.choice([0, 6], N) + 0.5 * rng.normal(size=N)
    model = fit(X, y)
    for noise in (0.2, 1.0):
        y = X["a"] + rng.choice([0, 6], N) + noise * rng.normal(size=N)
        sets = model.conformalize(X[:FIT], y[:FIT]).predict_sets(X[FIT:])
        assert sets.probability.sum() / len(sets) == pytest.approx(sets.contains(y[FIT:]).mean(), abs=0.025)
        assert (sets.probability < 0.001).mean() < 0.005


def test_beta_optim_keeps_to_counts_and_bounds(rng):
    mean = rng.uniform(0.2, 3, N)
    y = rng.poisson(mean)
    sets = BetaOptim().fit(y[:FIT], mean[:FIT]).predict_sets(mean[FIT:])
    assert sets.lower.min() == 0 and not (sets.upper % 1).any() and sets.contains(y[FIT:]).mean() > 0.88
    prices = mean * np.exp(rng.normal(size=N))
    assert BetaOptim().fit(prices, mean).predict_sets(mean - 9).describe(0).endswith("at 0")
    shares = BetaOptim(bounds=(0, 1)).fit(rng.beta(5, 1, N), np.full(N, 0.9)).predict_sets([0.95])
    assert shares.upper.tolist() == [1]


def test_the_callers_default_dtype_changes_nothing(X, rng):
    X = X.assign(day=pd.date_range("2020-01-01", periods=N, freq="h"))
    y = pd.DataFrame({"rain": np.maximum(0, np.exp(4 * X["a"] + rng.normal(size=N)) - 2), "grade": np.arange(N) % 4})
    model = fit(X, y, 400)
    wanted = model.predict_sets(X[FIT:].assign(b=np.nan)).to_pandas(), model.predict(X[:9])
    torch.set_default_dtype(torch.float64)
    try:
        for one in (model, fit(X, y, 400)):
            pd.testing.assert_frame_equal(one.predict_sets(X[FIT:].assign(b=np.nan)).to_pandas(), wanted[0])
            np.testing.assert_array_equal(one.predict(X[:9]), wanted[1])
    finally:
        torch.set_default_dtype(torch.float32)
