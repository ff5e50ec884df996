"""Tables as Python callers give them. A data frame becomes a Parquet file, and is then read as any file is."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skerry.addresses import redacted
from skerry.errors import Refusal
from skerry.frames import name_of
from skerry.sources.names import usable_name
from skerry.sources.readers.cells import MIXED, as_typed
from skerry.sources.readers.durations import DAY

POLARS_ONLY = ("Int128", "UInt128", "Object")  # Arrow has no such integers, and would be given each object's address


@contextmanager
def as_files(tables: Sequence[Any]) -> Iterator[list[Path]]:
    """An absolute path for each table, which lasts for this block."""
    with tempfile.TemporaryDirectory(prefix="skerry-") as folder:
        try:
            yield [_as_file(table, Path(folder)) for table in tables]
        except Refusal as refusal:  # the folder means nothing to the caller, and is about to go
            refusal.args = (str(refusal).replace(folder + os.sep, ""),)
            raise


def _as_file(table: Any, folder: Path) -> Path:
    if isinstance(table, str | os.PathLike):
        if not Path(table).exists():
            raise Refusal(
                f"There is no file {redacted(str(table))}. Check the name, and that you are in the right folder."
            )
        path = Path(table).absolute()
        if str(path).encode(errors="replace").decode() == str(path):
            return path
        link = Path(tempfile.mkdtemp(dir=folder)) / usable_name(path)  # Arrow and DuckDB open only paths in UTF-8
        link.symlink_to(path)
        return link
    # A name of its own, as a file with a known name and content is taken for one that was sent twice.
    path = folder / f"frame-{uuid4().hex[:8]}"
    pq.write_table(_as_arrow(table), path)
    return path


def _as_arrow(table: Any) -> pa.Table:
    names, columns = [], []
    for name, values in _columns(table):
        names.append(name_of(name))
        try:
            columns.append(_storable(values))
        except (pa.ArrowException, UnicodeError) as error:
            raise Refusal(f"Cannot read column {name!r} of the frame ({error}). Make it text, or drop it.") from None
    return pa.table(columns, names=names)


def _columns(table: Any) -> list[tuple[object, Any]]:
    """Each column's name and values, in the frame's own library."""
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(table)
        index = [(name, pd.Series(frame.index.get_level_values(j))) for j, name in enumerate(frame.index.names)]
        # An index with a name is often the id or the time. One with none only numbers the rows.
        named = [(name, values) for name, values in index if name is not None and name not in frame.columns]
        return [*named, *frame.items()]
    if hasattr(type(table), "get_columns"):  # Polars
        return [(values.name, values) for values in table.get_columns()]
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):  # Arrow and its like
        arrow = pa.table(table)
        return list(zip(arrow.column_names, arrow.columns, strict=True))
    raise Refusal(
        f"A table is a path, or a pandas, Polars or Arrow data frame; this is a {type(table).__name__}. Convert it."
    )


def _storable(values: Any) -> pa.Array | pa.ChunkedArray:
    """A column of any library, in a type that Parquet has."""
    if isinstance(values, pd.Series):
        cells = _from_pandas(values)
    elif isinstance(values, pa.ChunkedArray):
        cells = values
    elif str(values.dtype) in POLARS_ONLY:
        cells = _from_objects(values.to_list())
    else:
        cells = values.to_arrow()
    try:  # Arrow keeps no list of the types that it can write
        pq.write_table(pa.table({"trial": cells[:1]}), pa.BufferOutputStream())
    except pa.ArrowException:
        return _from_objects(cells.to_pylist())
    return cells


def _from_objects(values: list[object]) -> pa.Array:
    return _from_pandas(pd.Series(values, dtype=object))


def _from_pandas(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = _from_pandas(pd.Series(values.cat.categories))
        codes = values.cat.codes.to_numpy()
        return categories.take(pa.array(codes, mask=codes < 0))
    held = pd.api.types.infer_dtype(values)
    if held == "period":
        values = values.infer_objects()
    if held == "datetime":  # in several zones or none, which Arrow would not keep apart
        values = values.astype("string")
    if held == "interval":  # Arrow would not keep which end belongs to each
        values = values.astype("string")
    if isinstance(values.dtype, pd.PeriodDtype):  # Arrow would keep only each period's number
        values = values.dt.start_time
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _mixed(values)


def _mixed(values: pd.Series) -> pa.Array:
    """Values of several types, as a workbook has them. A float is read and spelled as in a column of floats."""
    numbers = pa.array(map(_as_float, values), pa.float64(), from_pandas=True)
    others = pa.array(values.astype("string").to_numpy(object, na_value=None), pa.string())
    text = pc.coalesce(as_typed(numbers), others)
    return pa.StructArray.from_arrays([numbers, text], fields=list(MIXED))


def _as_float(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value / DAY
    return float(value) if isinstance(value, float | np.floating) else None
