"""The one change of units: between the targets' counts and the standardised values that mixtures are in."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from skerry.density.mixture import take
from skerry.density.targets import MAX_GRADES, Targets

FIELDS = {
    "whole": ("whole", "graded"),
    "graded": (),
    "bent": ("bend", "top"),
    "bounded": ("lower", "upper"),
    "piled": ("piles", "whole"),
}
"""The special cases, and the fields that only they use."""
LARGEST_BENT = 300.0  # its sinh, times any bend, still fits a double
HAIR = 1e-37  # the least gap beside a pile at zero; it survives a cast to single precision


@dataclass(frozen=True)
class Units:
    """The targets' fields in double precision: (T, 1), or (T, n) where rows differ."""

    centre: Tensor  # with the row's trend
    scale: Tensor
    lower: Tensor
    upper: Tensor
    whole: Tensor
    graded: Tensor
    bend: Tensor  # 1 where a target is not bent
    top: Tensor  # where the bend ends, and so 0 where there is none
    grades: Tensor  # (MAX_GRADES, T, 1); the last is repeated to fill
    piles: Tensor  # (A, T, 1), filled with NaN
    kinds: frozenset[str]  # which of the special cases any target needs

    @classmethod
    def of(cls, targets: Targets, device: torch.device) -> Self:
        bend = targets.array("bend")
        arrays: dict[str, Any] = {name: targets.array(name) for name in ("centre", "scale", "lower", "upper")}
        arrays.update(
            whole=targets.array("whole") > 0,
            graded=np.array([bool(target.grades) for target in targets.each]),
            bend=np.where(bend > 0, bend, 1.0),
            top=np.where(bend > 0, targets.array("top").clip(max=LARGEST_BENT), 0.0),
            grades=np.array([_filled(one.grades, MAX_GRADES, max(one.grades or [0])) for one in targets.each]).T,
        )
        most = max(len(target.piles) for target in targets.each)
        arrays["piles"] = np.array([_filled(target.piles, most, np.nan) for target in targets.each]).T
        needs = {
            "whole": arrays["whole"],
            "graded": arrays["graded"],
            "bent": bend,
            "piled": np.array(most),
            "bounded": np.isfinite([arrays["lower"], arrays["upper"]]),
        }
        tensors = {name: torch.tensor(array, device=device)[..., None] for name, array in arrays.items()}
        return cls(**tensors, kinds=frozenset(kind for kind, which in needs.items() if which.any()))

    def shifted(self, trend: Tensor) -> "Units":
        """For rows that each have a (T, n) location of their own, in bent units."""
        top = torch.where(self.top > 0, (self.top + trend).clamp(1e-3, LARGEST_BENT), 0)
        return replace(self, centre=self.centre + trend, top=top)

    def at(self, target: Tensor, row: Tensor) -> "Units":
        """For a flat list of values, each with its target and row."""

        def flat(field: Tensor) -> Tensor:
            if field.shape[-2:] == (1, 1):
                return field[..., 0]
            if field.shape[-1] == 1:
                return take(field[..., 0], target)
            return take(field.flatten(-2), target * field.shape[-1] + row)

        names = ["centre", "scale", *(name for kind in self.kinds for name in FIELDS[kind])]
        fields: dict[str, Any] = {name: flat(getattr(self, name)) for name in names}
        return replace(self, **fields)

    def standard(self, u: Tensor) -> Tensor:
        if "bent" in self.kinds:
            inner = (u / self.bend).asinh().clamp(-self.top, self.top)
            beyond = (u / self.bend - inner.sinh()) / self.top.cosh()
            u = inner + beyond
        return (u - self.centre) / self.scale

    def own(self, z: Tensor) -> Tensor:
        """The inverse of `standard`, within the targets' bounds."""
        u = z.double() * self.scale + self.centre
        if "bent" in self.kinds:
            inner = u.clamp(-self.top, self.top)
            u = self.bend * (inner.sinh() + (u - inner) * self.top.cosh())
        return u.clamp_(self.lower, self.upper) if "bounded" in self.kinds else u

    def nearest(self, z: Tensor) -> Tensor:
        """The nearest values that the targets can take."""
        u = self.own(z)
        return torch.where(self.whole, u.round(), u) if "whole" in self.kinds else u

    def bent(self, z: Tensor) -> Tensor:
        """Where standardised values lie on the bend: the slope of `own` there is scale · bend · cosh of this."""
        top = self.top.to(z.dtype)
        return torch.addcmul(self.centre.to(z.dtype), z, self.scale.to(z.dtype)).clamp_(-top, top)

    def slope(self, z: Tensor) -> Tensor:
        """How many counts one standardised unit spans."""
        if "bent" not in self.kinds:
            return self.scale.expand_as(z)
        return self.scale * self.bend * self.bent(z).double().cosh()


def hair(value: Tensor) -> Tensor:
    """About the least change that a double of this size shows."""
    return (value.abs() * 2**-52).clamp(min=HAIR)


def _filled(values: tuple[float, ...], length: int, filler: float) -> list[float]:
    return [*map(float, values), *[float(filler)] * (length - len(values))]
