"""Rows are matched by position. These checks refuse arguments whose rows plainly do not match."""

from itertools import combinations
from typing import Any

import pandas as pd

from skerry.errors import Refusal


def check_rows(n: int, found: int, what: str) -> None:
    if found != n:
        raise Refusal(f"There are {n} rows, but {what} has {found}. They are matched by position.")


def check_order(**arguments: Any) -> None:
    """Refuses two pandas arguments that have the same index in different orders.

    They are not aligned, as either may be meant: a Series made from an array gets the index 0, 1, 2
    whatever the order of its rows.
    """
    indexes = {what: index for what, data in arguments.items() if (index := index_of(data)) is not None}
    for first, second in combinations(indexes, 2):
        if _is_reordered(indexes[first], indexes[second]):
            raise Refusal(
                f"{second} has the index of {first} in another order, and rows are matched by position. "
                f"Pass {second}.loc[{first}.index] to match by an index without repeats, "
                f"or {second}.to_numpy() if the positions are right."
            )


def index_of(*arguments: Any) -> pd.Index | None:
    """The index of the first argument that has one."""
    indexed = (data.index for data in arguments if isinstance(data, pd.Series | pd.DataFrame))
    return next(indexed, None)


def _is_reordered(one: pd.Index, other: pd.Index) -> bool:
    if len(one) != len(other) or one.nlevels != other.nlevels or one.equals(other):
        return False
    if one.astype(object).equals(other.astype(object)):  # the same order, in another type or time zone
        return False
    return bool(one.isin(other).all() and other.isin(one).all())
