"""What is stored from a file, what is quarantined, and what is refused."""

import json
import re
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skerry import Refusal
from skerry.sources.describing import describe
from skerry.storage.creation import prepared
from skerry.storage.layout import Layout
from skerry.storage.schema import spelled_times
from skerry.storage.store import opened
from skerry.tasks.ingest import ingest
from skerry.tasks.split import split
from skerry.tasks.store import store_file
from skerry.tasks.validate import validate
from tests.processes import until
from tests.samples import TARGETS, query, shop

WS = Path("workspace")
NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store(content, mode=None, name="file.csv", **options):
    path = Path(name)
    path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
    with prepared(Layout(WS), options, lambda chosen: describe(path, chosen)) as made:
        return store_file(made, validate(made, ingest(made, path, advise=True)), NOW, mode)


def roles(**when):
    with opened(WS) as stored:
        split(stored, NOW)
        return [stored.labelled.rows(role, **when) for role in ("train", "calibration", "test")]


def labels(**when):
    return np.vstack([rows.y for rows in roles(**when)])


def test_every_row_is_stored_quarantined_or_an_exact_repeat():
    text = shop(0, 100).to_csv(index=False) + "a,1,North,2,3\na,1,north,2,3\nb,1,North,2,3\nb,1,North,9,3\n"
    done = store(
        text + ",1,North,2,3\nc,oops,North,2,3\nd,1,North,2,3,4\ne,1e9,Mars,1e12,3\n", target=TARGETS, id="order"
    )
    assert (done.rows_read, done.stored, done.quarantined, done.repeats) == (108, 102, 5, 1)
    quarantine = query(WS, "FROM quarantine").set_index("line")
    assert quarantine.index.tolist() == [104, 105, 106, 107, 108]
    assert "line 105" in quarantine["reason"][104] and quarantine["value"][107] == "oops"
    assert len(query(WS, "FROM records")) == 102 and labels().max() == 1e12


def test_later_values_replace_earlier_ones_but_a_blank_erases_no_label():
    rows = shop(0, 100)
    store(rows, target=TARGETS, id="order")
    store(rows.assign(price=7.5, sales=np.nan, returns=1))
    assert store(rows[:3][["order", "returns"]].assign(returns=2, order=["000000", "000001", "new"])).unmatched == 1
    assert all((part.table["price"] == 7.5).all() for part in roles())
    np.testing.assert_array_equal(np.sort(labels()[:, 0]), np.sort(rows["sales"]))
    assert labels()[:, 1].sum() == 102


@pytest.mark.parametrize("ids", [{"id": "order"}, {"ignore": "order"}])
def test_the_same_rows_saved_another_way_change_nothing(ids):
    rows = shop(0, 100)
    store(rows, target=TARGETS, **ids)
    resaved = rows.assign(region=rows["region"].str.upper()).iloc[:, ::-1].to_csv(index=False, sep=";", decimal=",")
    assert store(resaved).same_as == "file.csv"
    assert len(query(WS, "FROM files")) == 1


def test_a_grown_export_with_no_ids_needs_a_word_on_what_is_meant():
    rows = shop(0, 300).drop(columns="order")
    store(rows[:200], target=TARGETS)
    before = [set(part.y[:, 0]) - {rows["sales"][0]} for part in roles()]
    with pytest.raises(Refusal, match=r"200 labelled rows .* --replace"):
        store(rows)
    with pytest.raises(Refusal, match="no ids to match"):
        store(rows[TARGETS])
    store(rows[1:], "replace")
    np.testing.assert_array_equal(np.sort(labels()[:, 0]), np.sort(rows["sales"][1:]))
    assert all(old <= set(part.y[:, 0]) for old, part in zip(before, roles(), strict=True))
    store(rows[:150], "append")
    assert len(query(WS, "FROM records")) == 449 and len(labels()) == 300  # the others are copies


def test_ids_from_time_survive_another_spelling_and_days_stay_together():
    times = pd.date_range("2026-01-01", periods=600, freq="4h")
    rows = shop(0, 600).drop(columns="order").assign(Date=times.strftime("%d/%m/%Y"), Hour=times.hour)
    store(rows, target=TARGETS, time=["Date", "Hour"])
    assert store("Date,Hour,sales\n2026-01-02,4,99\n").unmatched == 0
    assert store("Date,Hour,sales\n02/01/2026,8,98\n").unmatched == 0
    days = [set(part.table["Date + Hour"].dt.date) for part in roles()]
    assert sum(map(len, days)) == 100 and {98, 99} <= set(labels()[:, 0])
    assert query(WS, "SELECT record_id FROM records ORDER BY time LIMIT 2")["record_id"].tolist() == [
        "2026-01-01",
        "2026-01-01T04:00:00",
    ]


def test_ids_of_several_columns_cannot_collide():
    store("a,b,x,y\np|q,r,1,2\np,q|r,1,3\n", target="y", id=["a", "b"])
    assert query(WS, "SELECT a, b FROM records ORDER BY line").values.tolist() == [["p|q", "r"], ["p", "q|r"]]


def test_an_edited_suite_and_declared_bounds_quarantine_rows():
    store(shop(0, 100), target=TARGETS, id="order", bounds={"returns": [0, 50]})
    suite = json.loads((WS / "expectations.json").read_text())
    rule = {"type": "expect_column_values_to_be_in_set", "kwargs": {"column": "region", "value_set": ["North"]}}
    (WS / "expectations.json").write_text(json.dumps({"expectations": [*suite["expectations"], rule]}))
    done = store("order,price,region,sales,returns\na,,North,1,1\nb,,Mars,1,1\nc,,North,1,51\n")
    assert query(WS, "SELECT line, column_name FROM quarantine").values.tolist() == [[3, "region"], [4, "returns"]]
    assert ("price", "warning") in [(c.column_name, c.severity) for c in done.checks if not c.success]
    for broken, message in [
        ({"type": "expect_nonsense", "kwargs": {}}, "refuses an entry"),
        ({"type": "expect_column_values_to_be_null", "kwargs": {"column": "prize"}}, "Did you mean 'price'"),
        ({"type": "expect_column_mean_to_be_between", "kwargs": {"column": "price", "max_value": 0}}, "fails expect"),
        ({"type": "expect_column_values_to_be_between", "kwargs": {"column": "region", "min_value": 0}}, "cannot be"),
    ]:
        (WS / "expectations.json").write_text(json.dumps({"expectations": [broken]}))
        with pytest.raises(Refusal, match=message):
            store(shop(200, 10))


def test_a_file_with_many_broken_rows_is_refused_and_an_empty_one_is_not():
    store(shop(0, 100), target=TARGETS, id="order")
    with pytest.raises(Refusal, match="20 of its 40 rows are broken"):
        store(shop(100, 40).assign(price=["?!", 1] * 20))
    assert store(shop(100, 0)).rows_read == 0


def test_a_first_file_gets_hints():
    rows = shop(0, 200).assign(copy=lambda t: 2 * t["sales"], price=lambda t: t["price"].mask(t.index < 20, -200))
    said = " ".join(store(rows, target="sales").hints)
    assert "--missing=-200" in said and "copy" in said


def test_an_export_whose_labels_have_changed_is_still_the_same_rows():
    rows = shop(0, 200).drop(columns="order")
    store(rows.assign(returns=np.nan), target=TARGETS)
    with pytest.raises(Refusal, match="repeat stored ones"):
        store(rows)
    store(rows, "replace")
    assert labels().shape == (200, 2) and not np.isnan(labels()).any()
    assert store(rows[:10].assign(sales=0.5), "replace").withdrawn == 0
    assert len(labels()) == 200 and (labels()[:, 0] == 0.5).sum() == 10
    assert store(rows[30:].assign(returns=1), "replace").withdrawn == 20
    assert len(labels()) == len(query(WS, "FROM records")) == 180
    with pytest.raises(Refusal, match="nothing to --replace"):
        store(shop(500, 20), "replace")


def test_the_latest_content_wins_whatever_its_name():
    rows = shop(0, 100)
    store(rows, target=TARGETS, id="order")
    assert store(rows.assign(price=7.5)).changed == 100
    assert store(rows).changed == 100
    assert store(rows, name="later.csv").same_as == "file.csv"
    right = rows[["order", "sales"]].assign(sales=5)
    assert not any(store(sent, name="labels.csv").same_as for sent in (right, right.assign(sales=500), right))
    assert (labels()[:, 0] == 5).all() and store(right, name="labels.csv").same_as


def test_quarantined_rows_can_be_tried_again():
    rows = shop(0, 100)
    assert store(rows, target=TARGETS, id="order", bounds={"sales": [0, rows["sales"].max() - 1e-6]}).quarantined == 1
    assert store(rows, bounds={"sales": [0, 99]}).stored == 100


def test_an_entity_is_the_same_when_written_as_a_float():
    store(shop(0, 50).assign(shop=7), target=TARGETS, id="order", entity="shop")
    store(shop(50, 50).assign(shop=7.0))
    assert set(query(WS, "FROM records")["entity"]) == {"7"}


def test_a_renamed_target_and_a_column_that_fills_with_text_are_noted():
    store(shop(0, 50).assign(remark=None), target=TARGETS, id="order")
    done = store(shop(50, 50).assign(remark="late").rename(columns={"sales": "sales_actual"}))
    assert done.stored == 50 and "'remark' was empty" in done.hints[0] and "'sales_actual'" in done.hints[1]


def test_labels_alone_are_taken_where_time_is_the_only_feature():
    store("id,t,y\na,2026-01-01,\nb,2026-01-02,\n", target="y", id="id", time="t")
    assert store("id,y\na,1\n").labels == 1


def test_the_store_says_what_was_known_at_any_step():
    rows = shop(0, 100)
    first = store(rows.assign(sales=1, returns=np.nan), target=TARGETS, id="order").seq
    second = store(rows[["order", *TARGETS]].assign(sales=2, returns=5)).seq
    third = store(rows.assign(sales=1, returns=5, price=7.5)).seq
    for step, wanted in {first: [1, np.nan], second: [2, 5], third: [1, 5]}.items():
        np.testing.assert_array_equal(labels(as_of=step), [wanted] * 100)
        assert all((part.table["price"] == 7.5).all() == (step == third) for part in roles(as_of=step))


def test_the_manifest_lists_each_file_of_the_tables_that_grow():
    first = store(shop(0, 50), target=TARGETS, id="order").seq
    second = store(shop(50, 50)).seq
    manifest = query(WS, "FROM manifest")
    assert set(manifest["path"]) == {str(path.relative_to(WS / "tables")) for path in WS.glob("tables/*/0*.parquet")}
    assert manifest.query("table_name == 'records'")["last_seq"].tolist() == [0, first, second]


def test_a_second_thread_waits_for_the_lock_and_keeps_its_scratch(caplog):
    store(shop(0, 50), target=TARGETS, id="order")
    first_left, order = threading.Event(), []

    def second():
        with opened(WS) as own:
            order.append("second")
            scratch = own.new_scratch()
            assert first_left.wait(60)
            return scratch.exists()

    with ThreadPoolExecutor(1) as pool:
        with opened(WS), opened(WS):
            kept = pool.submit(second)
            until(lambda: order or "Waiting for another run" in caplog.text, "the second thread")
            order.append("first")
        first_left.set()
        assert kept.result() and order == ["first", "second"]


def test_a_column_that_has_emptied_fails_a_check_wherever_it_stands():
    def wide(start):
        more = np.random.default_rng(start).normal(size=(100, 60))
        return shop(start, 100).join(pd.DataFrame(more).add_prefix("x")).assign(gappy=[1, None, 2, 3] * 25, never=None)

    assert all(check.success for check in store(wide(0), target=TARGETS, id="order").checks)
    checks = store(wide(100).assign(x59=None, gappy=None, price=None)).checks
    failed = [(check.column_name, check.unexpected) for check in checks if not check.success]
    assert sorted(failed) == [("gappy", 100), ("price", 100), ("x59", 100)]


def hourly(site, start=0, seed=0):
    rng = np.random.default_rng([seed, len(site), ord(site[0])])
    at = pd.date_range("2026-01-01", periods=start + 48, freq="h")[start:]
    return pd.DataFrame({"at": at, "site": site, "x": rng.normal(size=48), "y": rng.normal(size=48)})


def test_each_segment_has_its_own_records_and_labels_need_it_only_where_it_tells_them_apart():
    store(hourly("north"), name="north.csv", target="y", time="at", segment="site")
    assert store("at,y\n2026-01-01 01:00,7\n").unmatched == 0
    assert store(hourly("south"), name="south.csv").changed == 0
    assert store("at,site,y\n2026-01-01 02:00,SOUTH,8\n").unmatched == 0
    assert len(query(WS, "FROM records")) == len(labels()) == 96 and {7, 8} <= set(labels()[:, 0])
    with pytest.raises(Refusal, match="Add the column 'site'"):
        store("at,y\n2026-01-01 01:00,9\n")


@pytest.mark.parametrize(
    ("columns", "start"), [(["at", "x", "y"], 0), (["at", "x", "y"], 20), (["at", "y"], 0), (["at", "site", "x"], 20)]
)
def test_a_second_series_does_not_replace_the_first_by_having_its_times(columns, start):
    store(hourly("north")[list(dict.fromkeys([*columns, "y"]))], name="north.csv", target="y", time="at")
    with pytest.raises(Refusal, match=r"records of north\.csv .* --replace"):
        store(hourly("south", start)[columns], name="south.csv")
    assert set(query(WS, "FROM records")["file"]) == {"north.csv"}
    assert store(hourly("south", start)[columns], "replace", name="south.csv").stored == 48


def test_a_rolling_forecast_replaces_its_own_records():
    store(hourly("north"), name="monday.csv", target="y", time="at")
    assert store(hourly("north", 24, seed=1).drop(columns="y"), name="tuesday.csv").changed == 24


@pytest.mark.parametrize("ids", [{"id": "order"}, {"ignore": "order"}])
def test_a_file_that_brings_only_unknown_columns_is_refused(ids):
    store(shop(0, 100), target=TARGETS, **ids)
    new = shop(100, 50)
    noted = new.drop(columns=TARGETS).assign(note="x")
    assert store(noted).stored == 50 and store(noted).same_as
    for rows in (new, new[:30]) if "id" in ids else (new,):
        with pytest.raises(Refusal, match=r"nothing new.* 'sold', 'back'"):
            store(rows.rename(columns={"sales": "sold", "returns": "back"}))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["0", "7"], ["0.000000000", "7.000000000"]),
        (["0.000000000", "7.000000000"], ["0", "7"]),
        (["2026-01-31", "2026-02-01"], ["31/01/2026", "01/02/2026"]),
        (["31/01/2026", "01/02/2026"], ["2026-01-31 00:00:00", "2026-02-01T00:00"]),
        (["1/31/2026", "2/1/2026"], ["Jan 31, 2026", "Feb 1, 2026"]),
        (["2026-01-31 10:00:00", "2026-02-01 00:00:00"], ["31.01.2026 10:00", "01.02.2026"]),
    ],
)
def test_an_id_in_another_spelling_is_the_same_record(first, later):
    store(pd.DataFrame({"id": first, "x": [1, 2], "y": None}), target="y", id="id")
    assert store(pd.DataFrame({"id": later, "y": [3, 4]})).unmatched == 0
    assert store(pd.DataFrame({"id": later, "x": [5, 6]})).changed == 2
    assert query(WS, "SELECT record_id, id FROM records ORDER BY line").T.values.tolist() == [first, first]


def test_stored_decimals_are_ids_and_a_date_id_keeps_an_hour_that_comes_later():
    store("id,x,y\n0,1,\n10,2,\n", target="y", id="id")
    ids = pa.array([Decimal(0), Decimal(10)], pa.decimal128(38, 9))
    pq.write_table(pa.table({"id": ids, "y": [1, 2]}), "labels.parquet")
    with opened(WS) as made:
        assert store_file(made, validate(made, ingest(made, Path("labels.parquet"))), NOW).unmatched == 0
    times = pa.chunked_array([[NOW, NOW.replace(hour=6)]])
    assert spelled_times(times, "%d/%m/%Y").to_pylist() == ["01/01/2026", "2026-01-01T06:00:00"]


@pytest.mark.parametrize(
    ("stored", "given", "is_alike"),
    [
        ("{:06}", "{}", True),
        ("ORD-{}", "ord_{:03}", True),
        ("ORD-{}", "{}", True),
        ("202601{}", "2026-01-{}", True),
        ("A-{}", "B-{}", False),
        ("{}", "1{}", False),
    ],
)
def test_labels_whose_ids_only_resemble_stored_ones_are_refused(stored, given, is_alike):
    store(pd.DataFrame({"id": map(stored.format, range(10, 30)), "x": range(20), "y": None}), target="y", id="id")
    sent = pd.DataFrame({"id": map(given.format, range(10, 30)), "y": 1})
    if is_alike:
        with pytest.raises(Refusal, match=f"{given.format(10)!r} for {stored.format(10)!r}"):
            store(sent)
    else:
        assert store(sent).unmatched == 20


@pytest.mark.parametrize(("column", "values"), [("x", 40), ("x", 5), ("y", 40)])
@pytest.mark.parametrize("word", [":", "mq", "no data"])
def test_a_word_among_numbers_is_refused_with_the_flag_that_reads_it(column, values, word):
    rows = pd.DataFrame({"x": 0.5, "y": 1.5}, range(60)).assign(
        **{column: [word] * 20 + [i % values for i in range(40)]}
    )
    with pytest.raises(Refusal) as refused:
        store(rows, target="y", missing=["-9"])
    flags = shlex.split(re.search(r"pass (.*) \(missing", str(refused.value))[1])
    assert flags == ["--missing=-9", f"--missing={word}"]
    assert store(rows, target="y", missing=["-9", word]).stored == 60
    with pytest.raises(Refusal, match="--missing=void"):
        store(rows.replace(word, "void"))
    assert store(rows.replace(word, "void"), missing=["-9", word, "void"]).same_as


def test_nor_do_its_labels_or_a_file_of_the_same_name():
    store(hourly("north").drop(columns="site"), name="sales.csv", target="y", time="at")
    for name, columns in {"sales.csv": ["at", "x"], "south.csv": ["at", "site", "y"]}.items():
        with pytest.raises(Refusal, match="another series"):
            store(hourly("south")[columns], name=name)
    assert store(hourly("south")[["at", "y"]], name="mended.csv").corrected == 48


def test_a_few_new_rows_do_not_hide_a_renamed_target_nor_features_a_respelled_id():
    store(shop(0, 100), target="sales", id="order", ignore="returns")
    new = shop(100, 51)
    store(new[:50].drop(columns="sales"))
    with pytest.raises(Refusal, match="new column 'actual sales'"):
        store(new.rename(columns={"sales": "actual sales"}))
    with pytest.raises(Refusal, match="'100' for '000100'"):
        store(new.astype({"order": int}))
    assert store(new.astype({"order": int}).assign(price=9)).stored == 51


def test_a_workspace_whose_ids_lack_the_segment_keeps_them_and_refuses_another_segment():
    store(hourly("north", 100), target="y", time="at", segment="site")
    marker = json.loads((WS / "workspace.json").read_text())
    del marker["schema"]["segment_in_id"]  # as in format 1
    (WS / "workspace.json").write_text(json.dumps(marker))
    store(hourly("north"))
    assert "2026-01-01" in set(query(WS, "FROM records")["record_id"])
    with pytest.raises(Refusal, match="another series"):
        store(hourly("north").assign(site="south"))


def test_a_number_cannot_come_to_mean_empty_once_it_may_be_a_stored_label():
    rows = shop(0, 50).assign(sales=[-200, 1] * 25)
    store(rows, target=TARGETS, id="order")
    with pytest.raises(Refusal, match="Start another workspace"):
        store(rows, missing=["-200"])
