"""The first seam: all that the head and calibration need of a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pandas as pd
import torch
from torch import Tensor

from skerry.density.mixture import Mixture
from skerry.density.targets import Targets
from skerry.density.units import Units


@dataclass(frozen=True)
class Prediction:
    """What a density says of some consecutive rows."""

    mixture: Mixture  # (C, N), standardised
    units: Units
    novelty: Tensor  # (n,), how far each row lies outside the training rows

    def __len__(self) -> int:
        return len(self.novelty)


class Density(Protocol):
    @property
    def targets(self) -> Targets: ...

    def predict(self, table: pd.DataFrame, chunk: int, device: torch.device) -> Iterator[Prediction]:
        """The table's mixtures in order, `chunk` rows at a time. An empty table gives one empty prediction."""
        ...
