"""Point out columns that were read correctly but probably do not mean what they say."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from skerry.sources.readers.cells import spell
from skerry.storage.schema import fold

_FEWEST = 20
Doubles = NDArray[np.float64]


def hints(table: pa.Table, targets: Sequence[str]) -> list[str]:
    """Sentences on likely sentinels, row ids and copies of a target, from a sample of typed rows."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    doubles = {name: cells.to_numpy() for name, cells in columns.items() if cells.type == pa.float64()}
    sentinels: dict[float, list[str]] = {}
    for name, values in doubles.items():
        if (sentinel := _sentinel(values[~np.isnan(values)])) is not None:
            sentinels.setdefault(sentinel, []).append(repr(name))
    found = [
        f"{spell(value)} stands far from the other values of {', '.join(names[:3])}"
        + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        + f". If it means 'no value', pass --missing={spell(value)}."
        for value, names in sentinels.items()
    ]
    for name, cells in columns.items():
        if name in targets or len(cells) < _FEWEST:
            continue
        copied = (t for t in targets if {t, name} <= doubles.keys() and _is_copy(doubles[name], doubles[t]))
        if target := next(copied, None):
            found.append(
                f"{name!r} is nearly a copy of the target {target!r}. Unless it is known before the target "
                "is, leave it out with --ignore."
            )
        elif _is_id(name, cells):
            found.append(f"{name!r} looks like a row id. Name it with --id, or leave it out with --ignore.")
    return found


def _sentinel(values: Doubles) -> float | None:
    """A repeated round extreme that lies well outside the rest, such as -200 or 9999."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 6:
        return None
    for end, neighbour, rest in ((0, 1, distinct[1:]), (-1, -2, distinct[:-1])):
        value = float(distinct[end])
        if counts[end] >= 3 and re.fullmatch(r"-1|-?9{2,}(\.9+)?|-[1-9]0{2,}|-?(7{3,}|8{3,})", spell(value)):
            lone_negative = value < 0 <= rest[0]
            if lone_negative or abs(value - distinct[neighbour]) > np.ptp(rest) / 2:
                return value
    return None


def _is_id(name: str, cells: pa.ChunkedArray) -> bool:
    if cells.type not in (pa.string(), pa.float64()) or len(cells.drop_null().unique()) < len(cells):
        return False
    if cells.type == pa.string():
        return True
    values = cells.to_numpy()
    counter = np.ptp(values) < 1.5 * len(values) or fold(name).endswith(("id", "index"))
    return bool(counter and (values == values.round()).all())


def _is_copy(values: Doubles, target: Doubles) -> bool:
    both = ~np.isnan(values + target)
    if both.sum() < _FEWEST or not np.ptp(values[both]) or not np.ptp(target[both]):
        return False
    return bool(abs(np.corrcoef(values[both], target[both])[0, 1]) > 0.999)
