"""The whole distribution of a chunk's labels, with its piles, counts and bounds.

Values here are the targets' counts. Probabilities are mostly *normal scores*: t stands for Φ(t), which keeps both
tails exact.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from skerry.density.interface import Prediction
from skerry.density.mixture import ROUNDING
from skerry.density.units import hair

LIMIT = 6.0
"""Beyond this normal score, one in a billion, only the Gaussian that reaches furthest counts."""
FURTHEST = 1e6  # keeps a wild value within single precision
LEAST_SHARE = 1e-12  # keeps logarithms and quotients finite
MEDIAN_TOLERANCE = 2e-3  # of the tail, so a thousandth of the mass
TOLERANCE = 2e-4  # the same for quantiles, which is about the least that single precision can meet
CPU_POINTS = 16_384  # quantiles that are solved at once: with fewer, the last slow ones keep Python busy


class Law:
    def __init__(self, prediction: Prediction) -> None:
        self.prediction = prediction
        self.units = prediction.units
        self.grid = prediction.grid
        self.shares = None if prediction.piles is None else prediction.piles.unflatten(1, self.grid)  # (A + 1, T, n)

    def below(self, u: Tensor, own: Tensor | float) -> Tensor:
        """(..., T, n): the probability below each value, with this share of the value's `own`."""
        if isinstance(own, float) and own in (0, 1):
            return self._up_to(u, closed=bool(own))
        return self._up_to(u, closed=False).lerp(self._up_to(u, closed=True), own)

    def medians(self) -> Tensor:
        """(n, T)"""
        if self.shares is None:
            return self.units.nearest(self.prediction.mixture.quantile(None, MEDIAN_TOLERANCE).view(self.grid)).T
        return self.quantiles(self.shares.new_zeros(1, *self.grid).double(), tolerance=MEDIAN_TOLERANCE)[0].T

    def quantiles(self, scores: Tensor, outwards: int = 0, tolerance: float = TOLERANCE) -> Tensor:
        """(Q, T, n): the least values that have these normal scores at or below them.

        A bound is rounded `outwards`, down (−1) or up (1).
        """
        units, wanted = self.units, torch.special.ndtr(scores.clamp(-LIMIT, LIMIT))
        of_mixture = wanted
        if self.shares is not None:
            piles, rest = self._exact_shares[:-1], self._exact_shares[-1]
            before, through = (self.below(self._piles, own)[:, None] for own in (0.0, 1.0))
            passed = (piles[:, None] * (through < wanted)).sum(0)
            of_mixture = ((wanted - passed) / rest).clamp(LEAST_SHARE, 1 - LEAST_SHARE)
        z = self._solved(of_mixture, tolerance)
        if (is_far := scores.abs() >= LIMIT).any():
            z = torch.where(is_far, self._reach(scores.clamp(-FURTHEST, FURTHEST)), z)
        u = units.nearest(z.double() + outwards * ROUNDING * (1 + z.abs()))
        u = torch.where(is_far, u, u.clamp(*self._ends))
        if self.shares is None:
            return u
        for pile, start, end in zip(units.piles, before, through, strict=True):  # NaN leaves all as it is
            u = torch.where((u < pile) & (scores > -LIMIT) & ((start < wanted) | (scores >= LIMIT)), pile, u)
            u = torch.where((u > pile) & (scores < LIMIT) & ((wanted <= end) | (scores <= -LIMIT)), pile, u)
        return u

    def normal_scores(self, u: Tensor, own: Tensor | float) -> Tensor:
        """(..., T, n): the same as `below`, as normal scores. They go on growing however far out a value is."""
        scores: Tensor = torch.special.ndtri(self.below(u, own))
        if not (scores.abs() >= LIMIT).any():
            return scores
        mixture = self.prediction.mixture
        z = self.units.standard(u).clamp(-FURTHEST, FURTHEST).flatten(-2).unsqueeze(-2)
        distances = ((z - mixture.mean) / mixture.sigma).unflatten(-1, self.grid)
        scores = torch.where(scores >= LIMIT, distances.amin(-3).clamp(min=LIMIT), scores)
        return torch.where(scores <= -LIMIT, distances.amax(-3).clamp(max=-LIMIT), scores)

    def is_at_pile(self, u: Tensor) -> Tensor:
        return (u == self.units.piles).any(0)

    def draw(self, generator: torch.Generator) -> Tensor:
        """(T, n) labels, each drawn by itself."""
        u = self.units.nearest(self.prediction.mixture.sample(generator).view(self.grid))
        if self.shares is None:
            return u
        chosen = torch.multinomial(self.shares.flatten(1).T, 1, generator=generator).view(1, *self.grid)
        return torch.cat([self.units.piles.expand(-1, *self.grid), u[None]]).gather(0, chosen)[0]

    @cached_property
    def _exact_shares(self) -> Tensor:
        """They add up to 1 in double precision."""
        assert self.shares is not None
        shares = self.shares.double().clamp(min=LEAST_SHARE)
        return torch.div(shares, shares.sum(0))

    @cached_property
    def _piles(self) -> Tensor:
        """(A, T, n), filled with infinity."""
        return self.units.piles.nan_to_num(math.inf).expand(-1, *self.grid)

    @cached_property
    def _ends(self) -> tuple[Tensor, Tensor]:
        """Where the Gaussians' mass beyond a bound or the last grade lies: there, or a hair inside a measured pile."""
        units, is_measured = self.units, ~self.units.whole
        lower = torch.where(units.graded, units.grades[0], units.lower)
        upper = torch.where(units.graded, units.grades[-1], units.upper)
        return (
            torch.where(self.is_at_pile(lower) & is_measured, lower + hair(lower), lower),
            torch.where(self.is_at_pile(upper) & is_measured, upper - hair(upper), upper),
        )

    def _up_to(self, u: Tensor, *, closed: bool) -> Tensor:
        """P(Y ≤ u) if `closed`, and otherwise P(Y < u)."""
        units, edge = self.units, u
        if "whole" in units.kinds:
            edge = torch.where(units.whole, u.floor() + 0.5 if closed else u.ceil() - 0.5, u)
        z = units.standard(edge).clamp(-FURTHEST, FURTHEST).float()
        share = self.prediction.mixture.exact_cdf(z.flatten(-2)).view(z.shape)
        if units.kinds & {"bounded", "graded"}:
            low, high = self._ends
            share = share.masked_fill(u < low if closed else u <= low, 0)
            share = share.masked_fill(u >= high if closed else u > high, 1)
        if self.shares is None:
            return share
        counted = units.piles <= u.unsqueeze(-3) if closed else units.piles < u.unsqueeze(-3)
        return (share * self._exact_shares[-1] + (self._exact_shares[:-1] * counted).sum(-3)).clamp_(max=1)

    def _solved(self, shares: Tensor, tolerance: float) -> Tensor:
        """The mixtures' standardised quantiles."""
        mixture, flat = self.prediction.mixture, shares.flatten()
        if len(shares) == 1:
            return mixture.quantile(flat, tolerance).view(shares.shape)
        slots = torch.arange(math.prod(self.grid), device=flat.device).repeat(len(shares))
        size = CPU_POINTS if flat.is_cpu else max(math.prod(self.grid), CPU_POINTS)
        parts = zip(slots.split(size), flat.split(size), strict=True)
        return torch.cat([mixture[own].quantile(share, tolerance) for own, share in parts]).view(shares.shape)

    def _reach(self, scores: Tensor) -> Tensor:
        """Where the Gaussian that reaches furthest has these scores."""
        mixture = self.prediction.mixture
        ends = (torch.addcmul(mixture.mean, mixture.sigma, own.flatten().float()) for own in scores)
        reaches = [torch.where(own.flatten() > 0, e.amax(0), e.amin(0)) for own, e in zip(scores, ends, strict=True)]
        return torch.stack(reaches).view(scores.shape)
