"""Old files are merged with no reader the wiser, and reports and rejected models do not pile up."""

import shutil
import signal
import threading

import pyarrow.parquet as pq
import pytest

from skerry import Refusal, Workspace
from skerry.report import gathering, page
from skerry.storage import merging, readers, tables
from skerry.storage.store import opened
from skerry.tasks import gate, tidy
from tests.commands import Command, briefly
from tests.samples import TARGETS, assert_readable, published, shop

pytestmark = pytest.mark.slow


def night(workspace, number):
    shop(1000 * number, 20).drop(columns=TARGETS).to_csv(workspace.layout.inbox / "records.csv", index=False)
    if number > 3:
        shop(1000 * number - 3000, 20)[["order", *TARGETS]].to_csv(workspace.layout.inbox / "labels.csv", index=False)
    return workspace.nightly(f"2100-01-{number:02d}")


def files(workspace, table="intervals"):
    return sorted(path.name for path in (workspace.layout.tables / table).iterdir())


def rows(workspace):
    return {name: text for name, text in published(workspace.layout.root).items() if name != "manifest"}


def merge(workspace):
    with opened(workspace.layout.root) as store:
        return store.merge(store.models.champion().created_at)


@pytest.fixture(scope="module")
def eight_nights(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("aged") / "workspace")
    with briefly():
        options = {"quantile": 0.5, "retrain_days": 1e6, "cooldown_days": 1e6}
        workspace.run(shop(0, 400), target=TARGETS, id="order", preset="fast", **options)
        for number in range(1, 9):
            night(workspace, number)
    return workspace.layout.root


@pytest.fixture
def aged(eight_nights, quick, monkeypatch):
    """All nights but the last are due to be merged."""
    shutil.copytree(eight_nights, quick.layout.root)
    monkeypatch.setattr(tables, "UNMERGED", 1)
    monkeypatch.setattr(merging, "SPARE_FILES", 3)
    return quick


def test_a_merge_changes_no_row_and_no_report_and_late_labels_are_still_judged(aged):
    before, facts = rows(aged), gathering.gather(aged.layout)
    assert merge(aged) > 30 and len(files(aged)) == 3 and merge(aged) == 0
    assert rows(aged) == before
    after = gathering.gather(aged.layout)
    assert (after.strata, after.history, after.signals, after.frequencies) == (
        facts.strata,
        facts.history,
        facts.signals,
        facts.frequencies,
    )
    assert after.reliability == [pytest.approx(row) for row in facts.reliability] != []
    on_disk = [str(path.relative_to(aged.layout.tables)) for path in aged.layout.tables.glob("*/0*")]
    assert sorted(aged.sql("FROM manifest")["path"]) == sorted(on_disk)
    assert pq.read_metadata(aged.layout.tables / "intervals" / files(aged)[1]).num_row_groups == 1
    assert_readable(aged.layout.tables)
    assert night(aged, 9).watch.outcomes == 40


def test_the_number_of_files_grows_with_the_logarithm_of_the_nights(tmp_path):
    listed, written = [], 0
    for step in range(3650):  # of 16 kB each, merged every 15 nights
        listed.append((merging.File("t", f"{step}", step, step), 16_000))
        if step % 15 == 0:
            sizes = dict(listed)
            for file, size in listed:
                with (tmp_path / file.path).open("wb") as out:
                    out.truncate(size)
            for group in merging._groups(tmp_path, list(sizes), set()):
                sizes[group[0]] += sum(sizes.pop(file) for file in group[1:])
                written += sizes[group[0]]
            listed = list(sizes.items())
            assert len(listed) <= 6
    assert written < 15 * 3650 * 16_000


def test_a_merge_waits_for_readers_of_any_kind(aged, monkeypatch):
    monkeypatch.setattr(readers, "TRIES", 2)
    with aged.relation("FROM intervals") as lazy:
        assert merge(aged) is None and len(lazy.fetchall()) > 160
    with (aged.layout.tables / "intervals" / files(aged)[3]).open("rb"):
        assert merge(aged) is None
    assert len(files(aged)) == 9 and merge(aged)


def test_a_reader_who_never_rests_always_sees_each_row_once(aged, monkeypatch):
    monkeypatch.setattr(readers, "TRIES", 10_000)
    seen, over = [], threading.Event()

    def read():
        while not over.wait(0.02):
            try:
                seen.append(len(aged.sql("FROM predictions")))
            except Refusal as refusal:
                seen.append(refusal)

    (reader := threading.Thread(target=read)).start()
    try:
        assert merge(aged)
    finally:
        over.set()
        reader.join()
    assert set(seen) == {320}


def test_a_lost_file_keeps_its_name_so_that_it_can_be_restored(aged):
    before, file = rows(aged), aged.layout.tables / "intervals" / files(aged)[4]
    whole = file.read_bytes()
    file.write_bytes(b"junk")
    assert merge(aged) and len(files(aged)) == 5
    file.write_bytes(whole)
    assert rows(aged) == before


def test_a_killed_merge_happens_whole_or_not_at_all(aged):
    before, root = rows(aged)["intervals"], aged.layout.root
    for moment in (
        r"mkdir .*intervals\.whole",
        r"rename .*scratch/\w+\.replaced$",
        r"rename .*workspace/tables/intervals$",
    ):
        Command(root, "nightly", kill_at=moment, merges=True).ends(-signal.SIGKILL)
    Command(root, "nightly").ends()
    assert len(files(aged)) == 3 and rows(aged)["intervals"] == before


def test_old_reports_and_rejected_models_go(aged, monkeypatch):
    from skerry.flows import pipeline

    monkeypatch.setattr(page, "KEPT_REPORTS", 2)
    monkeypatch.setattr(tidy, "KEPT_REJECTED", 2)
    monkeypatch.setattr("skerry.flows.tasks.gate", lambda _, models, reason: gate.Ruling(models[0], False, reason))
    for _ in range(3):
        pipeline.retrain(aged.layout.root)
        aged.report(rebuild=True)
    assert sorted(path.name[:6] for path in aged.layout.reports.iterdir()) == ["000002", "000003"]
    assert sorted(path.name for path in aged.layout.root.glob("models/*")) == ["v0001", "v0003", "v0004"]
    assert len(aged.models()) == 4 and aged.promote(3) == 3
