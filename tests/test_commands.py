"""The commands, from a file to published sets."""

import io
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from skerry import DisjointRegressor
from tests.samples import TARGETS, query, shop

WS = Path("skerry-workspace")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "store.duckdb"}


def test_published_sets_are_the_librarys_and_any_engine_reads_them(cli, workspace):
    new = shop(5000, 400)
    new.drop(columns=TARGETS).iloc[:, ::-1].assign(extra="x").to_csv("new.csv", index=False)
    assert "Scored 400 records" in cli("score", "new.csv").out
    published = pd.read_parquet(workspace / "tables/intervals")
    sets = DisjointRegressor.load(workspace / "models/v0001").predict_sets(new, segments=new["region"])
    pieces = sets.to_pandas()
    assert published["record_id"].tolist() == new["order"][pieces["row"]].tolist()
    columns = ["piece", "lower", "upper", "probability"]
    np.testing.assert_allclose(published[columns], pieces[columns], rtol=1e-5)
    np.testing.assert_allclose(pd.read_parquet(workspace / "tables/predictions")["width"], sets.width().ravel(), 1e-4)

    with duckdb.connect() as db:
        db.execute("SET VARIABLE skerry_workspace = ?", [str(workspace)])
        db.execute((workspace / "views.sql").read_text())
        for i in range(20):
            found = db.sql("FROM inside(?, 'sales', ?)", params=[new["order"][i], new["sales"][i]]).df()
            assert found["inside"].item() == sets.contains(new[TARGETS])[i, 0]
        assert len(db.sql("FROM likeliest").df()) == 800
        assert db.sql("FROM undecided()").df()["target"].value_counts()["sales"] > 380
        assert db.sql("SELECT id_order, segment, file, line FROM records WHERE record_id = '005001'").fetchall() == [
            ("005001", new["region"][1], "new.csv", 3)
        ]


def test_a_record_is_scored_again_only_when_it_or_the_model_has_changed(cli, workspace):
    new = shop(5000, 30).drop(columns=TARGETS)
    new.to_csv("new.csv", index=False)
    cli("score", "new.csv")
    assert "No record was waiting" in cli("score", "new.csv").out
    new.assign(price=new["price"].mask(new.index == 0, 1.0)).to_parquet("changed.parquet")
    assert "Scored 1 records" in cli("score", "changed.parquet").out
    cli("calibrate")
    assert "Scored 30 records with version 2" in cli("score", "new.csv").out
    assert query(WS, "SELECT model_version, count(*) FROM predictions GROUP BY 1").values.tolist() == [[2, 60]]
    assert len(query(WS, "FROM all_predictions")) == 122 and len(query(WS, "FROM changes(1, 2)")) == 60


def test_the_steps_one_at_a_time_and_rolling_back(cli):
    rows = shop(0, 400)
    rows.loc[380:, TARGETS] = np.nan
    rows.to_csv("all.csv", index=False)
    cli(
        "ingest",
        "all.csv",
        "--target",
        "s*",
        "--ignore",
        "returns",
        "--id",
        "ORDER",
        "--preset",
        "fast",
        *("--level", "0.9", "--level", "0.5"),
    )
    assert "Run `skerry train` first" in cli("score", status=2).err
    assert "none yet" in cli("status").out
    cli("train"), cli("calibrate"), cli("promote", "1"), cli("calibrate")
    assert query(WS, "FROM models")["status"].tolist() == ["champion", "retired", "candidate"]
    assert "Scored 20 records with version 1" in cli("score").out
    at_50, at_90 = query(WS, "SELECT avg(width) w FROM predictions GROUP BY level ORDER BY level")["w"]
    assert at_90 > 1.5 * at_50
    assert "version 1 (pinned)" in cli("status").out and "champion, pinned" in cli("models").out
    cli("promote", "--unpin"), cli("calibrate")
    assert query(WS, "FROM models")["status"].tolist()[-1] == "champion"
    assert "no model version 9" in cli("promote", "9", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv", "--target", "sales"], "no file nowhere.csv"),
        (["few.csv"], "--target"),
        (["few.csv", "--target", "sale"], "Did you mean 'sales'"),
        (["few.csv", "--target", "region"], "predicts numbers"),
        (["few.csv", "--target", "sales", "--id", "sales"], "another role"),
        (["few.csv", "--target", "sales", "--level", "90"], "For 90%, write 0.9"),
        (["few.csv", "--target", "sales", "--preset", "slow"], "'fast', 'default' or 'best'"),
        (["few.csv", "--target", "sales", "--level", "0.99"], "at least 99 labelled calibration rows"),
        (["few.csv", "--target", "sales", "--id", "region"], "shares its id"),
        (["few.csv", "--target", "sales", "--score", "short.csv"], "price"),
        (["few.csv", "--target", "sales", "--workspace", "."], "holds other files"),
    ],
)
def test_a_refused_first_run_leaves_nothing(cli, arguments, message):
    shop(0, 60).to_csv("few.csv", index=False)
    shop(0, 5).drop(columns="price").to_csv("short.csv", index=False)
    err = cli("run", *arguments, status=2).err
    assert message in err and "Traceback" not in err
    assert sorted(path.name for path in Path().iterdir()) == ["few.csv", "short.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "more.csv", "--level", "0.9999"], "at least 9999"),
        (["run", "more.csv", "--target", "price"], "another workspace"),
        (["ingest", "more.csv", "short.csv"], "price"),
        (["backtest", "more.csv", "--target", "sales", "--time", "price"], "needs a new workspace"),
        (["sql", "SELECT nothing FROM intervals"], "nothing"),
        (["nightly", "--as-of", "yesterday"], "ISO time"),
    ],
)
def test_a_refusal_leaves_a_workspace_as_it_was(cli, workspace, arguments, message):
    shop(2000, 60).to_csv("more.csv", index=False)
    shop(3000, 5).drop(columns="price").to_csv("short.csv", index=False)
    before = contents(workspace)
    assert message in cli(*arguments, status=2).err
    assert contents(workspace) == before
    assert "60 stored" in cli("ingest", "more.csv").out


@pytest.mark.parametrize(
    ("line", "message"),
    [("levle = 0.8", "Did you mean 'level'"), ("cluster = tcp", "not valid TOML"), ("threads = 0", "threads = 0")],
)
def test_a_mistake_in_the_settings_is_named(cli, workspace, line, message):
    with (workspace / "skerry.toml").open("a") as file:
        file.write(f"\n{line}\n")
    assert message in cli("score", status=2).err


def test_names_and_values_stay_text(cli):
    names = {"order": 'id"; DROP TABLE records; --', "price": "row", "region": "level", "sales": "[b]{{ x }} 5%/'y'"}
    rows = shop(0, 300).rename(columns=names | {"returns": "target"})
    rows.iloc[-2:, 0], rows.iloc[-2:, 3:] = ["=cmd|' /C calc'!A0", "\x1b[31mred"], np.nan
    rows.to_csv("odd.csv", index=False)
    options = ["--target", names["sales"], "--target", "target", "--id", names["order"], "--segment", "level"]
    assert names["sales"] in cli("run", "odd.csv", *options, "--preset", "fast").out
    text = "SELECT DISTINCT record_id, target, -1.5 AS n FROM intervals ORDER BY ALL"
    as_json = json.loads(cli("sql", text, "--format", "json").out)
    assert as_json[2] == {"record_id": "=cmd|' /C calc'!A0", "target": names["sales"], "n": -1.5}
    as_csv = pd.read_csv(io.StringIO(cli("sql", text, "--format", "csv").out))
    assert as_csv.iloc[2].tolist() == ["'=cmd|' /C calc'!A0", names["sales"], -1.5]
    table = cli("sql", text).out
    assert "\x1b" not in table and names["sales"] in table
    assert "Scored 2 records with version 2" in cli("run", "odd.csv").out


def test_entities_stay_on_one_side_and_are_what_is_counted(cli):
    rows = shop(0, 600).assign(customer=[f"c{i % 60}" for i in range(600)])
    rows.to_csv("visits.csv", index=False)
    options = ["--target", "sales", "--entity", "customer", "--ignore", "order", "--preset", "fast"]
    assert "calibration entities" in cli("run", "visits.csv", *options, "--level", "0.99", status=2).err
    cli("run", "visits.csv", *options)
    assert (query(WS, "SELECT n_train, n_calibration, n_test FROM models") % 10 == 0).all(axis=None)


@pytest.mark.parametrize("command", [["--help"], ["status"], ["models"], ["sql", "FROM intervals"]])
def test_quick_commands_import_nothing_heavy(workspace, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "skerry", *command]
    done = subprocess.run(arguments, cwd=workspace.parent, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "prefect", "great_expectations"}


def test_a_column_that_is_known_only_afterwards_is_named_and_the_level_holds_without_it(cli):
    rows = shop(0, 3000).assign(invoiced=lambda t: t["sales"] + 0.01 * t["returns"], note=lambda t: "n" + t["order"])
    waiting = rows.index >= 2000
    rows.assign(sales=rows["sales"].mask(waiting), invoiced=rows["invoiced"].mask(waiting)).to_csv(
        "all.csv", index=False
    )
    out = cli("run", "all.csv", "--target", "sales", "--id", "order", "--preset", "fast").out
    assert "unlike in training: invoiced (1,000)" in out and "Left out: note (text that does not recur)" in out
    assert set(query(WS, "FROM predictions")["unusual_column"]) == {"invoiced"}
    rows[waiting][["order", "sales"]].to_csv(WS / "inbox/labels.csv", index=False)
    shop(5000, 50).drop(columns="sales").assign(invoiced=None, note="n").to_csv(WS / "inbox/new.csv", index=False)
    assert "invoiced fails expect_column_values_to_not_be_null in 50 rows" in cli("nightly").out
    assert query(WS, "FROM outcomes")["covered"].mean() == pytest.approx(0.9, abs=0.04)


def test_bounds_are_declared_on_the_command_line(cli):
    shop(0, 50).to_csv("rows.csv", index=False)
    options = ["ingest", "rows.csv", "--target", "sales", "--target", "returns", "--id", "order"]
    assert "share=0:1" in cli(*options, "--bounds", "sales=0,99", status=2).err
    cli(*options, "--bounds", "sales=-5:99", "--bounds", "returns=0:")
    saved = tomllib.loads(Path("skerry-workspace/skerry.toml").read_text())
    assert saved["bounds"] == {"sales": [-5, 99], "returns": [0, float("inf")]}
