"""Many series' values, laid end to end so that any window can be cut out of them at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.errors import Refusal
from skerry.series.framing import Framing

MOST_CELLS = 500_000_000  # 4 GB


@dataclass(frozen=True)
class Panel:
    """Each series runs from its first row to its last, with NaN for a gap."""

    first: Ints  # (series,), positions
    length: Ints
    values: Floats  # (columns, all steps + 1); the last is a gap
    repeated: Ints  # those of the rows that it was made of that share their step

    @classmethod
    def of(cls, series: Ints, positions: Ints, values: Floats, count: int) -> Self:
        """From (columns, n) values of `count` series. Rows that share a step are averaged."""
        first, last = extents(series, positions, count)
        length = (last + 1 - first).clip(0)
        if (size := int(length.sum()) + 1) * len(values) > MOST_CELLS:
            raise Refusal(
                f"With their gaps, these series have {size * len(values):,} cells, and the limit is {MOST_CELLS:,}. "
                "Leave out the oldest rows or, in a workspace, send them in several files."
            )
        place = (length.cumsum() - length - first)[series] + positions
        laid = np.full((len(values), size), np.nan)
        laid[:, place] = values
        if len(shared := np.flatnonzero(np.bincount(place)[place] > 1)):
            places, which = np.unique(place[shared], return_inverse=True)
            for column, own in zip(laid, values[:, shared], strict=True):
                with np.errstate(invalid="ignore"):
                    column[places] = np.bincount(which, np.nan_to_num(own)) / np.bincount(which, ~np.isnan(own))
        return cls(first, length, laid, shared)

    def cut(self, column: int, series: Ints, start: Ints, steps: int) -> Floats:
        """(n, steps)"""
        begins = (self.length.cumsum() - self.length)[series, None]
        place = begins + (start - self.first[series])[:, None] + np.arange(steps)
        place[(place < begins) | (place >= begins + self.length[series, None])] = -1
        return np.asarray(self.values[column].take(place))

    def windows(self, framing: Framing, series: Ints, origins: Ints) -> list[Floats]:
        """All that forecasts see. Only a known column reaches its origin."""
        return [self.cut(j, series, origins - back, back + ahead) for j, (back, ahead) in enumerate(framing.spans)]

    def labels(self, framing: Framing, series: Ints, origins: Ints) -> Floats:
        return np.hstack([self.cut(j, series, origins, framing.horizon) for j in range(len(framing.targets))])


def extents(series: Ints, positions: Ints, count: int) -> tuple[Ints, Ints]:
    """Each series' first and last position. For one with no row, the last lies before the first."""
    first, last = np.full(count, positions.max(initial=0) + 1), np.full(count, positions.min(initial=0) - 1)
    np.minimum.at(first, series, positions)
    np.maximum.at(last, series, positions)
    return first, last
