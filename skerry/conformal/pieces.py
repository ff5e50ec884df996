"""The nested sets of a chunk of rows: a score for any label, and the pieces at any threshold.

Both come from one `Shape` and the piles' heights. All that leads from there to a published bound rounds outwards,
or drops only values that no label counted as covered can take. Labels and bounds here are the targets' counts.
"""

import math

import torch
from torch import Tensor

from skerry.conformal.shaping import shaped
from skerry.conformal.spans import Spans
from skerry.density.head import Head, Shape, union
from skerry.density.law import LEAST_SHARE, Law

SLACK = 1e-4
"""Added to thresholds, so that a label tied with one stays covered however float32 rounds."""
PILE_WIDTH = 0.08
"""What a pile is taken to cost, as a share of its row's spread. It then joins a 90% set from a probability of 2%."""
PILE_RELIEF = 0.75
"""With piles holding a share w, the rest needs a threshold lower by about this times −log(1 − w), at any level."""
THRIFT = 0.75
"""A step's miss rate goes by this power of its width. It would be 1 if steps missed apart, and 0 if all together."""
MOST_THRIFT = 1.0  # in logarithms of the miss rate, so that no step is given up


class Pieces:
    def __init__(self, law: Law, head: Head) -> None:
        self.law = law
        self.prediction, self.units, self.grid, self.shares = law.prediction, law.units, law.grid, law.shares
        self.shape, spread = shaped(law.prediction, head)
        self.pile_opens = torch.full((len(self.units.piles), *self.grid), math.inf, device=spread.device).float()
        if self.shares is not None:
            self._weigh_piles(self.shares, spread.view(self.grid), head.adaptivity)
        if law.prediction.steps > 1:
            self._share_misses(spread.view(self.grid))

    def _share_misses(self, spread: Tensor) -> None:
        """A curve's band is narrowest if its narrow steps, where safety is cheap, leave the misses to the wide ones."""
        log_width = (spread + self.units.scale.log()).float().unflatten(0, (-1, self.prediction.steps))
        later = (THRIFT * (log_width - log_width.mean(1, keepdim=True))).clamp_(-MOST_THRIFT, MOST_THRIFT)
        self.shape.height.sub_(later.flatten())
        self.shape.opens.add_(later.flatten())
        self.pile_opens = self.pile_opens + later.flatten(0, 1)

    def _weigh_piles(self, shares: Tensor, spread: Tensor, adaptivity: float) -> None:
        log_shares = shares.clamp(min=LEAST_SHARE).log()
        relief = (1 + (PILE_RELIEF - 1) * adaptivity) * log_shares[-1].flatten()
        self.shape.height.add_(relief)
        self.shape.opens.sub_(relief)
        log_width = spread + math.log(PILE_WIDTH)
        if "whole" in self.units.kinds:  # a count costs one value
            one_value = self.units.whole / self.units.slope(torch.zeros_like(spread))
            log_width = log_width.maximum(one_value.float().log())
        opens = log_width - log_shares[:-1] - adaptivity * spread
        self.pile_opens = opens.masked_fill(self.units.piles.isnan(), math.inf)

    def scores(self, u: Tensor) -> Tensor:
        """(T, n) labels → (n, T) scores; −inf at a row's best point, which every set holds."""
        scores = self._exact_shape().score(self.units.standard(u).flatten()).view(self.grid)
        for pile, opens in zip(self.units.piles, self.pile_opens, strict=True):
            scores = torch.where(u == pile, scores.minimum(opens), scores)
        return scores.masked_fill(u == self._best(), -torch.inf).T

    def tie_scores(self, u: Tensor, draws: Tensor) -> Tensor:
        """(n, T): a score for each label at a pile, as if the pile were spread out; −inf for the others.

        Rows that are sure to be at a pile are always covered, and calibration would let all other rows pay for that.
        So such a label takes a uniform one of the `draws` within its pile's probability, and with it the threshold
        at which a Gaussian's interval holds that much.
        """
        if self.shares is None:
            return torch.full_like(u.T, -math.inf)
        at_pile = u == self.units.piles
        held: Tensor = (self.shares[:-1] * at_pile).sum(0).double().clamp(max=1) * draws
        return held.erfinv().square().masked_fill(~at_pile.any(0), -math.inf).T

    def at(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At (T, n) thresholds: how many pieces each set has, (n, T), and their bounds and probabilities."""
        q = (q + SLACK * (1 + q.abs())).float()
        lower, upper = union(*self.shape.intervals(q.flatten()))
        spans = Spans.of(lower.unflatten(1, self.grid), upper.unflatten(1, self.grid), self.units)
        if len(self.units.piles):
            opens, first_pile, leads = self._first()
            spans = spans.where(~leads | (opens < q))  # a set may be a pile alone
            chosen = (self.pile_opens <= q) | (leads & (self.units.piles == first_pile))
            spans = spans.with_piles(chosen)
        counts = spans.slot.bincount(minlength=q.numel()).view(q.T.shape)
        return counts, spans.lower, spans.upper, self._probabilities(spans)

    def _exact_shape(self) -> Shape:
        return Shape(*(part.double() for part in vars(self.shape).values()))

    def _first(self) -> tuple[Tensor, Tensor, Tensor]:
        """(T, n) each: when the mixture's first interval opens, the pile that opens first, and whether that leads."""
        opens = self.shape.opens.amin(0).view(self.grid)
        pile_opens, first = self.pile_opens.min(0)
        return opens, self.units.piles.expand(-1, *self.grid).gather(0, first[None])[0], pile_opens <= opens

    def _best(self) -> Tensor:
        best = self.units.nearest(self.shape.best().view(self.grid))
        if self.shares is None:
            return best
        _, first_pile, leads = self._first()
        return torch.where(leads, first_pile, best)

    def _probabilities(self, spans: Spans) -> Tensor:
        target, row = spans.target, spans.row
        units = self.units.at(target, row)
        edges = units.standard(spans.edges(units)).float()
        below = self.prediction.mixture[target * self.grid[1] + row].cdf(edges)
        mass = (below[1] - below[0]).clamp_(0, 1)
        if self.shares is None:
            return mass
        shares: Tensor = self.shares[:, target, row]
        inside = (spans.lower <= units.piles) & (units.piles <= spans.upper)
        return torch.clamp(mass * shares[-1] + (shares[:-1] * inside).sum(0), max=1)


class Hulls(Pieces):
    """The same sets with their gaps filled. They keep the level when they are calibrated for themselves."""

    def scores(self, u: Tensor) -> Tensor:
        """A label is inside once its set reaches as far down as it, and as far up."""
        down, up = (side.view(self.grid) for side in self._exact_shape().reaches(self.units.standard(u).flatten()))
        for pile, opens in [(self._best(), -math.inf), *zip(self.units.piles, self.pile_opens, strict=True)]:
            down = torch.where(pile <= u, down.clamp(max=opens), down)
            up = torch.where(pile >= u, up.clamp(max=opens), up)
        return super().scores(u).minimum(down.maximum(up).T)

    def at(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        counts, lower, upper, _ = super().at(q)
        ends = counts.flatten().cumsum(0)
        lower, upper = lower[ends - counts.flatten()], upper[ends - 1]
        mass = self.law.below(upper.view(counts.shape).T, 1.0) - self.law.below(lower.view(counts.shape).T, 0.0)
        return torch.ones_like(counts), lower, upper, mass.T.flatten().clamp(min=0)
