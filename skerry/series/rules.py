"""Plain rules of forecasting, each judged on the window itself. Their blend gives a forecast its own units.

Tensors are (steps, n), or (1, n) for what all steps share. NaN is a gap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skerry.series.framing import Framing, Season

DOUBT = 2  # values' worth of the series' whole spread that each error starts from, so that few prove little
TRUST = 4  # a rule counts by this power of its accuracy
FEWEST_CYCLES = 3  # for a mean shape
RUNS = 8  # that the latest steps are cut into, which shows how a departure has been building
COUNT_SPREAD = 0.25  # the least scale of whole numbers, at which nearly all the mass is on one
LEAST_SPREAD = 1e-3  # of the level, for a series that has not moved at all


@dataclass(frozen=True)
class Rule:
    forecast: Tensor
    error: Tensor  # its usual size


@dataclass(frozen=True)
class Window:
    """One target's past, less its `level`, in units of its `spread`."""

    x: Tensor
    level: Tensor  # (1, n), in double precision
    spread: Tensor
    framing: Framing

    @classmethod
    def of(cls, values: Tensor, framing: Framing, usual: tuple[float, float], *, whole: bool) -> Self:
        """`usual` is the level and the spread to assume of a series that shows none."""
        level = mean(values[-framing.core :]).nan_to_num(usual[0])
        x = values - level
        count = x.isfinite().sum(0, keepdim=True)
        spread = mean(x.abs()).nan_to_num(usual[1]) + 2 * level.abs() / 4.0**count  # a first value may be half off
        spread = torch.where((spread == 0) & (level == 0), usual[1], spread)
        spread = torch.where(spread == 0, LEAST_SPREAD * level.abs(), spread).clamp(min=COUNT_SPREAD * whole)
        return cls((x / spread).float(), level, spread, framing)

    @property
    def core(self) -> Tensor:
        return self.x[-self.framing.core :]

    def lately(self, x: Tensor) -> Tensor:
        return mean(x[-self.framing.recent :])

    def runs(self, x: Tensor) -> list[Tensor]:
        """Means over the latest steps, in runs that are the longer the further back they lie."""
        ends = [0, *sorted({round(end) for end in np.geomspace(1, self.framing.recent, RUNS)})]
        return [mean(x[len(x) - far : len(x) - near]) for near, far in pairwise(ends)]

    def ahead(self, cycle: Tensor) -> Tensor:
        """One cycle, repeated over the horizon."""
        return cycle[torch.arange(self.framing.horizon, device=cycle.device) % len(cycle)]

    def change(self, period: int) -> Tensor:
        """Each of the latest values, less that of a period before."""
        count = min(self.framing.core, len(self.x) - period)
        return self.x[-count:] - self.x[-count - period : -period]


@dataclass(frozen=True)
class Opinions:
    """What the rules say, in a window's units."""

    rules: list[Rule]
    moves: list[Tensor]  # how the series has just departed from each
    noises: list[Tensor]  # how large its errors have been, lately and at this point of a season

    @classmethod
    def of(cls, window: Window, seasons: Sequence[Season], age: Tensor, baseline: Tensor | None) -> Self:
        """`age` counts the steps since the last value. A `baseline` has the core's steps and then the horizon's."""
        core, steps = window.core, torch.arange(1, window.framing.horizon + 1, device=age.device)[:, None]
        last = core.gather(0, (len(core) - 1 - age).clamp(min=0))
        jumps, level = window.change(1), window.lately(core)
        found = cls(
            rules=[
                Rule(last, size(jumps) * (steps + age).sqrt()),
                Rule(level, size(core - level)),
                Rule(torch.zeros_like(level), size(core)),
            ],
            moves=[jumps[-1:], jumps[-2:-1], level - window.lately(core[: -window.framing.recent])],
            noises=[window.lately(jumps.abs())],
        )
        for season in seasons:
            found._add_season(window, season)
        if baseline is not None:
            errors = core - baseline[: len(core)]
            # One that comes with no record is trusted as far as the best of the others.
            best = torch.stack([rule.error.expand(len(steps), -1) for rule in found.rules]).amin(0)
            error = torch.where(errors.isfinite().sum(0) > DOUBT, size(errors, doubt=best), best)
            found.rules.append(Rule(baseline[len(core) :], error))
            found.moves.extend([errors[-1:], window.lately(errors), mean(errors)])
        return found

    def blend(self) -> tuple[Tensor, Tensor]:
        """The location, and the size of its error."""
        total = location = error = torch.zeros(())
        least = self.rules[2].error
        for rule in self.rules:
            weight = (least / rule.error) ** TRUST * rule.forecast.isfinite()
            total, error = total + weight, error + weight * rule.error
            location = location + weight * rule.forecast.nan_to_num()
        return location / total, error / total

    def _add_season(self, window: Window, season: Season) -> None:
        cycles = window.x[-season.period * season.cycles :].unflatten(0, (season.cycles, season.period))
        change, last = window.change(season.period), window.ahead(cycles[-1])
        growth = window.lately(change)
        self.rules.extend([Rule(last, size(change)), Rule(last + growth, size(_unsteady(change, window)))])
        is_shortest = season == window.framing.seasons[0]
        self.moves.extend([*(window.runs(change) if is_shortest else [change[-1:]]), growth])
        if season.cycles > 1:
            self.moves.extend([last - window.ahead(cycles[-2]), mean(change)])
        if season.cycles >= FEWEST_CYCLES:
            self.rules.extend(self._shapes(window, cycles))

    def _shapes(self, window: Window, cycles: Tensor) -> Iterator[Rule]:
        """The mean cycle, as it is and at the latest level."""
        counts = cycles.isfinite().sum(0)
        shape = cycles.nansum(0) / counts
        # Each value is held to the mean of the others.
        rest = ((cycles - shape) * (counts / (counts - 1))).flatten(0, 1)
        departure = window.lately(rest)
        self.moves.extend([*window.runs(rest), departure, window.ahead(cycles.nanmedian(0).values - shape)])
        self.noises.extend([window.lately(rest.abs()), window.ahead(rest.view_as(cycles).abs().nanmean(0))])
        rest = rest[-window.framing.core :]
        yield Rule(window.ahead(shape), size(rest))
        yield Rule(window.ahead(shape) + departure, size(_unsteady(rest, window)))


def _unsteady(errors: Tensor, window: Window) -> Tensor:
    """What is left of errors once each run of them is corrected by the mean of the run before."""
    recent = window.framing.recent
    runs = errors[len(errors) % recent :].unflatten(0, (-1, recent))
    if len(runs) == 1:
        return 2 * (errors - mean(errors))  # that is judged on the values that it was fitted to
    return torch.sub(runs[1:], runs[:-1].nanmean(1, keepdim=True)).flatten(0, 1)


def mean(x: Tensor) -> Tensor:
    return x.nanmean(0, keepdim=True)


def size(errors: Tensor, doubt: Tensor | float = 1.0) -> Tensor:
    known = errors.isfinite().sum(0, keepdim=True)
    return torch.div(errors.abs().nansum(0, keepdim=True) + DOUBT * doubt, known + DOUBT)
