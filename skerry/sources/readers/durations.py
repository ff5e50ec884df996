"""Stored lengths of time, which are read as numbers of days."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DAY = timedelta(days=1)  # the unit that the estimators give a duration too
HOURS_A_DAY = 24
DAYS_A_MONTH = 30  # as DuckDB counts a month of an INTERVAL

# An SQL INTERVAL is months, days and a rest. These are its bytes in Arrow and in Parquet.
IN_ARROW = np.dtype([("months", "<i4"), ("days", "<i4"), ("rest", "<m8[ns]")])
IN_PARQUET = np.dtype([("months", "<u4"), ("days", "<u4"), ("rest", "<u4")])


def to_days(cells: pa.Array) -> pa.Array:
    ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
    ticks_a_day = np.timedelta64(DAY) / np.timedelta64(1, cells.type.unit)
    return pc.divide(ticks, ticks_a_day)


def from_intervals(cells: pa.Array) -> pa.Array:
    """SQL's INTERVALs as durations."""
    layout = IN_ARROW if pa.types.is_interval(cells.type) else IN_PARQUET
    parts = np.frombuffer(cells.buffers()[1], layout, len(cells), cells.offset * layout.itemsize)
    days = parts["months"].astype(np.int64) * DAYS_A_MONTH + parts["days"]
    rest = parts["rest"] if layout == IN_ARROW else parts["rest"].astype("m8[ms]")
    lengths = days.astype("m8[D]") + rest.astype("m8[us]")
    return pa.array(lengths, mask=cells.is_null().to_numpy(zero_copy_only=False))
