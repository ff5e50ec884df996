"""Values that many labels share exactly, such as zero or a cap."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.arrays import Floats, Ints

FEWEST_LABELS = 5  # fewer tie by chance, once values are rounded
END_SHARE = 0.01  # makes a pile of the least or the greatest value, or of zero,
INNER_SHARE = 0.05  # and this of any other: below it lie round prices, which would clutter every set
ZERO_COUNTS = 0.2  # of counts: zero is then a piece of its own, whether or not it stands out
STANDS_OUT = 3  # times as many labels as the neighbouring values have
SIGMAS = 3  # by which a cap's count passes its neighbour's, as chance does once in a thousand
MOST_PILES = 10  # as with grades, more pieces than this cannot be read
COMMON_SHARE = 0.005  # rarer values are strays, such as a mean of two readings among rounded ones


@dataclass(frozen=True)
class Tally:
    """A target's distinct values, and how many labels each has."""

    values: Floats
    counts: Ints
    whole: bool

    @classmethod
    def of(cls, y: Floats, whole: bool) -> Self:
        values, counts = np.unique(y, return_counts=True)
        return cls(values, counts, whole)

    def piles(self, *, moves: bool = False) -> tuple[float, ...]:
        """Counts that move with time leave zero behind, so there it has to stand out like any other value."""
        share = self.counts / self.counts.sum()
        is_end = (self.values == 0) | np.isin(self.values, self.values[[0, -1]])
        piled = (share >= np.where(is_end, END_SHARE, INNER_SHARE)) & self._enough()
        # Among measurements, a value with a large share is a pile even beside other such values.
        piled &= (self.counts > STANDS_OUT * self._neighbours()) | ((share >= INNER_SHARE) & (not self.whole))
        piled &= is_end | ~self._merely_rounded()
        piled[0] |= self.whole and self.values[0] == 0 and share[0] >= ZERO_COUNTS and not moves
        largest = np.argsort(-self.counts * piled, kind="stable")[: min(MOST_PILES, piled.sum())]
        return tuple(np.sort(self.values[largest]).tolist())

    def caps(self) -> tuple[float, float]:
        """The least and the greatest value where labels pile up there, and otherwise −inf and inf.

        A value that is merely as common as the one before is no cap: so is the latest of a rising series.
        """
        neighbours = self._neighbours()
        beyond_chance = self.counts - neighbours > SIGMAS * np.sqrt(self.counts + neighbours)
        stands_out = beyond_chance if self.whole else beyond_chance | np.isin(self.values, self.piles())
        capped = stands_out & (self.counts >= END_SHARE * self.counts.sum())
        return float(self.values[0]) if capped[0] else -np.inf, float(self.values[-1]) if capped[-1] else np.inf

    def _merely_rounded(self) -> np.ndarray:
        """Where more values are common than could be piles, those that stand out only from the strays between them."""
        common = (self.counts >= COMMON_SHARE * self.counts.sum()) & self._enough()
        rounded = np.zeros(len(self.values), bool)
        if common.sum() > MOST_PILES:
            comb = Tally(self.values[common], self.counts[common], whole=False)
            rounded[common] = comb.counts <= STANDS_OUT * comb._neighbours()
        return rounded

    def _enough(self) -> np.ndarray:
        return np.asarray(self.counts >= min(FEWEST_LABELS, self.counts.sum()))

    def _neighbours(self) -> Floats:
        """How many labels the commoner of each value's two neighbours has."""
        adjacent = np.diff(self.values) == 1 if self.whole else 1
        below = np.append(0, self.counts[:-1] * adjacent)
        above = np.append(self.counts[1:] * adjacent, 0)
        return np.asarray(np.maximum(below, above), float)
