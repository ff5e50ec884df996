"""Bounds, quantiles, chances, baselines and weights in a workspace, and through its nights."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from skerry import DisjointRegressor, Refusal, Workspace, settings
from tests.commands import without_engine
from tests.samples import assert_readable, query, shop

pytestmark = pytest.mark.slow
WS = "skerry-workspace"
TODAY = datetime.now(UTC)


@pytest.fixture
def quick(monkeypatch, tmp_path):
    """Without Prefect's bookkeeping, and without a report unless one is asked for."""
    without_engine(monkeypatch.setattr)
    return Workspace(tmp_path / "workspace")


def trips(start, n, late=0.0, noise=1.0):
    rng = np.random.default_rng(start)
    km = rng.uniform(1, 9, n)
    delay = 2 * km - 6 + late + noise * rng.gamma(2, 1 + km / 4)
    return pd.DataFrame({"trip": np.arange(start, start + n), "km": km, "idle": rng.normal(size=n), "delay": delay})


def nights(workspace, days, rows_of, labels=("trip", "delay")):
    """Each night brings its records, and the labels of the night before."""
    for day in days:
        rows_of(day).drop(columns=labels[-1]).to_csv(workspace.layout.inbox / "new.csv", index=False)
        if day > 1:
            rows_of(day - 1)[list(labels)].to_csv(workspace.layout.inbox / "labels.csv", index=False)
        done = workspace.nightly(TODAY + timedelta(days=day))
    return done


def change(workspace, **values):
    file = workspace.layout.settings_file
    file.write_text(settings.edited(file.read_text(), values))


def covered(workspace, since):
    return workspace.sql("SELECT avg(covered::INT) FROM outcomes WHERE record_id::INT >= ?", [since]).iloc[0, 0]


def test_a_run_publishes_what_the_library_gives_and_reports_on_it(cli, tmp_path):
    shop(0, 1500).to_csv("history.csv", index=False)
    new = shop(2000, 40).drop(columns=["sales", "returns"])
    new.to_csv("new.csv", index=False)
    asked = ["--shape", "upper", "--quantile", 0.9, "--quantile", 0.1, "--above", "Sales=15", "--above", "Sales=-2.5"]
    options = ["--target", "sales", "--target", "returns", "--id", "order", "--preset", "fast"]
    out = cli("run", "history.csv", *options, *asked, "--score", "new.csv").out
    assert "The 0.9 quantile of sales held" in out and "sales was above 15 for" in out and " up to " in out

    model = DisjointRegressor.load(f"{WS}/models/v0001")
    distribution = model.predict_distribution(new)
    quantiles = query(WS, 'SELECT value FROM quantiles ORDER BY record_id, target DESC, "quantile"')["value"]
    np.testing.assert_allclose(quantiles, distribution.quantile([0.1, 0.9]).ravel(), atol=1e-3)
    chances = query(WS, "FROM chances ORDER BY above, record_id")
    assert set(chances["target"]) == {"sales"} and len(chances) == 80
    np.testing.assert_allclose(chances["probability"][40:], 1 - distribution.cdf(15)[:, 0], atol=1e-4)
    bounds = query(WS, "FROM intervals ORDER BY record_id, target DESC")
    np.testing.assert_allclose(bounds["upper"], model.predict_sets(new).upper, atol=1e-3)
    assert_readable(tmp_path / WS / "tables")
    page = Workspace(WS).report().read_text()
    for words in ("at most the 0.9 quantile", "where the chance was", "Which columns matter", "one side of a bound"):
        assert words in page


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (["--above", "15"], "delay=15"),
        (["--above", "dealy=15"], "no target. Did you mean 'delay'"),
        (["--above", "delay=nan"], "finite"),
        (["--quantile", "90"], "For 90%, write 0.9"),
        (["--shape", "uper"], "'upper'"),
        (["--baseline", "trip"], "no feature of numbers"),
        (["--baseline", "km", "--baseline", "idle"], "own target"),
        (["--weight", "delay"], "another role"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused_before_anything_is_stored(cli, tmp_path, option, words):
    trips(0, 50).to_csv("trips.csv", index=False)
    assert words in cli("run", "trips.csv", "--target", "delay", "--id", "trip", *option, status=2).err
    assert not (tmp_path / WS).exists()


@pytest.mark.parametrize(("shape", "late", "noise"), [("upper", 10, 1), ("lower", 0, 2.5), ("interval", -4, 0.4)])
def test_nights_keep_bounds_quantiles_and_chances_true_after_a_change(quick, shape, late, noise):
    asked = {"shape": shape, "quantile": [0.1, 0.5, 0.9], "above": {"delay": 12}}
    quick.run(trips(0, 3000), target="delay", id="trip", preset="fast", cooldown_days=99, **asked)

    def rows_of(day):
        return trips(10_000 * day, 500, late, noise)

    verdict = nights(quick, [1, 2], rows_of).verdict
    assert any("which is clearly off" in reason for reason in verdict.reasons)
    nights(quick, range(3, 8), rows_of)
    assert covered(quick, 30_000) == pytest.approx(0.9, abs=0.03)
    judged = "JOIN outcomes USING (record_id, target) WHERE record_id::INT >= $since"
    held = f'SELECT "quantile", avg((actual <= value)::INT) AS held FROM quantiles {judged} GROUP BY ALL ORDER BY 1'
    np.testing.assert_allclose(*quick.sql(held, {"since": 30_000}).to_numpy().T, atol=0.045)
    chances = quick.sql(f"SELECT avg(probability), avg((actual > 12)::INT) FROM chances {judged}", {"since": 30_000})
    np.testing.assert_allclose(*chances.to_numpy().T, atol=0.04)
    live = "FROM frequencies WHERE question = 'quantile' QUALIFY seq = max(seq) OVER () ORDER BY asked"
    np.testing.assert_allclose(quick.sql(live)["observed"], quick.sql(held, {"since": 0})["held"])
    assert "<td>live</td>" in quick.report(rebuild=True).read_text()


def test_new_questions_need_no_training_and_renew_a_file_that_is_scored_again(quick):
    new = trips(5000, 30).drop(columns="delay")
    quick.run(trips(0, 500), target="delay", id="trip", preset="fast", score=new)
    change(quick, shape="lower", quantile=[0.5])
    assert quick.score(new).scored.records == 30 and len(quick.sql("FROM quantiles")) == 30
    assert (quick.sql("FROM intervals")["upper"] == np.inf).all() and quick.score(new).scored.records == 0
    assert "pictures are of disjoint pieces" in quick.report(rebuild=True).read_text()
    change(quick, shape="pieces", quantile=[])
    assert quick.score(new).scored.records == 30 and quick.sql("FROM quantiles").empty


def forecast(rows, error):
    return rows.assign(mine=rows["delay"] + error * np.random.default_rng(len(rows)).normal(size=len(rows)))


def test_a_baseline_that_was_fitted_on_the_history_is_suspected_and_then_mended(quick):
    done = quick.run(forecast(trips(0, 4000), 0.3), target="delay", id="trip", preset="fast", baseline="mine")
    assert done.verdict.verdict == "untested" and any("same rows" in reason for reason in done.verdict.reasons)
    assert "leak" not in done.summary and "nearly a copy" not in done.summary
    assert "Forecast ± a constant" in quick.report(rebuild=True).read_text()
    done = nights(quick, range(1, 6), lambda day: forecast(trips(10_000 * day, 400 + day), 0.38))  # 80% uncorrected
    assert covered(quick, 20_000) == pytest.approx(0.9, abs=0.035)
    assert not any("same rows" in reason for reason in done.verdict.reasons)


def test_a_column_that_gives_the_target_away_is_pointed_out(quick):
    done = quick.run(forecast(trips(0, 2000), 0.3), target="delay", id="trip", preset="fast")
    assert "mine explains nearly all of delay" in done.summary
    assert "Look for a leak" in quick.report(rebuild=True).read_text()


def valued(start, n):
    """A fifth of the trips have most of the value, and most of the noise."""
    rows = trips(start, n)
    is_dear = rows["trip"] % 5 == 0
    return rows.assign(delay=rows["delay"] * (1 + 2 * is_dear), value=np.where(is_dear, 8, 1) * (rows["trip"] % 9 > 0))


def test_with_weights_the_level_is_a_share_of_the_weight_on_test_rows_and_live(quick):
    history = valued(0, 6000).astype({"value": float})
    history.loc[[1, 2], "value"] = -1, np.nan
    done = quick.run(history, target="delay", id="trip", weight="value", preset="fast", cooldown_days=99)
    assert done.ingested[0].quarantined == 1 and done.trained.version.picp == pytest.approx(0.9, abs=0.06)
    assert DisjointRegressor.load(quick.layout.model_folder(1)).feature_names_in_.tolist() == ["km", "idle"]
    done = nights(quick, range(1, 6), lambda day: valued(10_000 * day, 1000))
    outcomes = quick.sql("SELECT record_id::INT AS trip, covered FROM outcomes")
    outcomes = outcomes.merge(pd.concat(valued(10_000 * day, 1000) for day in range(1, 6)))
    share = np.average(outcomes["covered"], weights=outcomes["value"])
    assert share == pytest.approx(0.9, abs=0.03) and outcomes["covered"].mean() > 0.93
    live = quick.sql("FROM coverage WHERE source = 'live' AND scope = 'joint' ORDER BY seq DESC")
    assert live["picp"][0] == pytest.approx(share) and done.verdict.verdict in ("kept", "inconclusive")
    assert quick.score(trips(90_000, 5).drop(columns="delay")).scored.records == 5
    with pytest.raises(Refusal, match="weight"):
        quick.ingest(history, weight="km")


def test_no_weight_steers_the_nights_alone_and_weights_can_be_corrected(quick):
    def rows_of(day):
        rows = trips(10_000 * day, 400).assign(value=1.0)
        if day == 1:
            rows.loc[[0, 1], "value"] = 1e5, 1e200
            rows.loc[0, "delay"] = 2 * rows.loc[0, "km"] - 6  # as low as one can be
        return rows.assign(value=0) if day == 4 else rows

    asked = {"shape": "upper", "quantile": 0.5, "weight": "value", "cooldown_days": 99}
    quick.run(trips(0, 3000).assign(value=1), target="delay", id="trip", preset="fast", **asked)
    nights(quick, range(1, 6), rows_of)
    assert len(quick.sql("FROM quarantine")) == 1 and covered(quick, 20_000) == pytest.approx(0.9, abs=0.04)
    held = "SELECT avg((actual <= value)::INT) FROM quantiles JOIN outcomes USING (record_id) WHERE record_id > '2'"
    assert quick.sql(held).iloc[0, 0] == pytest.approx(0.5, abs=0.07)
    assert quick.sql("FROM outcomes WHERE record_id > '4'").empty

    def live_after(rows, day):
        quick.ingest(rows)
        quick.nightly(TODAY + timedelta(days=day))
        return quick.sql("FROM coverage WHERE scope = 'joint' ORDER BY seq DESC")["picp"][0]

    first = rows_of(1)[:1]
    assert live_after(first.drop(columns="value"), 6) > 0.99
    assert live_after(first.assign(value=1), 7) == pytest.approx(covered(quick, 0))


def test_labels_below_an_inferred_floor_do_not_spoil_the_quantiles_above_it(quick):
    quick.run(trips(0, 3000, 5), target="delay", id="trip", preset="fast", quantile=0.9, cooldown_days=99)
    nights(quick, range(1, 6), lambda day: trips(10_000 * day, 500, -4))
    held = "SELECT avg((actual <= value)::INT) FROM quantiles JOIN outcomes USING (record_id) WHERE record_id > '3'"
    assert quick.sql(held).iloc[0, 0] == pytest.approx(0.9, abs=0.04)


def test_a_setting_can_be_added_below_the_questions():
    text = settings.edited(settings.template(), {"above": {"delay": [15]}}) + "threads = 1"
    assert settings.parse(text, "").threads == 1


def test_a_backtest_replays_bounds_and_quantiles_with_weights(quick):
    rows = valued(0, 3000).assign(at=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000) * 12, "min"))
    asked = {"shape": "upper", "quantile": 0.5, "weight": "value"}
    done = quick.backtest(rows, target="delay", id="trip", time="at", warmup="18d", preset="fast", **asked)
    for policy in done.policies:
        assert policy.coverage == pytest.approx(0.9, abs=0.07) and 0 < policy.width < policy.set_score
    assert "at most the 0.5 quantile" in quick.report(rebuild=True).read_text()
