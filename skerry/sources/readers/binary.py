"""Formats that carry types: Parquet, workbooks and DuckDB files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from skerry.errors import Refusal
from skerry.sources.readers.cells import spell
from skerry.sources.readers.contract import ReadOptions
from skerry.sources.readers.durations import from_intervals
from skerry.sources.readers.grid import (
    HEAD_ROWS,
    Block,
    Grid,
    block_rows,
    choose_table,
    find_header,
    hits,
    is_number,
)

_OTHER_TEXT = (pa.large_string(), pa.string_view(), pa.null())


def _numbered(batches: Iterable[list[pa.Array]]) -> Iterator[Block]:
    row = 1
    for columns in batches:
        plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        plain = [c.cast(pa.string()) if c.type in _OTHER_TEXT else c for c in plain]
        plain = [from_intervals(c) if pa.types.is_interval(c.type) else c for c in plain]
        yield Block(plain, np.arange(row, row + len(plain[0])))
        row += len(plain[0])


def open_parquet(path: Path) -> Grid:
    """One file, or a folder's files in name order with each `key=value` folder as a column."""
    files: dict[Path, dict[str, str]] = {} if path.is_dir() else {path: {}}
    for file in sorted(path.rglob("*")):
        steps = file.relative_to(path).parts
        if file.suffix.lower() in (".parquet", ".parq", ".pq") and not any(s[0] in "._" for s in steps):
            pairs = (step.replace("__HIVE_DEFAULT_PARTITION__", "").partition("=") for step in steps[:-1])
            files[file] = {unquote(key): unquote(value) for key, equals, value in pairs if equals}
    files = {file: keys for file, keys in files.items() if file.is_file()}
    if not files:
        raise Refusal("it is a folder with no .parquet file in it. Name the files to read instead.")
    header: list[str] = []
    for file, keys in files.items():
        names = pq.read_schema(file).names
        known = set(header)
        header += [name for name in [*names, *(key for key in keys if key not in names)] if name not in known]

    def batches() -> Iterator[list[pa.Array]]:
        for file, keys in files.items():
            with pq.ParquetFile(file, pre_buffer=False, buffer_size=65_536) as parquet:
                # Arrow gives these as plain bytes.
                intervals = {column.path for column in parquet.schema if column.converted_type == "INTERVAL"}
                for batch in parquet.iter_batches(block_rows(len(header)), use_threads=False):
                    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                    stored |= {name: from_intervals(stored[name]) for name in intervals & stored.keys()}
                    yield [
                        stored[name] if name in stored else pa.repeat(keys.get(name, ""), len(batch)) for name in header
                    ]

    names = ["" if name.startswith("__index_level_") else name.strip() for name in header]
    return Grid(names, lambda: _numbered(batches()))


def open_duckdb(path: Path, options: ReadOptions, stack: ExitStack) -> Grid:
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "enable_external_access": False,
    }
    connection = stack.enter_context(duckdb.connect(path.resolve(), read_only=True, config=config))
    listed = connection.execute("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
    tables = {
        name if schema == "main" else f"{schema}.{name}": ".".join(
            '"' + part.replace('"', '""') + '"' for part in (schema, name)
        )
        for schema, name in sorted(listed)
    }

    def read(name: str, rows: int) -> pa.RecordBatchReader:
        return connection.cursor().sql("FROM query_table(?)", params=[tables[name]]).to_arrow_reader(rows)

    likely = list(tables)
    if options.table is None and len(tables) > 1:
        likely = [name for name in tables if next(iter(read(name, 1)), None)]
    name = choose_table(list(tables), likely, options.table, "table")
    header = [column.strip() for column in read(name, 1).schema.names]
    return Grid(header, lambda: _numbered(batch.columns for batch in read(name, block_rows(len(header)))))


def open_workbook(path: Path, options: ReadOptions) -> Grid:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:

        def read(name: str, rows: int | None = None) -> list[list[object]]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            found = sheet.to_python(False, rows, preserve_errors=True, empty_as_none=True)
            return [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in found]

        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        likely = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if options.table is None and len(likely) > 1:
            ranks = {name: _promise(_spelled(read(name, HEAD_ROWS)), options.expected) for name in likely}
            likely = [name for name, rank in ranks.items() if rank[0] and rank == max(ranks.values())]
        rows = read(choose_table([sheet.name for sheet in sheets], likely, options.table, "sheet"))
    at, header = find_header(_spelled(rows[:HEAD_ROWS]), options.expected)
    return Grid(header, partial(_sheet_blocks, rows, at + 1, len(header)))


def _promise(head: list[list[str]], expected: Sequence[str]) -> tuple[bool, bool, bool]:
    """How like the wanted table a sheet starts. Notes have no rows of several cells with a number."""
    wide = [row for row in head if sum(map(bool, row)) > 1]
    numeric = any(is_number(cell) for row in wide for cell in row)
    return any(map(any, head)), numeric, any(hits(row, expected) for row in wide)


def _spelled(rows: list[list[object]]) -> list[list[str]]:
    return [[spell(cell).strip() for cell in row] for row in rows]


def _sheet_blocks(rows: Sequence[Sequence[object]], first: int, width: int) -> Iterator[Block]:
    step = block_rows(width)
    for start in range(first, len(rows), step):
        yield Block.from_rows(dict(enumerate(rows[start : start + step], start + 1)), width, [])
