"""The pipeline from Python, and what Prefect shows of it."""

import errno
import os
import threading
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import typer.main
from prefect import flow
from prefect.runtime import flow_run

from skerry import Refusal, Workspace
from skerry.cli import app
from skerry.density import ensemble
from skerry.flows import tasks
from skerry.sources.frames import as_files
from skerry.sources.readers import ReadOptions, open_table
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
    side_by_side, train_group = threading.Barrier(2), ensemble.train_group

    def only_together(*arguments):
        side_by_side.wait(DEADLINE)
        return train_group(*arguments)

    monkeypatch.setattr(ensemble, "train_group", only_together)

    @flow
    def own():
        done = workspace.run(shop(0, 800), target=TARGETS, id="order", preset="fast", threads=2)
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
    for earlier, later in [*pairwise(steps), ("head", "calibrate"), ("calibrate", "evaluate")]:
        assert earlier in before[later]
    assert [before[group] for group in groups] == [{"plan"}] * 2
    assert before["head"] == {"plan", *groups}
    assert "register" in before["select"] and before["publish"] == {"select"} and before["report"] == {"publish"}
    assert graph(api, runs[1], "publish")["publish"] == {"select", "score shard 0"}


def test_labels_that_are_put_right_again_in_a_frame_win(workspace):
    opened, rows = Workspace(workspace), shop(5000, 20).set_index("order")
    opened.score(rows.drop(columns=TARGETS))
    for labels in (rows["sales"], rows["sales"] * 1000, rows["sales"]):
        opened.ingest(labels)
    opened.nightly(date.today())  # noqa: DTZ011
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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.run(np.zeros((9, 2)), target="y"), "this is a ndarray"),
        (lambda w: w.run(shop(0, 9), targte="sales"), "Did you mean 'target'"),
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
