"""From a chunk's mixtures to scores and pieces, with whole numbers, grades and bounds respected.

Scores and pieces both come from one `Shape`, and every step from it to a published bound rounds outwards
or drops only values that no label counted as covered can take.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skerry.model.head import Head, Shape, log_spread, union
from skerry.model.mixture import Mixture
from skerry.model.targets import MAX_GRADES, Targets

SLACK = 1e-4
"""Added to thresholds, so that a label tied with one stays covered however float32 rounds."""


@dataclass(frozen=True)
class Units:
    """The targets' fields as (T, 1) tensors."""

    centre: Tensor
    scale: Tensor
    lower: Tensor
    upper: Tensor
    whole: Tensor
    zeros: Tensor
    graded: Tensor
    grades: Tensor  # (MAX_GRADES, graded targets, 1), standardised; the last is repeated to fill
    kinds: frozenset[str]  # which of the special cases any target needs

    @classmethod
    def of(cls, targets: Targets, device: torch.device) -> Self:
        fields = [targets.array(name) for name in ("centre", "scale", "lower", "upper")]
        whole, zeros = targets.array("whole") > 0, targets.array("zeros") > 0
        graded = np.array([bool(target.grades) for target in targets.each])
        grades = [
            (np.minimum(t.grades[0] + np.arange(MAX_GRADES), t.grades[-1]) - t.centre) / t.scale
            for t in targets.each
            if t.grades
        ]
        kinds = {"whole": whole, "zeros": zeros, "graded": graded, "bounded": np.isfinite(fields[2:])}
        table = np.array(grades, np.float32).reshape(-1, MAX_GRADES).T
        tensors = (torch.tensor(a, device=device)[..., None] for a in (*fields, whole, zeros, graded, table))
        return cls(*tensors, frozenset(kind for kind, which in kinds.items() if which.any()))  # type: ignore[call-arg,arg-type]

    def own(self, z: Tensor) -> Tensor:
        """Standardised (..., T, n) values in the targets' own units, within their bounds."""
        y = z.double() * self.scale + self.centre
        return y.clamp_(self.lower, self.upper) if "bounded" in self.kinds else y

    def nearest(self, z: Tensor) -> Tensor:
        """The nearest values that the targets can take, in their own units."""
        y = self.own(z)
        return torch.where(self.whole, y.round(), y) if "whole" in self.kinds else y

    def standard(self, y: Tensor) -> Tensor:
        return (y - self.centre) / self.scale


class Cells:
    """The predictions for one chunk of rows."""

    def __init__(self, mixture: Mixture, head: Head, units: Units) -> None:
        self.mixture, self.units = mixture, units
        self.grid = (len(units.scale), mixture.mean.shape[1] // len(units.scale))  # (T, n)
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
        cells = units.graded.expand(self.grid).flatten().nonzero()[:, 0]
        step = (1 / units.scale).float().expand(self.grid).flatten()[cells]
        grades, mixture = units.grades.expand(-1, -1, self.grid[1]).flatten(1), self.mixture[cells]
        below = mixture.cdf(torch.cat([grades[:1] - step / 2, grades + step / 2]))
        mass = below.diff(dim=0).clamp_(min=0).add_(1e-5)
        height = mass.log() + adaptivity * log_spread(mass, mass)
        slots = torch.arange(len(shape.centre), device=cells.device).clamp(max=MAX_GRADES - 1)
        shape.centre[:, cells], shape.height[:, cells] = grades[slots], height[slots]
        # Narrow enough to reach no neighbour at ordinary levels, yet a grade never seen has a finite score.
        shape.below[:, cells] = shape.above[:, cells] = 0.15 * step

    def scores(self, y: Tensor) -> Tensor:
        """(T, n) labels in their own units → (n, T) scores; −inf at a row's best point, which every set holds."""
        shape = Shape(*(part.double() for part in vars(self.shape).values()))
        scores = shape.score(self.units.standard(y).flatten()).view(self.grid)
        return scores.masked_fill(y == self._best(), -torch.inf).T

    def _best(self) -> Tensor:
        return self.units.nearest(self.shape.best().view(self.grid))

    def medians(self) -> Tensor:
        return self.units.nearest(self.mixture.median().view(self.grid)).T

    def pieces(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At (T, n) thresholds: how many pieces each set has, (n, T), and their bounds and probabilities."""
        units, (count, n) = self.units, self.grid
        lower, upper = self.shape.intervals((q + SLACK * (1 + q.abs())).float().flatten())
        lower, upper = (part.unflatten(1, self.grid).permute(2, 1, 0) for part in union(lower, upper))
        # Overlapping intervals now meet end to start, so a piece begins wherever there is a gap.
        begins = torch.ones(lower.shape, dtype=torch.bool, device=q.device)
        begins[..., 1:] = lower[..., 1:] > upper[..., :-1]
        first = begins.view(-1).nonzero()[:, 0]
        last = first.roll(-1) - 1
        cell = first // lower.shape[2]
        bounds = torch.stack([lower.reshape(-1)[first], upper.reshape(-1)[last]])
        cell, bounds = self._publishable(cell, bounds)

        target = cell % count
        edges = bounds + (units.whole[target] * bounds.new_tensor([-0.5, 0.5])).T
        if "bounded" in units.kinds:  # mass that the Gaussians put beyond a bound belongs at the bound
            edges[0].masked_fill_(bounds[0] == units.lower[target, 0], -torch.inf)
            edges[1].masked_fill_(bounds[1] == units.upper[target, 0], torch.inf)
        edges = ((edges - units.centre[target, 0]) / units.scale[target, 0]).float()
        below = self.mixture[target * n + cell // count].cdf(edges)
        counts = cell.bincount(minlength=n * count).view(n, count)
        return counts, bounds[0], bounds[1], (below[1] - below[0]).clamp_(0, 1)

    def _publishable(self, cell: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised (2, pieces) bounds in the targets' own units: clipped, snapped, and still disjoint."""
        units = self.units
        target = cell % self.grid[0]
        outwards = 3e-7 * (1 + bounds.abs()) * bounds.new_tensor([[-1], [1]])  # float32's rounding
        bounds = (bounds.double() + outwards) * units.scale[target, 0] + units.centre[target, 0]
        lower, upper = bounds.clamp_(units.lower[target, 0], units.upper[target, 0])
        reach = upper
        if "whole" in units.kinds:
            whole = units.whole[target, 0]
            lower = torch.where(whole, lower.ceil() + 0.0, lower)  # adding 0.0 turns −0.0 into 0.0
            upper = torch.where(whole, torch.maximum(upper.floor(), lower), upper)
            reach = upper + (whole & ~units.graded[target, 0])  # 1 to 3 and 4 to 6 are one piece
        begins = torch.ones_like(cell, dtype=torch.bool)
        begins[1:] = (cell[1:] != cell[:-1]) | (lower[1:] > reach[:-1])
        cell, lower, upper = cell[begins], lower[begins], upper[begins.roll(-1)]
        if "zeros" in units.kinds:  # 0 to 5 becomes 0, and 1 to 5
            split = units.zeros[cell % self.grid[0], 0] & (lower == 0) & (upper > 0)
            cell, lower, upper = (part.repeat_interleave(1 + split) for part in (cell, lower, upper))
            second = (1 + split).cumsum(0)[split] - 1
            upper[second - 1], lower[second] = 0, 1
        return cell, torch.stack([lower, upper])
