"""Text files, gzipped or not: delimited tables and JSON Lines."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, TextIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from charset_normalizer import from_bytes
from pydantic_core import from_json

from skerry.errors import Refusal
from skerry.sources.readers.contract import ReadOptions
from skerry.sources.readers.grid import (
    HEAD_ROWS,
    Block,
    Grid,
    Reject,
    check_width,
    find_header,
    hits,
    is_number,
    too_long,
)

BLOCK_CHARACTERS = 4_000_000
_LONGEST_LINE = 8_000_000
_SEPARATORS = "\t;|,"
Opener = Callable[[], TextIO]


def _bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if zipped else path.open("rb")


def _encoding(path: Path) -> str:
    with _bytes(path) as file:
        # ASCII fits every encoding, so the sample is the first stretch that holds anything else.
        while (sample := file.read(65_536)) and sample.isascii():
            pass
        if b"\0" not in sample[:4]:
            sample += file.readline(65_536)
    fitting = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    names = {name for match in fitting for name in match.could_be_from_charset}
    if not names:
        raise UnicodeError
    return "utf_8_sig" if "utf_8" in names else min(names)


def _read(stream: TextIO, size: int) -> str:
    """Whole lines, of about `size` characters in all."""
    text, rest = stream.read(size), stream.readline(_LONGEST_LINE)
    if len(rest) == _LONGEST_LINE:
        raise Refusal(f"it has a line of more than {_LONGEST_LINE:,} characters. Put one row on each line.")
    text += rest
    return text if text.endswith("\n") or not text else text + "\n"


def open_text(path: Path, options: ReadOptions) -> Grid:
    encoding = _encoding(path)

    def opener() -> TextIO:
        return io.TextIOWrapper(_bytes(path), encoding)

    with opener() as stream:
        head = _read(stream, 32_768)
        while head.count("\n") < 30 and len(head) < BLOCK_CHARACTERS and (more := _read(stream, len(head))):
            head += more
    if len(re.findall(r"[\x00-\x08\x0e-\x1a]", head[:4096])) > max(2, len(head[:4096]) / 20):
        raise UnicodeError
    if re.match(r'\s*(\[\s*\{\s*"|\{\s*\n|<[?!a-zA-Z][^\n]*>\s*<)', head):
        raise Refusal("it is a JSON, XML or HTML document. Save it as CSV, or as one JSON object a line.")
    if re.match(r'(\s*(//|#|```).*\n)*\s*\{\s*"', head):
        return _open_json_lines(opener)
    return _open_delimited(opener, head, options.expected)


def _records(text: str, separator: str, more: Callable[[], str] = str) -> Iterator[tuple[int, list[str] | None, str]]:
    """Each record's offset in lines, its cells (None for broken quoting) and its text.

    A quote that is never closed costs its own line only. A quoted cell that runs past the end of
    `text` is finished from `more`.
    """
    lines, at = io.StringIO(text).readlines(), 0
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)

    def feed() -> Iterator[str]:
        nonlocal at
        while at < len(lines) or (line := more()):
            if at == len(lines):
                lines.append(line)
            at += 1
            yield lines[at - 1]

    reader = parse(feed(), strict=True)
    while (start := at) < len(lines):
        cells: list[str] | None
        try:
            cells = next(reader)
        except csv.Error:
            at, reader = start + 1, parse(feed(), strict=True)
            cells = None if lines[start].count('"') % 2 else next(parse([lines[start]]))
        yield start, cells, "".join(lines[start:at])


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=0)


def _open_delimited(opener: Opener, head: str, expected: Sequence[str]) -> Grid:
    def split(separator: str) -> tuple[tuple[int, int], str, list[int], list[list[str]]]:
        records = list(islice(_records(head, separator), HEAD_ROWS))
        rows = [[cell.strip() for cell in cells or ()] for _, cells, _ in records]
        width = _usual_width(rows)
        # The right separator gives rows of one width, and leaves no other separator in their cells.
        cells = (cell for row in rows[:50] if len(row) == width > 1 for cell in row[:50])
        clean = sum(1 for cell in cells if not re.search(f"[{_SEPARATORS}]", cell) or is_number(cell))
        known = max((hits(row, expected) for row in rows[:50] if len(row) > 1), default=0)
        return (known, clean), separator, [start + raw.count("\n") for start, _, raw in records], rows

    try:
        splits = [split(separator) for separator in _SEPARATORS if separator in head] or [split(",")]
    except csv.Error:
        lengths = list(map(len, head.split("\n")))
        check_width(max(map(head.count, _SEPARATORS)) // len(lengths))
        raise too_long(lengths.index(max(lengths)) + 1) from None
    _, separator, ends, rows = max(splits, key=lambda found: found[0])
    at, header = find_header(rows, expected)
    named = max(i for i, name in enumerate(header, 1) if name)
    widths = (max(named, _usual_width(rows[at + 1 :])), len(header))
    check_width(widths[0])

    def blocks() -> Iterator[Block]:
        with opener() as stream:
            line = ends[at] + 1
            for _ in range(ends[at]):
                stream.readline()
            while text := _read(stream, BLOCK_CHARACTERS):
                if block := _parse_regular(text, separator, line, widths[0], named):
                    line += len(block.lines)
                else:
                    block, line = _parse_irregular(text, stream, separator, line, widths, named)
                yield block

    return Grid(header[:named], blocks, "." if separator == "," else None)


def _parse_regular(text: str, separator: str, line: int, width: int, named: int) -> Block | None:
    """Arrow's fast reading of a stretch in which each line is one whole row; otherwise None."""
    quoted = '"' in text
    if quoted and f'{separator} "' in text:
        return None
    data, names = text.encode(), list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.chunk(0) for column in table.combine_chunks().columns]
    if quoted and (len(table) != data.count(b"\n") or "\n" in (columns[-1][-1].as_py() or "")):
        return None
    if any(column.null_count < len(table) for column in columns[named:]):
        return None
    return Block(columns[:named], np.arange(line, line + len(table)))


def _parse_irregular(
    text: str, stream: TextIO, separator: str, line: int, widths: tuple[int, int], named: int
) -> tuple[Block, int]:
    """The same row by row, and the number of the next line."""
    rows: dict[int, Sequence[object]] = {}
    rejects: list[Reject] = []
    after = line
    try:
        for offset, cells, raw in _records(text, separator, partial(_read, stream, 0)):
            after = line + offset + raw.count("\n")
            if cells is None:
                rejects.append((line + offset, None, raw.strip(), "a quote is never closed"))
            elif len(cells) in widths and not "".join(cells[named:]).strip():
                rows[line + offset] = cells[:named]
            elif "".join(cells).strip(" \t\xa0\x1a"):
                reason = f"the row has {len(cells)} cells, and the header names {named}"
                rejects.append((line + offset, None, raw.strip(), reason))
    except csv.Error:
        raise too_long(after) from None
    return Block.from_rows(rows, named, rejects), after


def _open_json_lines(opener: Opener) -> Grid:
    def objects() -> Iterator[tuple[dict[int, dict[str, object]], list[Reject]]]:
        with opener() as stream:
            line = 0
            # Sparse objects take far more room as rows than as text.
            while text := _read(stream, BLOCK_CHARACTERS // 4):
                found: dict[int, dict[str, object]] = {}
                rejects: list[Reject] = []
                for raw in io.StringIO(text):
                    line += 1
                    try:
                        found[line] = {**from_json(raw)}
                    except (ValueError, TypeError):
                        if raw.strip() and not raw.startswith(("//", "#", "```")):
                            rejects.append((line, None, raw.strip(), "not a JSON object"))
                yield found, rejects

    keys: dict[str, object] = {}
    for found, _ in objects():  # a key may first appear on the last line
        for record in found.values():
            keys.update(record)
        check_width(len(keys))

    def blocks() -> Iterator[Block]:
        for found, rejects in objects():
            rows: dict[int, Sequence[object]] = {n: list(map(row.get, keys)) for n, row in found.items()}
            yield Block.from_rows(rows, len(keys), rejects)

    return Grid([key.strip() for key in keys], blocks)
