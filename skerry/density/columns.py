"""What kind of value a column holds, and its values as numbers."""

from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from skerry.arrays import Floats
from skerry.density import cells, spellings
from skerry.errors import Refusal

Kind = Literal["number", "time", "text"]

MIN_RECURRENCES = 3  # a value that is seen less often would only be memorised, and gets no category of its own
NEARLY_ALL = 0.9  # of a column's cells; the rest are strays, which do not say what it is
FEW_VALUES = 20  # so few lose nothing by being categories, even if they are quantities
FEW_WORDS = 3  # among numbers or times, so few are remarks such as "unknown"; more suggest ids
MIN_CODE_WIDTH = 3  # ages and percentages all have two digits too

_NUMERIC = "biufm"  # NumPy's letters for booleans, integers, floats and durations
_EPOCH = pd.Timestamp("1970-01-01")


def kind_of(column: pd.Series, name: str) -> Kind:
    """What a training column holds. Numbers or times that cannot be read are refused, and not taken for text."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    column = cells.typed(column)
    if column.dtype.kind == "M":
        return "time"
    if column.dtype.kind in _NUMERIC:
        return "text" if declared and _recurs(column.dropna()) else "number"

    text = cells.as_text(column)
    filled = text.dropna()
    if filled.empty:
        return "text"
    if _nearly_all(filled, spellings.YEAR_FIRST) and cells.to_times(filled).notna().all():
        return "time"
    if declared and _recurs(filled):
        return "text"
    if _are_codes(filled, has_markers=len(filled) < column.count()):
        return "text"
    if _nearly_all(filled, f"{spellings.NUMBER}|{spellings.CLOCK}") and cells.to_numbers(filled).notna().all():
        return "number"

    if not declared and (fault := why_unread(column)):
        raise Refusal(
            f"Column {name!r} {fault}. Convert it with pd.to_numeric or pd.to_datetime(format=...), or drop it. "
            "If its values are labels, say so with .astype('category')."
        )
    return "text"


def why_unread(column: pd.Series) -> str | None:
    """For a column that would be taken for text, what shows that it was meant as times or numbers."""
    filled = cells.as_text(column).dropna()
    if example := _unread_time(filled):
        return f"looks like times, but {example!r} cannot be read as one without a guess"
    if example := _unread_number(filled):
        return f"looks like numbers, but has {example!r}"
    return None


def is_zoned(column: pd.Series) -> bool:
    """Whether a column of times has a zone or offsets."""
    return True in cells.zones(cells.typed(column))


def as_numbers(column: pd.Series, name: str, kind: Kind, zoned: bool | None = None) -> Floats:
    """A column as floats with NaN for gaps. Durations are days, times are days since 1970, and clocks are hours.

    `zoned` says whether the times had a zone in training. With None, any time without one is taken for UTC.
    """
    column = cells.typed(column)
    if kind == "time":
        column = as_times(column, name, zoned) - _EPOCH
    elif column.dtype.kind not in _NUMERIC:
        column = _read(column, name, kind)
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def as_times(column: pd.Series, name: str, zoned: bool | None) -> pd.Series:
    """Times in UTC, without their zone."""
    times = pd.to_datetime(column, utc=True) if column.dtype.kind == "M" else _read(column, name, "time")
    if zoned is not None:
        _check_zones(cells.zones(column), name, zoned)
    return times.dt.tz_localize(None)


def _read(column: pd.Series, name: str, kind: Kind) -> pd.Series:
    text = cells.as_text(column)
    values = cells.to_times(text) if kind == "time" else cells.to_numbers(text)
    unread = text.notna() & values.isna()
    if unread.any():
        raise Refusal(
            f"Column {name!r} held {kind}s in training, but now has {column[unread].iloc[0]!r}. "
            f"Convert it to {kind}s, and leave a cell empty where there is none."
        )
    return values


def _check_zones(found: set[bool], name: str, zoned: bool) -> None:
    """A clock's reading and an instant differ by an offset that only the caller knows."""
    if found == {True, False}:
        raise Refusal(f"Column {name!r} mixes times with and without a time zone. Give all of them one, or none.")
    if zoned and False in found:
        raise Refusal(
            f"Column {name!r} had a time zone in training, and has none now. "
            "Say which zone its times are in, with .dt.tz_localize(ZONE)."
        )
    if not zoned and True in found:
        raise Refusal(
            f"Column {name!r} had no time zone in training, and has one now. "
            "Put it on the training rows' clock, with .dt.tz_convert(ZONE).dt.tz_localize(None)."
        )


def _are_codes(filled: pd.Series, *, has_markers: bool) -> bool:
    """Whether digits name things, as postcodes do, and do not measure them."""
    if not filled.str.fullmatch(spellings.DIGITS).all():
        return False
    if filled.str.fullmatch(spellings.CODE).any():
        return True
    if not _recurs(filled):
        return False
    if not has_markers:  # so someone chose to hold them as text
        return True
    widths = filled.str.len()
    return bool(filled.nunique() <= FEW_VALUES or widths.min() == widths.max() >= MIN_CODE_WIDTH)


def _unread_time(filled: pd.Series) -> str | None:
    """Full dates count even if they recur: as categories, they would say nothing of any later day."""
    dated = filled.str.fullmatch(spellings.DATE)
    if not _recurs(filled):
        dated |= filled.str.fullmatch(f"{spellings.YEAR_FIRST}|{spellings.PERHAPS_DATE}")
    if not _prevails(filled, dated):
        return None
    faults = chain(filled[~dated], filled[cells.to_times(filled).isna()])
    return next(faults, None)


def _unread_number(filled: pd.Series) -> str | None:
    numeric = filled.str.fullmatch(f"{spellings.NUMBER}|{spellings.QUANTITY}")
    if not _prevails(filled, numeric) or _recurs(filled[numeric]):
        return None
    if filled.str.fullmatch(spellings.CODE).any():
        return None
    faults = chain(filled[~numeric], filled[cells.to_numbers(filled).isna()])
    return next(faults, None)


def _prevails(filled: pd.Series, fits: pd.Series) -> bool:
    """Whether the cells that do not fit are strays, or a few remarks among many values."""
    if fits.mean() >= NEARLY_ALL:
        return True
    return bool(filled[~fits].nunique() <= FEW_WORDS and filled[fits].nunique() > FEW_VALUES)


def _nearly_all(filled: pd.Series, pattern: str) -> bool:
    return bool(filled.str.fullmatch(pattern).mean() >= NEARLY_ALL)


def _recurs(filled: pd.Series) -> bool:
    """Whether nearly every cell would get a category."""
    counts = filled.value_counts()
    return bool(counts[counts >= MIN_RECURRENCES].sum() >= NEARLY_ALL * len(filled))
