"""Tell a file's format from its first bytes, and give its rows without the empty ones and the totals."""

import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from skerry.errors import Refusal
from skerry.sources.readers.binary import open_duckdb, open_parquet, open_workbook
from skerry.sources.readers.cells import MIXED, as_typed, count, without_missing
from skerry.sources.readers.contract import MAX_CELL_LENGTH, ReadOptions
from skerry.sources.readers.grid import Block, Grid, check_width, too_long
from skerry.sources.readers.text import open_text

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    """Turn each library's failure into a refusal that names the file."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"Cannot read {path}: {refusal}") from None
    except FileNotFoundError:
        raise Refusal(f"There is no file {path}. Check the name and the folder.") from None
    except PermissionError:
        raise Refusal(f"Cannot read {path}: permission denied. Let this user read it.") from None
    except UnicodeError:
        raise Refusal(
            f"Cannot read {path}: it is not text in one encoding (UTF-8, UTF-16 or Windows-1252), nor "
            "Parquet, a workbook or a DuckDB file. Save it as CSV in UTF-8."
        ) from None
    except CalamineError as error:
        raise Refusal(
            f"Cannot read {path} as a workbook ({error}). Unpack it if it is a zip archive, remove its "
            "password if it has one, or save it again."
        ) from error
    except (OSError, EOFError, zlib.error, pa.ArrowException, duckdb.Error) as error:
        raise Refusal(
            f"Cannot read {path}: it is cut short, damaged or in use ({str(error).splitlines()[0]}). "
            "Close any program that is writing it, or export it again."
        ) from error


def open_grid(path: Path, options: ReadOptions, stack: ExitStack) -> Grid:
    with _refusing(path):
        start = b"PAR1"
        if not path.is_dir():
            with path.open("rb") as file:
                if not file.seekable():
                    raise Refusal("it is a pipe, which can be read only once. Save it as a file first.")
                start = file.read(20)
        if re.match(rb"PAR1($|[\x00-\x08\x15])", start):
            grid = open_parquet(path)
        elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            grid = open_workbook(path, options)
        elif start[8:12] == b"DUCK" and b"\0" in start:
            grid = open_duckdb(path, options, stack)
        else:
            grid = open_text(path, options)
        check_width(sum(map(bool, grid.header)))
        if not any(grid.header):
            raise Refusal("it has no columns. Export it again.")
        return grid


def data_blocks(path: Path, grid: Grid) -> Iterator[Block]:
    with _refusing(path):
        held = None  # a block is held back until it is known not to be the last
        for block in map(_without_empty_rows, grid.blocks()):
            _check_lengths(block)
            if held and len(block.lines):
                yield held
            elif held:
                block = Block(held.columns, held.lines, held.rejects + block.rejects)
                if len(block.rejects) > 10_000:
                    yield block
                    block = Block([c[:0] for c in held.columns], held.lines[:0])
            held = block
        if held:
            yield _without_total(held)


def _without_empty_rows(block: Block) -> Block:
    empty = np.arange(len(block.lines))
    for cells in block.columns:
        cells = cells if len(empty) == len(cells) else cells.take(empty)
        if not pa.types.is_primitive(cells.type):
            # R writes an empty row as NA,NA,NA, and reports rule one off with dashes.
            cells = without_missing(as_typed(cells), ()) if len(block.columns) > 1 else as_typed(cells)
        empty = empty[cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)]
        if not len(empty):
            return block
    return block.keep(~np.isin(np.arange(len(block.lines)), empty))


def _check_lengths(block: Block) -> None:
    for cells in block.columns:
        text = cells.field("text") if cells.type == MIXED else cells
        if text.type != pa.string() or text.nbytes <= MAX_CELL_LENGTH:
            continue
        if (pc.max(pc.binary_length(text)).as_py() or 0) > MAX_CELL_LENGTH:
            at = pc.index(pc.greater(pc.utf8_length(text), MAX_CELL_LENGTH), True).as_py()
            if at >= 0:
                raise too_long(block.lines[at])


def _without_total(block: Block) -> Block:
    """Refuse a last row that starts with Total, unless that is one of its column's categories."""
    for cells in block.columns if len(block.lines) > 2 else ():
        if label := as_typed(cells[-1:])[0].as_py():
            if _TOTAL.fullmatch(label) and count(pc.equal(as_typed(cells), label)) == 1:
                last = int(block.lines[-1])
                return block.keep(block.lines != last, (last, None, label, "a row of totals"))
            break
    return block
