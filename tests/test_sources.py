"""Rows from PostgreSQL and S3."""

import io

import pandas as pd
import pytest

from skerry import Refusal
from skerry.addresses import address, redacted, secrets_of
from skerry.errors import Unreachable
from skerry.flows import tasks
from skerry.remote import from_bucket, from_database
from skerry.storage.store import opened
from tests.samples import files_holding, query, shop, shops

OPTIONS = {"target": "sales", "preset": "fast", "retrain_days": 1000}
T0 = pd.Timestamp("2026-01-01")


def orders(start, n, at=T0, labelled=True):
    rows = shop(start, n).drop(columns="returns").assign(updated=at)
    return rows if labelled else rows.assign(sales=float("nan"))


def read(done):
    return [(one.rows_read, one.labels) for one in done.ingested]


def labels(workspace):
    with opened(workspace.layout.root) as store, store.ledger.database.connection() as db:
        return dict(db.sql("SELECT record_id, value FROM current_labels").fetchall())


@pytest.fixture
def shop_db(database):
    database.add("orders", orders(0, 400))
    database.run('ALTER TABLE orders ADD PRIMARY KEY ("order")')
    return database


@pytest.fixture(autouse=True)
def no_wait_for_fresh_objects(monkeypatch):
    monkeypatch.setattr(from_bucket, "SETTLED_SECONDS", 0)


@pytest.mark.parametrize(
    ("given", "shown", "secrets"),
    [
        ("postgresql://me:p%40ss@db:5432/shop", "postgresql://me@db:5432/shop", "password=p%40ss"),
        (
            "postgres://me:p@ss/w?rd#@db/shop?sslmode=require",
            "postgresql://me@db/shop?sslmode=require",
            "password=p%40ss%2Fw%3Frd%23",
        ),
        ("postgresql+psycopg2://me@corp:pw@db/shop", "postgresql://me%40corp@db/shop", "password=pw"),
        ("jdbc:postgresql://db/shop?password=pw&user=me", "postgresql://db/shop?user=me", "password=pw"),
        ("postgresql://db:5432/shop?user=me@corp", "postgresql://db:5432/shop?user=me@corp", ""),
        ("postgresql://me:1234@[::1]:5432/shop", "postgresql://me@[::1]:5432/shop", "password=1234"),
        ("postgresql:///shop", "postgresql:///shop", ""),
        ("S3://bucket/a b/", "s3://bucket/a b", ""),
    ],
)
def test_an_address_loses_its_password(given, shown, secrets):
    assert (address(given), secrets_of(shown)) == (shown, secrets)


@pytest.mark.parametrize(
    "given",
    ["mysql://me:hunter2@db/x", "s3://KEY:hunter2@bucket/x", "postgresql:/me:hunter2@db/x", "host=db password=hunter2"],
)
def test_a_wrong_address_is_not_repeated(quick, given):
    for call in (lambda: quick.run(given, target="y"), lambda: quick.run(shop(0, 9), target="y", publish_to=given)):
        with pytest.raises(Refusal) as refusal:
            call()
        assert "hunter2" not in str(refusal.value)
    assert redacted("sales.csv") == "sales.csv"


def test_one_run_and_then_only_nights_from_a_table_to_sets_beside_it(cli, shop_db):
    url = shop_db.url
    out = cli(
        "run",
        url,
        "--table",
        "orders",
        "--changed",
        "updated",
        "--target",
        "sales",
        "--preset",
        "fast",
        "--publish-to",
        url,
    ).out
    assert (
        "id         order" in out and "updated" not in out and f"Each night reads what is new in orders in {url}" in out
    )
    shop_db.add("orders", orders(400, 60, T0 + pd.Timedelta(days=1), labelled=False))
    assert "Scored 60 records" in cli("nightly").out
    assert shop_db.count("skerry.predictions") == 60
    shop_db.run("UPDATE orders SET sales = 3 * price, updated = now() WHERE sales IS NULL")
    out = cli("nightly").out
    assert "60 rows read" in out and "Judged 60 outcomes" in out and "No record was waiting" in out
    assert shop_db.count('skerry.outcomes JOIN orders ON record_id = "order" AND actual = sales') == 60
    assert shop_db.count("skerry.verdicts") == len(query("skerry-workspace", "FROM verdicts")) == 3


@pytest.mark.parametrize(("changed", "ignore"), [(None, "updated"), ("updated", None), ("updated", "updated")])
def test_a_night_stores_just_what_differs(quick, shop_db, changed, ignore):
    quick.run(shop_db.url, table="orders", changed=changed, ignore=ignore, **OPTIONS)
    assert read(quick.nightly()) == []
    first = labels(quick)["000007"]
    for value in (1.5, first, 1.5):  # a row that changes back has changed
        shop_db.run(f"UPDATE orders SET sales = {value}, updated = now() WHERE \"order\" = '000007'")
        assert read(quick.nightly()) == [(1, 1)] and labels(quick)["000007"] == value
    shop_db.run("ALTER TABLE orders ADD note text", "UPDATE orders SET updated = now(), note = 'seen'")
    assert read(quick.nightly()) == []


@pytest.mark.parametrize("most_late", [2, 50_000])
def test_no_row_is_missed_that_commits_late_or_shares_its_value(quick, shop_db, monkeypatch, most_late):
    monkeypatch.setattr(from_database, "MOST_LATE", most_late)
    quick.run(shop_db.url, table="orders", changed="updated", **OPTIONS)
    with shop_db.connect(autocommit=False) as slow, slow.cursor() as cursor:
        cursor.execute("INSERT INTO orders VALUES ('late', 2, 'North', 7, '2026-01-02')")
        cursor.execute("UPDATE orders SET sales = 8, updated = '2026-01-02' WHERE \"order\" = '000001'")
        for night in range(3, 7):
            shop_db.add("orders", orders(100 * night + 100, 5, T0 + pd.Timedelta(days=night)))
            assert read(quick.nightly()) == [(5, 5)]
        slow.commit()
    shop_db.run(
        "INSERT INTO orders VALUES ('tied', 2, 'North', 9, '2026-01-07'), ('blank', 2, 'North', 10, NULL)",
        "UPDATE orders SET sales = 11 WHERE \"order\" = '000700'",
    )
    assert read(quick.nightly()) == [(5, 5)]
    assert [labels(quick)[name] for name in ("late", "000001", "tied", "blank", "000700")] == [7, 8, 9, 10, 11]
    assert read(quick.nightly()) == []


def test_old_rows_do_not_cross_the_network_again(quick, shop_db, monkeypatch):
    quick.run(shop_db.url, table="orders", changed="updated", **OPTIONS)
    sent, write = [], from_database._write

    def counting(parts, names, fetched):
        write(parts, names, fetched)
        sent.append(len(pd.read_parquet(fetched.files[0])))

    monkeypatch.setattr(from_database, "_write", counting)
    for night in range(1, 6):
        shop_db.add("orders", orders(400 + 10 * night, 10, T0 + pd.Timedelta(days=night)))
        quick.nightly()
    assert sent[2:] == [30, 30, 30]


def test_types_and_odd_names_come_through(quick, database):
    database.run(
        "CREATE TYPE mood AS ENUM ('low', 'high')",
        "CREATE DOMAIN amount AS numeric(9, 3)",
        'CREATE SCHEMA "a.b"',
        """CREATE TABLE "a.b"."x""; DROP {TABLE} --" AS SELECT (10::numeric ^ 19 + n)::numeric(25, 2) AS key,
           (1 + n / 1000.0)::amount AS "y {0} %s", md5((n % 3)::text)::uuid AS owner, 'low'::mood AS mood,
           n * interval '12 hours' AS wait, (n / 4.0)::numeric::money AS fee, n % 2 = 0 AS even, ARRAY['a'] AS tags,
           CASE WHEN n > 1 THEN date '2026-01-01' + n ELSE 'infinity' END AS until FROM generate_series(1, 50) AS n""",
    )
    done = quick.ingest(database.url, table='a.b.x"; DROP {TABLE} --', target="y {0} %s", id="key")
    assert read(done) == [(50, 50)] and labels(quick)["10000000000000000041"] == 1.041
    with opened(quick.layout.root) as store, store.ledger.database.connection() as db:
        first = db.sql("SELECT unnest(features) FROM featured ORDER BY line").fetchall()[0]
    assert first == ("c4ca4238-a0b9-2382-0dcc-509a6f75849b", "low", 0.5, 0.25, False, "{a}", None)


def test_a_query_is_a_source_and_can_change_nothing(quick, shop_db):
    shop_db.run("CREATE SEQUENCE counter")
    for text, words in {
        "SELECT nextval('counter') AS sales": "read-only transaction",
        "SELECT 1; DROP TABLE orders": "syntax error",
        "SELECT price, price FROM orders": "several columns called 'price'",
    }.items():
        with pytest.raises(Refusal, match=words):
            quick.ingest(shop_db.url, query=text, **OPTIONS)
    with pytest.raises(Refusal, match="Did you mean 'orders'"):
        quick.ingest(shop_db.url, table="order", **OPTIONS)
    quick.run(
        shop_db.url,
        query="""SELECT "order", price, sales FROM orders\nWHERE region <> '{x}'; -- all""",
        id="order",
        **OPTIONS,
    )
    shop_db.add("waiting", orders(500, 7)[["order", "price"]])
    assert quick.score(shop_db.url, table="Waiting").scored.records == 7
    shop_db.add("waiting", orders(600, 3)[["order", "price"]])
    shop_db.add("orders", orders(500, 7))
    done = quick.nightly()
    assert (done.scored.records, done.watch.outcomes) == (3, 7)


def test_rows_with_no_ids_are_read_once_and_the_summary_says_so(quick, shop_db):
    done = quick.run(shop_db.url, query="SELECT price, sales FROM orders", **OPTIONS)
    assert "Nights will not read a query" in done.summary and read(quick.nightly()) == []


def test_broken_rows_are_quarantined_once_and_too_many_wait_to_be_mended(quick, shop_db):
    quick.run(shop_db.url, table="orders", changed="updated", bounds={"sales": (0, 99)}, **OPTIONS)
    shop_db.add("orders", orders(400, 20).assign(sales=[-1.0] + [5.0] * 19))
    assert [done.ingested[0].quarantined for done in [quick.nightly()]] == [1] and read(quick.nightly()) == []
    assert quick.sql("SELECT file, record_id FROM quarantine").to_numpy().tolist() == [["orders", "000400"]]
    shop_db.add("orders", orders(500, 20).assign(sales=[-1.0] * 10 + [5.0] * 10))
    done = quick.nightly()
    assert done.alarms == ["a source's rows were refused"] and "were refused" in " ".join(done.verdict.reasons)
    shop_db.run("UPDATE orders SET sales = 1 WHERE sales < 0")
    assert read(quick.nightly()) == [(21, 21)]


def test_series_come_from_a_table(quick, database, monkeypatch):
    monkeypatch.setattr("skerry.series.planning.MOST_EXAMPLES", 5_000)
    table = shops(count=30, days=203).drop(columns="offer")
    days = sorted(set(table["day"]))
    database.add("sales", table[table["day"] < days[200]])
    quick.run(database.url, table="sales", time="day", series="shop", horizon=2, publish_to=database.url, **OPTIONS)
    database.add("sales", table[table["day"] >= days[200]])
    assert quick.nightly().watch.outcomes == 60
    for view in ("forecasts", "totals"):
        there, here = database.arrow(f"SELECT * FROM skerry.{view}"), quick.sql(f"FROM {view}")
        assert there.column_names == list(here.columns) and sorted(there["upper"].to_pylist()) == sorted(here["upper"])


def test_a_source_that_is_down_is_tried_again_fails_the_night_and_leaks_no_password(
    cli, postgres, shop_db, monkeypatch
):
    monkeypatch.delenv("PREFECT_API_URL")  # so that the workspace has a Prefect database to search
    monkeypatch.setattr("skerry.flows.connection.users_server", lambda: None)
    monkeypatch.delenv("PGPASSWORD")
    monkeypatch.setattr("skerry.addresses._secrets", {})
    monkeypatch.setattr(tasks, "fetch", tasks.fetch.with_options(retry_delay_seconds=[0.1, 0.1]))
    options, said = ["--table", "orders", "--changed", "updated", "--target", "sales", "--preset", "fast"], []
    wrong, right = (shop_db.url.replace("tester", f"tester:{word}") for word in ("wrong-word", postgres.password))
    said.append(cli("run", wrong, *options, status=2))
    assert "password authentication failed" in said[-1].err and "PGPASSWORD" in said[-1].err
    said.append(cli("run", right, *options, "--publish-to", right))
    assert "is not saved" in said[-1].err
    with postgres.down():
        said.append(cli("nightly", status=1))
    assert said[-1].err.count("Fetching orders") == 3 and "Connection refused" in said[-1].err
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    shop_db.add("orders", orders(400, 9, labelled=False))
    said.append(cli("nightly"))
    assert "Scored 9 records" in said[-1].out
    assert "prefect/prefect.db" in " ".join(files_holding("skerry-workspace", "Connection refused"))
    for secret in ("wrong-word", postgres.password.partition("/")[2]):
        assert files_holding(".", secret) == [] and secret not in repr(said)


def csv(rows):
    return rows.drop(columns="updated", errors="ignore").to_csv(index=False).encode()


def test_one_run_and_then_only_nights_from_a_bucket_to_a_bucket(cli, s3, bucket):
    s3.put(f"{bucket}/in/2026/a.csv", csv(orders(0, 10)))
    s3.put(f"{bucket}/in/2026/b.csv", csv(orders(10, 400)))
    s3.put(f"{bucket}/in/_SUCCESS", b"done")
    s3.put(f"{bucket}/inside.csv", b"not under the prefix")
    options = ["--target", "sales", "--id", "order", "--preset", "fast", "--publish-to", f"s3://{bucket}/in/answers"]
    assert cli("run", f"s3://{bucket}/in/", *options).out.count("rows read") == 2
    s3.put(f"{bucket}/in/latest export.csv", csv(orders(500, 30, labelled=False)))
    s3.put(f"{bucket}/in/half.csv.part", b"order,price\n1")
    out = cli("nightly").out
    assert out.count("rows read") == 1 and "Scored 30 records" in out
    s3.put(f"{bucket}/in/latest export.csv", csv(orders(500, 30)[["order", "sales"]]))
    assert "Judged 30 outcomes" in cli("nightly").out
    assert len(pd.read_parquet(f"{bucket}/in/answers/tables/outcomes", filesystem=s3.files)) == 30
    assert "rows read" not in cli("nightly").out


def test_a_buckets_bad_file_is_set_aside_once_and_partitions_are_columns(quick, s3, bucket):
    def put(name, rows):
        rows.drop(columns=["region", "updated"]).to_parquet(data := io.BytesIO())
        s3.put(f"{bucket}/{name}", data.getvalue())

    put("region=North/part-0.parquet", orders(0, 400))
    quick.run(f"s3://{bucket}", id="order", segment="region", **OPTIONS)
    put("region=007/part-0.parquet", orders(400, 5, labelled=False))
    put("job/_temporary/region=X/part-0.parquet", orders(500, 5))
    s3.put(f"{bucket}/notes.csv", b"what,ever\n1,2\n")
    done = quick.nightly()
    assert list(done.refused) == ["notes.csv.elsewhere.txt"] and "scratch" not in repr(done.refused)
    assert files_holding(quick.layout.root, "what,ever") == []
    assert quick.sql("SELECT segment, count(*) FROM records GROUP BY 1 ORDER BY 1").to_numpy().tolist() == [
        ["007", 5],
        ["North", 400],
    ]
    assert not quick.nightly().refused
    with s3.down(), pytest.raises(Unreachable, match="Could not connect"):
        quick.nightly()
    s3.put(f"{bucket}/lake/_delta_log/0.json", b"{}")
    with pytest.raises(Refusal, match="Delta Lake"):
        quick.nightly()


def test_a_bucket_that_cannot_be_read_is_refused(quick, s3, bucket, monkeypatch):
    with pytest.raises(Refusal, match="no file at or under"):
        quick.run(f"s3://{bucket}/nothing", **OPTIONS)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(Refusal, match=r"ACCESS_DENIED.*AWS_SECRET_ACCESS_KEY"):
        quick.run(f"s3://{bucket}/nothing", **OPTIONS)


def test_rows_that_come_to_share_an_id_are_quarantined_until_one_goes(quick, database):
    database.add("orders", orders(0, 400))
    quick.run(database.url, table="orders", id="order", ignore="updated", **OPTIONS)
    database.add("orders", pd.concat([orders(7, 1).assign(sales=1.0), orders(400, 5)]))
    assert [(one.stored, one.quarantined) for one in quick.nightly().ingested] == [(5, 2)]
    database.run("DELETE FROM orders WHERE \"order\" = '000007' AND sales <> 1")
    assert read(quick.nightly()) == [(1, 1)] and labels(quick)["000007"] == 1
    database.run('ALTER TABLE orders RENAME "order" TO number')
    assert "no column 'order'" in quick.nightly().summary
