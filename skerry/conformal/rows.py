"""A set of labelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints
from skerry.errors import Refusal


@dataclass(frozen=True)
class Rows:
    """Labelled rows, with what makes some of them alike."""

    y: Floats  # (n, T), NaN where a label is missing
    table: pd.DataFrame
    segments: pd.Series | None = None
    clusters: Ints | None = None  # entities or periods, whose rows are not independent
    entities: Ints | None = None  # the same where they are entities, which each count once
    weight: Floats | None = None  # (n,), where the user has given any

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights(self) -> Floats:
        return row_weights(len(self), self.entities, self.weight)

    def weighty(self) -> "Rows":
        """Without the rows of weight 0."""
        if self.weight is None or self.weight.all():
            return self
        if not self.weight.any():
            raise Refusal("Every weight is zero. Give some rows a positive one.")
        return self[self.weight > 0]

    def __getitem__(self, chosen: Ints | Bools) -> "Rows":
        def part(whole: Any) -> Any:
            return None if whole is None else getattr(whole, "iloc", whole)[chosen]

        return Rows(*map(part, vars(self).values()))


def row_weights(n: int, entities: Ints | None, given: Floats | None = None) -> Floats:
    """Each row's weight: the `given` one, over the number of its entity's rows."""
    weights = np.ones(n) if given is None else given
    return weights if entities is None else weights / np.bincount(entities)[entities]
