"""What each release has saved still opens, whole, and gives the answers that it gave.

`formats/format-1.tar.gz` was written by the release of format 1, and holds:

    skerry-workspace/   five nights with late, partial and corrected labels, a retraining, and a batch that waits
    next-night/         that release's tables after the night that `fill_inbox` brings
    model/              a library model with every kind of column and target, with its sets for model-X.parquet
    manual/             the pages whose code `test_docs.py` runs
"""

import json
import signal
import tarfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skerry import DisjointRegressor, Refusal, Workspace
from skerry.storage.layout import FORMAT
from skerry.storage.migrations import NEW_TABLES
from skerry.storage.store import opened
from tests.commands import Command
from tests.samples import TARGETS, assert_readable, query, shop

WS = Path("skerry-workspace")
NIGHT = ["nightly", "--as-of", "2027-01-19T23:00"]
BOUNDS = ["lower", "upper", "probability"]


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).parent / "formats/format-1.tar.gz") as archive:
        archive.extractall(filter="data")


def rows():
    """Every published row, in the columns that the release had."""
    names = (path.name for path in Path("next-night/tables").iterdir())
    had = {name: ", ".join(query("next-night", f"FROM files_of('{name}') LIMIT 0").columns) for name in names}
    return {name: query(WS, f"SELECT {had[name]} FROM files_of('{name}') ORDER BY ALL").to_csv() for name in had}


def saved_format():
    return json.loads((WS / "workspace.json").read_text())["format"]


def fill_inbox():
    shop(1000, 60, 1)[:5][["order", *TARGETS]].assign(sales=8.5).to_csv(WS / "inbox/corrected.csv", index=False)
    shop(4000, 30, 1).drop(columns=TARGETS).to_csv(WS / "inbox/d.csv", index=False)
    shop(3000, 60, 1)[["order", *TARGETS]].to_csv(WS / "inbox/labels.csv", index=False)


def assert_the_night_is_the_releases():
    """But for the numbers of its steps, and for what tracking and the intervals of live coverage now make of it."""
    changed = "'seq', 'batch_id', 'unusual_column', 'threshold', 'beta', 'picp_low', 'picp_high'"
    tables = ("outcomes", "coverage", "batches", "records", "files", "models", "validations", "superseded")
    texts = [
        f"SELECT COLUMNS(lambda c: c NOT IN ({changed})) FROM files_of('{table}') ORDER BY ALL" for table in tables
    ]
    for text in (*texts, "SELECT record_id, target, level, novelty FROM predictions ORDER BY ALL"):
        pd.testing.assert_frame_equal(query(WS, text), query("next-night", text), rtol=1e-3, atol=1e-3)
    assert query(WS, "SELECT run, n FROM verdicts").to_numpy().tolist() == [
        ["night", Workspace(WS).status().live[-1]["n"]]
    ]


def test_a_library_model_gives_the_same_sets_and_can_be_saved_again():
    X, wanted = pd.read_parquet("model-X.parquet"), pd.read_parquet("model-sets.parquet")
    model = DisjointRegressor.load("model")
    assert (model.level, model.bounds, model.random_state) == (0.8, {"sales": (0, None)}, 3)
    model.save("again")
    for loaded in (model, DisjointRegressor.load("again")):
        pd.testing.assert_frame_equal(loaded.predict_sets(X).to_pandas()[wanted.columns], wanted, rtol=1e-3, atol=1e-3)


def test_a_released_model_says_how_to_get_other_answers_and_then_gives_them(cli):
    rows = shop(7000, 400)
    model, segments = DisjointRegressor.load(WS / "models/v0001"), {"segments": rows["region"]}
    for ask in (model.predict_distribution, partial(model.predict_sets, shape="upper")):
        with pytest.raises(Refusal, match="conformalize"):
            ask(rows, **segments)
    with pytest.raises(Refusal, match="Train it again"):
        model.explain(rows)
    quantiles = model.conformalize(rows, rows[TARGETS]).predict_distribution(rows).quantile(0.8)
    assert (rows["sales"] <= quantiles[:, 0]).mean() == pytest.approx(0.8, abs=0.01)

    rows[:5].drop(columns=TARGETS).to_csv("new.csv", index=False)
    cli("ingest", "new.csv", "--shape", "upper", "--quantile", 0.5)
    assert "`skerry calibrate`" in cli("score", "new.csv", status=2).err
    cli("calibrate")
    cli("score", "new.csv")
    assert len(query(WS, "FROM quantiles WHERE record_id >= '007000'")) == 10


def test_a_workspaces_model_gives_the_sets_that_it_published():
    first_night = shop(1000, 60, 1)
    model = DisjointRegressor.load(WS / "models/v0001")
    sets = model.predict_sets(first_night, segments=first_night["region"]).to_pandas()
    first = "FROM intervals WHERE level = 0.9 AND batch_id = (SELECT min(batch_id) FROM batches)"
    first += " ORDER BY record_id, target DESC, piece"
    np.testing.assert_allclose(sets[BOUNDS], query(WS, first)[BOUNDS], rtol=1e-3, atol=1e-3)


def test_reading_works_before_and_after_the_upgrade_which_changes_no_row():
    def read():
        workspace = Workspace(WS)
        page = workspace.report(rebuild=True).read_text().partition("<main>")[2]
        return (
            workspace.status(),
            workspace.sql(
                "FROM manifest WHERE NOT list_contains(?, table_name) ORDER BY ALL", [list(NEW_TABLES.values())]
            ).to_csv(),
            page,
        )

    tables, before = rows(), read()
    assert saved_format() == 1 and before[0].live and len(query(WS, "SHOW TABLES")) > 10
    with opened(WS) as store:
        assert store.state.levels == (0.9, 0.5)
        last = store.ledger.last()
    assert saved_format() == FORMAT and "manifest" in (WS / "views.sql").read_text()
    assert read() == before and rows() == tables
    assert pd.read_parquet(WS / "tables/predictions")["unusual_column"].isna().all()
    assert_readable(WS / "tables")
    with opened(WS) as store:
        assert store.ledger.last() == last  # and nothing more is due


def test_the_workspace_takes_a_new_night_and_a_new_training(cli):
    fill_inbox()
    cli(*NIGHT)
    assert_the_night_is_the_releases()
    assert "410 training, 102 calibration and 68 test records" in cli("train").out  # as the release split them
    assert "Version 4 is the champion" in cli("calibrate").out
    shop(0, 400).to_csv("history.csv", index=False)
    assert "stored already" in cli("ingest", "history.csv").out


UPGRADE = [
    r"mkdir .*pending/\d+/tables/files",  # the store is migrated, uncommitted
    r"open .*pending/\d+/workspace\.json",
    r"open .*pending/\d+/tables/manifest$",  # just before the commit
    r"rename .*workspace/tables/predictions/0000015",  # among the files that are written again
    r"rename .*workspace/views\.sql",
    r"rename .*workspace/workspace\.json",
    r"rename .*workspace/tables/manifest/",
    r"rename .*workspace/tables/batches/",
]


@pytest.mark.slow
@pytest.mark.parametrize("moments", [*([one] for one in UPGRADE), UPGRADE], ids=[*map(str, range(len(UPGRADE))), "all"])
def test_a_killed_upgrade_happens_whole_or_not_at_all(moments):
    fill_inbox()
    tables, status = rows(), Workspace(WS).status()
    for moment in moments:
        Command(WS.resolve(), *NIGHT, kill_at=moment).ends(-signal.SIGKILL)
        assert Workspace(WS).status() == status
        assert rows() == tables
    Command(WS.resolve(), *NIGHT).ends()
    assert saved_format() == FORMAT
    assert_the_night_is_the_releases()
