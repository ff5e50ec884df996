"""The hard cases of reading, each with its right answer."""

import gzip
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skerry.errors import Refusal
from skerry.sources.readers import MAX_CELL_LENGTH, MAX_COLUMNS, ReadOptions, hints, open_table, text
from skerry.sources.readers import source as source_module
from skerry.storage.schema import Column


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


@pytest.fixture
def opened(tmp_path):
    def opened(content, **options):
        path = tmp_path / "table"
        if isinstance(content, dict):
            book = openpyxl.Workbook(write_only=True)
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**options))

    return opened


@pytest.fixture
def read(opened):
    """A file's columns as lists, with its rejects as (line, value) under "!" if there are any."""

    def read(content, *columns, **options):
        with opened(content, **options) as source:
            (chunk,) = source.chunks({c.name: c for c in columns or source.infer(source.names)})
        rejects = [(row["line"], row["value"]) for row in chunk.rejects.to_pylist()]
        return chunk.table.to_pydict() | ({"!": rejects} if rejects else {})

    return read


def column_of(cells):
    return "x;k\n" + "".join(f"{cell};a\n" for cell in cells.split("|"))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("12.500|1.234,5", [12500, 1234.5]),
        ("1,500|2,25", [1.5, 2.25]),
        ("1,23,456.5|1e3|+.5", [123456.5, 1000, 0.5]),
        ("(1.5)|2.5-|−3|１２", [-1.5, -2.5, -3, 12]),
        ("$1,200.50|-$3", [1200.5, -3]),
        ("12,5 %|7 %", [12.5, 7]),
        ("12 kg|7.5 kg", [12, 7.5]),
        ("12B|7B", ["12B", "7B"]),
        ("007|123", ["007", "123"]),
        ("12345678901234567891|12345678901234567892", ["12345678901234567891", "12345678901234567892"]),
        ("18.00.00|06.30.00", [18, 6.5]),
        ("12:15 AM|6:30 pm", [0.25, 18.5]),
        ("Yes|no|NA", [True, False, None]),
        ("F|F", ["F", "F"]),
        ("1.2.10|1.3.11", ["1.2.10", "1.3.11"]),
        ("Zu\u0308rich|New\xa0York", ["Zürich", "New York"]),
        ("|NaN", [None, None]),
        ("24/03/26|25/03/26", [utc(2026, 3, 24), utc(2026, 3, 25)]),
        ("01/02/2026|01/13/2026", [utc(2026, 1, 2), utc(2026, 1, 13)]),
        ("01/01/2026|02/02/2026", [utc(2026, 1, 1), utc(2026, 2, 2)]),
        ("1st Sept 2026|2026-09-02 01:00+01:00", [utc(2026, 9, 1), utc(2026, 9, 2)]),
        (
            "13.03.2022 00:00 - 13.03.2022 01:00|13.03.2022 23:00 - 14.03.2022 00:00",
            [utc(2022, 3, 13), utc(2022, 3, 13, 23)],
        ),
        ("2026-01-05 to 2026-01-11|2026-01-12/2026-01-18", [utc(2026, 1, 5), utc(2026, 1, 12)]),
        ("2026-01-05 10:00 -05:00|2026-01-05 10:00 - 11:00", [utc(2026, 1, 5, 15), utc(2026, 1, 5, 10)]),
        ("2026-01|Feb 2026", [utc(2026, 1, 1), utc(2026, 2, 1)]),
    ],
)
def test_spellings(read, cells, values):
    assert read(column_of(cells)) == {"x": values, "k": ["a"] * len(values)}


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        *(("1.5|2.5|3.5|4.5", stray) for stray in ("oops", "-inf", "1e999", "#DIV/0!", "12,34", "10²")),
        ("yes|no|yes", "maybe"),
        ("5%|6%|7%", "0.08"),
        ("2026-02-01|2026-02-02|2026-02-03", "2026-02-30"),
        ("2026-02-01|2026-02-02|2026-02-03", "01/02/2026"),
        ("2026-02-01T05:00Z|2026-02-02T05:00Z|2026-02-03T05:00Z", "2026-02-04T05:00+99:00"),
    ],
)
def test_a_stray_cell_costs_only_its_row(read, cells, stray):
    assert read(column_of(f"{stray}|{cells}")) == read(column_of(cells)) | {"!": [(2, stray)]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1,2\n3,4,5", {"a": [1], "b": [2], "!": [(3, "3,4,5")]}),
        ('a,b\n1,"x\n2,y\n3,"z"\n', {"a": [2, 3], "b": ["y", "z"], "!": [(2, '1,"x')]}),
        ('a,b\n1,x\n2,"y', {"a": [1], "b": ["x"], "!": [(3, '2,"y')]}),
        ("a,b,\n1,2,\n3,4,\n5,6,7\n", {"a": [1, 3], "b": [2, 4], "!": [(4, "5,6,7")]}),
        ("a,b\n1,2,\n3,4,\n", {"a": [1, 3], "b": [2, 4]}),
        ("a,b\nx,1\ny,2\nTotal,3\n\n", {"a": ["x", "y"], "b": [1, 2], "!": [(4, "Total")]}),
        ("a,b\n-,-\nx,1\nNA,NA\n", {"a": ["x"], "b": [1]}),
        (",a\n0,x\n1,y\n", {"column_1": [0, 1], "a": ["x", "y"]}),
        ("# one, two\n# three, four\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("in,in\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("a,b\nx,x\ny,z\n", {"a": ["x", "y"], "b": ["x", "z"]}),
        ("a,b\nkg,m\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4], "!": [(2, "kg")]}),
        ("k,2020,2021\nx,5,9\n", {"k": ["x"], "2020": [5], "2021": [9]}),
        ("a;b\n1,5;2,5\n", {"a": [1.5], "b": [2.5]}),
        ("a;b\n1.500;2,5\n", {"a": [1500], "b": [2.5]}),
        ("a,b\n1.500,x\n", {"a": [1.5], "b": ["x"]}),
        ("Office,a link\nChange by year,\n,\nyear,change\n2014,-9\n", {"year": [2014], "change": [-9]}),
        ("a,b\nx\0,1\n", {"a": ["x"], "b": [1]}),
        ('a,b\n""\nx,1\n', {"a": ["x"], "b": [1]}),
        ("a,b\n\nx,1\n", {"a": ["x"], "b": [1]}),
        ("a,b,c\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4], "c": [None, None]}),
        ("a,b,c\n1,2,3\n3,4\n5,6\n", {"a": [1], "b": [2], "c": [3], "!": [(3, "3,4"), (4, "5,6")]}),
        ("a,b\nx,y\na,b\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"], "!": [(3, "a")]}),
        (
            {"s": [["a", "b"], [timedelta(hours=36), timedelta(3)], [timedelta(2), "NA"]]},
            {"a": [1.5, 2], "b": [3, None]},
        ),
        ("a\n1\n\n2\n", {"a": [1, 2]}),
        ("°C,b\n1,\x1b[0mx\n", {"°C": [1], "b": ["\x1b[0mx"]}),
        ('{{ a }},"b""; --",[%/]\n1,2,3\n', {"{{ a }}": [1], 'b"; --': [2], "[%/]": [3]}),
        ('{"a": 1}\n[2]\n{"a": "3", "b": [4]}\n', {"a": [1, 3], "b": [None, "[4]"], "!": [(2, "[2]")]}),
        ({"s": [["a", "b"], [1.234, 1], ["2,5", 2]]}, {"a": [1.234, 2.5], "b": [1, 2]}),
        ({"s": [["a"], [1], ["#REF!"], ["#N/A"], [2]]}, {"a": [1, None, 2], "!": [(3, "#REF!")]}),
    ],
)
def test_layouts(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (np.random.default_rng(0).bytes(5_000), "not text"),
        (bytes(5_000), "not text"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 999)[:-12], "cut short"),
        (parquet(a=[1, 2])[:-12], "cut short"),
        (b"PK\x03\x04 and no more", "as a workbook"),
        (bytes(8) + b"DUCK" + bytes(20), "damaged"),
        ('[{"a": 1}]', "one JSON object a line"),
        ("a,b,a\n1,2,3\n", "2 columns called 'a'"),
        (",a,b\n1,2,3\n4,5,6\n\n By year\n,a,b\n7,8,9\n", "line 6 is another header"),
        ({"s": [["a", "b"], [1, 2], ["By year"], ["a", "b"], [3, 4]]}, "line 4 is another header"),
        ("a,b\n1,2\n3,4\n5,6\n\nc,d\n7,8\n", "line 6 is another header"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 300 + b"1\n" * 110_000), "110,000 broken rows"),
        ("k,a,b\nx,1,2\nx,3,4\nk,b,a\nx,5,6\n", "line 4 is another header"),
        ("k,a\nx,1\nx,3\nk,guess\nx,5\n", "line 4 is another header"),
        ('{"y": 1}\n{"Y": 2}\n', "'y' where some has 'Y'"),
        ("1.5,x\n2.5,y\n", "Add a header row"),
        (column_of("01/02/2026|03/04/2026"), "'01/02/2026'.*--date-format"),
        (column_of("12.500|7"), "'12.500'.*--decimal"),
        ("a,b\n1.292,x\n955,x\n870,x\n901,x\n", "'1.292'.*--decimal"),
        ("a;b\n1,292;2,5\n955;1\n870;1\n901;1\n", "'1,292'.*--decimal"),
        ({"one": [["a", "b"], [1, 2]], "two": [["a", "b"], [3, 4]]}, "--table.*'one', 'two'"),
        (",".join(f"c{i}" for i in range(MAX_COLUMNS + 1)), "more than 5,000 columns"),
        (f"a,b\n1,2\n3,{'x' * (MAX_CELL_LENGTH + 1)}\n", "line 3 has a cell of more than 100,000"),
        (f"a,b\n1,2\n3,{'x' * 3 * MAX_CELL_LENGTH}\n", "line 3 has a cell of more than 100,000"),
        (gzip.compress(b"x" * 9_000_000, 1), "a line of more than"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_refusals(read, content, message):
    with pytest.raises(Refusal, match=message):
        read(content)


def test_missing_files_and_columns_are_refused(tmp_path, read):
    with pytest.raises(Refusal, match="no file"):
        open_table(tmp_path / "absent.csv", ReadOptions())
    with pytest.raises(Refusal, match=r"no \.parquet file"):
        open_table(tmp_path, ReadOptions())
    with pytest.raises(Refusal, match="Did you mean 'price'"):
        read("price,b\n1,2\n", Column(name="prize", kind="number"))
    with pytest.raises(Refusal, match="for both 'T' and 't'"):
        read("T,b\n1,2\n", Column(name="T", kind="number"), Column(name="t", kind="number"))


def test_settings_settle_what_is_ambiguous(read):
    assert read(column_of("01/02/2026"), date_format="%m/%d/%Y")["x"] == [utc(2026, 1, 2)]
    assert read(column_of("01/02/2026 10:00"), date_format="%d/%m/%Y")["x"] == [utc(2026, 2, 1, 10)]
    assert read(column_of("2026-01-02"), date_format="%Y-%d-%m")["x"] == [utc(2026, 2, 1)]
    assert read(column_of("12.500"), decimal=",")["x"] == [12500]
    assert read({"one": [["a"], [1]], "two": [["a"], [3]]}, table="Two") == {"a": [3]}
    assert read("by,me\nfor,you\nk,400.5\nx,1\n", expected=("K",)) == {"k": ["x"], "400.5": [1]}
    assert read("by,me\n\n7,400.5\n2,1\n", header_row=3) == {"7": [2], "400.5": [1]}
    assert read("k,y\n1,2\n3,4\n", header_row=3, expected=("k",)) == {"k": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize(
    ("first", "later", "values"),
    [
        ("13/01/2026", "01/02/2026", [utc(2026, 2, 1)]),
        ("01/13/2026", "01/02/2026", [utc(2026, 1, 2)]),
        (
            "13/01/2026",
            "02/13/2026|02/14/2026|03/01/2026",
            [utc(2026, 2, 13), utc(2026, 2, 14), utc(2026, 3, 1)],
        ),
        ("13/01/2026", "2026-01-02", [utc(2026, 1, 2)]),
        ("13/01/2026", "46024.5", [utc(2026, 1, 2, 12)]),
        ("1,5", "1.500", [1500]),
        ("1.5", "1.500", [1.5]),
        ("1,5", "1.500|2.5", [1.5, 2.5]),
        ("1.5", "$2.5", [2.5]),
        ("yes|no", "1|0", [True, False]),
    ],
)
def test_a_later_file_is_read_as_the_first_unless_it_proves_otherwise(opened, read, first, later, values):
    with opened(column_of(first)) as source:
        columns = source.infer(["x"])
    assert read(column_of(later), *columns) == {"x": values}


def test_one_respelled_column_speaks_for_the_ambiguous_ones(read):
    columns = [Column(name=name, kind="number", decimal=".") for name in "ab"]
    assert read("a;b\n1,500;2,5\n", *columns) == {"a": [1.5], "b": [2.5]}


def test_one_odd_date_does_not_overturn_a_remembered_order(read):
    column = Column(name="x", kind="time", date_format="dmy")
    found = read(column_of("01/13/2026" + "|01/02/2026" * 99), column)
    assert found == {"x": [utc(2026, 2, 1)] * 99, "!": [(2, "01/13/2026")]}
    with pytest.raises(Refusal, match="--date-format"):
        read(column_of("01/13/2026" + "|01/02/2026" * 9), column)


def test_dates_in_both_orders_are_refused(read):
    with pytest.raises(Refusal, match="mixes day-first and month-first"):
        read(column_of("13/01/2026|01/13/2026|" * 5 + "01/02/2026"), Column(name="x", kind="time"))


def test_evidence_beyond_the_first_block_is_used(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)
    found = read("day;x;note\n" + "01/01/2026;1;\n" * 50 + "01/02/2026;2;\n" * 50 + "01/13/2026;2,5;é\n" * 9)
    assert found["day"][49:51] == [utc(2026, 1, 1), utc(2026, 1, 2)]
    assert (found["x"][-1], found["note"][-1], "!" in found) == (2.5, "é", False)


def test_an_accent_far_down_decides_the_encoding(read):
    assert read(("a,b\n" + "1,x\n" * 40_000 + "2,café\n").encode("cp1252"))["b"][-1] == "café"


@pytest.mark.parametrize(
    ("content", "time_format"),
    [
        ("d,h\n13/02/2026,18\n", None),
        ("h,d\n18,13/02/2026\n", None),
        ("d;h\n13/02/2026;18.00.00\n", None),
        ("d,h\n20260213,6 PM\n", None),
        ("t\n1771005600\n", None),
        ("y,j,h\n2026,44,18\n", "%Y %j %H"),
        (parquet(d=[date(2026, 2, 13)], h=[time(18)]), None),
        (parquet(t=pa.array([utc(2026, 2, 13, 18)], pa.timestamp("ns", "Asia/Seoul"))), None),
        ({"s": [["d", "h"], [date(2026, 2, 13), time(18)]]}, None),
    ],
    ids=range(9),
)
def test_times_from_one_or_several_columns(opened, content, time_format):
    with opened(content) as source:
        column = source.infer_time(source.names, time_format)
        (chunk,) = source.chunks({"t": column})
        assert set(column.sources) == set(source.names)
    assert chunk.table["t"].to_pylist() == [utc(2026, 2, 13, 18)]
    assert chunk.table["t"].type == pa.timestamp("us", "UTC")


@pytest.mark.parametrize(
    ("content", "time_format"),
    [("y,m\n2026,2\n", None), ("t\n5.6\n", None), ("y,j\n2026,44\n", "%Y %m"), ("t\n5\n", "day")],
)
def test_times_that_do_not_speak_for_themselves_are_refused(opened, content, time_format):
    with opened(content) as source, pytest.raises(Refusal, match="--time-format"):
        source.infer_time(source.names, time_format)


def test_a_numeric_sentinel_matches_however_it_is_written(read):
    assert read(column_of("-200|-200,0|1,5|void"), missing=("-200", "VOID"))["x"] == [None, None, 1.5, None]
    stored = parquet(a=[-200, 1], b=pa.array([-999.9, 2], pa.float32()), c=["-200.0", "x"])
    columns = [
        Column(name="a", kind="number"),
        Column(name="b", kind="number"),
        Column(name="c", kind="text"),
    ]
    assert read(stored, *columns, missing=("-200", "-999,9")) == {
        "a": [None, 1],
        "b": [None, 2],
        "c": [None, "x"],
    }


def test_ids_are_text_as_typed(read):
    column = Column(name="x", kind="text", verbatim=True)
    assert read(column_of("NA| 007 |-200|"), column, missing=("-200",)) == {"x": ["NA", "007", "-200", None]}
    assert read(parquet(x=[7.0, 123456789012.0, 0.5]), column) == {"x": ["7", "123456789012", "0.5"]}
    assert read({"s": [["x"], [7], ["A7"]]}, column) == {"x": ["7", "A7"]}


def test_any_stored_type_is_read(read):
    stored = {
        "decimal": ([Decimal("1.25")], 1.25),
        "nan": ([float("nan")], None),
        "half": (pa.array(np.array([1.5], np.float16)), 1.5),
        "nothing": (pa.nulls(1), None),
        "large": (pa.array(["1,5"], pa.large_string()), 1.5),
        "day": ([date(2026, 1, 2)], utc(2026, 1, 2)),
        "clock": ([time(6, 30)], 6.5),
        "bytes": ([b"a\xff"], "a\\xff"),
        "uuid": (pa.array([UUID(int=10).bytes], pa.uuid()), str(UUID(int=10))),
        "nested": ([{"a": [1]}], '{"a": [1]}'),
    }
    found = read(parquet(**{name: cells for name, (cells, _) in stored.items()}))
    assert found == {name: [value] for name, (_, value) in stored.items()}


def test_chunks_are_bounded_and_a_column_can_be_asked_for_twice(opened, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(source_module, "CHUNK_ROWS", 100)
    columns = {"id": Column(name="A b", kind="text"), "x": Column(name="a_B", kind="number")}
    with opened("a b,c\n" + "".join(f"{i:03},x\n" for i in range(500))) as source:
        tables = [chunk.table for chunk in source.chunks(columns)]
    assert max(map(len, tables)) < 120
    assert pa.concat_tables(tables).to_pylist() == [{"id": f"{i:03}", "x": i} for i in range(500)]


@pytest.mark.parametrize("content", ["a,b\n", parquet(a=[], b=[]), {"s": [["a", "b"]]}], ids=range(3))
def test_a_header_alone_gives_no_chunks(opened, content):
    with opened(content) as source:
        columns = source.infer(source.names)
        assert [(column.name, column.kind) for column in columns] == [("a", "number"), ("b", "number")]
        assert list(source.chunks({"a": columns[0]})) == []


def percent_sheet(*cells):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["x", "k"])
    for row, (value, style) in enumerate(cells, 2):
        book.active.append([value, "a"])
        book.active.cell(row, 1).number_format = style
    book.save(saved)
    return saved.getvalue()


def test_a_percentage_is_the_same_in_a_workbook_as_in_text(opened, read):
    sheet = percent_sheet((0.45, "0%"), (0.071, "0.0%"), (1, "0%"), ("12%", "@"))
    assert read(sheet)["x"] == read(column_of("45%|7.1%|100%|12%"))["x"] == [45, 7.1, 100, 12]
    assert read(percent_sheet((45, '0"%"'), (7, r"0\%")))["x"] == [45, 7]
    percent, plain = (Column(name="x", kind="number", unit=unit, decimal=",") for unit in ("%", ""))
    assert read(sheet, percent)["x"] == [45, 7.1, 100, 12]
    assert read(percent_sheet((0.45, "0%")), plain)["x"] == [0.45]
    stray = percent_sheet(*[(7, "0")] * 3, (0.45, "0%"))
    assert read(stray, plain.model_copy(update={"as_shown": True})) == {"x": [7] * 3, "!": [(5, "45%")]}
    assert read(parquet(x=[45.0, 0.5]), percent)["x"] == read(column_of("45|0,5"), percent)["x"] == [45, 0.5]
    for content, column in [
        (parquet(x=[0.45]), percent),
        (column_of("0,45"), percent),
        (column_of("45%"), plain),
        (sheet, plain.model_copy(update={"as_shown": True})),
    ]:
        with pytest.raises(Refusal, match=r"45% .*0\.45"):
            read(content, column)


@pytest.mark.parametrize("word", ["✓", "Zürich", "°C", "東京"])
def test_no_utf_8_is_taken_for_another_encoding(read, word):
    assert read(f"a,b\n1,{word}\n2,{word}\n")["b"] == [word, word]


def test_sparks_last_day_is_not_wrapped_round(read):
    saved = pa.BufferOutputStream()
    pq.write_table(
        pa.table({"x": [utc(9999, 12, 31)]}), saved, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(saved.getvalue().to_pybytes()) == {"x": [utc(9999, 12, 31)]}


def test_a_folder_is_read_whole_or_refused(tmp_path):
    def rows():
        with open_table(tmp_path, ReadOptions()) as source:
            return next(source.chunks({c.name: c for c in source.infer(source.names)})).table.to_pydict()

    for name, x in {"k=007/part-0": 1, "k=007/part-1.parquet": 2, "k=a%20b/000000_0": 3, "_temporary/0": 9}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(parquet(x=[x]))
    (tmp_path / "README.md").write_text("Sales")
    assert rows() == {"x": [1, 2, 3], "k": ["007", "007", "a b"]}
    (tmp_path / "more.csv").write_text("x\n4\n")
    with pytest.raises(Refusal, match=r"more\.csv is not Parquet"):
        rows()
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(Refusal, match="Delta Lake"):
        rows()


def test_hints_name_the_suspects_and_no_others():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    innocent = {
        "y": y,
        "x": y + rng.normal(size=200),
        "rain": rng.poisson(2, 200) * 1.0,
        "k": ["a", "b"] * 100,
    }
    assert hints(pa.table(innocent), ["y"]) == []
    suspects = {
        "co": np.where(y > 1, -200, rng.normal(20, 9, 200)),
        "row": np.arange(200.0),
        "cents": 100 * y,
    }
    sentinel, row, copy = hints(pa.table(innocent | suspects), ["y"])
    assert "'co'" in sentinel and "--missing=-200" in sentinel
    assert "'row'" in row and "--id" in row
    assert "'cents'" in copy and "--ignore" in copy
