"""Calibrated quantiles, chances and samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri
from torch import Tensor

from skerry.arrays import Floats, Ints
from skerry.conformal.passes import Pass, Work
from skerry.conformal.warps import Warp, by_kind
from skerry.density.law import Law

FEWEST_COMPLETE = 30  # calibration rows with every label; with fewer, the others show the dependence too


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """Some rows' distributions. Each question is one pass through the density."""

    rows: Pass
    warps: Sequence[Warp]
    which: Ints  # (n,), each row's warp

    def quantiles(self, shares: Floats) -> Floats:
        """(n, T, Q), at (Q,) or (n, T, Q) shares."""
        return self.answers(self.rows.map(self.asking(shares, np.empty(0))), shares, np.empty(0))[0]

    def below(self, values: Floats) -> Floats:
        """(n, T, A): the probabilities at or below values that broadcast to that shape."""
        return self.answers(self.rows.map(self.asking(np.empty(0), values)), np.empty(0), values)[1]

    def asking(self, shares: Floats, values: Floats) -> Work:
        """Both, as work that another pass of the same rows can take along."""
        true = self._for_each(ndtri(shares))
        scores = self.rows.tensor(by_kind(Warp.inner, self.warps, self.which, true).T)
        counts = self.rows.tensor(self._counts(values).T)

        def work(law: Law, rows: slice) -> list[Tensor]:
            found = law.quantiles(scores[..., rows]), law.normal_scores(counts[..., rows], 1.0)
            return [part.permute(2, 1, 0) for part in found]

        return work

    def answers(self, found: Sequence[Floats], shares: Floats, values: Floats) -> tuple[Floats, Floats]:
        """The quantiles and the probabilities, from what `asking` has found."""
        targets, (counts, scores) = self.rows.density.targets, found
        if shares.ndim == 1:  # two that are closer than the solver's tolerance must not cross
            order = np.argsort(shares)
            counts[..., order] = np.maximum.accumulate(counts[..., order], axis=2)
        below, asked = ndtr(by_kind(Warp.outer, self.warps, self.which, scores)), self._counts(values)
        below[asked < targets.array("lower")[:, None]] = 0
        below[asked >= targets.array("upper")[:, None]] = 1
        return targets.value(counts, np.arange(len(targets))[:, None]), below

    def _for_each(self, values: Floats) -> Floats:
        return np.broadcast_to(values, (len(self.which), len(self.rows.density.targets), values.shape[-1]))

    def _counts(self, values: Floats) -> Floats:
        values = self._for_each(values)
        return np.stack([one.count(values[:, j]) for j, one in enumerate(self.rows.density.targets.each)], axis=1)


def dependent_shares(ranks: Floats, weights: Floats, size: tuple[int, int], rng: np.random.Generator) -> Floats:
    """(n, T, samples) uniform shares that move together as the (rows, T) calibration labels' `ranks` do.

    Each draw takes one calibration row, and for each target a random place in that row's slice of the ranking.
    """
    complete = ~np.isnan(ranks).any(1)
    if complete.sum() >= FEWEST_COMPLETE:
        ranks, weights = ranks[complete], weights[complete]
    known = ~np.isnan(ranks)
    slices = known * weights[:, None] / (weights @ known).clip(min=1e-300)
    order, ends = ranks.argsort(0), np.empty(ranks.shape)
    np.put_along_axis(ends, order, np.take_along_axis(slices, order, 0).cumsum(0), 0)
    ends, slices = np.where(known, ends, 1), np.where(known, slices, 1)  # a missing label may be anywhere
    chosen = rng.choice(len(ranks), size, p=weights / weights.sum())
    shares = ends[chosen] - slices[chosen] * rng.random((*size, ranks.shape[1]))
    return np.asarray(shares.swapaxes(1, 2).clip(1e-12, 1 - 1e-12))
