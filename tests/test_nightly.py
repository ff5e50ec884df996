"""Nights: late labels, tracking, alarms, retraining, and the backtest that replays them."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skerry import DisjointRegressor, Workspace, settings
from skerry.storage.store import opened
from tests.samples import TARGETS, published, query, shop

WS = Path("skerry-workspace")


@pytest.fixture
def night(cli, workspace):
    today = datetime.now(UTC)

    def run(day, **files):
        for name, rows in files.items():
            rows.to_csv(workspace / "inbox" / f"{name}.csv", index=False)
        return cli("nightly", "--as-of", (today + timedelta(days=day)).isoformat()).out

    return run


def known(workspace):
    """Every published row, and all that the next night starts from but its step's number."""
    with opened(workspace) as store:
        return published(workspace), store.state.model_dump(exclude={"monitored", "whole_until"})


def records(rows):
    return rows.drop(columns=TARGETS)


def test_late_partial_and_corrected_labels_are_judged_against_the_set_that_was_issued(cli, night):
    rows = shop(5000, 60)
    night(1, new=records(rows))
    first = query(WS, "SELECT max(batch_id) FROM batches").iloc[0, 0]
    night(2, sales=rows[["order", "sales"]])
    assert query(WS, "FROM coverage WHERE source = 'live' AND scope = 'joint'").empty
    night(3, returns=rows[["order", "returns"]])
    # A later answer, given when the labels were known, must not be the one that is judged.
    records(rows).assign(price=5.0).to_csv("again.csv", index=False)
    cli("score", "again.csv")
    rows.loc[:29, "sales"] = 1000
    night(4, corrected=rows[["order", "sales"]], later=records(shop(6000, 1)))

    outcomes = query(
        WS,
        """SELECT record_id, target, o.batch_id, actual, covered, bool_or(actual BETWEEN lower AND upper) AS inside
        FROM outcomes o JOIN all_intervals USING (record_id, target, batch_id) GROUP BY ALL""",
    )
    assert len(outcomes) == 120 and set(outcomes["batch_id"]) == {first} and (outcomes["actual"] == 1000).sum() == 30
    assert outcomes["covered"].equals(outcomes["inside"])
    live = query(WS, "FROM coverage WHERE source = 'live' AND scope = 'joint' ORDER BY evaluated_at")
    assert live["n"].tolist() == [60, 60] and live["picp"][0] > 0.75
    assert live["picp"][1] == outcomes.groupby("record_id")["covered"].all().mean()
    assert query(WS, "FROM worst_segments()")["n"].sum() == 60


def test_rows_that_the_model_has_seen_are_no_live_outcomes(cli, night):
    seen = shop(0, 1500)[:50]
    records(seen).to_csv("seen.csv", index=False)
    cli("score", "seen.csv")
    assert "Judged 0 outcomes" in night(1, corrected=seen[["order", "sales"]].assign(sales=1), whole=shop(5000, 9))


def test_a_bad_file_is_set_aside_and_a_repeated_night_changes_nothing(cli, night, workspace):
    (workspace / "inbox" / "still-copying.csv.part").write_text("order,pri")
    out = night(1, a=records(shop(5000, 300)), b=records(shop(6000, 5)).drop(columns="price"), c=records(shop(7000, 5)))
    assert "b.csv: set aside" in out and "Scored 305 records" in out
    assert "price" in (workspace / "inbox/refused/b.csv.reason.txt").read_text()
    assert "Refused    1" in cli("status").out and (workspace / "inbox" / "still-copying.csv.part").exists()
    night(2, labels=shop(5000, 300)[["order", *TARGETS]])
    before = known(workspace)
    night(2, labels=shop(5000, 300)[["order", *TARGETS]])
    assert known(workspace) == before
    assert len(list(workspace.glob("inbox/done/*/*"))) == 4


def test_a_feature_alarm_without_new_labels_retrains_nothing(night):
    night(20, new=records(shop(5000, 500)).assign(price=9.0, region=None))
    alarms = query(WS, "FROM drift WHERE alarm")
    assert set(alarms["signal"]) == {"feature:price", "feature:region", "age"}
    assert set(alarms["action"]) == {"no new labels"} and len(query(WS, "FROM models")) == 1


def test_drift_moves_both_modes_raises_the_alarm_and_a_better_model_takes_over(night):
    batches = [shop(10_000 * day, 600, shift=4) for day in range(1, 5)]
    night(1, new=records(batches[0]))
    for day in (1, 2):
        night(1 + day, labels=batches[day - 1][["order", *TARGETS]], new=records(batches[day]))
    widths = query(WS, "SELECT avg(width) FROM predictions WHERE target = 'sales' GROUP BY batch_id").to_numpy()
    assert widths.max() < 1.2 * widths.min()
    assert query(WS, "SELECT signal FROM drift WHERE signal LIKE 'target:%'")["signal"].tolist() == ["target:sales"] * 2
    assert query(WS, "FROM drift WHERE signal = 'coverage' ORDER BY seq")["action"].iloc[-1] == "cooldown"
    assert "Version 2 is the champion: retrained on coverage" in night(6, labels=batches[2][["order", *TARGETS]])
    night(7, new=records(batches[3]))
    night(8, labels=batches[3][["order", *TARGETS]])
    last = query(WS, "FROM batches ORDER BY batch_id").iloc[-1]
    assert last["model_version"] == 2 and last["threshold"] == pytest.approx(last["untracked_threshold"], rel=0.2)
    covered = query(WS, "SELECT newest_picp FROM verdicts WHERE run = 'night' ORDER BY seq")["newest_picp"].dropna()
    assert covered.iloc[0] < 0.1 and (covered.iloc[1:] > 0.85).all()


def test_a_worse_challenger_is_rejected_and_a_pinned_champion_is_left_alone(cli, night, workspace):
    with opened(workspace) as store:
        training = store.labelled.rows("train")
    rows = shop(0, 1500)
    spoiled = rows[rows["sales"].isin(training.y[:, 0])].assign(sales=lambda t: t["sales"].to_numpy()[::-1] * 3)
    cli("promote", "1")
    assert "(pinned)" in night(15, labels=spoiled[["order", "sales"]])
    cli("promote", "--unpin")
    assert "Version 2 is rejected: retrained on corrected, age" in night(16)
    assert "no new labels" in night(22)
    assert "(cooldown)" in night(23, labels=shop(5000, 9))


def test_a_backtest_holds_the_level_where_a_frozen_model_loses_it(cli):
    rng, days = np.random.default_rng(0), 75
    day = np.repeat(np.arange(days), 20)
    x = rng.normal(size=len(day))
    y = x + rng.normal(size=len(day)) * np.where(day < 55, 0.3, 0.7)
    dates = (pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d")
    pd.DataFrame({"date": dates, "x": x, "y": y}).to_csv("history.csv", index=False)
    out = cli("backtest", "history.csv", "--target", "y", "--time", "date", "--warmup", "55d", "--preset", "fast").out
    found = query(WS, "SELECT policy, sum(covered) / sum(n) AS c, sum(n) AS n FROM backtest GROUP BY 1").set_index(
        "policy"
    )
    assert found["c"]["frozen"] < 0.7 and found["c"]["nightly"] > 0.82 and set(found["n"]) == {400}
    assert f"{found['c']['nightly']:.1%}" in out
    waits = query(WS, "SELECT DISTINCT judged_at - scored_at AS wait FROM outcomes WHERE scored_at > '2026-02-25'")[
        "wait"
    ]
    assert waits.tolist() == [timedelta(days=2)]
    assert query(WS, "SELECT avg(covered::INT) FROM outcomes WHERE scored_at > '2026-02-25'").iloc[
        0, 0
    ] == pytest.approx(found["c"]["nightly"])


def test_labels_of_one_target_alone_steer_and_alarm_even_after_a_new_version(cli, night):
    rows = shop(5000, 400, shift=5)
    night(1, new=rows.drop(columns="sales").assign(returns=rows["returns"].where(rows.index < 10)))
    cli("calibrate")
    night(2, labels=rows[10:200][["order", "sales"]])
    out = night(3, labels=rows[200:][["order", "sales"]], new=records(shop(6000, 1)))
    assert "Coverage of sales alone" in out and "Alarm on coverage" in out and "sales alone" in cli("status").out
    first, second = query(WS, "FROM batches ORDER BY batch_id").itertuples()
    assert first.records == 400 and second.model_version == 2 and "Alarm on target:sales" in out
    lowest = query(WS, "SELECT min(lower) FROM intervals WHERE target = 'sales' AND record_id = '006000'").iloc[0, 0]
    assert lowest == pytest.approx(3 * shop(6000, 1)["price"][0] + 5, abs=2.5)


def test_a_backfill_ages_the_model_and_a_refused_retraining_spoils_no_night(cli, night, workspace):
    night(-400, new=records(shop(5000, 20)))
    with (workspace / "skerry.toml").open("a") as file:
        file.write("bounds = {sales = [0, 20]}")
    shop(5000, 20)[["order", "returns"]].to_csv(workspace / "inbox/labels.csv", index=False)
    done = cli("nightly", "--as-of", (datetime.now(UTC) - timedelta(days=380)).isoformat(), status=2)
    assert "Alarm on age" in done.out and "Report" in done.out and "outside its declared bounds" in done.err


def configure(workspace, **changes):
    toml = workspace / "skerry.toml"
    toml.write_text(settings.edited(toml.read_text(), changes))


def test_without_tracking_misses_move_no_threshold_and_still_raise_the_alarm(night, workspace):
    configure(workspace, tracking=False)
    first, second = shop(5000, 600, shift=4), shop(6000, 600, shift=4)
    night(1, new=records(first))
    night(2, labels=first[["order", *TARGETS]], new=records(second))
    assert "Alarm on coverage" in night(3, labels=second[["order", *TARGETS]], new=records(shop(7000, 5)))
    thresholds = query(WS, "SELECT threshold, untracked_threshold FROM batches").to_numpy()
    assert thresholds.shape == (3, 2) and np.ptp(thresholds) == 0


def test_marginal_calibration_is_tracked_and_reported_by_target(cli, night, workspace):
    configure(workspace, calibration="marginal")
    Workspace(workspace).ingest(shop(10_000, 15_000))  # so that the draw of calibration rows matters little
    assert "for each target alone" in cli("calibrate").out
    rows = shop(5000, 3000)
    night(1, new=records(rows))
    out = night(2, labels=rows[["order", *TARGETS]], new=records(shop(9000, 5)))
    live = query(WS, "FROM coverage WHERE source = 'live'").groupby("scope")["picp"].min()
    assert 0.87 < live["target"] < 0.94 and live["joint"] < 0.88 and "Alarm on coverage" not in out
    last = query(WS, "FROM batches ORDER BY batch_id").iloc[-1]
    assert last["threshold"] == pytest.approx(last["untracked_threshold"], rel=0.1)
    assert "The promise is kept" in Path(cli("report").out.strip()).read_text()
    assert Workspace(workspace).status().verdict == "kept"


def test_negative_labels_raise_an_alarm_and_a_retraining_lifts_the_bound(night, workspace):
    refunds = shop(5000, 60).assign(sales=lambda rows: rows["sales"].mask(rows.index < 20, -1.5 - rows["price"]))
    night(1, new=records(refunds))
    assert "Alarm on bound:sales: 20.00 against 1.00 (cooldown)" in night(2, labels=refunds[["order", *TARGETS]])
    assert "20 labels of sales passed a bound" in Workspace(workspace).report().read_text()
    assert "Version 2 is the champion: retrained on bound:sales" in night(6)
    assert DisjointRegressor.load(workspace / "models/v0002").model_.targets.limits()[0].tolist() == [-np.inf, 0]
    assert "Alarm" not in night(7)


def test_after_a_change_of_level_the_verdict_is_about_the_newest_sets(night, workspace):
    first, second = shop(5000, 200), shop(6000, 200)
    night(1, new=records(first))
    configure(workspace, level=[0.5])
    night(2, new=records(second), labels=first[["order", *TARGETS]])
    configure(workspace, level=[0.9])
    assert "at a level of 50%" in night(3, labels=second[["order", *TARGETS]])
