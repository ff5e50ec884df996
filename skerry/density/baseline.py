"""The user's own forecasts, round which the networks learn the error.

Where the networks alone are far better than the forecast, they would have to learn all of its mistakes to undo them.
So some members are *free*: they neither see the forecast nor start from it. The folds say how far to trust which.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch

from skerry.arrays import Bools, Floats
from skerry.density.encoding import FURTHEST, Encoder, Inputs
from skerry.density.features import Feature
from skerry.density.reading import Reading
from skerry.density.targets import Targets
from skerry.density.trend import Trend
from skerry.errors import Refusal, did_you_mean
from skerry.frames import name_of

Named = Any
"""A column, or a mapping from targets to columns, or None."""
HANDOVER = 0.05  # of a column's range: further out than a new extreme comes by chance
SPARSE = 0.005  # of the forecasts, at each end: too few for the networks to have learned what happens there


@dataclass(frozen=True)
class Habits:
    """What one target's forecasts were like in training, in bent units."""

    usual: float = 0.0  # beside their trend
    low: float = 0.0
    high: float = 0.0
    slope: float = 0.0  # of the error, as the forecast rises


@dataclass(frozen=True)
class Forecasts:
    """Some rows' forecasts, in bent units. (T, n) each."""

    location: Floats  # the forecast or, where it is blank, the usual one at that time
    apart: Floats  # from that usual one, and NaN where it is blank
    variance: Floats  # what the networks cannot know of
    novelty: Floats  # how far it lies beyond the forecasts that they have learned from, in units of their range

    def leaning(self, x: Inputs, targets: Targets) -> Inputs:
        """The inputs, with what a member that does not follow the forecasts has to take back."""
        lean = (self.apart / targets.array("scale")[:, None]).clip(-FURTHEST, FURTHEST)
        return replace(x, lean=torch.tensor(lean, dtype=torch.float32))


@dataclass(frozen=True)
class Baseline:
    features: tuple[int | None, ...]  # for each target, the one that holds its forecast
    habits: tuple[Habits, ...] = ()
    trend: Trend | None = None  # of the forecasts themselves
    trust: float = 1.0  # the share of an ordinary row's density that comes from the members that follow it

    @classmethod
    def find(cls, columns: Sequence[str | None], encoder: Encoder) -> Self | None:
        """From each target's column, if any has one."""
        numbers = {one.name: j for j, one in enumerate(encoder.features) if one.kind == "number"}
        for column in set(columns) - {None, *numbers}:
            fault = encoder.left_out.get(str(column), "not numbers")
            raise Refusal(f"The baseline {column!r} is of no use in the training rows ({fault}). Give it forecasts.")
        return cls(tuple(None if one is None else numbers[one] for one in columns)) if any(columns) else None

    @property
    def targets(self) -> list[int]:
        """Those that have one."""
        return [target for target, j in enumerate(self.features) if j is not None]

    def fitted(self, reading: Reading, targets: Targets, features: Sequence[Feature], bent: Floats) -> Self:
        """With the habits that it has on the training rows, whose (n, T) labels are `bent`."""
        values = self._values(reading, targets)
        trend = Trend.fit(features, self.hidden(reading), np.where(self._is_given(), values, np.nan).T)
        columns = zip(values, values - (trend.location(reading) if trend else 0), bent.T - values, strict=True)
        return replace(self, habits=tuple(_habits(*own) for own in columns), trend=trend)

    def hidden(self, reading: Reading) -> Reading:
        """Without the forecasts. They rise with time, so a trend beside them could be anything."""
        values = (np.zeros(len(reading)) if j in self.features else own for j, own in enumerate(reading.values))
        return replace(reading, values=tuple(values))

    def of(self, reading: Reading, targets: Targets) -> Forecasts:
        values, is_given = self._values(reading, targets), self._is_given()
        usual, low, high, slope = np.array([astuple(one) for one in self.habits]).T[..., None]
        is_blank, beyond = np.isnan(values), np.nan_to_num(np.maximum(low - values, values - high)).clip(0)
        variance = (slope * beyond) ** 2  # a bias may or may not go on growing
        if self.trend:
            usual = usual + self.trend.location(reading) * is_given
            variance += is_blank * self.trend.variance(reading)
        novelty = beyond / np.where(high > low, high - low, 1)
        return Forecasts(np.where(is_blank, usual, values), values - usual, variance, novelty)

    def trusts(self, forecasts: Forecasts, novelty: Floats) -> Floats:
        """(T, n): each row's `trust`. Beyond the training range only the forecast is any guide, if there is one."""
        trusts = 1 - (1 - self.trust) * (1 - novelty / HANDOVER).clip(0)
        return np.where(np.isnan(forecasts.apart), 0, trusts)

    def _is_given(self) -> Bools:
        return np.array([[j is not None] for j in self.features])

    def _values(self, reading: Reading, targets: Targets) -> Floats:
        """(T, n): within their targets' bounds, and bent. They are NaN where blank, and 0 for a target with none."""
        values = np.zeros((len(targets), len(reading)))
        for number, (target, j) in enumerate(zip(targets.each, self.features, strict=True)):
            if j is not None:
                is_known = np.isfinite(reading.values[j]) & ~reading.lost.get(j, np.False_)
                counts = target.count(np.where(is_known, reading.values[j], np.nan))
                values[number] = target.bent(counts.clip(target.lower, target.upper))
        return values


def _habits(values: Floats, detrended: Floats, errors: Floats) -> Habits:
    low, middle, high = np.nanquantile(values, [SPARSE, 0.5, 1 - SPARSE]).tolist()
    # The line through the medians of the two halves, which wild labels cannot tilt.
    halves = [~np.isnan(errors) & half for half in (values <= middle, values > middle)]
    slope = 0.0
    if all(half.any() for half in halves):
        rise, run = (np.median(own[halves[1]]) - np.median(own[halves[0]]) for own in (errors, values))
        slope = float(rise / run)
    return Habits(float(np.nanmedian(detrended)), low, high, slope)


def located(reading: Reading, trend: Trend | None, forecasts: Forecasts | None) -> Floats | None:
    """(T, n): where the trend and the forecasts put each row, in bent units. None if there is neither."""
    location = trend.location(reading) if trend else None
    if forecasts is None:
        return location
    return forecasts.location + (0 if location is None else location)


def as_named(named: Named) -> Named:
    """In types that can be saved."""
    if isinstance(named, Mapping):
        return {name_of(target): as_named(column) for target, column in named.items()}
    return named if named is None else int(named) if isinstance(named, Integral) else name_of(named)


def columns_of(named: Named, targets: Sequence[str], columns: Sequence[str]) -> list[str | None]:
    """Each target's baseline among the columns. An array's go by position."""
    named = as_named(named)
    if named is not None and not isinstance(named, Mapping):
        if len(targets) > 1:
            raise Refusal(
                f"There are {len(targets)} targets, so say which one the baseline {named!r} is for, as in "
                f"baseline={{{targets[0]!r}: {named!r}}}."
            )
        named = {targets[0]: named}
    found = {}
    for target, column in (named or {}).items():
        if target not in targets and target.isdecimal() and int(target) < len(targets):
            target = targets[int(target)]
        if target not in targets:
            raise Refusal(f"There is a baseline for {target!r}, which is no target. {did_you_mean(target, targets)}")
        spellings = [str(column), *[f"x{column}"] * isinstance(column, int)]
        found[target] = next((name for name in spellings if name in columns), None)
        if found[target] is None:
            raise Refusal(f"The baseline {column!r} is not among the features. {did_you_mean(str(column), columns)}")
    return [found.get(target) for target in targets]
