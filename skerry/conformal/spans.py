"""A chunk's pieces as flat lists, on their way from standardised intervals to bounds that can be published."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from skerry.density.mixture import ROUNDING
from skerry.density.units import Units, hair


@dataclass(frozen=True)
class Spans:
    """Disjoint closed intervals in counts, in order of row, then target, then lower bound."""

    slot: Tensor  # row · T + target
    lower: Tensor
    upper: Tensor
    units: Units

    @classmethod
    def of(cls, lower: Tensor, upper: Tensor, units: Units) -> Self:
        """From sorted standardised intervals (C, T, n) that meet end to start wherever they overlapped."""
        lower, upper = lower.permute(2, 1, 0), upper.permute(2, 1, 0)
        begins = torch.ones(lower.shape, dtype=torch.bool, device=lower.device)
        begins[..., 1:] = lower[..., 1:] > upper[..., :-1]
        first = begins.view(-1).nonzero()[:, 0]
        last = first.roll(-1) - 1
        standard = cls(first // lower.shape[2], lower.reshape(-1)[first], upper.reshape(-1)[last], units)
        return standard._in_counts()

    @cached_property
    def target(self) -> Tensor:
        return self.slot - self.row * len(self.units.scale)

    @cached_property
    def row(self) -> Tensor:
        return self.slot // len(self.units.scale)

    def where(self, keep: Tensor) -> Self:
        """The pieces of the (T, n) sets to `keep`."""
        return self._among(keep[self.target, self.row])

    def with_piles(self, chosen: Tensor) -> Self:
        """With each `chosen` (A, T, n) pile as a piece of its own, as is any pile of counts that a piece holds."""
        spans = self
        for number, wanted in enumerate(chosen):
            target, row = spans.target, spans.row
            pile, whole = self.units.piles[number, target, 0], self.units.whole[target, 0]
            holds = (spans.lower <= pile) & (pile <= spans.upper) & (wanted[target, row] | whole)
            wanted = wanted.index_put((target[holds], row[holds]), torch.tensor(True, device=holds.device))
            gap = torch.where(whole, 1, hair(pile))
            below = replace(spans, upper=torch.where(holds, pile - gap, spans.upper))
            above = replace(spans, lower=pile + gap)._among(holds)
            own_slots = wanted.T.flatten().nonzero()[:, 0]
            points = self.units.piles[number, own_slots % len(wanted), 0]
            spans = below._joined(above, replace(spans, slot=own_slots, lower=points, upper=points))
        return spans

    def edges(self, units: Units) -> Tensor:
        """(2, pieces): the ends of what each piece holds of the mixture, for `units` that are flat like them."""
        lower, upper = self.lower, self.upper
        if "whole" in units.kinds:
            half = 0.5 * units.whole.double()
            lower, upper = lower - half, upper + half
        if "bounded" in units.kinds:  # mass that the Gaussians put beyond a bound belongs at the bound
            at_lower, at_upper = self.lower == units.lower, self.upper == units.upper
            if len(units.piles):  # or, if a pile stands there, in the piece beside it
                has_mass = units.whole | (self.lower < self.upper) | ~(self.lower == units.piles).any(0)
                at_lower = has_mass & (self.lower <= units.lower + 2 * hair(self.lower))
                at_upper = has_mass & (self.upper >= units.upper - 2 * hair(self.upper))
            lower, upper = lower.masked_fill(at_lower, -math.inf), upper.masked_fill(at_upper, math.inf)
        return torch.stack([lower, upper])

    def _in_counts(self) -> Self:
        """Clipped to the bounds, snapped to whole numbers, and still disjoint."""
        units = self.units.at(self.target, self.row)
        lower = units.own(self.lower.double() - ROUNDING * (1 + self.lower.abs()))
        reach = upper = units.own(self.upper.double() + ROUNDING * (1 + self.upper.abs()))
        if "whole" in units.kinds:
            lower = torch.where(units.whole, lower.ceil() + 0.0, lower)  # adding 0.0 turns −0.0 into 0.0
            upper = torch.where(units.whole, torch.maximum(upper.floor(), lower), upper)
            reach = upper + (units.whole & ~units.graded)  # 1 to 3 and 4 to 6 are one piece
        begins = torch.ones_like(self.slot, dtype=torch.bool)
        begins[1:] = (self.slot[1:] != self.slot[:-1]) | (lower[1:] > reach[:-1])
        return replace(self, slot=self.slot[begins], lower=lower[begins], upper=upper[begins.roll(-1)])

    def _among(self, pieces: Tensor) -> Self:
        return replace(self, slot=self.slot[pieces], lower=self.lower[pieces], upper=self.upper[pieces])

    def _joined(self, *others: "Spans") -> Self:
        """All their pieces that are not empty, in order."""
        parts: list[Spans] = [self, *others]
        lower, upper = torch.cat([one.lower for one in parts]), torch.cat([one.upper for one in parts])
        joined = replace(self, slot=torch.cat([one.slot for one in parts]), lower=lower, upper=upper)._among(
            lower <= upper
        )
        by_lower = joined.lower.argsort()
        return joined._among(by_lower[joined.slot[by_lower].argsort(stable=True)])
