"""What kind of value a column holds, and its values as numbers."""

from typing import Literal

import numpy as np
import pandas as pd

from skerry.arrays import Floats
from skerry.errors import Refusal

Kind = Literal["number", "time", "text"]


def kind_of(column: pd.Series) -> Kind:
    found = pd.api.types.infer_dtype(column, skipna=True)
    if found in ("datetime64", "datetime", "date"):
        return "time"
    numeric = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "timedelta64", "empty")
    return "number" if found in numeric else "text"


def as_numbers(column: pd.Series, name: str, kind: Kind) -> Floats:
    """A column as floats with NaN for gaps; times are days since 1970."""
    try:
        if kind == "time":
            column = pd.to_datetime(column, utc=True, format="ISO8601").dt.tz_localize(None)
            column = column - pd.Timestamp("1970-01-01")
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(days=1)
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    except (ValueError, TypeError) as error:
        raise Refusal(
            f"Column {name!r} held {kind}s in training, but not now ({str(error).splitlines()[0]}). "
            f"Convert it to {kind}s."
        ) from None
