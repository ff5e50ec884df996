"""Generated tables, saved in many forms, read back as the same values."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skerry.sources.readers import ReadOptions, open_table, text
from skerry.storage.schema import Column

KINDS = {"id": "text", "when": "time", "città": "text", "amount": "number", "n": "number", "ok": "boolean"}
CITIES = ["Zürich", "New York", 'the "Hub"', "Washington, D.C.", "a;b", "two\nlines"]
DATES = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M",
    "%d/%m/%y %H.%M.%S",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M:%S",
    "%d-%b-%Y %H:%M",
    "%A, %B %d, %Y %H:%M",
]


def generate(rng):
    def sometimes(value):
        return value if rng.random() > 0.1 else None

    start = datetime(2024, 1, 5, tzinfo=UTC)
    return [
        {
            "id": f"{i:05}",
            "when": start + timedelta(days=i, minutes=rng.randrange(1440)),
            "città": sometimes(rng.choice(CITIES)),
            "amount": sometimes(round(rng.uniform(-1, 1) * 10 ** rng.randrange(8), 2)),
            "n": sometimes(rng.randrange(20_000)),
            "ok": sometimes(rng.random() < 0.5),
        }
        for i in range(rng.randrange(30, 60))
    ]


def save_delimited(path, rows, rng):
    """Write the rows in a random dialect, and return the line on which each starts."""
    point, group = rng.choice([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")])
    dates, gap = rng.choice(DATES), rng.choice(["", "NA", "n/a", "NULL", "-", "#N/A"])
    truth, pad = rng.choice([("no", "yes"), ("FALSE", "TRUE"), ("N", "Y")]), rng.choice(["", " "])
    names, spare = rng.sample(list(KINDS), len(KINDS)), [""] * rng.randrange(3)

    def spell(value):
        if isinstance(value, bool):
            return truth[value]
        if isinstance(value, int | float):
            return f"{value:,}".translate({ord(","): group, ord("."): point})
        return value.strftime(dates) if isinstance(value, datetime) else gap if value is None else value

    out = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator="\n")
    writer.writerows(
        rng.choice([[], [["Sales, by city"], []], [["Title", *[""] * 5]], [["# made"], ["Rows", "12"], []]])
    )
    writer.writerow([rng.choice([str, str.upper])(name) + pad for name in names] + spare)
    lines = []
    for row in rows:
        if rng.random() < 0.05:
            writer.writerow(rng.choice([[], [""] * len(names + spare)]))
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow([pad + spell(row[name]) for name in names] + spare)
    content = out.getvalue().replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    data = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path.write_bytes(rng.choice([bytes, gzip.compress])(data))
    return lines


def save_json_lines(path, rows):
    records = ({name: value for name, value in row.items() if value is not None} for row in rows)
    path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
    return 1


def save_parquet(path, rows):
    table = pa.Table.from_pylist(rows)
    pq.write_table(table.set_column(2, "città", table["città"].dictionary_encode()), path, row_group_size=7)
    return 1


def save_parquet_folder(path, rows):
    for row in rows:
        (path / f"id={row['id']}").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist([row]).drop_columns("id"), path / f"id={row['id']}" / "0.parquet")
    (path / "_SUCCESS").touch()
    return 1


def save_workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the amount"])
    sheet = book.create_sheet("Data")
    for cells in (["Sales"], [], [None, *KINDS]):
        sheet.append(cells)
    for row in rows:
        sheet.append([None, *{**row, "when": row["when"].replace(tzinfo=None)}.values()])
    book.save(path)
    return 4


def save_duckdb(path, rows):
    with duckdb.connect(path) as connection:
        connection.register("rows", pa.Table.from_pylist(rows))
        connection.execute('CREATE TABLE "it\'s a.""table""" AS FROM rows; CREATE TABLE empty (x INT)')
    return 1


def assert_reads_back(path, rows, lines):
    with open_table(path, ReadOptions()) as source:
        columns = dict(zip(KINDS, source.infer(list(KINDS)), strict=True))
        assert len(source.names) == len(KINDS)
    assert {name: column.kind for name, column in columns.items()} == KINDS
    saved = {name: Column.model_validate_json(column.model_dump_json()) for name, column in columns.items()}
    with open_table(path, ReadOptions()) as source:
        (chunk,) = source.chunks(saved)
    assert chunk.rejects.to_pylist() == []
    assert chunk.table.to_pylist() == rows
    assert chunk.lines.tolist() == lines


@pytest.mark.parametrize("seed", range(60))
def test_any_dialect_reads_back(tmp_path, seed):
    rng = random.Random(seed)
    rows = generate(rng)
    if seed % 2:  # with no line break in a cell, Arrow's parser takes the file
        rows = [row for row in rows if row["città"] != "two\nlines"]
    lines = save_delimited(tmp_path / "table.dat", rows, rng)
    assert_reads_back(tmp_path / "table.dat", rows, lines)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("save", [save_json_lines, save_parquet, save_parquet_folder, save_workbook, save_duckdb])
def test_any_format_reads_back(tmp_path, save, seed):
    rows = generate(random.Random(seed))
    first = save(tmp_path / "table [1]", rows)
    assert_reads_back(tmp_path / "table [1]", rows, list(range(first, first + len(rows))))


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_kept_or_rejected_wherever_blocks_end(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", rng.randrange(10, 300))
    good = ["{},plain,1", '{},"a, b",2', '{},"x\n\ny",3', '{},5" nail,4', '{}, "c, d",5']
    bad = ["{},short", "{},long,1,2", "{},word,oops", "{},huge,inf"]
    content, kept, refused = "id,note,x\n", {}, []
    for i in range(80):
        line, row = content.count("\n") + 1, rng.choice(good * 4 + bad)
        if row in good:
            kept[line] = i
        else:
            refused.append(line)
        content += row.format(i) + rng.choice(["\n"] * 9 + ["\n\n"])
    (tmp_path / "t.csv").write_text(content)
    with open_table(tmp_path / "t.csv", ReadOptions()) as source:
        (chunk,) = source.chunks({name: Column(name=name, kind="number") for name in ("id", "x")})
    assert dict(zip(chunk.lines.tolist(), chunk.table["id"].to_pylist(), strict=True)) == kept
    assert chunk.rejects["line"].to_pylist() == refused
