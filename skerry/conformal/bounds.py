"""The nested one-sided sets of a chunk of rows: all values up to a bound, or all from one.

A label's score is its depth in the density's tail on that side, so it needs no head and no reference scores.
"""

import torch
from torch import Tensor

from skerry.density.law import LIMIT, Law

SLACK = 1e-3  # added to a bound's normal score: more than the tolerance to which it is solved
DEEPEST = 600  # beyond this depth a tail's probability is not a double, and √(2 depth) is a hair too far out


class Bounds:
    def __init__(self, law: Law, side: int) -> None:
        """`side` is 1 for upper bounds, and −1 for lower ones."""
        self.law, self.side = law, side

    def scores(self, u: Tensor) -> Tensor:
        """(T, n) labels → (n, T) scores."""
        return self._depths(u, 0.0).T

    def tie_scores(self, u: Tensor, draws: Tensor) -> Tensor:
        """(n, T): a score for each label at a pile, as if the pile were spread out; −inf for the others."""
        return self._depths(u, draws).masked_fill(~self.law.is_at_pile(u), -torch.inf).T

    def at(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At (T, n) thresholds: each set's one piece, with its bounds and probability."""
        law, units = self.law, self.law.units
        scores = torch.where(q < DEEPEST, -torch.special.ndtri((-q).exp()), (2 * q).sqrt())
        (bound,) = law.quantiles(self.side * (scores.clamp(min=-LIMIT) + SLACK)[None], outwards=self.side)
        if self.side > 0:
            parts = units.lower.expand_as(bound), bound, law.below(bound, 1.0)
        else:
            parts = bound, units.upper.expand_as(bound), 1 - law.below(bound, 0.0)
        lower, upper, probability = (part.T.flatten() for part in parts)
        return torch.ones_like(bound.T, dtype=torch.int64), lower, upper, probability

    def _depths(self, u: Tensor, inside: Tensor | float) -> Tensor:
        """With this share of a label's own probability counted as `inside` it."""
        scores = self.law.normal_scores(u, inside if self.side > 0 else 1 - inside)
        depths: Tensor = -torch.special.log_ndtr(-self.side * scores)
        return depths
