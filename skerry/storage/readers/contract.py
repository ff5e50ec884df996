"""What callers give the readers and get back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

MAX_COLUMNS = 5_000
MAX_CELL_LENGTH = 100_000

Mark = Literal[".", ","]
REJECTS = pa.schema({"line": pa.int64(), "column_name": pa.string(), "value": pa.string(), "reason": pa.string()})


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


class Column(BaseModel, frozen=True):
    """How to read one column. Saved and handed back, it reads later files as the first was read."""

    name: str
    kind: Literal["number", "text", "boolean", "time"]
    verbatim: bool = False
    """Only an empty cell is missing, so that NA is Namibia."""
    decimal: Mark | None = None
    unit: str | None = None
    """What is typed beside each number ("$", "kg"), "" for nothing, or "h:m" for times of day."""
    date_format: str | None = None
    """One of "dmy", "mdy", "ymd" and "numeric", or a strptime format."""
    parts: tuple[str, ...] = ()
    """The file's columns, where several make one time."""

    @property
    def sources(self) -> tuple[str, ...]:
        return self.parts or (self.name,)


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file: each is either in `table` or, once, in `rejects`."""

    table: pa.Table
    lines: NDArray[np.int64]
    rejects: pa.Table
