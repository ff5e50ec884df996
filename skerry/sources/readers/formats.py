"""Tell a file's format from its first bytes, and give its rows without the empty ones and the totals."""

import errno
import re
import stat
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
from skerry.sources.readers.cells import MIXED, as_typed, count, without_missing
from skerry.sources.readers.contract import MANY_BROKEN, MAX_CELL_LENGTH, MOST_BROKEN, ReadOptions
from skerry.sources.readers.database import open_duckdb
from skerry.sources.readers.grid import Block, Grid, Reject, check_width
from skerry.sources.readers.parquet import open_parquet
from skerry.sources.readers.text import open_text
from skerry.sources.readers.workbook import open_workbook

SIGNATURES = {
    "parquet": rb"PAR1($|[\x00-\x08\x15])",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "duckdb": rb"(?s).{8}DUCK.*\x00",
    "gzip": rb"\x1f\x8b",
    "text": rb"",
}
OF_THE_FILE = (None, errno.EINVAL, errno.ELOOP, errno.ENOTDIR, errno.ENAMETOOLONG)
"""Other errors of the system are the disk's or the network's, and the file may be sound."""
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
        if getattr(error, "errno", None) not in OF_THE_FILE:
            raise
        raise Refusal(
            f"Cannot read {path}: it is cut short, damaged or in use ({str(error).splitlines()[0]}). "
            "Close any program that is writing it, or export it again."
        ) from error


def format_of(path: Path) -> str:
    """One of SIGNATURES."""
    with _refusing(path):
        if path.is_dir():
            return "parquet"
        if not stat.S_ISREG(path.stat().st_mode):
            raise Refusal("it is a pipe or a device, which can be read only once. Save it as a file first.")
        with path.open("rb") as file:
            start = file.read(20)
    return next(name for name, signature in SIGNATURES.items() if re.match(signature, start))


def open_grid(path: Path, options: ReadOptions, stack: ExitStack) -> Grid:
    kind = format_of(path)
    with _refusing(path):
        if kind == "parquet":
            grid = open_parquet(path)
        elif kind == "workbook":
            grid = open_workbook(path, options)
        elif kind == "duckdb":
            grid = open_duckdb(path, options, stack)
        else:
            grid = open_text(path, options, is_gzip=kind == "gzip")
        check_width(sum(map(bool, grid.header)))
        if not any(grid.header):
            raise Refusal("it has no columns. Export it again.")
        return grid


def data_blocks(path: Path, grid: Grid) -> Iterator[Block]:
    with _refusing(path):
        held = None  # a block is held back until it is known not to be the last
        sound = ragged = 0
        for block in map(_without_empty_rows, grid.blocks()):
            _check_lengths(block)
            block = _without_headers(block, grid.header)
            sound, ragged = sound + len(block.lines), ragged + len(block.rejects)
            check_broken(block.rejects, ragged, sound)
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


def check_broken(latest: list[Reject], broken: int, sound: int, what: str = "it") -> None:
    if broken > min(MOST_BROKEN, max(MANY_BROKEN, sound)):
        line, column, value, reason = latest[-1]
        raise Refusal(
            f"{what} has {broken:,} broken rows by line {line:,}, which is past the limit. That one is "
            f"{value!r:.120}{f' in {column!r}' if column else ''}: {reason}. Mend the file, or export it again."
        )


def _without_headers(block: Block, header: list[str]) -> Block:
    """Files that were joined repeat their header. After a gap or a title, it starts a table of another kind."""
    named = [(name, cells) for name, cells in zip(header, block.columns, strict=True) if name and name != "column_1"]
    if len(named) < 2 or any(cells.type not in (pa.string(), MIXED) for _, cells in named):
        return block
    rows = np.arange(len(block.lines))
    for name, cells in named:
        text = cells.field("text") if cells.type == MIXED else cells
        found = pc.equal(text if len(rows) == len(text) else as_typed(text.take(rows)), name)
        if not len(rows := rows[pc.indices_nonzero(found).to_numpy()]):
            return block
    below = rows[rows > 0]
    filled = sum(np.asarray(as_typed(cells.take(below - 1)).is_valid()) for cells in block.columns)
    for row in below[(block.lines[below] - block.lines[below - 1] > 1) | (filled < 2)]:
        raise Refusal(second_table(block.lines[row]))
    again = ((line, None, named[0][0], "the header again") for line in block.lines[rows].tolist())
    return block.keep(~np.isin(block.lines, block.lines[rows]), *again)


def second_table(line: int) -> str:
    return (
        f"line {line:,} is another header, so a second table may start there. Save each table in a file of its own "
        "or, if they are parts of one with the same columns, delete that line."
    )


def _check_lengths(block: Block) -> None:
    for cells in block.columns:
        text = cells.field("text") if cells.type == MIXED else cells
        if text.type != pa.string() or text.nbytes <= MAX_CELL_LENGTH:
            continue
        if (pc.max(pc.binary_length(text)).as_py() or 0) > MAX_CELL_LENGTH:
            at = pc.index(pc.greater(pc.utf8_length(text), MAX_CELL_LENGTH), True).as_py()
            if at >= 0:
                raise Refusal(
                    f"line {block.lines[at]:,} has a cell of more than {MAX_CELL_LENGTH:,} characters, which is the "
                    "limit. Shorten the cell or remove its column."
                )


def _without_total(block: Block) -> Block:
    """Refuse a last row that starts with Total, unless that is one of its column's categories."""
    for cells in block.columns if len(block.lines) > 2 else ():
        if label := as_typed(cells[-1:])[0].as_py():
            if _TOTAL.fullmatch(label) and count(pc.equal(as_typed(cells), label)) == 1:
                last = int(block.lines[-1])
                return block.keep(block.lines != last, (last, None, label, "a row of totals"))
            break
    return block
