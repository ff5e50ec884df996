"""Cells and rows as hashes, so that columns of every kind are compared in one way."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skerry.arrays import Floats
from skerry.conformal.rows import Rows
from skerry.density.columns import as_numbers, kind_of
from skerry.frames import factorize

Cells = NDArray[np.uint32]
"""(F, n): a hash of each cell. 32 bits halve the memory, and do, as rows must agree in many cells."""
Keys = NDArray[np.uint64]
"""(n,): a hash of several cells of each row."""

MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: odd, so multiplying by it loses nothing


def cells_of(rows: Rows) -> Cells:
    """The features, and then the segment and the entity where the rows have them."""
    columns = [column for _, column in rows.table.items()]
    columns += [pd.Series(part) for part in (rows.segments, rows.entities) if part is not None]
    cells = np.empty((len(columns), len(rows)), np.uint32)
    for j, column in enumerate(columns):
        cells[j] = _hashed_column(column)
    return cells


def label_keys(y: Floats) -> Keys:
    return extended(np.zeros(len(y), np.uint64), map(_hashed_numbers, y.T))


def extended(keys: Keys, columns: Iterable[Cells | Keys]) -> Keys:
    """Keys that are equal where these are, and these columns too."""
    keys = keys.copy()
    for column in columns:
        keys += column
        keys *= MIXER
    return keys


def _hashed_column(column: pd.Series) -> Keys:
    kind = kind_of(column, str(column.name))
    if kind != "text":
        return _hashed_numbers(as_numbers(column, str(column.name), kind))
    codes, names = factorize(column)
    hashes: Keys = pd.util.hash_array(np.array(names, object), categorize=False)
    return hashes[codes]


def _hashed_numbers(numbers: Floats) -> Keys:
    """NaN and zero each have several bit patterns, which must hash alike."""
    plain = np.where(np.isnan(numbers), np.nan, numbers + 0.0)
    hashes: Keys = pd.util.hash_array(plain)
    return hashes
