"""Makes quantiles and chances come true, by where labels have fallen in their densities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from skerry.arrays import Floats, Ints
from skerry.conformal.calibration import Calibration
from skerry.conformal.ranks import typical

FAR = 1e7  # a normal score that no label has
GRID = np.array([-FAR, *np.linspace(-4, 4, 81), FAR])
"""True normal scores: 3 in 100,000 lie beyond the last ordinary one."""
TILT = 1e-6  # keeps tied knots apart
FEWEST_LABELS = 3  # two say nothing of their own spread
CLEAR = 2.0  # standard errors by which one quantile must differ from what the centre and the spread imply
MEDIAN_ERROR = 1.25  # times a mean's standard error


@dataclass(frozen=True)
class Warp:
    """For each target, the density's normal scores that have the true ones of GRID. They rise strictly."""

    knots: Floats  # (T, GRID)

    @classmethod
    def fit(cls, ranks: Floats, weights: Floats) -> Self:
        """From (n, T) labels' normal scores in their densities, with NaN for no label."""
        return cls(np.array([_knots(column, weights) for column in ranks.T]))

    @classmethod
    def fit_warily(cls, ranks: Floats, weights: Floats, worth: float) -> Self:
        """The same for ranks that may well be right as they are: it keeps only what is clear.

        The rows are `worth` so many independent ones.
        """
        seen = cls.fit(ranks, weights)
        n = (worth * (~np.isnan(ranks)).mean(0)).clip(1)[:, None]
        low, centre, high = seen.inner(np.array([[-1.0], [0.0], [1.0]]))[:, :, None]
        spread = (high - low) / 2
        line = _clear(centre, MEDIAN_ERROR * spread / np.sqrt(n)) + np.exp(_clear(np.log(spread), n**-0.5)) * GRID
        near = GRID.clip(-4, 4)
        error = spread * np.sqrt(ndtr(near) * ndtr(-near) / n * 2 * np.pi) * np.exp(near**2 / 2)
        rest = _clear(seen.knots - centre - spread * GRID, CLEAR * error) * (near == GRID)
        return cls(np.sort(line + rest, axis=1) + TILT * GRID)

    def inner(self, scores: Floats) -> Floats:
        """(n, T or 1, ...): true normal scores as the density's."""
        scores = np.broadcast_to(scores, (len(scores), len(self.knots), *scores.shape[2:]))
        return np.stack([np.interp(scores[:, j], GRID, knots) for j, knots in enumerate(self.knots)], axis=1)

    def outer(self, scores: Floats) -> Floats:
        """The inverse of `inner`."""
        return np.stack([np.interp(scores[:, j], knots, GRID) for j, knots in enumerate(self.knots)], axis=1)

    def then(self, other: "Warp") -> "Warp":
        """This warp with another, which was fitted to the true scores that this one gave."""
        return Warp(self.inner(other.knots.T).T)


def segment_warps(ranks: Floats, calibration: Calibration) -> list[Warp]:
    """From a calibration's rows' ranks: a warp for each segment and, last, the pooled one."""
    weights = calibration.weights
    pooled = Warp.fit(ranks, weights)
    own = (calibration.segments == code for code in range(len(calibration.segment_names)))
    wary = (Warp.fit_warily(pooled.outer(ranks[rows]), weights[rows], int(np.sum(rows))) for rows in own)
    return [*map(pooled.then, wary), pooled]


def by_kind(apply: Callable[[Warp, Floats], Floats], warps: Sequence[Warp], which: Ints, scores: Floats) -> Floats:
    """Each row's (T, ...) scores through the warp at its position in `which`."""
    if len(warps) == 1:
        return apply(warps[0], scores)
    warped = np.empty(scores.shape)
    for kind, rows in pd.Series(which).groupby(which).indices.items():
        warped[rows] = apply(warps[kind], scores[rows])
    return warped


def _knots(ranks: Floats, weights: Floats) -> Floats:
    """Of n labels, a new one falls below the k-th with probability k / (n + 1). Beyond them, the line goes on."""
    order = np.argsort(ranks)[: np.count_nonzero(~np.isnan(ranks))]
    if len(order) < FEWEST_LABELS:
        return GRID
    ranks, weights = ranks[order], weights[order]
    new = typical(weights)
    true = ndtri((weights.cumsum() + (new - weights) / 2) / (weights.sum() + new))
    inside = np.interp([true[0] / 2, true[-1] / 2], true, ranks)
    slopes = np.abs((ranks[[0, -1]] - inside) / (true[[0, -1]] / 2))
    ends = ranks[[0, -1]] + slopes * GRID[[0, -1]]
    return np.asarray(np.interp(GRID, [-FAR, *true, FAR], [ends[0], *ranks, ends[1]]) + TILT * GRID)


def _clear(found: Floats, error: Floats) -> Floats:
    """Nothing within one `error` of zero, and nearly all of what is far beyond it."""
    return np.asarray(found * (1 - error**2 / np.maximum(found**2, error**2)))
