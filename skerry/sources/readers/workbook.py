"""Workbooks: the sheet that holds the table, and its cells as they are shown."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from skerry.sources.readers.cells import Percentage, spell
from skerry.sources.readers.contract import ReadOptions
from skerry.sources.readers.grid import HEAD_ROWS, Block, Grid, block_rows, choose_table, find_header, hits, is_number

STYLES = "xl/styles.xml"
PERCENT_STYLE = rb'numFmtId="(9|10)"|formatCode="[^"]*%'
SHOWN_AS_WRITTEN = r'"[^"]*"|[\\_*].'  # in a number format: a % there multiplies nothing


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
        chosen = choose_table([sheet.name for sheet in sheets], likely, options.table, "sheet")
        rows = read(chosen)
    for row, column in _percent_cells(path, chosen):
        if isinstance(value := rows[row][column], int | float):
            rows[row][column] = Percentage(value)
    at, header = find_header(_spelled(rows[:HEAD_ROWS]), range(1, HEAD_ROWS + 1), options)

    def blocks() -> Iterator[Block]:
        step = block_rows(len(header))
        for start in range(at + 1, len(rows), step):
            yield Block.from_rows(dict(enumerate(rows[start : start + step], start + 1)), len(header), [])

    return Grid(header, blocks)


def _percent_cells(path: Path, name: str) -> Iterator[tuple[int, int]]:
    """Where an xlsx sheet shows 0.45 as 45%. Only openpyxl gives formats, and it is slow, so it is asked if need be."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        if STYLES not in archive.namelist() or not re.search(PERCENT_STYLE, archive.read(STYLES)):
            return
    import openpyxl

    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[name]
        sheet.reset_dimensions()  # some programs state too few
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.value is not None):
            if "%" in cell.number_format and "%" in re.sub(SHOWN_AS_WRITTEN, "", cell.number_format):
                yield cell.row - 1, cell.column - 1


def _promise(head: list[list[str]], expected: Sequence[str]) -> tuple[bool, bool, bool]:
    """How like the wanted table a sheet starts. Notes have no rows of several cells with a number."""
    wide = [row for row in head if sum(map(bool, row)) > 1]
    numeric = any(is_number(cell.removesuffix("%")) for row in wide for cell in row)
    return any(map(any, head)), numeric, any(hits(row, expected) for row in wide)


def _spelled(rows: list[list[object]]) -> list[list[str]]:
    return [[spell(cell).strip() for cell in row] for row in rows]
