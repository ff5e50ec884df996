"""What kind of number each target is, and its standardised units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skerry.arrays import Bools, Floats
from skerry.errors import Refusal, did_you_mean

Bounds = tuple[float | None, float | None]
MAX_GRADES = 10


@dataclass(frozen=True)
class Target:
    name: str
    centre: float = 0.0
    scale: float = 1.0
    lower: float = -np.inf
    upper: float = np.inf
    whole: bool = False
    grades: tuple[int, ...] = ()  # every value of a whole-number target that has few
    zeros: bool = False  # counts that pile up at zero, which is then a piece of its own

    @classmethod
    def fit(cls, name: str, y: Floats, bounds: Bounds) -> Self:
        y = y[np.isfinite(y)]
        if len(y) == 0:
            raise Refusal(f"Target {name!r} has no label in the training rows. Add some, or leave it out.")
        # Beyond 2^20 a spacing of 1 is finer than the networks' precision, and counting values is measuring width.
        whole = bool((y == y.round()).all() and np.ptp(y) < 2**20)
        zeros = bool(y.min() == 0 and (y == 0).mean() >= 0.02 and (y == 0).sum() >= 3)
        lower, upper = bounds
        if lower is None:
            lower = 0.0 if y.min() >= 0 and (whole or zeros) else -np.inf
        if upper is None:
            upper = np.inf
        if y.min() < lower or y.max() > upper:
            raise Refusal(
                f"Target {name!r} runs from {y.min():g} to {y.max():g}, outside its declared bounds "
                f"{lower:g} to {upper:g}. Widen the bounds or correct the labels."
            )
        graded = whole and np.ptp(y) < MAX_GRADES
        inner = y.clip(*np.quantile(y, [0.01, 0.99]))
        spread = float(inner.std() if np.ptp(inner) else np.ptp(y))
        return cls(
            name=name,
            centre=float(np.median(y).round() if whole else np.median(y)),
            scale=max(spread, 0.5) if whole else spread or 1e-6 * abs(y[0]),
            lower=np.ceil(lower) if whole else lower,
            upper=np.floor(upper) if whole else upper,
            whole=whole,
            grades=tuple(range(int(y.min()), int(y.max()) + 1)) if graded else (),
            zeros=whole and zeros and (y == 0).mean() >= 0.2,
        )


@dataclass(frozen=True)
class Targets:
    each: tuple[Target, ...]

    @classmethod
    def fit(cls, names: Sequence[str], y: Floats, bounds: Mapping[str, Bounds]) -> Self:
        for name in bounds.keys() - set(names):
            raise Refusal(f"Bounds are declared for {name!r}, which is no target. {did_you_mean(name, names)}")
        pairs = zip(names, y.T, strict=True)
        return cls(each=tuple(Target.fit(name, column, bounds.get(name, (None, None))) for name, column in pairs))

    def __len__(self) -> int:
        return len(self.each)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.each)

    def array(self, field: str) -> Floats:
        """One field of every target, (T,)."""
        return np.array([getattr(target, field) for target in self.each], np.float64)

    def standardise(self, y: Floats) -> Tensor:
        """(n, T) → (T, n) in float64, with NaN for a missing or infinite label."""
        z = (np.where(np.isfinite(y), y, np.nan) - self.array("centre")) / self.array("scale")
        return torch.from_numpy(np.ascontiguousarray(z.T))

    def possible(self, y: Floats) -> Bools:
        """Whether some set could hold each label: it is within the bounds, and not between two pieces of one value."""
        apart = np.array([bool(target.grades) for target in self.each]) | ((self.array("zeros") > 0) & (y < 1))
        fractional = apart & (y != y.round())
        return np.asarray((y >= self.array("lower")) & (y <= self.array("upper")) & ~fractional)

    def half_bins(self) -> Tensor:
        """(T,): half the spacing of a whole-number target, and 0 where that is too fine to matter."""
        half = self.array("whole") * 0.5 / self.array("scale")
        return torch.tensor(np.where(half > 0.005, half, 0), dtype=torch.float32)
