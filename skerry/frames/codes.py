"""Turns groups, segments and text into codes."""

import unicodedata
import zlib
from typing import Any

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints
from skerry.frames.rows import check_rows
from skerry.frames.tables import as_frame


def as_codes(values: Any, n: int, what: str) -> tuple[Ints, tuple[str, ...]]:
    """Each row's position among the distinct values, and their names. Several columns combine."""
    table = as_frame(values)
    table = pd.DataFrame(values if isinstance(values, pd.Series) else np.asarray(values)) if table is None else table
    check_rows(n, len(table), what)
    columns = [factorize(column) for _, column in table.items()]
    codes, names = columns[0]
    for more, others in columns[1:]:
        codes, pairs = pd.factorize(codes * len(others) + more)
        names = [f"{names[pair // len(others)]}|{others[pair % len(others)]}" for pair in pairs]
    distinct, merged = np.unique(np.array(names, dtype=object), return_inverse=True)
    return merged[codes], tuple(distinct)


def as_entities(groups: Any, n: int) -> Ints | None:
    """Each row's entity, from what scikit-learn calls its group."""
    return None if groups is None else as_codes(groups, n, "groups")[0]


def as_segments(segments: Any, n: int) -> pd.Series | None:
    """Each row's segment, by the name that calibration knows it by."""
    if segments is None:
        return None
    codes, names = as_codes(segments, n, "segments")
    return pd.Series(np.array(names, object)[codes])


def factorize(column: pd.Series) -> tuple[Ints, list[str]]:
    """Codes, and each code's text without regard to case, outer spaces, or 7 against 7.0. A gap is ''."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, [category(value) for value in values]


def category(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return "" if pd.isna(value) else unicodedata.normalize("NFKC", str(value)).strip().casefold()


def text_numbers(column: pd.Series) -> Floats:
    """A number for each category that is the same in every table, and NaN for a gap."""
    codes, names = factorize(column)
    return np.array([zlib.crc32(name.encode(errors="replace")) if name else np.nan for name in names], float)[codes]
