"""`Forecaster`, on generated series whose right answers are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry import DisjointRegressor, Forecaster, Refusal
from skerry.series import planning
from tests.samples import shops

TABLE = shops(days=460).assign(visits=lambda t: t["sales"].round() * 3)
STARTS = pd.date_range("2024-10-27", periods=22, freq="7D")
START = STARTS[3]


def fit(table, **params):
    params = {"horizon": 7, "time": "day", "target": "sales", "series": "shop", "preset": "fast"} | params
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "MOST_EXAMPLES", 100_000)
        return Forecaster(**params).fit(table[table["day"] < STARTS[0]])


def judged(model, table, truth=None, **asked):
    """For each start and series: whether it was covered whole, and its width as a share of its median."""
    issued = [model.predict_sets(table, start, **asked) for start in STARTS]
    covered = [sets.contains(table if truth is None else truth).all(1) for sets in issued]
    return np.array(covered), np.array([sets.width().mean(1) / sets.medians.mean(1).clip(1e-9) for sets in issued])


@pytest.fixture(scope="module")
def model():
    return fit(TABLE, known="offer")


@pytest.mark.parametrize("of", ["curve", "total", "peak"])
def test_the_level_holds_for_small_and_large_series_alike(model, of):
    covered, width = judged(model, TABLE, of=of)
    assert covered.mean() == pytest.approx(0.9, abs=0.04)
    assert min(covered[:, :20].mean(), covered[:, 40:].mean()) > 0.84
    assert width.mean() < {"curve": 0.37, "total": 0.17, "peak": 0.31}[of]  # the noise alone needs 0.25 for a curve


@pytest.mark.parametrize("shape", ["interval", "upper", "lower"])
def test_it_holds_in_other_shapes_and_at_another_level(model, shape):
    assert judged(model, TABLE, shape=shape, level=0.8)[0].mean() == pytest.approx(0.8, abs=0.055)


def test_quantiles_of_steps_and_chances_for_peaks_come_true(model):
    steps, peaks = [], []
    for start in STARTS:
        y = model.predict_sets(TABLE, start).labels(TABLE)
        steps.append(y <= model.predict_distribution(TABLE, start).quantile(0.9))
        peaks.append(model.predict_distribution(TABLE, start, of="peak").cdf(y.max(1)))
    assert np.mean(steps) == pytest.approx(0.9, abs=0.025)
    assert np.quantile(peaks, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.06)


def test_by_default_it_starts_after_the_last_value_and_later_rows_supply_the_known_columns(model):
    table = TABLE.assign(sales=TABLE["sales"].mask(TABLE["day"] >= START))
    pieces = model.predict_sets(table.sample(frac=1, random_state=0)).to_pandas()
    unread = TABLE.assign(sales=TABLE["sales"].astype(object).mask(TABLE["day"] >= START, "tbd"))
    pd.testing.assert_frame_equal(pieces, model.predict_sets(unread, pd.Period(START, "D")).to_pandas())
    assert list(pieces)[:9] == ["series", "origin", "time", "step", "target", "piece", "lower", "upper", "probability"]
    assert (pieces["origin"] == START).all() and not pieces["unusual"].any()
    assert (pieces["time"] == START + pd.to_timedelta(pieces["step"] - 1, "D")).all()
    medians = model.predict(table).merge(TABLE, left_on=["series", "time"], right_on=["shop", "day"])
    assert len(medians) == 60 * 7 and np.log(medians["median"] / medians["sales"]).abs().mean() < 0.06


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(1, 440), st.sampled_from([np.nan, -1e9, 0, 3.7]), st.sampled_from(["curve", "total", "peak"]))
def test_no_value_from_the_origin_on_changes_a_forecast(model, day, factor, of):
    start = TABLE["day"].min() + pd.Timedelta(days=day)
    changed = TABLE.copy()
    changed.loc[TABLE["day"] >= start, ["sales", "visits"]] *= factor
    changed.loc[TABLE["day"] >= start + pd.Timedelta(days=7), "offer"] = True
    before, after = (model.predict_sets(table, start, of=of).to_pandas() for table in (TABLE, changed))
    pd.testing.assert_frame_equal(before, after, check_exact=True)


def test_a_known_column_that_is_not_supplied_widens_the_band_and_is_named(model):
    issued = [model.predict_sets(TABLE[TABLE["day"] < start]) for start in STARTS]
    assert np.mean([sets.contains(TABLE).all(1) for sets in issued]) > 0.86
    assert issued[3].width().mean() > 1.3 * model.predict_sets(TABLE, START).width().mean()
    assert set(issued[3].unusual_column) == {"offer"} and "'offer'" in repr(issued[3])


@pytest.mark.parametrize(("first", "last", "marked"), [(2, 0, True), (20, 0, False), (400, 3, False), (400, 15, True)])
def test_a_new_series_or_a_late_one_gets_a_fair_forecast(model, first, last, marked):
    covered = []
    for start in STARTS:
        ago = (start - TABLE["day"]).dt.days
        table = TABLE.assign(shop="new " + TABLE["shop"])
        seen = table.assign(**table[["sales", "visits"]].where(ago > last))[ago <= first]
        covered.append((sets := model.predict_sets(seen, start)).contains(table).all(1))
        assert (sets.unusual == marked).all()
    assert np.mean(covered) > (0.75 if marked else 0.8)


def test_a_series_that_has_stopped_gets_none_and_changes_no_other(model):
    table = TABLE[(TABLE["shop"] != "shop 07") | (TABLE["day"] < "2024-06-01")]
    sets, all_ = model.predict_sets(table, START), model.predict_sets(TABLE, START)
    assert list(sets.series) == list(all_.series.drop("shop 07"))
    np.testing.assert_allclose(sets.width(), np.delete(all_.width(), 7, axis=0), rtol=1e-3)


def test_the_size_of_a_series_changes_nothing_but_the_size_of_its_band(model):
    small, large = (model.predict_sets(TABLE.assign(sales=TABLE["sales"] * size), START) for size in (1e-9, 1e9))
    np.testing.assert_allclose(small.width() * 1e18, large.width(), rtol=1e-3)


def test_growing_series_are_followed_far_beyond_the_sizes_of_training():
    table = TABLE.assign(sales=TABLE["sales"] * 1.01 ** (TABLE["day"] - TABLE["day"].min()).dt.days)
    covered, width = judged(fit(table[["shop", "day", "offer", "sales"]], known="offer"), table)
    assert covered.mean() > 0.85 and width.mean() < 0.4


def test_counts_get_whole_bounds_from_zero_and_several_targets_are_covered_together():
    rng = np.random.default_rng(0)
    rate = TABLE["sales"] ** 0.5 / 20
    table = TABLE[["shop", "day"]].assign(sales=rng.poisson(rate), balance=rate * rng.normal(size=len(rate)))
    table.loc[rng.random(len(table)) < 0.02, "balance"] = np.nan
    model = fit(table, target=["sales", "balance"], horizon=3)
    for of in ("curve", "total", "peak"):
        sales, balance = (own for _, own in model.predict_sets(table, START, of=of).to_pandas().groupby("target"))
        assert (sales[["lower", "upper"]] % 1 == 0).all(axis=None) and sales["lower"].min() == 0
        assert balance["lower"].min() < 0 and (balance["lower"] < balance["upper"]).all()
    assert 0.86 < judged(model, table, table.fillna(0))[0].mean() < 0.96


def test_a_series_that_turns_negative_gets_negative_bounds_and_no_other_does(model):
    table = TABLE.assign(sales=TABLE["sales"] - 30 * (TABLE["shop"] == "shop 00"))
    covered = judged(model, table)[0]
    sets = model.predict_sets(table, START, shape="upper")
    assert covered[:, 0].mean() > 0.6 and sets.unusual.tolist() == [True] + [False] * 59
    assert sets.hull()[0][:, 0].tolist() == [-np.inf] + [0] * 59


def test_a_short_horizon_holds_the_level_at_the_hour_that_the_table_ends_and_at_the_others():
    """Each day has a level of its own, so the first hours of one are the hardest."""
    rng, hours = np.random.default_rng(0), pd.date_range("2024-08-01", "2024-12-31 23:00", freq="h")
    sales = 100 + 10 * rng.normal(size=(12, len(hours) // 24)).repeat(24, axis=1) + rng.normal(size=(12, len(hours)))
    table = pd.DataFrame({"shop": np.arange(12).repeat(len(hours)), "day": np.tile(hours, 12), "sales": sales.ravel()})
    model, days = fit(table, horizon=4), pd.date_range(STARTS[0], periods=60)
    for starts in (days, days + pd.to_timedelta(1 + np.arange(60) % 23, "h")):
        issued = [model.predict_sets(table, start) for start in starts]
        assert np.mean([sets.contains(table).all(1) for sets in issued]) == pytest.approx(0.9, abs=0.06)
    assert list(issued[0].series) == list(range(12))


def test_a_good_baseline_narrows_the_band_and_a_missing_one_is_done_without():
    mine = TABLE["sales"] * np.exp(0.02 * np.random.default_rng(1).normal(size=len(TABLE)))
    table = TABLE[["shop", "day", "sales"]].assign(mine=mine)
    model = fit(table, baseline="mine")
    covered, width = judged(model, table)
    assert covered.mean() > 0.85 and width.mean() < 0.15
    issued = [model.predict_sets(table[table["day"] < start]) for start in STARTS]
    assert np.mean([sets.contains(table).all(1) for sets in issued]) > 0.85


def test_a_saved_one_gives_the_same_answers(model, tmp_path):
    model.save(tmp_path)
    loaded = Forecaster.load(tmp_path)
    for table, of in ((TABLE, "curve"), (TABLE, "total"), (TABLE[TABLE["day"] < START], "peak")):
        pd.testing.assert_frame_equal(*(one.predict_sets(table, START, of=of).to_pandas() for one in (model, loaded)))
    with pytest.raises(Refusal, match=r"Forecaster\.load"):
        DisjointRegressor.load(tmp_path)


def test_the_picture_shows_the_series_that_are_asked_for(model):
    figure = model.predict_sets(TABLE, START).plot(TABLE, series=["shop 03", "shop 05"])
    assert [ax.get_title("left") for ax in figure.axes] == ["shop 03: sales", "shop 05: sales"]
    drawn = figure.axes[0].lines[0].get_ydata()
    own = TABLE[(TABLE["shop"] == "shop 03") & (TABLE["day"] < START + pd.Timedelta(days=7))]
    np.testing.assert_array_equal(drawn, own["sales"][-len(drawn) :])


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"start": "2024-11-03 05:00"}, "off them"),
        ({"start": "soon"}, "no time like"),
        ({"start": 7}, "no time like"),
        ({"start": "2031-01-01"}, "No series has a value in the 56 steps before 2031-01-01"),
        ({"of": "sum"}, "There is no of 'sum'"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(model, asked, words):
    with pytest.raises(Refusal, match=words):
        model.predict_sets(TABLE, **asked)


@pytest.mark.parametrize(
    ("table", "params", "words"),
    [
        (TABLE, {"horizon": "7d"}, "counts steps"),
        (TABLE, {"horizon": 1001}, "limit is 1,000"),
        (TABLE, {"known": "sales"}, "two roles"),
        (TABLE[TABLE["shop"] == "shop 00"], {"horizon": 30}, "Add history or more series"),
        (TABLE.sample(frac=0.3, random_state=0), {"horizon": 30}, "If a missing row means zero"),
    ],
)
def test_what_cannot_be_fitted_is_refused_before_training(table, params, words):
    with pytest.raises(Refusal, match=words):
        fit(table, **params)
