"""Rows in nights. One night's rows share its weather, so they count for fewer than they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.arrays import Floats, Ints

USUAL_CORRELATION = 0.005  # until the nights show their own: a night of any size then counts for 200 rows at most
LEAST_CORRELATION = 0.001  # no night counts for more than 1,000
PRIOR_NIGHTS = 3  # what the usual correlation weighs: enough to outvote a jump up and a jump back
MEDIAN_SQUARE = 0.455  # of a standard Gaussian
JUMP = 5  # σ: a difference between two nights that is a change, and says nothing of the usual ones


@dataclass(frozen=True)
class Nights:
    """(nights, columns) each, oldest first, of values that are NaN for none."""

    counts: Floats
    means: Floats  # 0 where a night has none
    within: Floats  # (columns,): the variance round the nights' means

    @classmethod
    def of(cls, night: Ints, values: Floats) -> Self:
        """`night` numbers the (n, columns) rows from 0."""
        known = ~np.isnan(values)
        filled = np.where(known, values, 0)
        counts, sums = np.zeros((2, night.max(initial=-1) + 1, values.shape[1]))
        np.add.at(counts, night, known)
        np.add.at(sums, night, filled)
        means = sums / counts.clip(1)
        squares = (known * (filled - means[night]) ** 2).sum(0)
        spare = (counts - 1).clip(0).sum(0)
        # With about one row a night, what differs from one night to the next has to stand in.
        both = (counts[1:] > 0) & (counts[:-1] > 0)
        between = (both * np.diff(means, axis=0) ** 2).sum(0) / 2 / both.sum(0).clip(1)
        return cls(counts, means, np.where(spare > both.sum(0) / 2, squares / spare.clip(1), between))

    def correlation(self, apart: int = 1) -> Floats:
        """(columns,): between two rows of one night, from how much more than by chance nights this far apart differ."""
        columns = zip(self.counts.T, self.means.T, self.within, strict=True)
        return np.array([_correlation(n[n > 0], means[n > 0], within, apart) for n, means, within in columns])

    def effective(self, correlation: Floats) -> Floats:
        """(nights, columns): how many independent rows each night is worth."""
        return np.asarray(self.counts / (1 + (self.counts - 1).clip(0) * correlation))


def numbered(turns: Floats) -> Ints:
    """Each row's night, from 0, given any number that rises from night to night."""
    return np.unique(turns, return_inverse=True)[1]


def _correlation(counts: Floats, means: Floats, within: float, apart: int) -> float:
    if len(counts) <= apart or within == 0:
        return USUAL_CORRELATION
    squares = (means[apart:] - means[:-apart]) ** 2 / within
    chance = 1 / counts[apart:] + 1 / counts[:-apart]
    surprise = squares / (chance + 2 * USUAL_CORRELATION)
    typical = np.median(np.append(surprise, [MEDIAN_SQUARE] * PRIOR_NIGHTS)) / MEDIAN_SQUARE
    usual = surprise < JUMP**2 * max(typical, 1)
    weights = usual / (chance + 2 * USUAL_CORRELATION)  # a difference between small nights is mostly chance
    seen = (weights * (squares - chance) / 2).sum() / (weights.sum() or 1)
    between = (usual.sum() * max(seen, 0) + PRIOR_NIGHTS * USUAL_CORRELATION) / (usual.sum() + PRIOR_NIGHTS)
    return float(max(between / (1 + between), LEAST_CORRELATION))
