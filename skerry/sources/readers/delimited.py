"""CSV and its like. Arrow parses the cells; this gives each row its line, and sets the ragged ones aside."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from skerry.arrays import Bools, Ints
from skerry.sources.readers.contract import MAX_CELL_LENGTH, MAX_COLUMNS, MOST_BROKEN, ReadOptions
from skerry.sources.readers.grid import HEAD_ROWS, Block, Grid, Reject, check_width, find_header, hits, is_number

SEPARATORS = "\t;|,"
QUOTED = '"(?:[^"]|"")*"'
HEAD_SIZES = (32_768, 4_000_000)  # characters in which to look for the header: usually, and where lines are long
TELLING = 50  # rows, and cells of each, that show which separator is right
WIDEST_HEAD = 4 * MAX_COLUMNS  # cells of a row: a spreadsheet may save all its 16,384 columns, empty or not


@dataclass(frozen=True)
class Records:
    """Rows as they were written, with their line breaks."""

    text: pa.Array
    lines: Ints
    widths: Ints  # 0 where a quote is never closed, which costs only that line
    separator: str

    @classmethod
    def of(cls, text: str, separator: str, line: int) -> Self:
        mark = re.escape(separator)
        cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{mark}\n]*+)'
        found = pa.array(re.findall(rf'[^"\n]*+\n|{cell}(?:{mark}{cell})*+\n|.*\n', text), pa.string())
        bare = found
        if '"' in text:
            bare = pc.replace_substring_regex(found, f"^ *{QUOTED}", "_")
            bare = pc.replace_substring_regex(bare, f"{mark} *{QUOTED}", f"{separator}_")
            if ' "' in text:  # Arrow takes a quote after a space for part of the cell
                found = pc.replace_substring_regex(found, f"(^|{mark}) *({QUOTED})", r"\1\2")
        is_open = pc.match_substring_regex(bare, rf'(^|{mark}) *"').to_numpy(zero_copy_only=False)
        spans = pc.count_substring(found, "\n").to_numpy().astype(np.int64)
        widths = np.where(is_open, 0, pc.count_substring(bare, separator).to_numpy() + 1)
        return cls(found, line + spans.cumsum() - spans, widths, separator)

    def __getitem__(self, chosen: Bools | slice) -> Self:
        text = self.text[chosen] if isinstance(chosen, slice) else self.text.filter(chosen)
        return type(self)(text, self.lines[chosen], self.widths[chosen], self.separator)

    def columns(self, width: int) -> list[pa.Array]:
        """Shorter rows end in empty cells."""
        padding = pc.binary_repeat(self.separator, pa.array(width - self.widths))
        rows = pc.binary_join_element_wise(pc.utf8_rtrim(self.text, "\n"), padding, "\n", "")
        return _parse("".join(rows.to_pylist()).encode(), self.separator, width)


def _parse(data: bytes, separator: str, width: int) -> list[pa.Array]:
    if not data:
        return [pa.array([], pa.string())] * width
    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in data),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    return [column.chunk(0) for column in table.combine_chunks().columns]


def open_delimited(stretches: Callable[[int], Iterator[str]], size: int, options: ReadOptions) -> Grid:
    """`stretches` gives the text from its start, in whole lines of about `size` characters together."""
    head = next(stretches(HEAD_SIZES[0]), "")
    head = head if head.count("\n") > TELLING else next(stretches(HEAD_SIZES[1]), "")
    tried = [_head(head, separator) for separator in SEPARATORS if separator in head] or [_head(head, ",")]
    records, rows = max(tried, key=lambda found: _fit(found[1], options.expected))
    at, header = find_header(rows, records.lines.tolist(), options)
    named = max(i for i, name in enumerate(header, 1) if name)
    body = [row for row in rows[at + 1 :] if any(row)]
    usual = _usual_width(body)
    # Some publishers name a last column that they never write.
    is_short = usual == named - 1 > 1 and len(body) > 1 and all(len(row) < named for row in body)
    widths = (usual if is_short else max(named, usual), len(header))
    first_line = int(records.lines[at]) + records.text[at].as_py().count("\n")

    def blocks() -> Iterator[Block]:
        line, held = 1, ""
        for text in stretches(size):
            above = text.split("\n", max(first_line - line, 0)) if line < first_line else [text]
            line, text = line + len(above) - 1, held + above[-1]
            block, line, held = _block(text, records.separator, line, widths, named, is_last=False)
            yield block
        if held:
            yield _block(held, records.separator, line, widths, named, is_last=True)[0]

    return Grid(header[:named], blocks, "." if records.separator == "," else None)


def _head(text: str, separator: str) -> tuple[Records, list[list[str]]]:
    records = Records.of(text, separator, 1)[:HEAD_ROWS]
    records = records[records.widths > 0]
    if (widest := records.widths.max(initial=2)) > WIDEST_HEAD:
        check_width(widest)
    cells = zip(*(column.fill_null("").to_pylist() for column in records.columns(max(widest, 2))), strict=True)
    return records, [[cell.strip() for cell in row[:width]] for row, width in zip(cells, records.widths, strict=True)]


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=0)


def _fit(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> tuple[int, int]:
    """The right separator shows the known names, and gives rows of one width with no other separator in their cells."""
    width, rows = _usual_width(rows), rows[:TELLING]
    cells = (cell for row in rows if len(row) == width > 1 for cell in row[:TELLING])
    clean = sum(1 for cell in cells if not re.search(f"[{SEPARATORS}]", cell) or is_number(cell))
    return max((hits(row, expected) for row in rows if len(row) > 1), default=0), clean


def _block(
    text: str, separator: str, line: int, widths: tuple[int, int], named: int, *, is_last: bool
) -> tuple[Block, int, str]:
    """The rows, the next line's number, and the end of the text if the next stretch may close a quote in it."""
    rejects: list[Reject] = []
    held = ""
    data = text.encode()
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    lines: NDArray[np.integer] = line + np.flatnonzero(np.diff(ends, prepend=-1) > 1)  # those that are not empty
    if not (columns := _tidy(data, separator, widths[0], len(lines))):
        records = Records.of(text, separator, line)
        to_end = pc.utf8_length(records.text).to_numpy()[::-1].cumsum()[::-1]
        if not is_last and len(cut := np.flatnonzero((records.widths == 0) & (to_end < 2 * MAX_CELL_LENGTH))):
            records, held = records[: cut[0]], "".join(records.text[cut[0] :].to_pylist())
        is_blank = pc.match_substring_regex(records.text, f'^([\\s\xa0\x1a{separator}]|"")*$')
        records = records[~is_blank.to_numpy(zero_copy_only=False)]
        fits = np.isin(records.widths, widths)
        ragged, records = records[~fits][: MOST_BROKEN + 1], records[fits]  # more would refuse the file anyway
        for number, raw, width in zip(ragged.lines.tolist(), ragged.text.to_pylist(), ragged.widths, strict=True):
            rejects.append((number, None, raw.strip(), _fault(width, named)))
        columns, lines = records.columns(max(widths)), records.lines
    # Empty cells may follow the last name.
    beyond = [
        pc.utf8_trim_whitespace(column).fill_null("") for column in columns[named:] if column.null_count < len(lines)
    ]
    long = np.unique([row for column in beyond for row in pc.indices_nonzero(pc.binary_length(column)).to_pylist()])
    for row in long.tolist():
        raw = separator.join(column[row].as_py() or "" for column in columns)
        rejects.append((int(lines[row]), None, raw, _fault(len(columns), named)))
    block = Block([*columns, pa.nulls(len(lines), pa.string())][:named], lines.astype(np.int64), rejects)
    return (
        block.keep(~np.isin(np.arange(len(lines)), long)) if len(long) else block,
        line + len(ends) - held.count("\n"),
        held,
    )


def _tidy(data: bytes, separator: str, width: int, lines: int) -> list[pa.Array] | None:
    """The columns, if each line is one whole row. Nearly every stretch is like that, and needs no closer look."""
    if b'"' in data and pc.match_substring_regex(pa.scalar(data), f'[\n{separator}] +"|^ +"').as_py():
        return None
    with suppress(pa.ArrowInvalid):
        columns = _parse(data, separator, width)
        if len(columns[0]) == lines > 0 and "\n" not in (columns[-1][-1].as_py() or ""):
            return columns
    return None


@cache
def _fault(width: int, named: int) -> str:
    return f"the row has {width} cells, and the header names {named}" if width else "a quote is never closed"
