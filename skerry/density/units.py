"""The change between the targets' own units and the standardised ones that mixtures are in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skerry.density.targets import MAX_GRADES, Target, Targets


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
    grades: Tensor  # (MAX_GRADES, graded targets, 1), standardised
    kinds: frozenset[str]  # which of the special cases any target needs

    @classmethod
    def of(cls, targets: Targets, device: torch.device) -> Self:
        numbers = {name: targets.array(name) for name in ("centre", "scale", "lower", "upper")}
        flags = {
            "whole": targets.array("whole") > 0,
            "zeros": targets.array("zeros") > 0,
            "graded": np.array([bool(target.grades) for target in targets.each]),
        }
        kinds = {kind for kind, which in flags.items() if which.any()}
        if np.isfinite([numbers["lower"], numbers["upper"]]).any():
            kinds.add("bounded")
        grades = [_padded_grades(target) for target in targets.each if target.grades]
        arrays = {**numbers, **flags, "grades": np.array(grades, np.float32).reshape(-1, MAX_GRADES).T}
        tensors = {name: torch.tensor(array, device=device)[..., None] for name, array in arrays.items()}
        return cls(**tensors, kinds=frozenset(kinds))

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


def _padded_grades(target: Target) -> list[float]:
    """The last grade is repeated to fill."""
    grades = np.minimum(target.grades[0] + np.arange(MAX_GRADES), target.grades[-1])
    return list((grades - target.centre) / target.scale)
