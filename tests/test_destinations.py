"""The published tables in PostgreSQL and S3: whole, once, and whatever was killed when."""

import shutil
import signal
from itertools import count

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skerry import Refusal, Workspace
from skerry.remote import postgres as connections
from skerry.remote.to_database import LATEST
from tests.commands import Command
from tests.samples import TARGETS, shop

OPTIONS = {
    "target": TARGETS,
    "id": "order",
    "preset": "fast",
    "quantile": 0.5,
    "above": {"sales": 9},
    "retrain_days": 1e6,
}


class InDatabase:
    def __init__(self, server, database):
        self.server, self.database, self.url = server, database, database.url

    def rows(self, name):
        return self.database.arrow(f"SELECT * FROM skerry.{'all_' * (name in LATEST)}{name}")


class InBucket:
    def __init__(self, server, bucket):
        self.server, self.path, self.url = server, f"{bucket}/out", f"s3://{bucket}/out"

    def rows(self, name):
        return pq.read_table(f"{self.path}/tables/{name}", filesystem=self.server.files)


@pytest.fixture(params=["postgres", "s3"])
def there(request):
    kind, place = (InDatabase, "database") if request.param == "postgres" else (InBucket, "bucket")
    return kind(request.getfixturevalue(request.param), request.getfixturevalue(place))


def in_order(rows):
    with duckdb.connect() as db:
        return db.from_arrow(rows).order("ALL").to_arrow_table().to_pandas()


def assert_equal(root, there):
    names = [folder.name for folder in (root / "tables").iterdir() if folder.name != "manifest"]
    for name in names:
        pd.testing.assert_frame_equal(
            in_order(there.rows(name)), in_order(pq.read_table(root / "tables" / name)), obj=name
        )
    assert len(names) > 15 and len(there.rows("manifest"))


def assert_whole_batches(there):
    """Each row once, and each batch that is listed with all its records."""
    listed = dict(there.rows("batches").to_pandas()[["batch_id", "records"]].to_numpy())
    for name in ("intervals", "predictions", "quantiles", "chances"):
        rows = there.rows(name).to_pandas()
        assert not rows.duplicated().any()
        assert listed.items() <= rows.groupby("batch_id")["record_id"].nunique().to_dict().items()


def fill_inbox(root, night):
    shop(1000 * night, 30).drop(columns=TARGETS).to_csv(root / "inbox/records.csv", index=False)
    shop(1000 * night - 1000, 30)[["order", *TARGETS]].to_csv(root / "inbox/labels.csv", index=False)


def night(workspace, number):
    fill_inbox(workspace.layout.root, number)
    return workspace.nightly()


def test_every_table_arrives_and_one_that_is_down_delays_nothing_and_catches_up(quick, there):
    done = quick.run(shop(0, 400), score=shop(400, 50), publish_to=there.url, **OPTIONS)
    assert f"Delivered to {there.url}." in done.summary
    assert_equal(quick.layout.root, there)
    with there.server.down():
        done = night(quick, 1)
        assert done.scored.records == 30 and done.alarms == ["a destination is behind"]
        assert any(f"The destination {there.url} is behind" in reason for reason in quick.status().reasons)
    assert not night(quick, 2).behind and "behind" not in " ".join(quick.status().reasons)
    assert_equal(quick.layout.root, there)


def test_rows_that_were_merged_meanwhile_arrive_once(quick, there, monkeypatch):
    monkeypatch.setattr("skerry.storage.tables.UNMERGED", 1)
    monkeypatch.setattr("skerry.storage.merging.SPARE_FILES", 2)
    quick.run(shop(0, 400), score=shop(400, 50), publish_to=there.url, **OPTIONS)
    quick.ingest(shop(500, 1), publish_to=[])
    for number in range(1, 5):
        night(quick, number)
    assert list(quick.layout.tables.glob("intervals/*-*-*.parquet"))
    quick.ingest(shop(501, 1), publish_to=there.url)
    assert_equal(quick.layout.root, there)


def test_another_workspaces_tables_are_refused_and_so_are_a_copys(quick, there, tmp_path):
    quick.run(shop(0, 400), publish_to=there.url, **OPTIONS)
    with pytest.raises(Refusal, match="tables of another workspace"):
        Workspace(tmp_path / "other").run(shop(0, 400), publish_to=there.url, **OPTIONS)
    copy = Workspace(shutil.copytree(quick.layout.root, tmp_path / "copy"))
    night(quick, 1)
    assert "another copy of it" in night(copy, 2).behind[there.url]
    assert_equal(quick.layout.root, there)
    assert not (tmp_path / "other").exists()


def test_forgotten_records_go_there_too_even_if_it_was_down(quick, there):
    quick.run(shop(0, 400), score=shop(400, 50), publish_to=there.url, **OPTIONS)
    night(quick, 1), night(quick, 2)
    quick.forget(id="001003")
    assert_equal(quick.layout.root, there)
    with there.server.down(), pytest.raises(Refusal, match="still has it"):
        quick.forget(id="000410")
    night(quick, 3)
    assert_equal(quick.layout.root, there)
    assert not {"001003", "000410"} & set(there.rows("intervals")["record_id"].to_pylist())


def test_through_ten_kills_and_a_restart_it_ends_equal(quick, there):
    quick.run(shop(0, 400), score=shop(400, 50), publish_to=there.url, **OPTIONS)
    root, nights = quick.layout.root, count(1)
    # A night delivers its answers, and then its verdict.
    calls = [3, 6, 8, 10, 12, 15, 21, 27] if isinstance(there, InDatabase) else [1, 2, 3, 5, 8, 11, 14, 18]
    for moment in [r"rename .*workspace/tables/predictions/", r"rename .*workspace/tables/verdicts/", *calls]:
        fill_inbox(root, next(nights))
        Command(root, "nightly", kill_at=moment if isinstance(moment, str) else f"remote {moment}$").ends(
            -signal.SIGKILL
        )
        assert_whole_batches(there)
    fill_inbox(root, next(nights))
    paused = Command(root, "nightly", "--fail-on-alarm", pause_at="remote 6$").says("Paused")
    with there.server.down():
        paused.resume().ends(3)
    assert_whole_batches(there)
    Command(root, "nightly").ends()
    assert_equal(root, there)
    assert len(there.rows("batches")) == 12


def test_a_reader_in_the_database_sees_a_delivery_whole_or_not_at_all(quick, database, monkeypatch):
    quick.run(shop(0, 400), score=shop(400, 50), publish_to=database.url, **OPTIONS)
    seen, copy = set(), connections.Session.copy

    def looking(*arguments):
        copy(*arguments)
        seen.add(tuple(database.count(f"skerry.{name}") for name in ("batches", "predictions", "records")))

    monkeypatch.setattr(connections.Session, "copy", looking)
    night(quick, 1)
    assert seen == {(1, 100, 450), (2, 160, 480)}


def test_the_views_there_give_the_latest_answers(quick, database):
    quick.run(shop(0, 400), score=shop(1000, 30).drop(columns=TARGETS), publish_to=database.url, **OPTIONS)
    quick.score(shop(1000, 5).drop(columns=TARGETS).assign(price=2.0))
    night(quick, 2)
    quick.ingest(shop(1000, 3)[["order", "sales"]].assign(sales=1.0))
    quick.nightly()
    for view in ("intervals", "predictions", "quantiles", "chances", "outcomes", "records", "likeliest"):
        with quick.relation(f"FROM {view}") as here:
            pd.testing.assert_frame_equal(
                in_order(database.arrow(f"SELECT * FROM skerry.{view}")), in_order(here.to_arrow_table())
            )
    assert database.count("skerry.all_outcomes") == database.count("skerry.outcomes") + 3
    assert database.count("skerry.all_predictions") == database.count("skerry.predictions") + 10


def test_names_and_values_stay_data_and_nothing_else_is_touched(quick, database):
    database.run("CREATE TABLE intervals AS SELECT 1", "CREATE SCHEMA skerry", "CREATE TABLE skerry.models AS SELECT 1")
    rows = shop(0, 400).rename(columns={"sales": "x'); DROP TABLE intervals; --"})
    rows.loc[:2, "order"] = ["a\0b", "'; --", "long" * 5000]
    options = {"target": rows.columns[3], "id": "order", "preset": "fast", "score": rows[:3]}
    with pytest.raises(Refusal, match="has a table models that this workspace did not put there"):
        quick.run(rows, publish_to=database.url, **options)
    assert not quick.run(rows, publish_to=f"{database.url}?schema=My%22 {{own}}", **options).behind
    found = database.arrow('SELECT record_id, target FROM "My"" {own}".predictions ORDER BY length(record_id)')
    assert found.to_pydict() == {"record_id": ["a\ufffdb", "'; --", "long" * 5000], "target": [rows.columns[3]] * 3}
    assert (database.count("intervals"), database.count("skerry.models")) == (1, 1)


def test_a_user_who_has_only_the_schema_delivers_and_a_dropped_table_comes_back(quick, postgres, database):
    name = database.url.rpartition("/")[2]
    database.run(
        f"CREATE ROLE {name} LOGIN PASSWORD '{postgres.password}'", f"CREATE SCHEMA skerry AUTHORIZATION {name}"
    )
    assert not quick.run(
        shop(0, 400), score=shop(400, 9), publish_to=database.url.replace("tester", name), **OPTIONS
    ).behind
    database.run("DROP TABLE skerry.all_intervals CASCADE")
    night(quick, 1)
    assert_equal(quick.layout.root, InDatabase(postgres, database))
    assert database.count("skerry.likeliest") == 2 * 39


def test_a_prefix_with_other_tables_is_refused_and_the_views_work_on_a_copy_of_one(quick, s3, bucket, tmp_path):
    s3.put(f"{bucket}/theirs/tables/a.parquet", b"theirs")
    with pytest.raises(Refusal, match="did not put there"):
        quick.run(shop(0, 400), publish_to=f"s3://{bucket}/theirs", **OPTIONS)
    quick.run(shop(0, 400), score=shop(400, 9), publish_to=f"s3://{bucket}/the", **OPTIONS)
    night(quick, 1)
    for info in s3.files.get_file_info(pa.fs.FileSelector(f"{bucket}/the", recursive=True)):
        if info.is_file:
            (tmp_path / info.path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / info.path).write_bytes(s3.files.open_input_file(info.path).read())
    with duckdb.connect() as db:
        db.execute("SET VARIABLE skerry_workspace = ?", [str(tmp_path / bucket / "the")])
        db.execute((tmp_path / bucket / "the/views.sql").read_text())
        assert db.sql("SELECT count(*) FROM likeliest").fetchall() == [(2 * 39,)]


def test_a_damaged_file_holds_its_delivery_back_until_it_is_restored(quick, there):
    quick.run(shop(0, 400), score=shop(400, 9), **OPTIONS)
    file = max(quick.layout.tables.glob("intervals/*"))
    whole = file.read_bytes()
    file.write_bytes(whole[:4] + bytes(200) + whole[204:])
    assert f"{file.name} is damaged" in quick.ingest(shop(499, 1), publish_to=there.url).behind[there.url]
    file.write_bytes(whole[:100])
    assert "which is damaged" in quick.ingest(shop(500, 1), publish_to=there.url).behind[there.url]
    file.write_bytes(whole)
    assert not quick.nightly().behind
    assert_equal(quick.layout.root, there)
