"""What callers give the readers and get back."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skerry.storage.schema import Mark

MAX_COLUMNS = 5_000
MAX_CELL_LENGTH = 100_000
MANY_BROKEN = 100_000  # rows: a file with so many, and more broken than sound so far, is read no further
MOST_BROKEN = 1_000_000  # whatever their share, as they are held in memory


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say for itself."""

    missing: tuple[str, ...] = ()
    """More spellings of an empty cell. A number matches however it is written."""
    date_format: str | None = None
    """A strptime format that settles ambiguous dates."""
    decimal: Mark | None = None
    """The decimal mark that settles ambiguous numbers."""
    table: str | None = None
    """The sheet of a workbook, or the table of a DuckDB file."""
    expected: tuple[str, ...] = ()
    """Names known to be in the header, which help to find it."""
    header_row: int | None = None
    """The line that holds the names."""


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file: each is either in `table` or, once, in `rejects`."""

    table: pa.Table
    lines: NDArray[np.int64]
    rejects: pa.Table
    broken: pa.Table
    """The cells that could be read of those rejects that have any, with their `line`."""
