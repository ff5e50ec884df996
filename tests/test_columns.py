"""No column is dropped, and no column or row is swapped, in silence."""

from dataclasses import replace
from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from skerry import BetaOptim, DisjointRegressor, Refusal
from skerry.density import head, presets
from skerry.density.columns import as_numbers, is_zoned, kind_of
from skerry.frames import as_labels, as_table, check_order
from skerry.settings import Settings
from skerry.sources.describing import describe
from skerry.sources.frames import as_files
from skerry.sources.readers import ReadOptions, open_table

N = 120
STEPS = np.arange(N)
HALVES = pd.Series(STEPS + 0.5)
DAYS = pd.Series(pd.date_range("2024-02-01 06:00", periods=N))  # the clocks change within them
SINCE_1970 = 19754.25 + STEPS
BERLIN = DAYS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
MULTI = pd.MultiIndex.from_tuples([("m", "a"), ("m", "b"), ("n", "")])


def spoiled(column, *cells):
    """The column as text, with these cells first."""
    return pd.Series([*cells, *column.astype(str)[len(cells) :]])


def gapped(values, count):
    return np.where(count > STEPS, np.nan, values)


READ = {
    "markers": (spoiled(HALVES, "-", " N/A", "", "?"), "number", gapped(HALVES, 4)),
    "objects and a marker": (pd.Series(["-", *HALVES[1:]]), "number", gapped(HALVES, 1)),
    "objects and NA": (pd.Series([pd.NA, *HALVES[1:]]), "number", gapped(HALVES, 1)),
    "ages and a marker": (spoiled(pd.Series(20 + STEPS % 30), "-"), "number", gapped(20 + STEPS % 30, 1)),
    "decimals": (pd.Series([None, *map(Decimal, HALVES[1:])]), "number", gapped(HALVES, 1)),
    "arrow decimals": (HALVES.map(Decimal).convert_dtypes(dtype_backend="pyarrow"), "number", HALVES),
    "categorical numbers": (HALVES.astype("category"), "number", HALVES),
    "clocks": (pd.Series([time(j // 60, j % 60) for j in STEPS]), "number", STEPS / 60),
    "clocks as text": (pd.Series([f"{j // 60}:{j % 60:02}" for j in STEPS]), "number", STEPS / 60),
    "durations": (pd.Series(pd.to_timedelta(STEPS, "D")).astype(object), "number", STEPS),
    "iso": (spoiled(DAYS, "-"), "time", gapped(SINCE_1970, 1)),
    "compact": (DAYS.dt.strftime("%Y%m%d"), "time", SINCE_1970 - 0.25),
    "offsets": (BERLIN.astype(str), "time", SINCE_1970),
    "offsets as objects": (BERLIN.astype(str).map(pd.Timestamp), "time", SINCE_1970),
    "arrow times": (BERLIN.convert_dtypes(dtype_backend="pyarrow"), "time", SINCE_1970),
    "dates": (DAYS.dt.date, "time", SINCE_1970 - 0.25),
    "arrow dates": (DAYS.dt.date.astype("date32[pyarrow]"), "time", SINCE_1970 - 0.25),
    "periods": (DAYS.dt.to_period("h"), "time", SINCE_1970),
    "categorical periods": (DAYS.dt.to_period("h").astype("category"), "time", SINCE_1970),
    "categorical times": (BERLIN.astype("category"), "time", SINCE_1970),
    "categorical iso": (DAYS.astype(str).astype("category"), "time", SINCE_1970),
}


@pytest.mark.parametrize(("column", "kind", "values"), READ.values(), ids=READ)
def test_numbers_and_times_are_read_however_they_are_held(column, kind, values):
    column = column.set_axis(STEPS // 2)
    assert kind_of(column, "c") == kind
    np.testing.assert_allclose(as_numbers(column, "c", kind, is_zoned(column)), values, rtol=1e-12)
    assert len(as_numbers(column[:0], "c", kind, is_zoned(column))) == 0


@pytest.mark.parametrize(
    "cells",
    [
        [f"{j:04}" for j in STEPS],
        ["K1A", *(f"{50 * j:04}" for j in STEPS)],
        [str(7 * (j % 30)) for j in STEPS],
        ["-", *(str(10115 + j % 30) for j in STEPS)],
        ["1", "2", "3", "4+"] * 30,
        ["2022-23", "2023-24"] * 30,
        ["true", "false"] * 30,
        [f"id{j}" for j in STEPS],
        pd.Categorical(STEPS % 30),
        pd.cut(STEPS, 4),
        spoiled(HALVES, "other").astype("category"),
    ],
)
def test_codes_and_labels_stay_categories(cells):
    assert kind_of(pd.Series(cells), "c") == "text"


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (spoiled(HALVES, "oops"), "numbers, but has 'oops'"),
        (spoiled(HALVES, *["unknown"] * 60), "numbers, but has 'unknown'"),
        *((HALVES.map(form.format), "numbers") for form in ("${}", "{}%", "1,00{}", "{} kg")),
        (spoiled(DAYS, "2024-02-30"), "times, but '2024-02-30'"),
        (spoiled(DAYS, *["never"] * 60), "times, but 'never'"),
        (pd.Series(["01/02/2024", "02/02/2024"] * 30), "times"),
        *(
            (DAYS.dt.strftime(form), "times")
            for form in ("%d.%m.%y", "%c", "%m/%d/%y %I:%M %p", "%d-%b-%Y", "%B %d, %Y")
        ),
    ],
)
def test_what_would_take_a_guess_is_refused_by_name(column, cause):
    with pytest.raises(Refusal, match=f"'c' looks like {cause}"):
        kind_of(column, "c")


@pytest.mark.parametrize(
    ("column", "kind", "zoned", "cause"),
    [
        (spoiled(HALVES, "-", "oops"), "number", None, "now has 'oops'"),
        (spoiled(HALVES, "12:30"), "number", None, "now has '12:30'"),
        (DAYS, "number", None, "held numbers"),
        (HALVES, "time", None, "held times"),
        (spoiled(DAYS, "today"), "time", False, "now has 'today'"),
        (DAYS, "time", True, "has none now"),
        (DAYS.astype(str), "time", True, "has none now"),
        (BERLIN, "time", False, "has one now"),
        (spoiled(BERLIN, "2024-01-05"), "time", True, "mixes times"),
    ],
)
def test_a_column_that_changed_since_training_is_refused_by_name(column, kind, zoned, cause):
    with pytest.raises(Refusal, match=f"'c' .*{cause}"):
        as_numbers(column, "c", kind, zoned)


@pytest.mark.parametrize("empty", [None, np.nan, pd.NaT, "-"])
@pytest.mark.parametrize("kind", ["number", "time"])
def test_an_empty_column_is_gaps(empty, kind):
    assert np.isnan(as_numbers(pd.Series([empty] * 2), "c", kind, True)).all()


@pytest.mark.parametrize("labels", [MULTI, range(3), [2, 0, 1], [10, 20, 30], ["y2", "y1", "y0"], DAYS[:3]])
def test_labels_of_any_kind_go_by_name_and_arrays_by_position(labels):
    values = np.arange(6.0).reshape(2, 3)
    frame = pd.DataFrame(values, columns=labels)
    (table, named), targets = as_table(frame), as_labels(frame)[1]
    for later in (frame.iloc[:, ::-1], values):
        np.testing.assert_array_equal(as_table(later, list(table.columns), named)[0], values)
        np.testing.assert_array_equal(as_labels(later, targets)[0], values)
    with pytest.raises(Refusal, match="no column"):
        as_table(frame.set_axis([7, 8, 9], axis=1), list(table.columns), named)


def test_targets_with_other_names_are_refused_where_they_could_be_swapped():
    with pytest.raises(Refusal, match="no column 'up'"):
        as_labels(pd.DataFrame({"Down": [1], "Up": [2]}), ["up", "down"])
    assert as_labels(pd.DataFrame([[1, 2]]), ["up", "down"])[0].tolist() == [[1, 2]]
    assert as_labels(pd.Series([1], name="guess"), ["up"])[0].tolist() == [[1]]


@pytest.mark.parametrize("labels", [MULTI, [2, 0, 1]])
def test_a_model_that_recorded_no_labels_goes_by_position(labels):
    frame = pd.DataFrame([[1, 2, 3]], columns=labels)
    assert as_table(frame, ["x0", "x1", "x2"], by_name=False)[0].to_numpy().tolist() == [[1, 2, 3]]
    assert as_labels(frame, ["y0", "y1", "y2"])[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("index", [[5, 6, 7], [5, 5, 7], MULTI, DAYS[:3]])
def test_the_same_index_in_another_order_is_refused(index):
    X = pd.Series([1, 2, 3], index)
    check_order(X=X, y=X.copy(), groups=X[::-1].to_numpy(), segments=X.reset_index(drop=True))
    with pytest.raises(Refusal, match="y has the index of X in another order"):
        check_order(X=X, y=X[::-1])


@pytest.mark.parametrize("parts", [("when",), ()], ids=["the time", "a feature"])
@pytest.mark.parametrize(
    ("zoned", "naive"),
    [
        (BERLIN, DAYS),
        (BERLIN.astype(str), DAYS.astype(str)),
        (BERLIN.astype(str).map(pd.Timestamp), DAYS.dt.date),
        (BERLIN.dt.strftime("%d/%m/%Y %H:%M %z"), DAYS.dt.strftime("%d.%m.%Y")),
    ],
)
def test_a_later_file_may_not_gain_or_lose_a_time_zone(zoned, naive, parts):
    def read(first, later):
        with as_files([pd.DataFrame({"when": when, "y": HALVES}) for when in (first, later)]) as paths:
            schema = describe(paths[0], Settings(target=("y",), time=parts))
            with open_table(paths[1], ReadOptions()) as source:
                (chunk,) = source.chunks(schema.feature_columns)
        return chunk.table["f0"].to_pylist()

    assert read(zoned, BERLIN.dt.tz_convert("Asia/Seoul")) == read(naive, DAYS) == BERLIN.tolist()
    for later in (naive, pd.Series([DAYS[0], *BERLIN[1:]])):
        with pytest.raises(Refusal, match=r"'when' .* without a time zone.* Add each time's offset"):
            read(zoned, later)
    with pytest.raises(Refusal, match=r"'when' .* with a time zone"):
        read(naive, zoned)


@pytest.mark.parametrize("column", [HALVES, DAYS])
def test_a_first_file_is_refused_if_a_remark_would_turn_a_column_into_text(column):
    with as_files([pd.DataFrame({"c": spoiled(column, *["unknown"] * 60), "y": HALVES})]) as (path,):
        with pytest.raises(Refusal, match=r"'c' .* 'unknown'.* --missing"):
            describe(path, Settings(target=("y",)))
        assert describe(path, Settings(target=("y",), missing=("unknown",))).features[0].kind != "text"


# Through the estimators


def test_the_regressor_matches_columns_rows_and_zones_in_every_method(monkeypatch, tmp_path):
    monkeypatch.setattr(head, "UPDATES", 10)
    monkeypatch.setattr(presets, "MIN_UPDATES", 40)
    monkeypatch.setitem(presets.RECIPES, "fast", replace(presets.RECIPES["fast"], updates=200))
    X = pd.DataFrame({2: spoiled(HALVES, "-"), 0: BERLIN.astype(str), 1: STEPS % 7})
    y = pd.DataFrame({1: HALVES, 0: 1000 - HALVES})
    DisjointRegressor(preset="fast", bounds={1: (0, None)}).fit(X, y).save(tmp_path)
    model = DisjointRegressor.load(tmp_path)
    assert model.score(X.iloc[:, ::-1], y.iloc[:, ::-1]) == model.score(X.to_numpy(), y.to_numpy()) > 0.8
    with pytest.raises(Refusal, match="'0' had a time zone"):
        model.predict(pd.DataFrame({2: HALVES, 0: DAYS, 1: 0}))
    for call in (
        lambda: model.fit(X, y[::-1]),
        lambda: model.fit(X, y, groups=X[1][::-1]),
        lambda: model.fit(X, y, X_cal=X, y_cal=y[::-1]),
        lambda: model.conformalize(X, y[::-1]),
        lambda: model.score(X, y[::-1]),
        lambda: model.predict_sets(X, segments=X[1][::-1]),
        lambda: model.predict_sets(X).contains(y[::-1]),
    ):
        with pytest.raises(Refusal, match="in another order"):
            call()


def test_beta_optim_matches_y_to_its_mean():
    rng = np.random.default_rng(0)
    mean = pd.DataFrame(rng.normal([0, 100], size=(200, 2)), columns=["y1", "y0"])
    y = mean + rng.normal(0, 0.1, (200, 2))
    for pair in ((y, mean.to_numpy()), (y.to_numpy(), mean), (y, mean[["y0", "y1"]])):
        sets = BetaOptim().fit(*pair).predict_sets(mean[["y0", "y1"]])
        assert sets.width().max() < 1 and sets.contains(y.to_numpy()).mean() > 0.85
    for call in (lambda: BetaOptim().fit(y, mean[::-1]), lambda: sets.contains(y[::-1])):
        with pytest.raises(Refusal, match="in another order"):
            call()
