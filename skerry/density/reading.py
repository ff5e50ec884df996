"""A table as a density has read it: a number for each cell, and which cells it cannot use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skerry.arrays import Bools, Ints


@dataclass(frozen=True)
class Reading:
    """A cell is *lost* when it is blank, or holds a new category, in a way that the training rows do not explain."""

    rows: int
    values: tuple[Any, ...]  # (n,) for each feature: numbers with NaN for a gap, or the codes of categories
    lost: Mapping[int, Bools] = field(default_factory=dict)  # by feature, where any cell is
    unseen: Mapping[int, Bools] = field(default_factory=dict)  # those of the lost cells that hold a new category

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice | Ints) -> "Reading":
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        lost, unseen = ({j: cells[rows] for j, cells in part.items()} for part in (self.lost, self.unseen))
        return Reading(count, tuple(column[rows] for column in self.values), lost, unseen)

    def losing(self, cells: Mapping[int, Bools]) -> "Reading":
        """The same rows with these cells lost too."""
        none = np.zeros(self.rows, bool)
        return replace(self, lost={**self.lost, **{j: more | self.lost.get(j, none) for j, more in cells.items()}})

    def without(self, cells: Mapping[int, Bools]) -> "Reading":
        """The same rows with these cells blank, so that not even a new category is known of."""
        return replace(self.losing(cells), unseen={j: new & ~cells[j] for j, new in self.unseen.items()})
