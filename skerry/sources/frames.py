"""Tables as Python callers give them. A data frame becomes a Parquet file, and is then read as any file is."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skerry.errors import Refusal
from skerry.frames import name_of


@contextmanager
def as_files(tables: Sequence[Any]) -> Iterator[list[Path]]:
    """An absolute path for each table, which lasts for this block."""
    with tempfile.TemporaryDirectory(prefix="skerry-") as folder:
        yield [_as_file(table, Path(folder)) for table in tables]


def _as_file(table: Any, folder: Path) -> Path:
    if isinstance(table, str | PathLike):
        if not Path(table).exists():
            raise Refusal(f"There is no file {table}. Check the name, and that you are in the right folder.")
        return Path(table).absolute()
    # A name of its own, as a file with a known name and content is taken for one that was sent twice.
    path = folder / f"frame-{uuid4().hex[:8]}"
    pq.write_table(_as_arrow(table), path)
    return path


def _as_arrow(table: Any) -> pa.Table:
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(table)
        index = [(name, frame.index.get_level_values(j)) for j, name in enumerate(frame.index.names)]
        # An index with a name is often the id or the time. One with none only numbers the rows.
        named = [(name, values) for name, values in index if name is not None and name not in frame.columns]
        names, columns = zip(*named, *frame.items(), strict=True) if named or frame.shape[1] else ((), ())
        return pa.table([_column(pd.Series(values)) for values in columns], names=[name_of(name) for name in names])
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):  # Arrow, Polars and their like
        return pa.table(table)
    raise Refusal(
        f"A table is a path, or a pandas, Polars or Arrow data frame; this is a {type(table).__name__}. Convert it."
    )


def _column(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(values.cat.categories, pd.PeriodIndex):
        values = values.astype(values.cat.categories.dtype)
    if pd.api.types.infer_dtype(values) == "period":
        values = values.infer_objects()
    if pd.api.types.infer_dtype(values) == "datetime":  # in several zones or none, which Arrow would not keep apart
        values = values.astype("string")
    if isinstance(values.dtype, pd.PeriodDtype):  # Arrow would keep only each period's number
        values = values.dt.start_time
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, which as text are read like a CSV's cells
        return pa.array(values.astype("string"))
