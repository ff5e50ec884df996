"""Whatever lies in the inbox, and whatever has happened to history, a night loses nothing and scores what it can."""

import errno
import gzip
import json
import os
import shutil

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

from skerry import Refusal, Workspace, sql
from skerry.flows import tasks
from skerry.sources import confined
from skerry.sources.readers import formats
from skerry.tasks.report import report
from tests.commands import without_engine
from tests.samples import TARGETS, assert_readable, shop


@pytest.fixture
def ws(workspace, monkeypatch):
    without_engine(monkeypatch.setattr)
    return Workspace(workspace)


def records(start, n=50):
    return shop(start, n).drop(columns=TARGETS).to_csv(index=False)


def drop(ws, name, text):
    (path := ws.layout.inbox / name).write_text(text)
    return path


def scored(ws):
    return ws.sql("SELECT count(DISTINCT record_id) FROM predictions").iloc[0, 0]


def test_odd_files_are_set_aside_and_the_others_are_scored(ws, monkeypatch):
    inbox = ws.layout.inbox
    drop(ws, os.fsdecode("café.csv".encode("latin-1")), records(2000))
    drop(ws, "done", records(2500))
    drop(ws, "表" * 83 + ".csv", records(2100))
    drop(ws, "错" * 83 + ".csv", "no,such\n1,2\n")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["CQ1048576"] = "order", "stray"
    book.save(inbox / "stray.xlsx")
    (inbox / "ragged.gz").write_bytes(gzip.compress(records(2200, 300).encode() + b"1\n" * 30_000_000, 1))
    os.mkfifo(inbox / "pipe")
    (inbox / "link").symlink_to("nothing")
    done = ws.nightly()
    assert done.scored.records == 150 and ws.layout.waiting() == []
    assert len(done.refused) == 5 and "stray cell" in done.refused["stray.xlsx"]
    assert "broken rows" in done.refused["ragged.gz"]

    with duckdb.connect(inbox / "endless") as db:
        db.execute("CREATE VIEW rows AS SELECT sum(hash(range)) AS price FROM range(9e18::BIGINT)")
    monkeypatch.setattr(confined, "SECONDS", (4, 0))
    assert "4 seconds" in ws.nightly().refused["endless"]


def test_a_file_is_put_away_only_when_all_of_it_has_been_read(ws, monkeypatch):
    text = records(2000)
    with (ws.layout.inbox / "copying.csv").open("w") as file:
        print(text[:500], end="", file=file, flush=True)
        done = ws.nightly()
        assert done.left == ["copying.csv"] and not done.ingested and "still being written" in done.summary
    path, validate = ws.layout.inbox / "copying.csv", tasks.validate

    def meanwhile(*arguments):
        path.write_text(text[:900])
        return validate(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(tasks, "validate", meanwhile)
        assert not ws.nightly().ingested and path.exists()
    assert ws.nightly().ingested
    next(ws.layout.inbox.glob("done/*/copying.csv")).write_text(text)  # as a stalled copy from elsewhere goes on
    assert ws.nightly().ingested[0].stored == scored(ws) == 50
    assert not ws.nightly().ingested


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("expectations.json", "{"),
        ("expectations.json", {"type": "expect_colum_values_to_not_be_null", "kwargs": {"column": "price"}}),
        ("expectations.json", {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "prize"}}),
        (
            "expectations.json",
            {"type": "expect_column_values_to_be_between", "kwargs": {"column": "region", "min_value": 0}},
        ),
        ("skerry.toml", "\nbounds = {sails = [0, 1]}\n"),
    ],
)
def test_a_fault_of_the_workspace_fails_the_night_and_moves_nothing(ws, name, text):
    good, path = drop(ws, "good.csv", records(2000)), ws.layout.root / name
    text = text if isinstance(text, str) else json.dumps({"expectations": [text]})
    path.write_text(path.read_text() + text if name == "skerry.toml" else text)
    with pytest.raises(Refusal, match=name):
        ws.nightly()
    assert ws.layout.waiting() == [good]


def test_so_does_a_fault_of_the_disk(ws, monkeypatch):
    def stale(*_, **__):
        raise OSError(errno.ESTALE, "Stale file handle")

    good = drop(ws, "good.csv", records(2000))
    monkeypatch.setattr(formats, "open_text", stale)
    with pytest.raises(OSError, match="Stale"):
        ws.nightly()
    assert ws.layout.waiting() == [good]


def scrambled(path):
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * (len(data) // 4) + data[4 + len(data) // 4 :])


@pytest.mark.parametrize(
    "harm", [os.remove, lambda path: os.truncate(path, 100), scrambled, lambda path: shop(0, 3).to_parquet(path)]
)
def test_damaged_history_stops_no_scoring_and_is_named_until_it_is_back(ws, monkeypatch, tmp_path, harm):
    drop(ws, "old.csv", records(2000))
    ws.nightly()
    backup = shutil.copytree(ws.layout.tables, tmp_path / "backup")
    for path in ws.layout.tables.glob("*/*.parquet"):
        harm(path)
    monkeypatch.setattr(tasks, "report", report)
    drop(ws, "labels.csv", shop(2000, 50)[["order", *TARGETS]].to_csv(index=False))
    drop(ws, "new.csv", records(3000))
    done = ws.nightly()
    assert done.scored.records == scored(ws) == 50 and done.report.exists()
    assert f"intervals/{max(backup.glob('intervals/*')).name}" in done.lost and "backup" in done.summary
    assert done.alarms and "`damaged`" in " ".join(ws.status().advice)
    for name in done.lost:
        shutil.copy(backup / name, ws.layout.tables / name)
    done = ws.nightly()
    assert not done.lost and scored(ws) == done.watch.outcomes == 100 and ws.nightly().watch.outcomes == 0


def test_other_engines_read_every_table(ws):
    drop(ws, "new.csv", records(2000) + "broken\n")
    ws.nightly()
    drop(ws, "labels.csv", shop(2000, 50)[["order", *TARGETS]].to_csv(index=False))
    ws.nightly()
    assert_readable(ws.layout.tables)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [4, 16, 64])
def test_a_wide_table_is_stored_on_any_number_of_cores(tmp_path, monkeypatch, threads):
    without_engine(monkeypatch.setattr)
    connect = sql.connect
    monkeypatch.setattr(sql, "connect", lambda *path, **config: connect(*path, **{"threads": str(threads)} | config))
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(130_000, 400))).add_prefix("x")
    done = Workspace(tmp_path / "workspace").ingest(rows.assign(id=rows.index), target="x0", id="id")
    assert done.ingested[0].stored == 130_000
