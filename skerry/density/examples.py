"""Training rows as tensors: encoded features, standardised labels, and copies that have lost cells."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skerry.arrays import Floats, Ints
from skerry.density.encoding import Inputs
from skerry.density.mixture import take
from skerry.density.reading import Reading
from skerry.density.targets import Targets
from skerry.density.units import Units

FURTHEST = 1e4  # standardised labels beyond this would overflow float32 when squared over a small σ
FINEST_BIN = 0.005  # half a bin, standardised: the likelihood of a finer one is lost in float32's rounding
COPIES_A_ROW = 8  # each with other cells lost; more would only be memorised
BLANKED_CELLS = 2_000_000  # bounds the copies' memory,
CELLS_A_LABEL = 30  # and the time of judging members on them, which goes by labels


@dataclass(frozen=True)
class Labels:
    y: Tensor  # (T, n), standardised; NaN where a label is missing
    half_bins: Tensor  # (T, n), half the width of a counted label's bin; (0, n) if no target has bins to speak of
    pile: Tensor  # (T, n), which pile a label is at, or A for none; (0, n) if no target has piles

    @classmethod
    def of(cls, u: Floats, targets: Targets, units: Units) -> Self:
        """From (n, T) counts."""
        counts = torch.from_numpy(np.ascontiguousarray(u.T))
        z, half_bins = units.standard(counts), counts[:0]
        if "whole" in units.kinds:
            below, above = units.standard(counts - 0.5), units.standard(counts + 0.5)
            half = ((above - below) / 2).nan_to_num(0)
            binned = units.whole & (half.amax(1, keepdim=True) > FINEST_BIN)
            if binned.any():
                z, half_bins = torch.where(binned, below + half, z), half.clamp(min=FINEST_BIN) * binned
        pile = torch.full(counts.shape if len(units.piles) else counts[:0].shape, len(units.piles), dtype=torch.int8)
        for number, value in enumerate(units.piles):
            pile[counts == value] = number
        return cls(z.clamp(-FURTHEST, FURTHEST).float(), half_bins.float(), pile)

    def __getitem__(self, rows: slice | Tensor) -> "Labels":
        return Labels(*(take(part, rows) for part in vars(self).values()))


@dataclass(frozen=True)
class Examples:
    x: Inputs
    labels: Labels
    fold: Tensor  # (n,), from 0 to FOLDS − 1, or FOLDS for rows that every member trains on
    weight: Tensor  # (n,), with a mean of about 1

    def to(self, device: torch.device) -> "Examples":
        return Examples.from_tensors({name: part.to(device) for name, part in self.tensors().items()})

    def tensors(self, prefix: str = "") -> dict[str, Tensor]:
        parts = vars(self.x) | vars(self.labels) | {"fold": self.fold, "weight": self.weight}
        return {prefix + name: part for name, part in parts.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], prefix: str = "") -> Self:
        x = Inputs(*(tensors[prefix + field.name] for field in fields(Inputs)))
        labels = Labels(*(tensors[prefix + field.name] for field in fields(Labels)))
        return cls(x, labels, tensors[prefix + "fold"], tensors[prefix + "weight"])


@dataclass(frozen=True)
class Lessons:
    whole: Examples  # the training rows
    blanked: Examples  # copies of them that have lost cells

    def tensors(self) -> dict[str, Tensor]:
        return self.whole.tensors("whole.") | self.blanked.tensors("blanked.")

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls(Examples.from_tensors(tensors, "whole."), Examples.from_tensors(tensors, "blanked."))


def blanked_copies(reading: Reading, targets: int, rng: np.random.Generator) -> tuple[Reading, Ints]:
    """Copies of random rows that have lost cells, and each one's origin.

    Each copy loses one cell or none, all alike, so that one cell's being there says little of the others.
    Half of them lose more, at a rate of their own, as when a whole source is down.
    """
    n, features = len(reading), len(reading.values)
    count = max(1, min(COPIES_A_ROW * n, BLANKED_CELLS // (features + CELLS_A_LABEL * targets)))
    rate = rng.random(count) ** 2 * (rng.random(count) < 0.5)
    lost = rng.random((features, count)) < rate
    lost |= np.arange(features)[:, None] == rng.integers(features + 1, size=count)
    origin = rng.integers(n, size=count)
    return reading[origin].losing(dict(enumerate(lost))), origin
