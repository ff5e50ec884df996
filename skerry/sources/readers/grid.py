"""What every format is reduced to: a header, and blocks of raw cells with their line numbers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skerry.errors import Refusal, did_you_mean
from skerry.sources.readers.cells import from_values
from skerry.sources.readers.contract import MAX_COLUMNS, ReadOptions
from skerry.sources.readers.durations import from_intervals
from skerry.sources.readers.numbers import ANY_NUMBER
from skerry.storage.schema import Mark, fold

HEAD_ROWS = 200
Reject = tuple[int, str | None, str | None, str]
Texts = Sequence[Sequence[str]]
is_number = re.compile(ANY_NUMBER).fullmatch
_OTHER_TEXT = (pa.large_string(), pa.string_view(), pa.null())


@dataclass(frozen=True)
class Block:
    columns: list[pa.Array]
    lines: NDArray[np.int64]
    rejects: list[Reject] = field(default_factory=list)

    @classmethod
    def from_rows(cls, rows: dict[int, Sequence[object]], width: int, rejects: list[Reject]) -> "Block":
        columns = zip(*rows.values(), strict=True) if rows else [()] * width
        return cls([from_values(column) for column in columns], np.array(list(rows), np.int64), rejects)

    def keep(self, mask: NDArray[np.bool_], *rejects: Reject) -> "Block":
        chosen = pa.array(mask)
        return Block([c.filter(chosen) for c in self.columns], self.lines[mask], [*self.rejects, *rejects])


@dataclass(frozen=True)
class Grid:
    header: list[str]
    """One name for each column of a block; "" for a column to drop."""
    blocks: Callable[[], Iterator[Block]]
    """Reads from the first row again each time it is called."""
    decimal: Mark | None = "."
    """How to take 1.234 when nothing else says: None where the format gives no clue."""


def numbered(batches: Iterable[list[pa.Array]]) -> Iterator[Block]:
    """Typed columns as blocks, whose lines count the rows."""
    row = 1
    for columns in batches:
        plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        plain = [c.cast(pa.string()) if c.type in _OTHER_TEXT else c for c in plain]
        plain = [from_intervals(c) if pa.types.is_interval(c.type) else c for c in plain]
        yield Block(plain, np.arange(row, row + len(plain[0])))
        row += len(plain[0])


def block_rows(width: int) -> int:
    return min(65_536, 1_000_000 // max(width, 1))


def add_names(known: dict[str, None], names: Collection[str]) -> None:
    """Those of one more part or object. Under two spellings, one column would be read as two half-empty ones."""
    if new := [name for name in names if name not in known]:
        absent = {fold(name): name for name in known if name not in names}
        for name in (name for name in new if fold(name) in absent):
            raise Refusal(f"some of it has {absent[fold(name)]!r} where some has {name!r}. Use one spelling.")
        known.update(dict.fromkeys(new))
        check_width(len(known))


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise Refusal(f"it has more than {MAX_COLUMNS:,} columns, which is the limit. Leave some out.")


def hits(row: Sequence[str], expected: Sequence[str]) -> int:
    return len(set(map(fold, expected)).intersection(map(fold, row))) if expected else 0


def choose_table(names: Sequence[str], likely: Sequence[str], wanted: str | None, noun: str) -> str:
    """The sheet or table that was asked for, or else the only one that holds data."""
    if wanted is not None:
        if found := [name for name in names if fold(name) == fold(wanted)]:
            return wanted if wanted in found else found[0]
        raise Refusal(f"it has no {noun} {wanted!r} (--table). {did_you_mean(wanted, names)}")
    if len(likely) == 1:
        return likely[0]
    if not likely:
        raise Refusal(f"it has no {noun} with data. Export it again.")
    raise Refusal(
        f"it has several {noun}s with data. Pick one with --table (table in skerry.toml). " + did_you_mean("", likely)
    )


def find_header(rows: Texts, lines: Sequence[int], options: ReadOptions) -> tuple[int, list[str]]:
    """The header's position among the first rows (stripped cells), and its names. `lines` are those rows' lines.

    Titles and export notes leave most of the table's columns empty, so the header is among the
    first rows that fill them. Group names above it repeat themselves, and so do units below it.
    """
    filled = Counter(i for row in rows for i, cell in enumerate(row) if cell)
    if not filled:
        raise Refusal("it is empty. Export it again.")
    check_width(len(filled))
    used = [i for i, n in filled.items() if n >= max(2, len(rows) / 10)] or list(filled)
    cells = [[row[i] if i < len(row) else "" for i in sorted(used)] for row in rows]
    # An index column has no name, so the first cell counts as filled.
    full = [r for r, row in enumerate(cells) if any(row) and 1 + sum(map(bool, row[1:])) > 0.7 * len(used)]
    wordy = list(takewhile(lambda r: not any(map(is_number, cells[r])), full[1:]))
    candidates = full[: 1 + len(wordy) if len(wordy) + 1 < len(full) else 2]
    known = [r for r in range(full[0] + 20 if full else 20)[: len(rows)] if hits(rows[r], options.expected)]
    for r in (r for r, row in enumerate(rows) if lines[r] == options.header_row and any(row)):
        # A later file may come without the first one's title.
        if hits(rows[r], options.expected) or not any(hits(row, options.expected) for row in rows):
            known = [r]
    at = max(
        known or candidates or [next(r for r, row in enumerate(rows) if any(row))],
        key=lambda r: (
            r in full,
            hits(rows[r], options.expected),
            _starts_table(r, full, cells),
            not rows[r][0].startswith(("# ", "//")),
            len(set(cells[r])),
            r + 1 < len(rows) and any(rows[r + 1]) and not any(map(is_number, cells[r])),
        ),
    )
    body = [row for row in rows[at + 1 :] if any(row)]
    if not known and body and _is_data(rows[at], body[0]):
        raise Refusal(
            f"line {lines[at]} ({', '.join(rows[at][:4])[:80]}) looks like data, not column names. Add a header row, "
            "or give its line with --header-row."
        )
    return at, [
        name or (f"column_{i + 1}" if 2 * sum(any(row[i : i + 1]) for row in body) > len(body) else "")
        for i, name in enumerate(rows[at])
    ]


def _starts_table(at: int, full: Sequence[int], rows: Texts) -> bool:
    """Whether a row has no title, and no other row of names after a gap, between itself and the first numbers."""
    above = list(takewhile(lambda r: not any(map(is_number, rows[r])), range(at + 1, len(rows))))
    gaps = [r for r in above if r not in full]
    return not (gaps and at + len(above) + 1 < len(rows) and above[-1] in full)


def _is_data(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row has numbers wherever the next has. Consecutive years, or 0, 1, 2, are names."""
    above = [cell for cell, under in zip(row, below, strict=False) if cell and is_number(under)]
    if len(above) > 1 and all(map(str.isdecimal, above)) and set(np.diff([float(n) for n in above])) == {1}:
        return False
    return bool(above) and all(map(is_number, above))
