"""After `forget`, no file of the workspace holds the record, and nothing brings it back."""

import io
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
from prefect import get_client
from safetensors.numpy import load_file

from skerry import Refusal, Workspace
from skerry.storage.store import opened
from tests.commands import Command, briefly
from tests.samples import files_holding, shop, shops

pytestmark = pytest.mark.slow

OPTIONS = {"target": "sales", "id": "order", "entity": "buyer", "time": "day", "preset": "fast", "retrain_days": 1e6}
START = pd.Timestamp("2025-01-01")


def orders(start, n):
    """Ids are random, so that no compression hides them from a search."""
    rows, numbers = shop(start, n).drop(columns="returns"), np.arange(start, start + n)
    named = {"order": [token(i) for i in numbers], "buyer": [token(-i // 4 - 1) for i in numbers]}
    return rows.assign(**named, day=START + pd.to_timedelta(numbers // 10, "D"))


def token(number):
    return np.random.default_rng(int(number) + 10**6).bytes(12).hex()


def send(workspace, name, rows):
    rows.to_csv(workspace.layout.inbox / name, index=False)


def in_store(workspace, query):
    with opened(workspace.layout.root) as store, store.ledger.database.connection() as db:
        return db.sql(query).fetchall()


def kept_labels(workspace):
    return np.concatenate([load_file(path)["kept.labels"][:, 0] for path in workspace.layout.root.glob("models/*/w*")])


def folders(workspace):
    return sorted(path.name for path in workspace.layout.root.glob("models/*"))


@pytest.fixture(scope="module")
def lived_once(tmp_path_factory):
    """Records 600 to 639 were scored and judged. 601 came again with a broken cell, and 602 on a ragged line."""
    workspace = Workspace(tmp_path_factory.mktemp("lived") / "workspace")
    with briefly():
        workspace.run(orders(0, 600), quantile=0.5, **OPTIONS)
        send(workspace, "a.csv", orders(600, 40).drop(columns="sales"))
        send(workspace, "others.csv", orders(700, 40).drop(columns="sales"))
        workspace.nightly()
        rows = orders(600, 40).astype({"price": object})
        rows.loc[1, "price"] = "secret-cell"
        (workspace.layout.inbox / "b.csv").write_text(rows.to_csv(index=False) + f"{token(602)},1,2,3,4,5,6,7,8\n")
        assert workspace.nightly().watch.outcomes == 39
    return workspace.layout.root


@pytest.fixture
def lived(lived_once, quick):
    shutil.copytree(lived_once, quick.layout.root)
    return quick


def test_an_id_leaves_no_trace_and_the_others_stay(lived):
    root, gone = lived.layout.root, [token(601), token(602)]
    tables = ("intervals", "predictions", "quantiles", "outcomes", "records")
    others = {name: lived.sql(f"FROM {name} WHERE record_id NOT IN ? ORDER BY ALL", [gone]) for name in tables}
    assert {name.split("/")[0] for name in files_holding(root, gone[1])} == {"store.duckdb", "tables", "inbox"}
    assert files_holding(root / "tables", "secret-cell")
    found = lived.forget(id=gone)
    assert (found.removed.records, found.removed.labels, found.taught) == (2, 1, None)
    assert [files_holding(root, text) for text in (*gone, "secret-cell")] == [[], [], []]
    assert [path.name for path in root.glob("inbox/done/*/*")] == ["others.csv"]
    for name, rows in others.items():
        pd.testing.assert_frame_equal(lived.sql(f"FROM {name} ORDER BY ALL"), rows)
    assert lived.forget(id=gone).removed.records == 0


def test_no_file_brings_it_back(lived):
    lived.forget(id=token(602))
    lived.forget(entity=orders(700, 1)["buyer"][0].upper())
    rows = pd.concat([orders(600, 5), orders(700, 1).assign(order="new", price="?"), orders(800, 5)])
    (lived.layout.inbox / "export.csv").write_text(rows.to_csv(index=False) + f'"{token(602)}",1,2,3,4,5,6,7,8\n')
    done = lived.nightly()
    assert (done.ingested[0].stored, done.ingested[0].quarantined) == (
        9,
        1,
    ) and "2 more rows are of forgotten" in done.summary
    assert lived.score(orders(602, 1)).scored.records == 0
    assert [files_holding(lived.layout.root, text) for text in (token(602), orders(700, 1)["buyer"][0])] == [[], []]


def test_a_source_does_not_bring_it_back(quick, database):
    database.add("orders", orders(0, 600))
    quick.run(database.url, table="orders", **OPTIONS)
    quick.forget(id=token(5))
    database.run("UPDATE orders SET sales = sales + 0.001")
    assert quick.nightly().ingested[0].stored == 599 and files_holding(quick.layout.root, token(5)) == []


def test_a_model_loses_its_rows_at_once_and_its_weights_on_the_next_night(lived):
    lived.train()
    history = orders(0, 600)
    one = history[history["sales"].isin(kept_labels(lived)) & ~history["sales"].duplicated(keep=False)].iloc[0]
    found = lived.forget(entity=one["buyer"])
    assert found.removed.records == (history["buyer"] == one["buyer"]).sum() > 1
    assert one["sales"] not in kept_labels(lived) and folders(lived) == ["v0003"]
    assert "trained weights of version 3, until a retraining, which the next night does" in found.summary
    with pytest.raises(Refusal, match="no longer kept"):
        lived.promote(1)
    lived.calibrate()
    assert "learned from forgotten records" in lived.nightly().trained.version.reason
    assert folders(lived) == ["v0005"] and lived.nightly().trained is None


def test_a_pin_holds_and_the_summary_says_what_it_costs(lived):
    lived.promote(1)
    assert "--unpin" in lived.forget(id=token(3)).summary
    assert lived.status().champion["pinned"] and lived.nightly().trained is None
    lived.promote(unpin=True)
    assert lived.nightly().trained.version.status == "champion"


def test_before_says_how_much_and_asks_first(lived, cli, monkeypatch):
    command = ["forget", "--before", "2025-01-11", "--workspace", lived.layout.root]
    for answer in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert "forgets 100 of 680 records" in cli(*command, status=2).err
    assert len(lived.sql("FROM records")) == 680
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "Forgot 100 records with 100 labels" in cli(*command).out
    assert "Forgot 100 records" in cli(*command, "--before", "2025-01-21", "--yes").out
    assert lived.ingest(orders(195, 10).assign(order=list("abcdefghij"))).ingested[0].stored == 5
    assert lived.ingest(orders(300, 5).assign(order=list("abcde"))).ingested[0].stored == 5  # their dates were slips
    assert lived.ingest(orders(0, 10)[["order", "sales"]]).ingested[0].stored == 0


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({}, "Say what to forget"),
        ({"id": [token(1), "typo"]}, "Nothing stored has the id 'typo'"),
        ({"entity": "nobody"}, "Nothing stored has the entity"),
        ({"id": token(1), "before": "2025-01-05"}, "Give it alone"),
        ({"before": "2999-01-01", "yes": True}, "in the future"),
        ({"before": "last year"}, "no ISO time"),
        ({"before": "2025-01-05"}, "forgets 40 of 680 records.*--yes"),
        ({"before": "2025-06-01", "yes": True}, "cannot be calibrated without it"),
    ],
)
def test_a_doubtful_request_changes_nothing(lived, asked, words):
    with pytest.raises(Refusal, match=words):
        lived.forget(**asked)
    assert len(lived.sql("FROM records")) == 680 and lived.ingest(orders(1, 1)).ingested[0].rows_read == 1


def test_files_whose_other_rows_are_nowhere_else_are_named_and_not_deleted(lived):
    send(lived, "lacking.csv", orders(600, 3)[["order", "price"]])
    send(lived, "unrelated.csv", orders(900, 3)[["order", "price"]])
    assert len(lived.nightly().refused) == 2
    send(lived, "waiting.csv", orders(600, 3))
    with pytest.raises(Refusal, match=r"(?s)Forgot 1 records.*waiting\.csv\n.*lacking\.csv\nTake") as refusal:
        lived.forget(id=token(600))
    assert "unrelated" not in str(refusal.value)
    lived.nightly()
    assert files_holding(lived.layout.root, token(600)) == ["inbox/refused/lacking.csv"]


def test_ids_match_in_their_other_spellings_and_rows_with_none_by_their_cells(quick, tmp_path):
    rows = shop(0, 400).drop(columns="returns").assign(order=range(400))
    quick.ingest(rows, target="sales", id="order")
    assert quick.forget(id=[7.0, "8.00", np.int64(9)]).removed.records == 3
    assert quick.ingest(rows[5:12].assign(order=lambda t: t["order"].astype(str) + ".000000")).ingested[0].stored == 4

    other = Workspace(tmp_path / "other")
    other.ingest(rows.drop(columns="order"), target="sales")
    other.forget(id=other.sql("SELECT record_id FROM records WHERE line = 3")["record_id"])
    assert other.ingest(rows.drop(columns="order")[::-1], replace=True).ingested[0].stored == 399


def test_series_are_forgotten_by_name_and_by_age(quick, monkeypatch):
    monkeypatch.setattr("skerry.series.planning.MOST_EXAMPLES", 5_000)
    table = shops(count=30, days=206).drop(columns="offer").assign(shop=lambda t: t["shop"].str[-2:].map(token))
    days = sorted(set(table["day"]))

    def night(number):
        send(quick, "all.csv", table[table["day"] < days[200 + number]])
        return quick.nightly(days[200 + number])

    options = {"target": "sales", "time": "day", "series": "shop", "horizon": 2, "preset": "fast"}
    quick.run(table[table["day"] < days[200]], **options)
    night(1), night(2)
    with pytest.raises(Refusal, match="holds series"):
        quick.forget(id="x")
    assert quick.forget(entity=token(29)).removed.values == 202
    assert files_holding(quick.layout.root, token(29)) == []
    assert quick.forget(before=days[20], yes=True).removed.values == 29 * 20
    done = night(3)
    assert (done.scored.records, done.watch.outcomes, done.trained.version.status) == (29, 58, "champion")
    assert in_store(quick, "SELECT count(*) FROM observations") == [(29 * 183,)]
    assert files_holding(quick.layout.root, token(29)) == []


def test_a_killed_forget_is_finished_by_the_same_command(lived):
    root = lived.layout.root
    command = ["forget", "--id", token(3), "--id", token(603)]
    for moment in (
        "mkdir .*pending/\\d+/tables/outcomes",
        "rename .*workspace/tables/outcomes",
        "rename .*workspace/models/v0002/model",
        "rename .*store.duckdb",
        "open .*inbox/done",
    ):
        Command(root, *command, kill_at=moment).ends(-signal.SIGKILL)
    Command(root, *command).ends()
    assert files_holding(root, token(3)) == files_holding(root, token(603)) == []
    assert lived.nightly().trained.version.status == "champion" and len(folders(lived)) == 1


def clashing(cli):
    """A workspace whose runs have shown an id, in an artifact and in a refusal."""
    pd.concat([orders(0, 400), orders(7, 1).assign(price=9)]).to_csv("history.csv", index=False)
    cli("run", "history.csv", "--target", "sales", "--id", "order", "--ignore", "buyer", "--preset", "fast")
    pd.concat([orders(7, 1), orders(7, 1).assign(price=9)]).to_csv("clash.csv", index=False)
    assert token(7) in cli("ingest", "clash.csv", status=2).err


def test_prefects_own_database_and_the_reports_lose_it(cli, monkeypatch):
    monkeypatch.setattr("skerry.flows.connection.users_server", lambda: None)
    clashing(cli)
    assert {name.split("/")[0] for name in files_holding("skerry-workspace", token(7))} == {
        "prefect",
        "reports",
        "tables",
    }
    cli("forget", "--id", token(7))
    assert files_holding("skerry-workspace", token(7)) == [] and Workspace().report().exists()
    assert "Verdict" in cli("nightly").out


def test_a_prefect_server_of_the_users_loses_this_workspaces_runs_alone(cli, trained_once):
    def there():
        with get_client(sync_client=True) as client:
            from prefect.client.schemas.sorting import ArtifactSort, FlowRunSort

            runs = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC)
            return runs, repr(runs), repr(client.read_artifacts(sort=ArtifactSort.CREATED_DESC))

    clashing(cli)
    runs, *texts = there()
    assert all(token(7) in text for text in texts)
    cli("forget", "--id", token(7))
    left, *texts = there()
    assert not any(token(7) in text for text in texts) and runs[2].id == left[0].id


def test_a_broken_suite_costs_no_file_and_a_reason_loses_its_example(lived):
    send(lived, "clash.csv", pd.concat([orders(700, 1), orders(700, 1).assign(price=9)]))
    lived.nightly()
    (lived.layout.inbox / "refused/clash.csv").unlink()
    suite = lived.layout.expectations.read_text()
    lived.layout.expectations.write_text("{")
    with pytest.raises(Refusal, match="no suite in JSON"):
        lived.forget(id=token(700))
    lived.layout.expectations.write_text(suite)
    assert files_holding(lived.layout.inbox / "refused", token(700)) == ["clash.csv.reason.txt"]
    assert [path.name for path in lived.forget(id=token(700)).deleted] == ["others.csv"]
    assert files_holding(lived.layout.root, token(700)) == []


def test_a_forgotten_entitys_new_records_bring_no_labels_in(lived):
    buyer, new = orders(700, 1)["buyer"][0], orders(900, 2)
    lived.forget(entity=buyer)
    lived.ingest(new[:1][["order", "sales"]])
    lived.ingest(new.drop(columns="sales").assign(buyer=buyer))
    assert lived.ingest(new[["order", "sales"]]).ingested[0].stored == 0
    assert in_store(lived, "SELECT count(*) FROM labels ANTI JOIN records USING (record_id)") == [(0,)]


def test_a_record_that_has_passed_to_another_entity_stays_and_loses_the_name(lived):
    theirs = orders(701, 4)
    (buyer,) = set(theirs["buyer"])
    lived.ingest(theirs[:1].drop(columns="sales").assign(buyer="another"))
    assert lived.forget(entity=buyer).removed.records == 3 and files_holding(lived.layout.root, buyer) == []
    assert lived.sql("SELECT entity FROM records WHERE record_id = ?", [token(701)])["entity"].tolist() == ["another"]
