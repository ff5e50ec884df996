"""Takes X and y as tables. Labelled columns go by name, and an array's by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from skerry.arrays import Floats
from skerry.choices import MAX_TARGETS
from skerry.errors import Refusal
from skerry.frames.names import are_placeholders, names_of, numbered, select
from skerry.frames.rows import check_rows

MOST_SPARSE_CELLS = 250_000_000  # 2 GB once they are dense


def as_table(X: Any, names: Sequence[str] | None = None, by_name: bool = True) -> tuple[pd.DataFrame, bool]:
    """X as a frame with text column names, and whether it came with names of its own.

    Given `names`, those columns are taken: by name where both sides have names, and otherwise by position.
    """
    if issparse(X):
        if np.prod(X.shape, dtype=float) > MOST_SPARSE_CELLS:
            raise Refusal(
                f"X is sparse, and the networks would need all {X.shape[0]:,} × {X.shape[-1]:,} cells; the limit is "
                f"{MOST_SPARSE_CELLS:,}. Pass categories as text and not one-hot, or fewer rows at a time."
            )
        X = X.toarray()
    if isinstance(X, dict) and X and not any(map(pd.api.types.is_list_like, X.values())):
        X = [X]  # one row
    table = as_frame(X)
    named = table is not None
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
    found = names_of(table, names) if named else numbered(table.shape[1], "x")
    table = table.set_axis(found, axis=1)
    for name in table.columns[table.columns.duplicated()]:
        raise Refusal(f"X has two columns called {name!r}. Rename or drop one.")
    if names is None:
        return table, named
    if named and by_name and not are_placeholders(found, names):
        return select(table, names, "X"), named
    if table.shape[1] != len(names):
        raise Refusal(
            f"X has {table.shape[1]} features, but DisjointRegressor is expecting {len(names)} features as input."
        )
    return table.set_axis(list(names), axis=1), named


def as_labels(
    y: Any, names: Sequence[str] | None = None, what: str = "y", infinity: float = np.nan
) -> tuple[Floats, tuple[str, ...]]:
    """y as (n, T) floats with NaN for a gap and by default for an `infinity`, and the targets' names.

    Given `names`, those columns are taken: by name where both sides have names, and otherwise by position.
    """
    if y is None:
        raise Refusal("fit requires y to be passed, but the target y is None.")
    table = _label_frame(y)
    named = table is not None
    if table is None:
        array = np.asarray(y)
        if array.ndim not in (1, 2):
            raise Refusal(f"{what} must have one column or several, but its shape is {array.shape}.")
        table = pd.DataFrame(array)
    found = _own_names(table, names) if named else _array_names(table.shape[1])
    if len(set(found)) < len(found) or not 0 < len(found) <= MAX_TARGETS:
        raise Refusal(f"{what} needs 1 to {MAX_TARGETS} columns with different names; it has {found[:12]}.")
    table = table.set_axis(found, axis=1)
    if names is not None and named and _goes_by_name(found, names):
        table = select(table, names, what)
    if names is not None and table.shape[1] != len(names):
        raise Refusal(f"{what} has {table.shape[1]} columns, but there are {len(names)} targets.")
    labels = _as_floats(table, what)
    return np.where(np.isinf(labels), np.sign(labels) * infinity, labels), tuple(names or found)


def as_weights(given: Any, n: int) -> Floats | None:
    """(n,): one finite weight from 0 up for each row, or None."""
    if given is None:
        return None
    weights = as_labels(given, ["weight"], "sample_weight")[0][:, 0]
    check_rows(n, len(weights), "sample_weight")
    for row in np.flatnonzero(~(weights >= 0)):
        raise Refusal(f"Every sample_weight must be a finite number from 0 up; row {row} is not. Mend or drop it.")
    return weights


def target_names(y: Any, *beside: Any) -> tuple[str, ...] | None:
    """Where y is an array of several targets, the names that a table beside it gives them. Otherwise None."""
    if _label_frame(y) is not None:
        return None
    for table in map(as_frame, beside):
        if table is not None and table.shape[1] > 1:
            return tuple(_own_names(table))
    return None


def as_frame(data: Any) -> pd.DataFrame | None:
    """A table with labelled columns as a pandas frame, and None for anything else."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):  # Arrow, Polars and their like
        return pa.table(data).to_pandas(date_as_object=False)
    if isinstance(data, dict) or (isinstance(data, list) and data and isinstance(data[0], dict)):
        return pd.DataFrame(data)
    return None


def _label_frame(y: Any) -> pd.DataFrame | None:
    return y.to_frame() if isinstance(y, pd.Series) else as_frame(y)


def _own_names(table: pd.DataFrame, known: Sequence[str] | None = None) -> list[str]:
    """A lone target is called y unless its label is text, as a Series cut from an array is often called 0."""
    if table.shape[1] == 1 and not isinstance(table.columns[0], str):
        return ["y"]
    return names_of(table, known)


def _array_names(count: int) -> list[str]:
    return ["y"] if count == 1 else numbered(count, "y")


def _goes_by_name(found: Sequence[str], names: Sequence[str]) -> bool:
    """Labels go by name, unless the two sides share none and one side's say nothing."""
    if not set(found).isdisjoint(names):
        return True
    if len(found) == 1:  # nothing to swap, and predictions are seldom named as their target is
        return False
    unnamed = list(names) in (_array_names(len(names)), numbered(len(names)))
    return not unnamed and not are_placeholders(found, names)


def _as_floats(table: pd.DataFrame, what: str) -> Floats:
    if any(dtype.kind in "cMm" for dtype in table.dtypes):
        raise Refusal(f"Complex data not supported, nor dates as targets. Convert {what} to real numbers.")
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "biuf":
            try:
                table[name] = table[name].astype("Float64")
            except (ValueError, TypeError) as error:
                raise Refusal(
                    f"Targets must be numbers, and column {name!r} of {what} is not ({error}). "
                    "Convert the text, or choose another target."
                ) from None
    return np.asarray(table.astype(np.float64))
