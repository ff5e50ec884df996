"""A set of labelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Rows:
    """Labelled rows, with what makes some of them alike."""

    y: Floats  # (n, T), NaN where a label is missing
    table: pd.DataFrame
    segments: pd.Series | None = None
    clusters: Ints | None = None  # entities or periods, whose rows are not independent
    entities: Ints | None = None  # the same where they are entities, which each count once

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights(self) -> Floats:
        return equal_weights(len(self), self.entities)

    def __getitem__(self, chosen: Ints | Bools) -> "Rows":
        def part(whole: Any) -> Any:
            return None if whole is None else getattr(whole, "iloc", whole)[chosen]

        return Rows(*map(part, vars(self).values()))


def equal_weights(n: int, entities: Ints | None) -> Floats:
    """Each row's weight, such that each entity weighs the same."""
    return np.ones(n) if entities is None else 1 / np.bincount(entities)[entities]
