"""Kills, full disks, rival runs and moves."""

import json
import re
import shutil
import signal
from functools import partial

import duckdb
import pandas as pd
import pytest

from skerry.errors import Refusal
from skerry.storage.layout import Layout
from skerry.storage.store import opened
from tests.commands import Command
from tests.samples import TARGETS, query, shop

pytestmark = pytest.mark.slow

TABLE = ["--target", "sales", "--target", "returns", "--id", "order", "--preset", "fast"]
NIGHTLY = ["nightly", "--as-of", "2100-01-01"]  # by then the champion is due for retraining


def contents(workspace):
    """All that a workspace knows, but for step numbers and the clock, which a repeated command moves on."""
    queries = {
        "records": "FROM records",
        "files": "SELECT file, stored, labels FROM files",
        "intervals": "SELECT * EXCLUDE (model_version, batch_id, scored_at) FROM all_intervals",
        "outcomes": "SELECT record_id, target, actual, covered FROM files_of('outcomes')",
        "live": "SELECT scope, target, stratum, n, picp FROM coverage WHERE source = 'live'",
    }
    found = {name: query(workspace, f"{text} ORDER BY ALL").to_csv() for name, text in queries.items()}
    with opened(workspace) as store, store.ledger.database.connection() as db:
        found["stored"] = [db.sql(f"FROM {name}").shape[0] for name in ("records", "labels", "issued", "outcomes")]
        found["slow"] = [slow.term for slow in store.state.slow.values()]
    return found | {"inbox": sorted(path.name for path in workspace.glob("inbox/**/*.csv"))}


def models(workspace):
    return query(workspace, "SELECT model_version, status, pinned FROM models ORDER BY ALL").to_numpy().tolist()


def assert_whole_batches(workspace):
    promised = query(workspace, "SELECT batch_id, records FROM batches ORDER BY ALL").to_numpy().tolist()
    for view in ("intervals", "predictions"):
        seen = query(workspace, f"SELECT batch_id, count(DISTINCT record_id) FROM {view} GROUP BY ALL ORDER BY ALL")
        assert seen.to_numpy().tolist() == promised
    assert all(Layout(workspace).model_folder(row[0]).joinpath("model.json").exists() for row in models(workspace))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    file = tmp_path_factory.mktemp("input") / "history.csv"
    pd.concat([shop(0, 500), shop(500, 200).drop(columns=TARGETS)]).to_csv(file, index=False)
    return ["run", file, *TABLE]


@pytest.fixture(scope="module")
def morning(first_run, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("morning") / "workspace"
    Command(workspace, *first_run).ends()
    return workspace


@pytest.fixture(scope="module")
def evening(morning, tmp_path_factory):
    """The inbox has the morning's labels, and two shards of new records."""
    workspace = shutil.copytree(morning, tmp_path_factory.mktemp("evening") / "workspace")
    shop(500, 200, shift=3)[["order", *TARGETS]].to_csv(workspace / "inbox/1-labels.csv", index=False)
    shop(1000, 1100).drop(columns=TARGETS).to_csv(workspace / "inbox/2-records.csv", index=False)
    return workspace


@pytest.fixture(scope="module")
def undisturbed(evening, tmp_path_factory):
    workspace = shutil.copytree(evening, tmp_path_factory.mktemp("undisturbed") / "workspace")
    Command(workspace, *NIGHTLY).ends()
    assert query(workspace, "SELECT records FROM batches ORDER BY batch_id")["records"].tolist() == [200, 1100]
    assert (len(query(workspace, "FROM outcomes")), len(models(workspace))) == (400, 2)
    return workspace


@pytest.fixture
def tonight(evening, tmp_path):
    return shutil.copytree(evening, tmp_path / "workspace")


@pytest.fixture(scope="module")
def assert_night_done(undisturbed):
    expected = contents(undisturbed), models(undisturbed)

    def check(workspace):
        assert (contents(workspace), models(workspace)) == expected
        on_disk = [str(path.relative_to(workspace / "tables")) for path in workspace.glob("tables/*/0*.parquet")]
        assert sorted(query(workspace, "FROM manifest")["path"]) == sorted(on_disk)
        assert not [*Layout(workspace).waiting(), *Layout(workspace).refused(), *workspace.glob("work/*/*")]

    return check


# In each list, a run is killed at the first moment, the next run at the second, and so on.
FIRST_RUN = {
    "creation": [
        r"open .*work/lock",
        r"rename .*workspace\.json",
        r"rename .*skerry\.toml",
        r"rename .*store\.duckdb",
        r"rename .*tables/intervals/0000000",
    ],
    "training": [
        r"rename .*workspace/expectations\.json",
        r"mkdir .*pending/\d+/models",
        r"open .*pending/\d+/models/v0001",
    ],
}
NIGHT = {
    "ingest": [
        r"mkdir .*pending/\d+/tables/validations",  # in the transaction
        r"rename .*workspace/tables/files/",  # committed, and partly published
        r"rename .*inbox/done/.*labels",
        r"rename .*workspace/tables/records/",
    ],
    "monitor": [
        r"mkdir .*pending/\d+/tables/drift",  # the slow term has moved, uncommitted
        r"rename .*workspace/tables/coverage/",
        r"rename .*workspace/tables/outcomes/",
    ],
    "scoring": [
        r"rename .*scratch/.*/1\.predictions",
        r"open .*pending/\d+/tables/batches$",  # just before the commit
        r"rename .*workspace/tables/intervals/.*-0000",  # just after it
        r"rename .*workspace/tables/intervals/.*-0001",
        r"rename .*workspace/tables/predictions/.*-0000",
        r"rename .*workspace/tables/predictions/.*-0001",
        r"rename .*workspace/tables/batches/",
    ],
    "retraining": [
        r"rename .*pending/\d+/models/v0002/",
        r"rename .*workspace/models/v0002/weights",
        r"rename .*workspace/tables/models/",
    ],
}


@pytest.mark.parametrize("stage", FIRST_RUN)
def test_a_killed_first_run_is_finished_by_the_next(stage, first_run, morning, tmp_path):
    workspace = tmp_path / "workspace"
    for moment in FIRST_RUN[stage]:
        Command(workspace, *first_run, kill_at=moment).ends(-signal.SIGKILL)
    Command(workspace, *first_run).ends()
    assert contents(workspace) == contents(morning)
    assert models(workspace) == models(morning)


@pytest.mark.parametrize("stage", NIGHT)
def test_a_killed_night_is_finished_by_the_next(stage, tonight, assert_night_done):
    for moment in NIGHT[stage]:
        Command(tonight, *NIGHTLY, kill_at=moment).ends(-signal.SIGKILL)
        assert_whole_batches(tonight)
    Command(tonight, *NIGHTLY).ends()
    assert_night_done(tonight)


def test_a_night_killed_under_prefects_engine_is_finished_by_the_next(tonight, assert_night_done, prefect_server):
    for moment in (r"rename .*scratch/.*/1\.predictions", r"rename .*workspace/tables/predictions/.*-0001"):
        Command(tonight, *NIGHTLY, kill_at=moment, engine=prefect_server).ends(-signal.SIGKILL)
        assert_whole_batches(tonight)
    Command(tonight, *NIGHTLY, engine=prefect_server).ends()
    assert_night_done(tonight)


@pytest.mark.parametrize(
    ("moment", "committed"), [(r"open .*pending/\d+/tables/models/", False), (r"rename .*tables/models/", True)]
)
def test_a_killed_promotion_happens_whole_or_not_at_all(moment, committed, undisturbed, tmp_path):
    workspace = shutil.copytree(undisturbed, tmp_path / "workspace")
    other = next(version for version, status, _ in models(workspace) if status != "champion")
    Command(workspace, "promote", other, kill_at=moment).ends(-signal.SIGKILL)
    assert models(workspace) == models(undisturbed)
    Command(workspace, "score").ends()
    champions = [row for row in models(workspace) if row[1] == "champion"]
    assert champions == [[other if committed else 3 - other, "champion", committed]]


def test_a_full_disk_fails_plainly_and_loses_nothing(tonight, assert_night_done):
    for most_bytes in (100, 5_000, 30_000, 100_000):
        failed = Command(tonight, *NIGHTLY, most_bytes=most_bytes).ends(1)
        assert "File too large" in failed.err and "run it again" in failed.err and "Traceback" not in failed.err
        assert_whole_batches(tonight)
    Command(tonight, *NIGHTLY).ends()
    assert_night_done(tonight)


def test_two_nights_started_together_take_turns(tonight, assert_night_done):
    first = Command(tonight, *NIGHTLY, pause_at=r"rename .*workspace/tables/intervals/.*-0001").says("Paused")
    second = Command(tonight, *NIGHTLY).says("Waiting for another run")
    assert_whole_batches(tonight)
    first.resume().ends()
    second.ends()
    assert_night_done(tonight)


@pytest.mark.parametrize(("target", "status"), [("returns", 0), ("no such column", 2)])
def test_a_first_run_waits_for_another_even_if_that_is_refused(target, status, first_run, morning, tmp_path):
    workspace, arguments = tmp_path / "workspace", [target if word == "returns" else word for word in first_run]
    first = Command(workspace, *arguments, pause_at=r"open .*history\.csv").says("Paused")
    second = Command(workspace, *first_run).says("Waiting for another run")
    first.resume().ends(status)
    second.ends()
    in_turn = shutil.copytree(morning, tmp_path / "in-turn")
    if status == 0:
        Command(in_turn, *first_run).ends()
    assert contents(workspace) == contents(in_turn)


def test_a_refused_first_run_leaves_nothing(tmp_path):
    shop(0, 12).to_csv(tmp_path / "few.csv", index=False)
    Command(tmp_path / "workspace", "run", tmp_path / "few.csv", *TABLE).ends(2)
    assert not (tmp_path / "workspace").exists()


def test_an_analysts_session_blocks_nothing_and_sees_whole_batches(tonight, assert_night_done):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("SET VARIABLE skerry_workspace = ?", [str(tonight)])
        db.execute((tonight / "views.sql").read_text())
        scored = partial(db.execute, "SELECT count(DISTINCT record_id) FROM intervals")
        night = Command(tonight, *NIGHTLY, pause_at=r"rename .*workspace/tables/intervals/.*-0001").says("Paused")
        assert scored().fetchall() == [(200,)]
        night.resume().ends()
        assert scored().fetchall() == [(1300,)]
    assert_night_done(tonight)


def test_a_session_on_the_private_store_is_named_as_the_cause(tonight):
    with duckdb.connect(tonight / "store.duckdb", read_only=True):
        assert "Another program has" in Command(tonight, *NIGHTLY).ends(1).err


def test_a_workspace_can_be_moved_even_in_the_middle_of_a_step(tonight, tmp_path, assert_night_done):
    Command(tonight, *NIGHTLY, kill_at=r"rename .*workspace/tables/records/").ends(-signal.SIGKILL)
    (tmp_path / "level=0.5").mkdir()
    moved = tonight.rename(tmp_path / "level=0.5" / """Åsa's "copy" [2] {a,b} 100% *""")
    Command(moved, *NIGHTLY).ends()
    assert_night_done(moved)


def test_a_path_that_duckdb_cannot_use_is_refused(first_run, tmp_path):
    assert "question mark" in Command(tmp_path / "why?", *first_run).ends(2).err
    assert not (tmp_path / "why?").exists()


def test_a_newer_format_is_refused_and_left_alone(tonight, first_run):
    marker = tonight / "workspace.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"format": 99}))
    before = {path: path.read_bytes() for path in tonight.rglob("*") if path.is_file()}
    for arguments in (first_run, NIGHTLY, ["status"], ["sql", "FROM intervals"], ["promote", "1"], ["serve"]):
        assert re.search("has format 99.*Upgrade Skerry", Command(tonight, *arguments).ends(2).err)
    assert before == {path: path.read_bytes() for path in tonight.rglob("*") if path.is_file()}


def test_readers_are_told_of_a_workspace_that_is_still_being_made(first_run, tmp_path):
    Command(tmp_path, *first_run, kill_at=r"rename .*tables/intervals/").ends(-signal.SIGKILL)
    with pytest.raises(Refusal, match="no tables yet"):
        query(tmp_path, "FROM intervals")
