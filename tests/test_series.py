"""Times' steps, windows, and the stretches of history. Nothing is trained."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skerry import Refusal
from skerry.conformal.metrics import effective_rows
from skerry.series.framing import window_of
from skerry.series.stretches import Extents, boundaries, chosen
from skerry.series.tables import History, framing_of, next_position


def framed(table, horizon=3, series=(), known=()):
    return framing_of(table, horizon, "t", ["y"], series, known)


def counting(times):
    return pd.DataFrame({"t": times, "y": np.arange(len(times), dtype=float)})


@pytest.mark.parametrize("zone", [None, "Europe/Oslo", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    ("frequency", "words"),
    [
        ("min", "1 minute"),
        ("30min", "30 minutes"),
        ("h", "1 hour"),
        ("D", "1 day"),
        ("B", "1 day, 5 to a week"),
        ("bh", "1 hour, 40 to a week"),
        ("W", "1 week"),
        ("28D", "4 weeks"),
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QS", "3 months"),
        ("QE", "3 months"),
        ("YS", "12 months"),
    ],
)
def test_the_step_is_found_and_carried_on(frequency, words, zone):
    count = 60 if frequency[0] in "QY" else 400
    times = pd.date_range("2019-03-25", periods=count + 200, freq=frequency, tz=zone)
    table = counting(times[:count]).drop(index=[7, 8, 30]).sample(frac=1, random_state=0)
    framing = framed(table)
    assert str(framing.grid) == words
    ahead = 12 if zone and frequency[0] in "QYM2" else 200  # zones' rules are not known for ever
    assert list(framing.grid.times(next_position(table, framing) + np.arange(ahead))) == list(times[count:][:ahead])


def test_last_working_days_are_month_ends():
    table = counting(pd.date_range("2015-01-01", periods=60, freq="BME"))
    framing = framed(table)
    assert framing.grid.times(np.array([next_position(table, framing)]))[0] == pd.Timestamp("2020-01-31")


def test_the_end_of_a_month_is_not_the_start_of_the_next():
    framing = framed(counting(pd.date_range("2015-01-01", periods=60, freq="MS")))
    with pytest.raises(Refusal, match="2020-01-31 00:00:00 is off"):
        History.of(counting(pd.to_datetime(["2020-01-31"])), framing)


def test_hours_that_follow_the_local_clock_are_carried_on_through_its_change():
    times = pd.date_range("2020-01-01", periods=800, freq="6h").tz_localize("Europe/Oslo")
    framing = framed(counting(times[:200]))
    assert list(framing.grid.times(next_position(counting(times[:200]), framing) + np.arange(600))) == list(times[200:])


def test_forecasts_are_calibrated_at_one_local_hour_through_a_change_of_clocks():
    table = counting(pd.date_range("2020-03-01", "2020-04-30 23:00", freq="h", tz="Europe/Oslo"))
    history = History.of(table, framed(table))
    origins = history.rows("calibration", history.extents.start, history.extents.end).table["origin"].to_numpy(int)
    assert len(origins) >= 59 and set(history.framing.grid.times(origins).hour) == {0}


def test_no_other_hour_than_a_repeated_one_is_averaged():
    table = counting(pd.date_range("2020-10-01", "2020-11-30", freq="h"))
    with pytest.raises(Refusal, match="share a series and the time 2020-10-28 00:00:00"):
        History.of(pd.concat([table, table[table["t"] == "2020-10-28"].assign(y=0)]), framed(table))


def test_local_midnights_that_were_saved_in_utc_are_days():
    table = counting(pd.date_range("2020-01-01", periods=400, tz="Europe/London").tz_convert("UTC"))
    history = History.of(table, framed(table))
    assert history.panel.values[0, :-1].tolist() == list(range(400))


def test_a_change_of_clocks_leaves_a_gap_in_spring_and_a_mean_in_autumn():
    table = counting(pd.date_range("2020-03-01", "2020-11-01", freq="h", tz="Europe/Oslo").tz_localize(None))
    history = History.of(table, framed(table))
    times = history.framing.grid.times(np.arange(history.extents.start, history.extents.end))
    values = pd.Series(history.panel.values[0, :-1], times)
    assert list(values.index[values.isna()]) == [pd.Timestamp("2020-03-29 02:00")]
    assert values["2020-10-25 02:00"] == table.loc[table["t"] == "2020-10-25 02:00", "y"].mean()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(t=t["t"] + pd.to_timedelta(t["y"] ** 2 % 977, "min")), "no regular step.*resample"),
        (
            lambda t: t.assign(t=pd.to_datetime((1.03 ** t["y"]).round().cumsum(), unit="s")),
            "no regular step.*resample",
        ),
        (lambda t: t.assign(t=t["t"].mask(t["y"] == 9, t["t"] + pd.Timedelta("7h"))), "2020-01-10 07:00:00 is off"),
        (lambda t: pd.concat([t, t.assign(y=-t["y"])]), "with series="),
        (lambda t: t.assign(t=t["t"].mask(t["y"] == 9)), "1 rows have no time"),
        (lambda t: t.assign(t=t["t"].mask(t["y"] == 9, pd.Timestamp("2202-01-10"))), "2202-01-10.*mistyped"),
        (lambda t: pd.concat([t, t, t[-1:].assign(t=pd.Timestamp("2020-11-26"))]), "2020-11-26.*mistyped"),
        (lambda t: t.assign(t=t["t"].dt.strftime("%Y-%m-%dT00:00+01:00")), "tz_convert"),
        (lambda t: t.assign(t=t["y"]), "holds no times"),
        (lambda t: t.rename(columns={"y": "Y"}), "no column 'y'"),
    ],
)
def test_a_table_that_is_no_series_is_refused_with_the_remedy(change, words):
    table = change(counting(pd.date_range("2020-01-01", periods=300)))
    with pytest.raises(Refusal, match=words):
        next_position(table, framing := framed(table))
        History.of(table, framing)


def test_a_window_holds_its_own_series_and_only_known_columns_reach_the_origin():
    days = pd.date_range("2020-01-01", periods=100)
    parts = {"a": counting(days), "b": counting(days[40:]).assign(y=lambda t: t["y"] + 1000)}
    table = pd.concat(parts, names=["s"]).reset_index("s").assign(k=lambda t: t["y"], p=lambda t: t["y"])
    history = History.of(table, framed(table, series=["s"], known=["k"]))
    rows = history.rows("train", history.extents.start, history.extents.end)
    target, known, past = (window_of(rows.table, j) for j in range(3))
    assert (np.nanmax(target, 1) == rows.y[:, 0] - 1).all() and (np.nanmax(past, 1) == rows.y[:, 0] - 1).all()
    assert (known[:, -3:] == rows.y).all()
    assert (np.nanmin(target, 1)[rows.y[:, 0] > 1000] == 1000).all()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.sampled_from(["h", "D"]), st.lists(st.integers(0, 900), max_size=4))
def test_no_value_is_a_label_in_two_roles_and_the_test_has_the_newest(horizon, frequency, starts):
    framing = framed(counting(pd.date_range("2020-01-01", periods=50, freq=frequency)), horizon)
    extents = Extents(np.array([0, *starts]), np.array([1999, *(start + 700 for start in starts)]))
    edges = [0, *boundaries(extents, framing, 9, with_test=True), 2000]
    assert extents.forecasts(edges[1], edges[2], horizon, framing.apart) >= 9
    for role, start, end in zip(("train", "calibration", "test"), edges, edges[1:], strict=False):
        series, origins = chosen(extents, framing, role, start, end)
        assert origins.min() >= start and origins.max() + horizon <= end
        assert (origins > extents.first[series]).all() and (origins + horizon <= extents.last[series] + 1).all()
        assert role == "train" or not ((2000 - origins) % framing.stride).any()
    assert origins.max() + horizon > 2000 - framing.stride


def test_overlapping_forecasts_count_as_one():
    table = counting(pd.date_range("2020-01-01", periods=300))
    history = History.of(table, framed(table, horizon=10))
    rows = history.rows("calibration", history.extents.end - 100, history.extents.end)
    assert len(rows) == 91 and rows.weights.sum() == pytest.approx(10)
    with pytest.raises(Refusal, match=r"29 forecasts of 10 steps of 1 day that do not overlap.*needs 99"):
        boundaries(history.extents, history.framing, 99, with_test=False)
    assert effective_rows(np.ones(30), np.ones(30), 0.0, overlap=10)[[0, 9, 29]].tolist() == [1, 1, 3]
