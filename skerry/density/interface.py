"""The first seam: all that the head and calibration need of a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pandas as pd
import torch
from torch import Tensor

from skerry.density.mixture import Mixture
from skerry.density.reading import Reading
from skerry.density.targets import Targets
from skerry.density.units import Units


@dataclass(frozen=True)
class Prediction:
    """What a density says of some consecutive rows."""

    mixture: Mixture  # (C, N), standardised: the distribution of a label that is at no pile
    units: Units
    novelty: Tensor  # (n,), how far each row lies outside the training rows
    cause: Tensor  # (n,), the position in `Density.columns` of the column that it is furthest out in
    piles: Tensor | None = None  # (A + 1, N): each pile's probability and, last, the mixture's
    steps: int = 1  # consecutive targets that make one curve, and so share their units

    def __len__(self) -> int:
        return len(self.novelty)

    @property
    def grid(self) -> tuple[int, int]:
        """(T, n): what its slots unflatten to."""
        return len(self.units.scale), len(self)


class Density(Protocol):
    @property
    def targets(self) -> Targets: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that it uses."""
        ...

    def read(self, table: pd.DataFrame) -> Reading: ...

    def predict(self, reading: Reading, chunk: int, device: torch.device) -> Iterator[Prediction]:
        """The rows' mixtures in order, `chunk` rows at a time. No rows give one empty prediction."""
        ...
