"""The pipeline from Python, and what Prefect shows of it."""

import errno
import os
import threading
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from uuid import UUID

import duckdb
import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import typer.main
from prefect import flow
from prefect.runtime import flow_run

from skerry import Refusal, Workspace
from skerry.cli import app
from skerry.density import planning
from skerry.flows import tasks
from skerry.sources.frames import as_files
from skerry.sources.readers import ReadOptions, open_table
from skerry.storage.schema import Column
from skerry.storage.tables import SCHEMAS
from tests.processes import DEADLINE, until
from tests.samples import TARGETS, shop


@pytest.fixture
def api(prefect_server):
    secret = tuple(os.environ["PREFECT_API_AUTH_STRING"].split(":"))
    with httpx.Client(base_url=prefect_server, auth=secret, timeout=DEADLINE, trust_env=False) as client:
        yield client


def subflows(api, parent):
    wanted = {"flow_runs": {"parent_flow_run_id": {"any_": [parent]}}, "sort": "START_TIME_ASC"}
    return api.post("/flow_runs/filter", json=wanted).raise_for_status().json()


def graph(api, run, last):
    """Each task run's name, with the names of those that Prefect's UI draws before it."""

    def nodes():
        found = dict(api.get(f"/flow_runs/{run['id']}/graph-v2").raise_for_status().json()["nodes"])
        return found if any(node["label"] == last for node in found.values()) else None

    found = until(nodes, "the task runs")
    return {node["label"]: {found[parent["id"]]["label"] for parent in node["parents"]} for node in found.values()}


def test_every_command_but_serve_and_demo_is_a_method():
    commands = set(typer.main.get_command(app).commands)
    assert {name for name in commands if not hasattr(Workspace, name)} == {"serve", "demo"}


def test_a_users_own_flow_runs_scores_ingests_and_queries_on_data_frames(api, tmp_path, monkeypatch):
    workspace, new = Workspace(tmp_path / "workspace"), shop(5000, 200)
    side_by_side, train_group = threading.Barrier(2), planning.train_group

    def only_together(*arguments):
        side_by_side.wait(DEADLINE)
        return train_group(*arguments)

    monkeypatch.setattr(planning, "train_group", only_together)

    @flow
    def own():
        done = workspace.run(shop(0, 800), target=pd.Index(TARGETS), id="order", preset="fast", threads=2)
        assert done.trained.version.model_version == 1 and workspace.status().verdict == "untested"
        assert workspace.score(pl.from_pandas(new.drop(columns=TARGETS))).scored.records == 200
        workspace.ingest(new.set_index("order")[TARGETS])
        workspace.nightly()
        return flow_run.id, workspace.sql("FROM outcomes WHERE target = ? ORDER BY record_id", ["sales"])

    parent, outcomes = own()
    assert outcomes["record_id"].tolist() == new["order"].tolist()
    assert outcomes["actual"].tolist() == new["sales"].tolist() and outcomes["covered"].mean() > 0.85
    assert workspace.status().verdict == "kept" and workspace.models()["status"].tolist() == ["champion"]
    assert workspace.report().name.endswith("night.html")

    runs = subflows(api, parent)
    assert [run["state_type"] for run in runs] == ["COMPLETED"] * 4
    name = workspace.sql("FROM files")["file"][0]
    groups = {"train group 1", "train group 2"}
    before = graph(api, runs[0], "report")
    steps = [f"ingest {name}", f"validate {name}", f"store {name}", "split", "plan"]
    for earlier, later in pairwise(steps):
        assert earlier in before[later]
    assert [before[group] for group in groups] == [{"plan"}] * 2
    assert before["head"] == {"plan", *groups}
    assert before["calibrate"] == {"head"}
    assert before["evaluate"] == {"calibrate"}
    assert before["register"] == {"calibrate", "evaluate"}
    assert "register" in before["select"] and before["publish"] == {"select"} and before["report"] == {"conclude"}
    assert "publish" in before["conclude"]
    assert graph(api, runs[1], "publish")["publish"] == {"select", "score shard 0"}


def test_labels_that_are_put_right_again_in_a_frame_win(workspace):
    opened, rows = Workspace(workspace), shop(5000, 20).set_index("order")
    opened.score(rows.drop(columns=TARGETS))
    for labels in (rows["sales"], rows["sales"] * 1000, rows["sales"]):
        opened.ingest(labels)
    opened.nightly(np.datetime64("today", "ns"))
    assert opened.sql("FROM outcomes ORDER BY record_id")["actual"].tolist() == rows["sales"].tolist()
    assert opened.ingest(rows["sales"]).ingested[0].same_as


def test_a_fault_that_may_pass_is_retried_and_a_bad_file_is_not(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "ingest", tasks.ingest.with_options(retry_delay_seconds=0))
    opened, real_open, faults = [], Path.open, [OSError(errno.ESTALE, "Stale file handle")]

    def flaky(path, *arguments, **options):
        if path.name == "new.csv":
            opened.append(path)
            if faults:
                raise faults.pop()
        return real_open(path, *arguments, **options)

    shop(5000, 20).to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.setattr(Path, "open", flaky)
    assert Workspace(workspace).ingest(tmp_path / "new.csv").ingested[0].stored == 20
    opened.clear()
    faults.append(PermissionError(errno.EACCES, "Permission denied"))
    with pytest.raises(Refusal, match="permission denied"):
        Workspace(workspace).ingest(tmp_path / "new.csv")
    assert len(opened) == 1


def test_a_frames_columns_are_read_as_they_were_meant():
    frame = pd.DataFrame(
        {
            ("sales", "net"): [1.5, np.nan],
            ("month", ""): pd.period_range("2026-01", periods=2, freq="M"),
            ("kind", ""): pd.Categorical(["a", "b"]),
            ("mixed", ""): [1, "2.5"],
        },
        index=pd.Index([7, 8], name="key"),
    )
    with as_files([frame]) as (path,), open_table(path, ReadOptions()) as source:
        (chunk,) = source.chunks({column.name: column for column in source.infer(source.names)})
    assert chunk.table.to_pydict() == {
        "key": [7, 8],
        "sales net": [1.5, None],
        "month": list(pd.to_datetime(["2026-01-01", "2026-02-01"], utc=True)),
        "kind": ["a", "b"],
        "mixed": [1, 2.5],
    }


def read(table, **as_column):
    """The values in a table's column "c", whose kind is inferred unless it is given."""
    with as_files([table]) as (path,), open_table(path, ReadOptions()) as source:
        column = Column(name="c", **as_column) if as_column else source.infer(["c"])[0]
        (chunk,) = source.chunks({"c": column})
    assert not len(chunk.rejects)
    return chunk.table["c"].to_pylist()


def frame_of(values):
    library = pl if isinstance(values, pl.Series) else pd
    return library.DataFrame({"c": values, "row": range(len(values))})


AS_ID = {"kind": "text", "verbatim": True}
LETTERS = pl.Series(["b", None, "a"])
SPANS = pd.Series(pd.to_timedelta(["36h", None, "-6h"]))
MONTHS = pd.period_range("2026-01", periods=2, freq="M")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (LETTERS.cast(pl.Categorical), ["b", None, "a"]),
        (LETTERS.cast(pl.Enum(["a", "b"])), ["b", None, "a"]),
        (pl.Series([["a"]], dtype=pl.List(pl.Categorical)), ['["a"]']),
        (pl.Series([1, None], dtype=pl.Int128), [1, None]),
        (pl.Series([2**100 + 1], dtype=pl.UInt128), [str(2**100 + 1)]),
        (pl.Series([UUID(int=2**127)], dtype=pl.Object), [str(UUID(int=2**127))]),
        (pd.cut([1, 7, 99], [0.5, 5.5, 9.5]), ["(0.5, 5.5]", "(5.5, 9.5]", None]),
        (pd.arrays.IntervalArray.from_breaks([0, 5], closed="left"), ["[0, 5)"]),
        (pd.Categorical([*MONTHS, None]), [*pd.to_datetime(["2026-01-01", "2026-02-01"], utc=True), None]),
        (pd.Categorical([1.5, "2", None]), [1.5, 2, None]),
        (pd.Categorical([None, None]), [None, None]),
        (SPANS, [1.5, None, -0.25]),
        (SPANS.astype("m8[s]"), [1.5, None, -0.25]),
        (SPANS.astype("category"), [1.5, None, -0.25]),
        (pl.from_pandas(SPANS), [1.5, None, -0.25]),
        ([timedelta(hours=36), "NA"], [1.5, None]),
    ],
)
def test_a_column_of_any_type_is_read(values, expected):
    assert read(frame_of(values)) == expected


def test_an_arrow_column_that_parquet_has_no_type_for_is_read():
    assert read(pa.table(frame_of(LETTERS.cast(pl.Categorical)))) == ["b", None, "a"]


def test_a_column_that_cannot_be_read_is_refused_by_name():
    with pytest.raises(Refusal, match="column 'c'"):
        read(frame_of(pl.Series([[1]], dtype=pl.List(pl.Int128))))


def test_an_sql_interval_is_a_number_of_days(tmp_path):
    with duckdb.connect(tmp_path / "spans.duckdb") as db:
        db.sql("CREATE TABLE t AS FROM (VALUES (INTERVAL '1 month 2 days 6 hours', 1), (NULL, 2)) AS t(c, n)")
        db.table("t").write_parquet(str(tmp_path / "spans.parquet"))
    assert read(tmp_path / "spans.duckdb") == read(tmp_path / "spans.parquet") == [32.25, None]


def test_a_duration_is_hours_in_a_column_that_began_as_times_of_day():
    assert read(frame_of([timedelta(hours=18)]), kind="number", unit="h:m") == [18]


@pytest.mark.parametrize(("dtype", "limit"), [("float64", 2**53), ("float32", 2**24)])
def test_a_float_id_is_refused_from_where_it_may_have_been_rounded(dtype, limit, tmp_path):
    assert read(frame_of(np.array([limit - 1], dtype)), **AS_ID) == [str(limit - 1)]
    rounded = frame_of(np.array([1, -limit - 1], dtype))
    rounded.to_parquet(tmp_path / "ids.parquet")
    for table in (rounded, rounded.astype({"c": "category"}), tmp_path / "ids.parquet"):
        with pytest.raises(Refusal, match=r"Column 'c' .* on line 2.* as integers"):
            read(table, **AS_ID)
    assert read(rounded) == [1, -limit]  # a measurement may be as large as it likes


def test_ids_of_mixed_types_are_spelled_as_in_a_column_of_one():
    floats = [1.0, np.float64(1e15), 2.5, 1e-7, np.nan]
    mixed = read(frame_of([*floats, "7.0", 2**53 + 1]), **AS_ID)
    assert mixed == [*read(frame_of(floats), **AS_ID), "7.0", str(2**53 + 1)]
    assert mixed[0] == "1"
    with pytest.raises(Refusal, match="wrong record"):
        read(frame_of(["7", 2.0**53]), **AS_ID)


def test_sql_has_every_table_and_takes_numpys_values(workspace):
    opened = Workspace(workspace)
    assert set(SCHEMAS) <= set(opened.sql("SHOW TABLES")["name"])
    assert list(opened.sql("FROM superseded")) == ["record_id", "batch_id", "by_batch"]
    values = {"a": np.int64(3), "b": pd.Index([1, 2]), "c": np.datetime64("2026-01-31", "ns")}
    with opened.relation("SELECT $a, $b, $c", values) as result:
        assert result.fetchall() == [(3, [1, 2], datetime.fromisoformat("2026-01-31"))]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.run(np.zeros((9, 2)), target="y"), "this is a ndarray"),
        (lambda w: w.run(shop(0, 9), targte="sales"), "options: unknown key 'targte'. Did you mean 'target'"),
        (lambda w: w.run(shop(0, 9), target=pd.Index(["sales", "nil"])), "no column 'nil'"),
        (lambda w: w.backtest(shop(0, 9), target="sales", time=np.array(["day", "hour"])), "no column"),
        (lambda w: w.run(shop(0, 9)[["sales", "sales"]], target="sales"), r"^frame-\w+ has 2 columns"),
        (lambda w: w.nightly(np.datetime64("NaT", "s")), "no ISO time"),
        (lambda w: w.run("nowhere.csv", target="sales"), "no file nowhere.csv"),
        (lambda w: w.ingest(), "nothing to ingest"),
        (lambda w: w.score(shop(0, 9)), "no workspace"),
        (lambda w: w.sql("FROM intervals"), "no workspace"),
        (lambda w: w.backtest(shop(0, 9), time="t", warmup=timedelta(hours=36)), "whole days"),
    ],
)
def test_a_bad_call_is_refused_and_leaves_nothing(call, message, tmp_path):
    with pytest.raises(Refusal, match=message):
        call(Workspace(tmp_path / "workspace"))
    assert not (tmp_path / "workspace").exists()
