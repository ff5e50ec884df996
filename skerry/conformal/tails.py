"""Puts all targets' scores on one footing, so that Beta-Optim can compare them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.arrays import Floats

KNOTS = -np.log([1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001])
"""The depths at which reference scores are read off: closer together where levels are usually set."""
FEWEST_KNOTS = 3  # the slope beyond the last knot is taken over the last three
SCORES_BEYOND = 4  # a knot with fewer reference scores beyond it would be noise
TILT = 1e-3  # of the scores' range for each unit of depth, which keeps tied knots apart
FAR = 1e30  # a depth that no finite score reaches


@dataclass(frozen=True)
class Tails:
    """Each target's strictly increasing map from a score to its *depth*, −log of its local error rate.

    It has to be fixed before the calibration rows are seen. It is linear between knots and beyond the
    last, so it never saturates.
    """

    scores: Floats  # (T, knots), the scores at the first few KNOTS

    @classmethod
    def fit(cls, scores: Floats, tilt: float = TILT) -> Self:
        """From (n, T) reference scores, with NaN for none and −inf for a label at its row's best point."""
        fewest = (~np.isnan(scores)).sum(0).min()
        deepest = math.log(max(fewest, 1) / SCORES_BEYOND)
        count = max(FEWEST_KNOTS, np.searchsorted(KNOTS, deepest))
        return cls(np.array([_at_knots(column, KNOTS[:count], tilt) for column in scores.T]))

    @classmethod
    def none(cls, targets: int) -> Self:
        """For scores that are depths already."""
        return cls(np.tile(KNOTS, (targets, 1)))

    def depth(self, scores: Floats) -> Floats:
        """(..., T) scores as depths, from 0. NaN and +inf stay as they are."""
        columns = [np.interp(scores[..., j], at, depths) for j, (at, depths) in enumerate(self._curves())]
        return np.where(scores == np.inf, np.inf, np.stack(columns, axis=-1))

    def score(self, depth: Floats) -> Floats:
        """The inverse of `depth`."""
        columns = [np.interp(depth[..., j], depths, at) for j, (at, depths) in enumerate(self._curves())]
        return np.stack(columns, axis=-1)

    def _curves(self) -> list[tuple[Floats, Floats]]:
        """Each target's scores and depths at its knots, with one more knot far out."""
        knots = KNOTS[: self.scores.shape[1]]
        slopes = (self.scores[:, -1] - self.scores[:, -3]) / (knots[-1] - knots[-3])
        far_scores = self.scores[:, -1] + FAR * slopes
        depths = np.append(knots, FAR)
        return [(scores, depths) for scores in np.column_stack([self.scores, far_scores])]


def _at_knots(scores: Floats, knots: Floats, share: float) -> Floats:
    """One target's score at each knot, strictly increasing."""
    finite = scores[np.isfinite(scores)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    known = scores[~np.isnan(scores)].clip(low, high)
    known = np.append(known, low)  # so that a target with no score has quantiles too
    quantiles = np.quantile(known, -np.expm1(-knots))
    tilt = share * (quantiles[-1] - quantiles[0]) or high - low or 1.0
    return np.asarray(quantiles + knots * tilt)
