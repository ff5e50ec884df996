"""The user's own forecasts, round which the networks learn the error.

Where the networks alone are far better than the forecast, they would have to learn all of its mistakes to undo them.
So some members are *free*: they neither see the forecast nor start from it. The folds say how far to trust which.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from skerry.arrays import Floats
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


@dataclass(frozen=True)
class Baseline:
    features: tuple[int | None, ...]  # for each target, the one that holds its forecast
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

    def forecasts(self, reading: Reading, targets: Targets, features: Sequence[Feature]) -> tuple[Floats, Floats]:
        """In bent units: (T, 1) each target's usual forecast, and (T, n) how far a row's is from that, or NaN."""
        usual, apart = np.zeros((len(targets), 1)), np.zeros((len(targets), len(reading)))
        for number, (target, j) in enumerate(zip(targets.each, self.features, strict=True)):
            if j is not None:
                is_known = np.isfinite(reading.values[j]) & ~reading.lost.get(j, np.False_)
                usual[number] = target.bent(target.count(np.array(features[j].centre)))
                apart[number] = target.bent(target.count(np.where(is_known, reading.values[j], np.nan))) - usual[number]
        return usual, apart

    def location(self, reading: Reading, targets: Targets, features: Sequence[Feature]) -> Floats:
        """(T, n), in bent units. A row with no forecast is put at the usual one."""
        usual, apart = self.forecasts(reading, targets, features)
        return usual + np.nan_to_num(apart)

    def leaning(self, x: Inputs, reading: Reading, targets: Targets, features: Sequence[Feature]) -> Inputs:
        """The inputs, with what a member that does not follow the forecasts has to take back."""
        apart = self.forecasts(reading, targets, features)[1] / targets.array("scale")[:, None]
        return replace(x, lean=torch.tensor(apart.clip(-FURTHEST, FURTHEST), dtype=torch.float32))

    def trusts(self, x: Inputs, novelty: Tensor) -> Tensor:
        """(T, n): each row's `trust`. Beyond the training range only the forecast is any guide, if there is one."""
        trusts = 1 - (1 - self.trust) * (1 - novelty / HANDOVER).clamp(min=0)
        return trusts.expand_as(x.lean).masked_fill(x.lean.isnan(), 0)


def located(
    reading: Reading, targets: Targets, features: Sequence[Feature], trend: Trend | None, baseline: Baseline | None
) -> Floats | None:
    """(T, n): where the trend and the baseline put each row, in bent units. None if there is neither."""
    location = trend.location(reading) if trend else None
    if baseline is None:
        return location
    return baseline.location(reading, targets, features) + (0 if location is None else location)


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
        if target not in targets:
            raise Refusal(f"There is a baseline for {target!r}, which is no target. {did_you_mean(target, targets)}")
        spellings = [str(column), *[f"x{column}"] * isinstance(column, int)]
        found[target] = next((name for name in spellings if name in columns), None)
        if found[target] is None:
            raise Refusal(f"The baseline {column!r} is not among the features. {did_you_mean(str(column), columns)}")
    return [found.get(target) for target in targets]
