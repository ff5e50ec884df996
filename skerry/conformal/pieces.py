"""From a chunk's mixtures to scores and pieces, with whole numbers, grades and bounds respected.

Scores and pieces both come from one `Shape`, and all that leads from it to a published bound rounds outwards
or drops only values that no label counted as covered can take.
"""

from dataclasses import replace

import torch
from torch import Tensor

from skerry.density.head import Head, Shape, log_spread, union
from skerry.density.interface import Prediction
from skerry.density.targets import MAX_GRADES

SLACK = 1e-4
"""Added to thresholds, so that a label tied with one stays covered however float32 rounds."""


class Pieces:
    """The nested sets of one chunk of rows."""

    def __init__(self, prediction: Prediction, head: Head) -> None:
        self.mixture = mixture = prediction.mixture
        self.units = units = prediction.units
        self.novelty = prediction.novelty
        self.grid = (len(units.scale), len(prediction))  # (T, n)
        centre, smooth = mixture.mean, mixture
        if units.kinds:
            centre = units.standard(units.nearest(centre.unflatten(1, self.grid))).float().flatten(1)
        if "whole" in units.kinds:  # the density of a bin-wide blur is close to the bin's probability
            blur = (units.whole / units.scale).float().expand(self.grid).flatten()
            smooth = replace(mixture, sigma=(mixture.sigma.square() + blur.square() / 12).sqrt())
        self.shape = head(smooth, centre)[0]
        if "graded" in units.kinds:
            self._grade(head.adaptivity)

    def _grade(self, adaptivity: float) -> None:
        """With few values there is nothing to approximate: each is a centre, as high as its log probability."""
        units, shape = self.units, self.shape
        slots = units.graded.expand(self.grid).flatten().nonzero()[:, 0]
        spacing = (1 / units.scale).float().expand(self.grid).flatten()[slots]
        grades, mixture = units.grades.expand(-1, -1, self.grid[1]).flatten(1), self.mixture[slots]
        below = mixture.cdf(torch.cat([grades[:1] - spacing / 2, grades + spacing / 2]))
        mass = below.diff(dim=0).clamp_(min=0).add_(1e-5)
        height = mass.log() + adaptivity * log_spread(mass, mass)
        grade = torch.arange(len(shape.centre), device=slots.device).clamp(max=MAX_GRADES - 1)
        shape.centre[:, slots], shape.height[:, slots] = grades[grade], height[grade]
        # Narrow enough to reach no neighbour at ordinary levels, yet a grade never seen has a finite score.
        shape.below[:, slots] = shape.above[:, slots] = 0.15 * spacing

    def scores(self, y: Tensor) -> Tensor:
        """(T, n) labels in their own units → (n, T) scores; −inf at a row's best point, which every set holds."""
        shape = Shape(*(part.double() for part in vars(self.shape).values()))
        scores = shape.score(self.units.standard(y).flatten()).view(self.grid)
        return scores.masked_fill(y == self._best(), -torch.inf).T

    def hull_scores(self, y: Tensor) -> Tensor:
        """The same for the sets' hulls: where some interval first reaches down to the label, and some other up."""
        shape = self.shape
        offset = self.units.standard(y).flatten() - shape.centre
        down = (((-offset).clamp(min=0) / shape.below).square() / 2 - shape.height).amin(0)
        up = ((offset.clamp(min=0) / shape.above).square() / 2 - shape.height).amin(0)
        return down.maximum(up).view(self.grid).T.minimum(self.scores(y))

    def draw(self, generator: torch.Generator) -> Tensor:
        """(T, n) labels from the mixtures, in their own units."""
        return self.units.nearest(self.mixture.sample(generator).view(self.grid))

    def _best(self) -> Tensor:
        return self.units.nearest(self.shape.best().view(self.grid))

    def medians(self) -> Tensor:
        return self.units.nearest(self.mixture.median().view(self.grid)).T

    def at(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At (T, n) thresholds: how many pieces each set has, (n, T), and their bounds and probabilities."""
        units, (count, n) = self.units, self.grid
        lower, upper = self.shape.intervals((q + SLACK * (1 + q.abs())).float().flatten())
        lower, upper = (part.unflatten(1, self.grid).permute(2, 1, 0) for part in union(lower, upper))
        # Overlapping intervals now meet end to start, so a piece begins wherever there is a gap.
        begins = torch.ones(lower.shape, dtype=torch.bool, device=q.device)
        begins[..., 1:] = lower[..., 1:] > upper[..., :-1]
        first = begins.view(-1).nonzero()[:, 0]
        last = first.roll(-1) - 1
        slot = first // lower.shape[2]
        bounds = torch.stack([lower.reshape(-1)[first], upper.reshape(-1)[last]])
        slot, bounds = self._publishable(slot, bounds)

        target = slot % count
        edges = bounds + (units.whole[target] * bounds.new_tensor([-0.5, 0.5])).T
        if "bounded" in units.kinds:  # mass that the Gaussians put beyond a bound belongs at the bound
            edges[0].masked_fill_(bounds[0] == units.lower[target, 0], -torch.inf)
            edges[1].masked_fill_(bounds[1] == units.upper[target, 0], torch.inf)
        edges = ((edges - units.centre[target, 0]) / units.scale[target, 0]).float()
        below = self.mixture[target * n + slot // count].cdf(edges)
        counts = slot.bincount(minlength=n * count).view(n, count)
        return counts, bounds[0], bounds[1], (below[1] - below[0]).clamp_(0, 1)

    def _publishable(self, slot: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised (2, pieces) bounds in the targets' own units: clipped, snapped, and still disjoint."""
        units = self.units
        target = slot % self.grid[0]
        outwards = 3e-7 * (1 + bounds.abs()) * bounds.new_tensor([[-1], [1]])  # float32's rounding
        bounds = (bounds.double() + outwards) * units.scale[target, 0] + units.centre[target, 0]
        lower, upper = bounds.clamp_(units.lower[target, 0], units.upper[target, 0])
        reach = upper
        if "whole" in units.kinds:
            whole = units.whole[target, 0]
            lower = torch.where(whole, lower.ceil() + 0.0, lower)  # adding 0.0 turns −0.0 into 0.0
            upper = torch.where(whole, torch.maximum(upper.floor(), lower), upper)
            reach = upper + (whole & ~units.graded[target, 0])  # 1 to 3 and 4 to 6 are one piece
        begins = torch.ones_like(slot, dtype=torch.bool)
        begins[1:] = (slot[1:] != slot[:-1]) | (lower[1:] > reach[:-1])
        slot, lower, upper = slot[begins], lower[begins], upper[begins.roll(-1)]
        if "zeros" in units.kinds:  # 0 to 5 becomes 0, and 1 to 5
            split = units.zeros[slot % self.grid[0], 0] & (lower == 0) & (upper > 0)
            slot, lower, upper = (part.repeat_interleave(1 + split) for part in (slot, lower, upper))
            second = (1 + split).cumsum(0)[split] - 1
            upper[second - 1], lower[second] = 0, 1
        return slot, torch.stack([lower, upper])
