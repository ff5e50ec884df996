"""A set of labelled rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.model import Bools, Floats, Ints
from skerry.model.metrics import picp


@dataclass(frozen=True)
class Rows:
    """Labelled rows, with what makes some of them alike."""

    y: Floats
    table: pd.DataFrame
    segments: pd.Series | None = None
    units: Ints | None = None  # entities or periods, whose rows are alike
    entities: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def share(self, covered: Bools, jointly: bool) -> tuple[float, float, float] | None:
        """Coverage of the complete records, or else of the labels, with its 95% interval."""
        known = ~np.isnan(self.y)
        if jointly:
            covered, known = (np.asarray(part.all(1, keepdims=True)) for part in (covered, known))
        return self.among(np.nonzero(known)[0], covered[known]) if known.any() else None

    def among(self, rows: Ints, covered: Bools) -> tuple[float, float, float]:
        return picp(covered, rows if self.units is None else self.units[rows], self.entities is not None)
