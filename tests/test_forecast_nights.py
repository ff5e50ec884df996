"""A forecasting workspace: what a night stores, judges and publishes."""

import shutil

import numpy as np
import pandas as pd
import pytest

from skerry import Forecaster, Refusal, Workspace
from skerry.flows import tasks
from skerry.series import planning
from skerry.series.framing import window_of
from skerry.storage.store import opened
from tests.commands import without_engine
from tests.samples import shops

TABLE = shops(count=40, days=260)
FIRST = pd.Timestamp("2024-08-01")  # the first origin
DAY = pd.Timedelta(days=1)
OPTIONS = {"target": "sales", "time": "day", "series": "shop", "known": "offer", "horizon": 3, "preset": "fast"}
REPORT = tasks.report.fn


def known_at(origin, since=None, table=TABLE):
    """The values before an origin, and the offers of its horizon."""
    rows = table[table["day"].between(since or table["day"].min(), origin + 2 * DAY)]
    return rows.assign(sales=rows["sales"].where(rows["day"] < origin))


def quickly(patch):
    without_engine(patch.setattr)
    patch.setattr(planning, "MOST_EXAMPLES", 30_000)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("forecasts") / "workspace")
    with pytest.MonkeyPatch.context() as patch:
        quickly(patch)
        workspace.run(known_at(FIRST), quantile=0.9, above={"sales": 100}, retrain_days=1000, **OPTIONS)
    return workspace.layout.root


@pytest.fixture
def ws(trained, tmp_path, monkeypatch):
    quickly(monkeypatch)
    return Workspace(shutil.copytree(trained, tmp_path / "workspace"))


def night(ws, number, rows=None, table=TABLE):
    origin = FIRST + number * DAY
    rows = known_at(origin, origin - DAY, table) if rows is None else rows
    rows.to_csv(ws.layout.inbox / "latest.csv", index=False)
    return ws.nightly(origin)


def newest(ws, view="forecasts"):
    found = ws.sql(f"FROM {view} WHERE origin = (SELECT max(origin) FROM {view}) ORDER BY ALL")
    return found.assign(origin=found["origin"].dt.tz_localize(None))


def test_the_views_hold_what_the_library_gives_from_the_same_model(ws):
    model = Forecaster.load(ws.layout.model_folder(1))
    for of, view in {"curve": newest(ws), **dict(list(newest(ws, "totals").groupby("statistic")))}.items():
        wanted = model.predict_sets(known_at(FIRST), of=of).to_pandas()
        assert list(view["series"]) == list(wanted["series"]) and (view["origin"] == FIRST).all()
        figures = ["lower", "upper", "probability", "median"]
        np.testing.assert_allclose(view[figures], wanted[figures], rtol=1e-3)
    assert list(newest(ws)["time"][:3].dt.tz_localize(None)) == list(pd.date_range(FIRST, periods=3))
    assert set(ws.sql("FROM chances")["target"]) == {"sales+1", "sales+2", "sales+3", "sales peak"}


def test_a_forecast_is_judged_once_its_horizon_is_complete(ws):
    assert [night(ws, number).watch.outcomes for number in (1, 2, 3, 4)] == [0, 0, 120, 120]
    judged = ws.sql(
        "SELECT entity AS shop, horizons.time::TIMESTAMP AS day, actual FROM outcomes JOIN records USING (record_id) "
        "JOIN horizons ON origin = records.time AND horizons.target = outcomes.target"
    ).merge(TABLE)
    assert len(judged) == 240 and np.allclose(judged["actual"], judged["sales"])
    own = TABLE[(TABLE["shop"] == "shop 05") & TABLE["day"].between(FIRST, FIRST + 2 * DAY)]["sales"]
    totals = ws.sql("SELECT target, actual FROM total_outcomes WHERE record_id = 'shop 05|2024-08-01'")
    assert dict(totals.to_numpy()) == pytest.approx({"sales total": own.sum(), "sales peak": own.max()})
    assert {"total", "peak"} < set(ws.sql("FROM coverage WHERE source = 'live'")["scope"])


def test_a_night_with_nothing_new_changes_nothing_and_in_the_end_is_stale(ws):
    night(ws, 1)
    assert night(ws, 2, known_at(FIRST + DAY)).scored.records == 0
    assert ws.nightly(FIRST + 5 * DAY).verdict.verdict == "untested"
    assert ws.nightly(FIRST + 12 * DAY).verdict.verdict == "stale"


def test_a_known_column_that_comes_later_renews_the_forecasts_that_lacked_it(ws):
    done = night(ws, 1, known_at(FIRST + DAY, FIRST).dropna().drop(columns="offer"))
    assert done.scored.causes == {"offer": 40} and "offer (40)" in done.summary
    without = newest(ws)
    done = night(ws, 1, known_at(FIRST + DAY, FIRST).drop(columns="sales"))
    assert (done.scored.records, done.scored.unusual) == (40, 0)
    assert ws.sql("SELECT count(DISTINCT batch_id) AS n FROM forecasts GROUP BY origin")["n"].tolist() == [1, 1]
    assert np.ptp(newest(ws)[["lower", "upper"]], axis=1).sum() < np.ptp(without[["lower", "upper"]], axis=1).sum()


def test_new_questions_renew_the_newest_forecasts_only(ws):
    night(ws, 1)
    settings = ws.layout.settings_file
    settings.write_text(settings.read_text().replace("level = [0.9]", "level = [0.9, 0.5]"))
    assert [ws.score().scored.records for _ in range(2)] == [40, 0]
    assert ws.sql("SELECT count(DISTINCT level) AS n FROM totals GROUP BY origin ORDER BY origin")["n"].tolist() == [
        1,
        2,
    ]


def test_a_revised_value_is_judged_again_but_no_earlier_forecast_comes_to_have_seen_it(ws):
    for number in (1, 2, 3, 4):
        night(ws, number)
    revised = pd.DataFrame({"shop": ["SHOP 00"], "day": FIRST, "sales": 777.0})
    assert night(ws, 4, revised).scored.records == 1
    assert ws.sql("FROM outcomes WHERE actual = 777")[["record_id", "covered"]].values.tolist() == [
        ["shop 00|2024-08-01", False]
    ]
    with opened(ws.layout.root) as store:
        rows, _ = store.labelled.unseen(0, 1.0)
    assert len(rows) == 80 and (rows.y == 777).sum() == 1 and not (window_of(rows.table, 0) == 777).any()


def test_a_late_series_waits_to_be_judged_and_a_new_one_is_forecast_at_once(ws):
    others = TABLE[TABLE["shop"] != "shop 00"]
    assert sum(night(ws, number, table=others).watch.outcomes for number in (1, 2, 3)) == 39 * 3
    late = known_at(FIRST + 3 * DAY, FIRST, TABLE[TABLE["shop"] == "shop 00"])
    done = night(ws, 3, pd.concat([late, late.assign(shop="Bodø|2")]))
    assert (done.watch.outcomes, done.scored.records, done.scored.unusual) == (3, 2, 1)
    assert "Bodø|2" in set(newest(ws)["series"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.rename(columns={"sales": "sales_eur"}), "'sales_eur' of a like name"),
        (lambda rows: rows.drop(columns="shop"), "shop"),
        (lambda rows: rows.assign(day=rows["day"] + pd.Timedelta(hours=9)), "steps of 1 day"),
        (lambda rows: rows.assign(day=rows["day"].mask(rows.index == rows.index[0], "2024-09-01")), "mistyped"),
        (lambda rows: pd.concat([rows, rows.assign(shop=rows["shop"].str.upper(), sales=1.0)]), "different values"),
    ],
)
def test_a_file_that_would_mislead_is_set_aside(ws, change, words):
    before = newest(ws)
    done = night(ws, 1, change(known_at(FIRST + DAY, FIRST)))
    assert words in done.refused["latest.csv"]
    pd.testing.assert_frame_equal(newest(ws), before)


def test_a_shock_breaks_the_verdict_and_the_report_shows_the_series(ws, monkeypatch):
    noise = np.exp(0.4 * np.random.default_rng(0).normal(size=len(TABLE)) * (TABLE["day"] >= FIRST))
    table = TABLE.assign(sales=TABLE["sales"] * noise)
    for number in (1, 2):
        night(ws, number, table=table)
    monkeypatch.setattr(tasks, "report", REPORT)
    done = night(ws, 3, table=table)
    assert done.verdict.verdict == "broken" and any("For totals alone" in reason for reason in done.verdict.reasons)
    page = done.report.read_text("utf-8")
    assert all(words in page for words in ("The forecasts", "by step and by series", "sales peak", "<td>shop "))


def test_tracking_resizes_a_band_as_a_whole_and_leaves_its_centre(ws):
    is_off = (TABLE["day"] >= FIRST) & (TABLE["day"].dt.day % 2 == 1)
    table = TABLE.assign(sales=TABLE["sales"] * np.where(is_off, 1.5, 1))
    for number in (1, 2, 3):
        done = night(ws, number, table=table)
    correction = done.watch.found.tracking.pooled
    assert not correction.shift.any() and np.ptp(correction.factors) == 0 and correction.factors.min() > 1.2
    untracked = Forecaster.load(ws.layout.model_folder(1)).predict(known_at(FIRST + 3 * DAY, table=table))
    np.testing.assert_allclose(newest(ws).groupby(["series", "step"])["median"].first(), untracked["median"], rtol=1e-3)


def test_a_retraining_moves_the_stretches_on_and_tests_on_the_newest(ws):
    ws.ingest(known_at(FIRST + 40 * DAY))
    ws.train()
    with opened(ws.layout.root) as store:
        origins = {role: store.labelled.rows(role).table["origin"] for role in ("train", "calibration", "test")}
        assert store.schema.framing.grid.times(np.array([origins["test"].max() + 3]))[0] == FIRST + 40 * DAY
    assert origins["train"].max() + 3 <= origins["calibration"].min()
    assert origins["calibration"].max() + 3 <= origins["test"].min()


def test_a_backtest_counts_whole_forecasts_and_holds_the_level(tmp_path, monkeypatch):
    quickly(monkeypatch)
    ws = Workspace(tmp_path / "replay")
    done = ws.backtest(TABLE, warmup="240d", retrain_days=1000, **OPTIONS)
    nightly, frozen = done.policies
    assert done.verdict.verdict in ("kept", "inconclusive")
    assert nightly.n == frozen.n == 40 * 18 == ws.sql("SELECT sum(n) FROM backtest WHERE policy = 'nightly'").iloc[0, 0]
    totals = ws.sql("SELECT avg(covered::INTEGER) FROM total_outcomes GROUP BY target").iloc[:, 0]
    assert [nightly.coverage, *totals] == pytest.approx([0.9] * 3, abs=0.06)
    assert not ws.sql("FROM forecasts WHERE origin < '2024-09-14'")["unusual"].any()


def test_local_days_need_their_zone_and_an_id_survives_a_spreadsheet(tmp_path, monkeypatch):
    quickly(monkeypatch)
    ws, table = Workspace(tmp_path / "zoned"), TABLE.assign(shop="0" + TABLE["shop"].str[-2:])
    table["day"] = (table["day"] + 39 * DAY).dt.tz_localize("Europe/Oslo")
    history, latest = table[table["day"] < "2024-10-25"], table[table["day"] >= "2024-10-25"]
    with pytest.raises(Refusal, match="--timezone"):
        ws.ingest(history, **OPTIONS)
    ws.run(history, timezone="Europe/Oslo", **OPTIONS)
    with pytest.raises(Refusal, match="calendar of Europe/Oslo"):
        ws.ingest(history, timezone="Asia/Tokyo")
    ws.score(latest.assign(shop=latest["shop"].astype(int)))
    found = newest(ws)
    assert set(found["series"]) == set(table["shop"])
    assert list(found["time"].dt.tz_convert("Europe/Oslo").unique()) == list(
        pd.date_range("2024-10-26", periods=3, tz="Europe/Oslo")
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"series": None}, "--series"),
        ({"horizon": None}, "--horizon"),
        ({"time": None}, "--time"),
        ({"segment": "shop"}, "does not go with --horizon"),
        ({"known": "ofer"}, "offer"),
        ({"above": {"sales sum": 3}}, "no target"),
        ({"horizon": 120}, "shorten the horizon"),
    ],
)
def test_options_that_make_no_forecast_are_refused_and_leave_nothing(tmp_path, monkeypatch, options, words):
    quickly(monkeypatch)
    with pytest.raises(Refusal, match=words):
        Workspace(tmp_path / "new").run(TABLE, **OPTIONS | options)
    assert not (tmp_path / "new").exists()
