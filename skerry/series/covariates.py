"""The columns beside the targets, and the calendar, as the networks see them. Tensors are (steps, n) or (1, n)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Bools, Floats
from skerry.density.columns import MIN_RECURRENCES
from skerry.density.features import MAX_CATEGORIES, RARE, YEAR, unexplained
from skerry.series.framing import Framing
from skerry.series.grid import DAY, MONTH, WEEK
from skerry.series.rules import mean

CYCLES = {"day": (DAY, 2), "week": (WEEK, 2), "month": (MONTH, 6), "year": (12 * MONTH, 2)}
"""Each cycle's length, and how many of it training has to see, or it would learn single days by heart."""


@dataclass(frozen=True)
class Covariate:
    column: int  # among the framing's
    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    categories: tuple[float, ...] = ()  # sorted
    gaps: bool = False  # whether they are common, and so mean something
    absent_share: float = 0.0  # of the forecasts that it was not supplied for

    @classmethod
    def fit(cls, framing: Framing, column: int, window: Floats) -> Self | str:
        """For a column that is of no use, the reason."""
        cells = window[:, -(framing.spans[column][1] or framing.recent) :]
        seen, gaps = cells[~np.isnan(cells)], bool(np.isnan(cells).mean() >= RARE)
        if not len(seen):
            return "empty"
        if np.ptp(seen) == 0 and not gaps:
            return "one value"
        absent = float(cls(column, gaps=gaps)._is_absent(framing, window).mean())
        if framing.columns[column] not in framing.texts:
            figures = seen.mean(), seen.std() or 1, seen.min(), seen.max()
            return cls(column, *map(float, figures), gaps=gaps, absent_share=absent)  # type: ignore[arg-type, misc]
        counts = pd.Series(seen).value_counts()
        common = counts[counts >= MIN_RECURRENCES].index[:MAX_CATEGORIES]
        if not len(common):
            return "text that does not recur"
        return cls(column, categories=tuple(sorted(common)), gaps=gaps, absent_share=absent)

    def unsupplied(self, framing: Framing, window: Floats) -> Bools | None:
        """The forecasts that lack it, or have a category that training had not, if training does not explain them."""
        if self.categories and len(self.categories) < MAX_CATEGORIES and not self.gaps:
            window = np.where(np.isin(window, self.categories), window, np.nan)
        return unexplained(self._is_absent(framing, window), self.absent_share)

    def _is_absent(self, framing: Framing, window: Floats) -> Bools:
        ahead = framing.spans[self.column][1]
        blank = np.isnan(window[:, -(ahead or framing.recent) :])
        return np.asarray(blank.any(1) if ahead and not self.gaps else blank.all(1))

    def beyond(self, future: Tensor) -> Tensor:
        """(n,): how far outside the training range it goes, in units of that range."""
        outside = torch.maximum(self.low - future, future - self.high).nan_to_num().clamp(min=0).amax(0)
        return outside * (not self.categories) / (self.high - self.low or 1)

    def codes(self, values: Tensor) -> Tensor:
        """From 1, and 0 for a gap or a rare value."""
        known = values.new_tensor(self.categories)
        place = torch.searchsorted(known, values.contiguous()).clamp(max=len(known) - 1)
        return torch.where(known[place] == values, place + 1, 0)

    def standard(self, values: Tensor) -> Tensor:
        return ((values.clamp(self.low, self.high) - self.centre) / self.scale).float()

    def of_past(self, values: Tensor, framing: Framing) -> list[Tensor]:
        """Its last value and its latest ones, beside its usual ones."""
        x = (values - mean(values)).float()
        spread = mean(x.abs())
        return [x[-1:] / spread, mean(x[-framing.recent :]) / spread, self.standard(latest(values))]

    def of_future(self, values: Tensor, framing: Framing) -> list[Tensor]:
        """Beside the step's own value: the horizon's, those just before it, and those a season before."""
        horizon, x = framing.horizon, self.standard(values)
        past, future = x[:-horizon], x[-horizon:]
        lull = max(1, framing.recent // 6)  # some hours of a day, in which buildings warm up
        steps = torch.arange(horizon, device=x.device)
        before = x[-horizon - lull : -1].unfold(0, lull, 1).nanmean(2)
        earlier = [past[steps % one.period - one.period] for one in framing.seasons if one.period <= len(past)]
        departure = (values[-horizon:] - mean(values)).float() / mean((values - mean(values)).abs()).float()
        ends = future.nan_to_num(0).aminmax(dim=0, keepdim=True)  # a peak may come at either
        return [mean(future), *ends, before, *earlier, past[-1:], mean(past[-framing.recent :]), mean(past), departure]


def age_of(present: Tensor) -> Tensor:
    """(1, n): the steps since the last that is present, or all of them."""
    counted = present * torch.arange(1, len(present) + 1, device=present.device, dtype=torch.int16)[:, None]
    return len(present) - counted.amax(0, keepdim=True).long()


def latest(values: Tensor) -> Tensor:
    return values.gather(0, (len(values) - 1 - age_of(values.isfinite())).clamp(min=0))


def cycles_of(framing: Framing, steps: int) -> tuple[str, ...]:
    """Those that a history of so many steps can teach."""
    grid = framing.grid
    return tuple(name for name, (span, count) in CYCLES.items() if span > grid.step and steps >= count * grid.per(span))


def calendar(framing: Framing, cycles: Sequence[str], origins: Tensor) -> list[Tensor]:
    """How far through each cycle every step is, by the local clock."""
    distinct, which = origins.unique(return_inverse=True)
    positions = distinct.cpu().numpy() + np.arange(framing.horizon)[:, None]
    times = framing.grid.times(positions.ravel()).tz_localize(None)
    day = (times - times.normalize()) / pd.Timedelta(days=1)
    shares = {
        "day": day,
        "week": times.day_of_week / 7,
        "month": (times.day - 1) / times.days_in_month,
        "year": (times.day_of_year - (times.is_leap_year & (times.month > 2))) / YEAR,
    }
    return [
        torch.tensor(np.reshape(np.asarray(shares[name]), positions.shape), device=origins.device).float()[:, which]
        for name in cycles
    ]
