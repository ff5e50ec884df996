"""An open table: its names, what its columns hold, and its rows in typed chunks."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skerry.arrays import Ints
from skerry.errors import Refusal, did_you_mean
from skerry.sources.readers import numbers, percentages, times
from skerry.sources.readers.cells import as_typed, count, first_rounded, is_stray
from skerry.sources.readers.contract import Chunk, ReadOptions
from skerry.sources.readers.convert import CLOCK, FAULTS, convert, filled, guess, is_dated, sources, spelled_numbers
from skerry.sources.readers.formats import check_broken, data_blocks, open_grid, second_table
from skerry.sources.readers.grid import HEAD_ROWS, Block, hits, is_number
from skerry.sources.readers.zones import check_zones, zones
from skerry.storage.schema import Column, Mark, fold
from skerry.storage.tables import REJECTS

CHUNK_ROWS, CHUNK_CELLS, CHUNK_BYTES = 250_000, 3_000_000, 64_000_000


def open_table(path: Path, options: ReadOptions) -> "Source":
    """Open a table in any supported format, whatever its extension. Use it in a `with` block."""
    return Source(path, options)


class Source:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self._options = path, options
        with ExitStack() as stack:
            self._grid = open_grid(path, options, stack)
            self.names = tuple(filter(None, self._grid.header))
            name, copies = Counter(self.names).most_common(1)[0]
            if copies > 1:
                raise Refusal(f"{path} has {copies} columns called {name!r}. Give each its own name.")
            self._stack = stack.pop_all()
        self._position = {name: i for i, name in enumerate(self._grid.header) if name}
        self._folded: dict[str, str | None] = {}
        for name in self.names:
            self._folded[fold(name)] = None if fold(name) in self._folded else name
        self._marks: dict[str, Mark | None] = {}
        self._after_head: Iterator[Block] | None = None  # the first to read on need not parse the head again

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._after_head = None
        self._stack.close()

    def find(self, name: str) -> str | None:
        """The same name in the header, or else the only one like it but for case and spacing."""
        return name if name in self._position else self._folded.get(fold(name))

    def infer(self, names: Sequence[str]) -> list[Column]:
        """The kind and formats of each column, from the first block in which it has values."""
        found: dict[str, Column | None] = dict.fromkeys(map(self._require, names))
        for block in self._blocks():
            for name in [name for name, column in found.items() if column is None]:
                found[name] = guess(name, self._cells(block, name), self._options)
            if all(found.values()):
                break
        columns = [found[name] or Column(name=name, kind="number") for name in map(self._require, names)]
        return [
            self._with_zone(self._with_formats(c)) if c.kind == "time" else self._with_decimal(c, self._head)
            for c in columns
        ]

    def infer_time(self, names: Sequence[str], time_format: str | None) -> Column:
        """The time that one or several columns make together."""
        parts = [self._require(name) for name in names]
        if time_format is not None and "%" not in time_format:
            raise Refusal(f"--time-format {time_format!r} has no % in it. One example is '%Y %j'.")
        shown = ""
        # Without a format, the time of day may have been named before the date.
        for order in [parts, parts[::-1]][: 1 if time_format else len(parts)]:
            column = Column(name=" + ".join(parts), kind="time", parts=tuple(order), date_format=time_format)
            column = column if time_format else self._with_formats(column)
            cells = [self._cells(self._head, name) for name in order]
            values, bad = convert(cells, column, self._options)
            if is_stray(count(bad), count(bad) + len(values) - values.null_count, 0.1):
                return self._with_zone(column)
            at = pc.index(bad, True).as_py()
            shown = shown or f"line {self._head.lines[at]:,} has {_shown(cells, [at])[0]!r}"
        raise Refusal(
            f"Cannot read {' + '.join(map(repr, parts))} of {self.path} as a time"
            + (f" in the format {time_format!r}" if time_format else "")
            + f": {shown}. Describe the cells, joined by a space, with --time-format, such as '%Y %j' for a "
            "year and a day of the year."
        )

    def chunks(self, columns: Mapping[str, Column]) -> Iterator[Chunk]:
        """Every row in the file's order, under the keys of `columns`."""
        asked: dict[tuple[str, str], str] = {}
        for name, kind in ((name, column.kind) for column in columns.values() for name in column.sources):
            other = asked.setdefault((self._require(name), kind), name)
            if other != name:
                raise Refusal(f"{self.path} has one column for both {other!r} and {name!r}. Add the other.")
        return _gathered(self._converted({alias: self._with_formats(c) for alias, c in columns.items()}))

    def _require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise Refusal(f"{self.path} has no column {name!r}. {did_you_mean(name, self.names)}")
        return found

    def _cells(self, block: Block, name: str) -> pa.Array:
        return block.columns[self._position[self._require(name)]]

    def _sources(self, block: Block, column: Column) -> list[pa.Array]:
        return sources([self._cells(block, name) for name in column.sources], column, self._options)

    @cached_property
    def _head(self) -> Block:
        self._after_head = data_blocks(self.path, self._grid)
        return next(self._after_head, None) or Block.from_rows({}, len(self._grid.header), [])

    def _blocks(self) -> Iterator[Block]:
        """Every block. The next is parsed while this one is converted, as Arrow releases the GIL."""
        yield self._head
        rest, self._after_head = self._after_head or islice(data_blocks(self.path, self._grid), 1, None), None
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(next, rest, None)
            while block := ahead.result():
                ahead = pool.submit(next, rest, None)
                yield block

    def _with_formats(self, column: Column) -> Column:
        """The column with this file's style of dates, or with its unit if none was remembered."""
        head = [self._cells(self._head, name) for name in column.sources]
        if column.kind == "number" and column.unit is None:
            seen = guess(column.name, head[0], self._options)
            return column.model_copy(update={"unit": seen and seen.unit})
        if column.kind == "number":
            column = percentages.as_sent(head[0], column, self._options, f"Column {column.name!r} of {self.path}")
        if column.kind == "number" and not column.unit:
            # A new currency sign, or a unit that the name already gives, cannot have changed the scale.
            unit = numbers.find_unit(spelled_numbers(head[0]))
            if unit and (f"({unit})" in column.name or re.fullmatch(numbers.CURRENCY, unit)):
                return column.model_copy(update={"unit": unit})
        if column.kind != "time" or (len(head) == 1 and is_dated(head[0])):
            return column
        blocks = (
            [filled(self._cells(block, name), self._options) for name in column.sources] for block in self._blocks()
        )
        where = f"Column {column.sources[0]!r} of {self.path}"
        style = times.choose_style(blocks, self._options.date_format, column.date_format, where)
        return column.model_copy(update={"date_format": style})

    def _with_zone(self, column: Column) -> Column:
        """The column with whether its first times have a zone. If only some have, that stays open."""
        for block in self._blocks():
            cells = self._sources(block, column)
            values, _ = convert(cells, column, self._options)
            if found := zones(cells, values, column.date_format):
                return column.model_copy(update={"zoned": found.pop() if len(found) == 1 else None})
        return column

    def _own_mark(self, name: str, block: Block) -> Mark | None:
        if self._marks.get(name) is None:
            self._marks[name] = numbers.decimal_mark(spelled_numbers(self._cells(block, name)))
        return self._marks[name]

    @cached_property
    def _file_mark(self) -> Mark | None:
        """The decimal mark on which the file's columns of numbers agree."""
        marks = set()
        for name in self.names:
            mark = self._own_mark(name, self._head)
            if mark and mark not in marks:
                seen = guess(name, self._cells(self._head, name), self._options)
                if seen and seen.kind == "number" and seen.unit != CLOCK:
                    marks.add(mark)
        return marks.pop() if len(marks) == 1 else None

    def _with_decimal(self, column: Column, block: Block, *, respelled: bool = False) -> Column:
        """The column with the mark that its cells prove, or else that the setting, memory or file gives."""
        if column.kind != "number" or column.unit == CLOCK:
            return column
        name = self._require(column.name)
        mark = self._own_mark(name, block) or (self._file_mark if respelled else None)
        if not (mark := mark or self._options.decimal):
            mark = column.decimal or self._file_mark
            text = spelled_numbers(self._cells(block, name))
            if example := numbers.in_doubt(text, mark or self._grid.decimal, known=mark is not None):
                raise Refusal(
                    f"Column {name!r} of {self.path} has numbers such as {example!r}, whose mark could be a "
                    "decimal or a thousands separator. Give the decimal mark with --decimal . or --decimal , "
                    "(decimal in skerry.toml)."
                )
        return column.model_copy(update={"decimal": mark})

    def _check_exact(self, name: str, block: Block) -> None:
        """An id that a float has rounded may be another record's."""
        cells = self._cells(block, name)
        if (at := first_rounded(cells)) is not None:
            raise Refusal(
                f"Column {name!r} of {self.path} has the float {_shown([cells], [at])[0]} on line {block.lines[at]:,}. "
                "A float that large loses its last digits, so it may name the wrong record. Take the column from "
                "its source again, as text or as integers (in pandas, Int64 allows gaps)."
            )

    def _check_no_header(self, block: Block, words: Ints, typed: int) -> None:
        """A row with words in all its `typed` columns may be the names of the rows below it."""
        for row in np.flatnonzero(words[:-1] == max(typed, 1)).tolist()[:HEAD_ROWS]:
            cells = [_shown([column], [row])[0] for column in block.columns]
            if words[row + 1] or len(set(cells)) < len(cells) or any(map(is_number, cells)):
                continue
            is_same = all(fold(cell) == fold(name) for cell, name in zip(cells, self._grid.header, strict=True) if name)
            is_akin = 2 * hits(cells, self.names) >= len(self.names)
            after_gap = row > 0 and block.lines[row] - block.lines[row - 1] > 1
            if (is_akin and not is_same) or (after_gap and (is_same or typed > 1)):
                raise Refusal(f"Cannot read {self.path}: {second_table(block.lines[row])}")

    def _converted(self, columns: dict[str, Column]) -> Iterator[Chunk]:
        # Once one column proves that the file is spelled anew, memory no longer speaks for the others.
        respelled = any(
            self._own_mark(self._require(column.name), self._head) not in (None, column.decimal)
            for column in columns.values()
            if column.kind == "number" and column.decimal
        )
        sound = broken = 0
        for block in self._blocks():
            values, rejects, good = {}, list(block.rejects), np.ones(len(block.lines), bool)
            words = np.zeros(len(block.lines), np.int64)
            for alias, column in columns.items():
                cells = self._sources(block, column)
                if column.verbatim:
                    self._check_exact(column.name, block)
                column = self._with_decimal(column, block, respelled=respelled)
                values[alias], bad = convert(cells, column, self._options)
                if column.zoned is not None:
                    found = zones(cells, values[alias], column.date_format)
                    check_zones(found, column, f"Column {column.name!r} of {self.path}")
                if count(bad):
                    words += bad.to_numpy(zero_copy_only=False)
                    rows = np.flatnonzero(good & bad.to_numpy(zero_copy_only=False))
                    good[rows] = False
                    shown = zip(block.lines[rows].tolist(), _shown(cells, rows.tolist()), strict=True)
                    rejects += [(line, column.name, value, FAULTS[column.kind]) for line, value in shown]
            sound, broken = sound + int(good.sum()), broken + len(rejects)
            if rejects:
                check_broken(rejects, broken, sound, str(self.path))
                self._check_no_header(block, words, sum(column.kind != "text" for column in columns.values()))
            table = pa.table(values)
            refused = list(zip(*sorted(rejects), strict=True)) or [()] * len(REJECTS)
            rest = table.take(np.flatnonzero(~good)).append_column("line", [block.lines[~good]])
            table = table if good.all() else table.filter(good)
            yield Chunk(table, block.lines[good], pa.table(refused, REJECTS), rest)


def _shown(cells: Sequence[pa.Array], rows: list[int]) -> list[str]:
    parts = [as_typed(part.take(pa.array(rows, pa.int64()))).to_pylist() for part in cells]
    return [" ".join(filter(None, row)) for row in zip(*parts, strict=True)]


def _gathered(pieces: Iterable[Chunk]) -> Iterator[Chunk]:
    """Blocks are sized for the parser; chunks are sized for what is done with them afterwards."""
    held: list[Chunk] = []

    def joined() -> Chunk:
        tables, lines, rejects, broken = zip(*((c.table, c.lines, c.rejects, c.broken) for c in held), strict=True)
        held.clear()
        return Chunk(pa.concat_tables(tables), np.concatenate(lines), *map(pa.concat_tables, (rejects, broken)))

    for piece in pieces:
        if len(piece.lines) or len(piece.rejects):
            held.append(piece)
        rows = sum(len(c.lines) + len(c.rejects) for c in held)
        size = sum(c.table.get_total_buffer_size() + c.rejects.nbytes for c in held)
        if rows >= CHUNK_ROWS or rows * piece.table.num_columns >= CHUNK_CELLS or size >= CHUNK_BYTES:
            yield joined()
    if held:
        yield joined()
