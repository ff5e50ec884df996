"""Text files, gzipped or not, as stretches of whole lines; and JSON Lines."""

import gzip
import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, cast

from charset_normalizer import from_bytes
from pydantic_core import from_json

from skerry.errors import Refusal
from skerry.sources.readers.contract import ReadOptions
from skerry.sources.readers.delimited import open_delimited
from skerry.sources.readers.grid import Block, Grid, Reject, add_names

BLOCK_CHARACTERS = 4_000_000  # large enough for Arrow's work to outweigh Python's
LONGEST_LINE = 8_000_000
SAMPLE_BYTES = 65_536
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DOCUMENT = r'\s*(\[\s*\{\s*"|\{\s*\n|<[?!a-zA-Z][^\n]*>\s*<)'
FIRST_OBJECT = r'(\s*(//|#|```).*\n)*\s*\{\s*"'


def open_text(path: Path, options: ReadOptions, *, is_gzip: bool) -> Grid:
    def as_bytes() -> IO[bytes]:
        return cast("IO[bytes]", gzip.open(path)) if is_gzip else path.open("rb")

    with as_bytes() as file:
        # ASCII fits every encoding, so the sample is the first stretch that holds anything else.
        sample = next((part for part in iter(partial(file.read, SAMPLE_BYTES), b"") if not part.isascii()), b"")
        sample += b"" if b"\0" in sample[:4] else file.readline(SAMPLE_BYTES)  # the rest of its last character
    # Shown one character's style only, it takes the first encoding that fits, and garbles no valid UTF-8.
    found = from_bytes(sample, steps=1, chunk_size=1, threshold=10, cp_isolation=ENCODINGS).best()
    if found is None:
        raise UnicodeError

    def stretches(size: int) -> Iterator[str]:
        with io.TextIOWrapper(as_bytes(), found.encoding) as stream:
            while text := stream.read(size):
                if len(rest := stream.readline(LONGEST_LINE)) == LONGEST_LINE:
                    raise Refusal(f"it has a line of more than {LONGEST_LINE:,} characters. Put one row on each line.")
                yield text.removeprefix("\ufeff") + (rest if (rest or text).endswith("\n") else rest + "\n")

    start = next(stretches(SAMPLE_BYTES), "")
    if start.count("\0") > len(start) / 4:  # as in UTF-16 with no byte-order mark
        raise UnicodeError
    if re.match(DOCUMENT, start):
        raise Refusal("it is a JSON, XML or HTML document. Save it as CSV, or as one JSON object a line.")
    if re.match(FIRST_OBJECT, start):
        return _open_json_lines(partial(stretches, BLOCK_CHARACTERS // 4))  # sparse objects take room as rows
    return open_delimited(stretches, BLOCK_CHARACTERS, options)


def _open_json_lines(stretches: Callable[[], Iterator[str]]) -> Grid:
    def objects() -> Iterator[tuple[dict[int, dict[str, object]], list[Reject]]]:
        line = 0
        for text in stretches():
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

    keys: dict[str, None] = {}
    for found, _ in objects():  # a key may first appear on the last line
        for record in found.values():
            if not record.keys() <= keys.keys():
                add_names(keys, record)

    def blocks() -> Iterator[Block]:
        for found, rejects in objects():
            rows: dict[int, Sequence[object]] = {n: list(map(row.get, keys)) for n, row in found.items()}
            yield Block.from_rows(rows, len(keys), rejects)

    return Grid([key.strip() for key in keys], blocks)
