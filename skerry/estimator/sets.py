"""`PredictionSets`."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from skerry.conformal.sets import Sets
from skerry.frames import as_labels
from skerry.plots.sets import plot_sets

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PredictionSets(Sets):
    """For each row and target, a union of disjoint closed intervals, which can draw itself."""

    @classmethod
    def wrapping(cls, sets: Sets) -> Self:
        return cls(**{field.name: getattr(sets, field.name) for field in fields(sets)})

    def plot(self, y: Any = None, **options: Any) -> "Figure":
        """Draw the first rows' sets, with their labels if given. `skerry.plots.sets.plot_sets` has the options."""
        labels = None if y is None else as_labels(y, self.targets)[0]
        return plot_sets(self, labels, **options)
