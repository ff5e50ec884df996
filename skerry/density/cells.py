"""Reads numbers and times from columns that pandas holds as text or as objects."""

import pandas as pd
from pandas.api.types import infer_dtype

from skerry.density import spellings

# What pandas calls objects that turn into floats as they are. Decimals and categoricals go by way of text.
_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "boolean", "empty")


def typed(column: pd.Series) -> pd.Series:
    """The column in a type of numbers, durations or times, if its cells are such already. A Period is its start."""
    if column.dtype.kind != "O":  # the usual case, which has to be quick
        return column
    if isinstance(column.dtype, pd.CategoricalDtype) and infer_dtype(column.cat.categories) != "string":
        column = column.astype(object)
    if column.dtype == object:
        if infer_dtype(column) in _NUMERIC_OBJECTS:
            return column.where(column.notna()).astype("float64")
        column = column.infer_objects()
    return column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column


def as_text(column: pd.Series) -> pd.Series:
    """Cells in lower case and without outer spaces. Each marker for empty is a gap."""
    text = column.astype("str").str.strip().str.lower()
    return text.mask(text.isin(["", *spellings.MISSING]))


def to_numbers(text: pd.Series) -> pd.Series:
    """NaN where a cell is no number. A column of times of day gives hours."""
    filled = text.dropna()
    if len(filled) and filled.str.fullmatch(spellings.CLOCK).all():
        with_seconds = text.mask(text.str.count(":") == 1, text + ":00")
        return pd.to_timedelta(with_seconds) / pd.Timedelta(hours=1)
    text = text.replace({"true": "1", "false": "0"})
    return text.where(text.str.fullmatch(spellings.NUMBER)).astype("float64")


def to_times(text: pd.Series) -> pd.Series:
    """Times in UTC, and NaT where a cell is not ISO 8601."""
    text = text.where(text.str.match(r"\d"))  # pandas would read "now" and "today" from the clock
    text = text.str.replace(r" ?(?:utc|gmt)$", "z", regex=True)
    return pd.to_datetime(text.str.upper(), utc=True, format="ISO8601", errors="coerce")


def zones(column: pd.Series) -> set[bool]:
    """Holds True if any time has a zone or an offset, and False if any has none."""
    if column.dtype.kind == "M":
        first = column.dropna().head(1)  # the type gives all of them one zone
        return {getattr(time, "tzinfo", None) is not None for time in first}
    return set(as_text(column).dropna().str.fullmatch(spellings.ZONED).unique().tolist())
