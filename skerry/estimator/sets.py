"""`PredictionSets`."""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from skerry.conformal.sets import Sets
from skerry.plots.sets import plot_sets

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PredictionSets(Sets):
    """For each row and target, a union of disjoint closed intervals, which can draw itself."""

    @classmethod
    def wrapping(cls, sets: Sets, index: pd.Index | None = None) -> Self:
        sets = replace(sets, index=index)
        return cls(**{field.name: getattr(sets, field.name) for field in fields(sets)})

    def plot(self, y: Any = None, **options: Any) -> "Figure":
        """Draw the first rows' sets, with their labels if given. `skerry.plots.sets.plot_sets` has the options."""
        labels = None if y is None else self.labels(y)
        return plot_sets(self, labels, **options)
