"""A density that works each row out once, for a search that goes over the same rows many times."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from skerry.density.interface import Density, Prediction
from skerry.density.reading import Reading
from skerry.density.targets import Targets


@dataclass(frozen=True)
class Remembered:
    """It answers only for its own `rows`, which are places in the original reading."""

    density: Density
    original: Reading
    _known: dict[tuple[bytes, int], list[Prediction]] = field(default_factory=dict, repr=False)

    @property
    def targets(self) -> Targets:
        return self.density.targets

    @property
    def columns(self) -> tuple[str, ...]:
        return self.density.columns

    @property
    def rows(self) -> Reading:
        return Reading(len(self.original), (np.arange(len(self.original)),))

    def read(self, table: pd.DataFrame) -> Reading:
        raise TypeError("it knows no other rows than its own")

    def predict(self, reading: Reading, chunk: int, device: torch.device) -> Iterator[Prediction]:
        (places,) = reading.values
        if (key := (places.tobytes(), chunk)) not in self._known:
            self._known[key] = list(self.density.predict(self.original[places], chunk, device))
        return iter(self._known[key])
