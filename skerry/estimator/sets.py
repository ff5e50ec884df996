"""`PredictionSets`."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from skerry.conformal.predictor import Predictor
from skerry.conformal.sets import Sets
from skerry.plots.sets import Density, Drawn, plot_sets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARGIN = 0.25  # of all that is shown, on each side of it
BINS = 240  # about one for each dot across a panel
FEW_VALUES = 60  # whole numbers, which each get a bin of their own


@dataclass(frozen=True)
class Densities:
    """Works out some rows' densities when they are to be drawn."""

    predictor: Predictor
    table: pd.DataFrame

    def __call__(self, row: int, j: int, one: Drawn) -> Density:
        """Averaged over bins, which are the whole numbers where those are few."""
        least, most = self.predictor.density.targets.limits()[:, j]
        shown = one.extent()
        margin = MARGIN * np.ptp(shown) + one.whole or 0.1 * abs(shown[0]) or 1
        low, high = max(shown[0] - margin, least), min(shown[1] + margin, most)
        if low == high:  # a constant
            low, high = low - margin, high + margin
        few = one.whole and high - low < FEW_VALUES
        edges = np.arange(round(low) - 0.5, round(high) + 1) if few else np.linspace(low, high, BINS + 1)
        within = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0.01, 0.99, 50 if few else 4)
        heights = self.predictor.density_at(self.table.iloc[[row]], j, within.ravel()).reshape(within.shape).mean(1)
        return edges.tolist(), np.round(heights / heights.max(initial=1e-300), 3).tolist()


@dataclass(frozen=True, eq=False, repr=False)
class PredictionSets(Sets):
    """For each row and target, a union of disjoint closed intervals, which can draw itself."""

    densities: Densities | None = None

    @classmethod
    def wrapping(cls, sets: Sets, index: pd.Index | None = None, densities: Densities | None = None) -> Self:
        own: dict[str, Any] = {field.name: getattr(sets, field.name) for field in fields(sets)}
        own.update(index=index, densities=densities or own.get("densities"))
        return cls(**own)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the sets, and neither the model nor the rows' features."""
        return vars(self) | {"densities": None}

    def plot(self, y: Any = None, **options: Any) -> "Figure":
        """Draw the first rows' sets, with their labels if given. `skerry.plots.sets.plot_sets` has the options."""
        labels = None if y is None else self.labels(y)
        return plot_sets(self, labels, densities=self.densities, **options)
