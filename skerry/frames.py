"""Takes X, y, groups and segments in whatever form the caller holds them."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from skerry.arrays import Floats, Ints
from skerry.choices import MAX_TARGETS
from skerry.errors import Refusal, did_you_mean


def as_table(X: Any, names: Sequence[str] | None = None, by_name: bool = True) -> tuple[pd.DataFrame, bool]:
    """X as a frame with text column names, and whether it came with names of its own.

    Given `names`, those columns are taken: by name where both sides have names, and otherwise by position.
    """
    if issparse(X):
        raise Refusal("X is sparse, and sparse input is not supported. Pass X.toarray().")
    table = _frame(X)
    if table is None:
        array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if array.shape == (0,) and names is not None:
            array = array.reshape(0, len(names))
        if array.ndim != 2:
            raise Refusal(
                f"X must have rows and columns, but its shape is {array.shape}. Reshape your data: "
                "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
            )
        table = pd.DataFrame(array, copy=False).infer_objects()
    if any(dtype.kind == "c" for dtype in table.dtypes):
        raise Refusal("Complex data not supported. Pass the real and imaginary parts as two columns.")
    named = any(isinstance(name, str) for name in table.columns)
    table = table.set_axis([str(c) if named else f"x{j}" for j, c in enumerate(table.columns)], axis=1)
    for name in table.columns[table.columns.duplicated()]:
        raise Refusal(f"X has two columns called {name!r}. Rename or drop one.")
    if names is None:
        return table, named
    if named and by_name:
        return _select(table, names, "X"), named
    if table.shape[1] != len(names):
        raise Refusal(
            f"X has {table.shape[1]} features, but DisjointRegressor is expecting {len(names)} features as input."
        )
    return table.set_axis(list(names), axis=1), named


def as_labels(y: Any, names: Sequence[str] | None = None) -> tuple[Floats, tuple[str, ...]]:
    """y as (n, T) floats with NaN for a gap or an infinity, and the targets' names.

    Given `names`, a table that has any of them is matched by name, so its columns may be in any order.
    """
    if y is None:
        raise Refusal("fit requires y to be passed, but the target y is None.")
    table = y.to_frame() if isinstance(y, pd.Series) else _frame(y)
    if table is None:
        if np.asarray(y).ndim not in (1, 2):
            raise Refusal(f"y must have one column or several, but its shape is {np.asarray(y).shape}.")
        table = pd.DataFrame(np.asarray(y))
    found = [c if isinstance(c, str) else "y" if table.shape[1] == 1 else f"y{j}" for j, c in enumerate(table.columns)]
    table = table.set_axis(found, axis=1)
    if len(set(found)) < len(found) or not 0 < len(found) <= MAX_TARGETS:
        raise Refusal(f"y needs 1 to {MAX_TARGETS} columns with different names; it has {found[:12]}.")
    if names is not None and set(names) & set(found):
        table = _select(table, names, "y")
    if names is not None and table.shape[1] != len(names):
        raise Refusal(f"y has {table.shape[1]} columns, but there are {len(names)} targets.")
    if any(dtype.kind in "cMm" for dtype in table.dtypes):
        raise Refusal("Complex data not supported, nor dates as targets. Convert y to real numbers.")
    try:
        labels = table.astype("Float64" if (table.dtypes == "O").any() else np.float64).to_numpy(
            np.float64, na_value=np.nan
        )
    except (ValueError, TypeError) as error:
        raise Refusal(f"Targets must be numbers ({error}). Convert the text, or choose another target.") from None
    return np.where(np.isfinite(labels), labels, np.nan), tuple(names or found)


def as_codes(values: Any, n: int, what: str) -> tuple[Ints, tuple[str, ...]]:
    """Each row's position among the distinct values, and their names. Several columns combine."""
    table = _frame(values)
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


def check_rows(n: int, found: int, what: str) -> None:
    if found != n:
        raise Refusal(f"There are {n} rows, but {what} has {found}. They are matched by position.")


def _frame(data: Any) -> pd.DataFrame | None:
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):  # Arrow, Polars and their like
        return pa.table(data).to_pandas(date_as_object=False)
    if isinstance(data, dict) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        return pd.DataFrame(data)
    return None


def _select(table: pd.DataFrame, names: Sequence[str], what: str) -> pd.DataFrame:
    for name in names:
        if name not in table.columns:
            raise Refusal(
                f"{what} has no column {name!r}, which it had in training. {did_you_mean(name, table.columns)}"
            )
    return table[list(names)]
