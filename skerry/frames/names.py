"""Matches a table's columns to those of training, by the text of their labels."""

from collections.abc import Sequence

import pandas as pd

from skerry.errors import Refusal, did_you_mean


def name_of(label: object) -> str:
    """A label of any kind as text. The levels of a MultiIndex are joined by spaces."""
    return " ".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def names_of(table: pd.DataFrame, known: Sequence[str] | None) -> list[str]:
    """Each column's name. A model of format 1 knows a tuple among text labels by its str()."""
    saved = set(known or ())
    return [str(label) if str(label) in saved else name_of(label) for label in table.columns]


def numbered(count: int, prefix: str = "") -> list[str]:
    """Names for columns that have none. With no prefix, they are those that pandas gives."""
    return [f"{prefix}{j}" for j in range(count)]


def are_placeholders(found: Sequence[str], names: Sequence[str]) -> bool:
    """Whether these are the 0, 1, 2 that pandas puts on an array, and training knew none of them as a name."""
    return list(found) == numbered(len(found)) and set(found).isdisjoint(names)


def select(table: pd.DataFrame, names: Sequence[str], what: str) -> pd.DataFrame:
    for name in names:
        if name not in table.columns:
            raise Refusal(
                f"{what} has no column {name!r}, which was there in fitting. {did_you_mean(name, table.columns)} "
                "Rename the columns, or pass an array to match them by position."
            )
    return table[list(names)]
