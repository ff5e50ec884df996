"""The answer: for each row and target, a union of disjoint closed intervals."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Bools, Floats, Ints
from skerry.choices import SIDES, SetShape
from skerry.errors import Refusal
from skerry.frames import as_labels, check_order

UNUSUAL = 0.1
"""Novelty above which a record is marked as unusual. A new extreme by chance is seldom that far out."""


@dataclass(frozen=True, eq=False, repr=False)
class Sets:
    """Pieces are stored flat, in order of row, then target, then lower bound. No set is empty."""

    level: float
    targets: tuple[str, ...]
    spacing: Floats  # (T,), between the values of a target that is counted, and 0 for the others
    pieces: Ints  # (n, T), how many pieces each set has
    lower: Floats
    upper: Floats
    probability: Floats
    novelty: Floats  # (n,), how far the row lies outside the training range, in units of that range
    pooled: Bools  # (n,), rows whose segment was unseen or too small for a threshold of its own
    medians: Floats | None = None  # (n, T), where they were asked for
    index: pd.Index | None = None  # X's, where it had one
    cause: Ints | None = None  # (n,), the position in `columns` of the one that a row is most novel in
    columns: tuple[str, ...] = ()
    lost: Mapping[str, Bools] = field(default_factory=dict)  # by column, the rows whose cell there was of no use
    shape: SetShape = "pieces"

    def __len__(self) -> int:
        return len(self.pieces)

    def __repr__(self) -> str:
        shown = [f"{type(self).__name__}: {len(self):,} rows, {len(self.targets)} target(s), level {self.level}"]
        for row in range(min(len(self), 3)):
            shown += [f"  {row} {name}: {self.describe(row, j)}" for j, name in enumerate(self.targets[:3])]
        return "\n".join(shown)

    @property
    def side(self) -> int:
        """1 for upper bounds, −1 for lower ones, and 0 for sets with two ends."""
        return SIDES.get(self.shape, 0)

    @property
    def unusual(self) -> Bools:
        """(n,): rows unlike the training rows, for which the level is no guide."""
        return self.novelty > UNUSUAL

    @property
    def unusual_column(self) -> Any:
        """(n,): the name of the column that makes a row unusual, or None where it is not."""
        names = np.array([*self.columns, None], object)
        return names[np.where(self.unusual, -1 if self.cause is None else self.cause, -1)]

    def causes(self) -> Counter[str]:
        """For each column that makes rows unusual, how many. A row may count in several."""
        furthest: Counter[str] = Counter(self.unusual_column[self.unusual])
        furthest |= Counter({name: int(rows.sum()) for name, rows in self.lost.items()})
        return furthest

    @cached_property
    def starts(self) -> Ints:
        """Where each set's pieces begin, (n · T,)."""
        return np.asarray(self.pieces.cumsum() - self.pieces.ravel())

    def of(self, row: int, target: int = 0) -> list[tuple[float, float, float]]:
        """One set's pieces as (lower, upper, probability)."""
        start = self.starts.reshape(self.pieces.shape)[row, target]
        span = range(start, start + self.pieces[row, target])
        return [(float(self.lower[i]), float(self.upper[i]), float(self.probability[i])) for i in span]

    def describe(self, row: int, target: int = 0) -> str:
        """One set in words, such as '43% in 12 to 15, 47% in 31 to 36'."""
        pieces = self.of(row, target)
        if self.side and self.medians is not None:
            ((lower, upper, probability),) = pieces
            bound, words = (upper, "up to") if self.side > 0 else (lower, "from")
            margin = abs(bound - float(self.medians[row, target]))
            decimals = _decimals([(bound, bound + (margin or abs(bound)), probability)], float(self.spacing[target]))
            return f"{_percent(probability)} {words} {_rounded(bound, decimals)}"
        decimals = _decimals(pieces, float(self.spacing[target]))
        return ", ".join(
            f"{_percent(probability)} {_span(lower, upper, decimals)}" for lower, upper, probability in pieces
        )

    def holds(self, y: Any) -> Bools:
        """For each piece, whether its label is inside it."""
        labels = self.labels(y)
        if labels.shape != self.pieces.shape:
            raise Refusal(f"y has shape {labels.shape}, but these sets are for {self.pieces.shape}.")
        actual = np.repeat(labels.ravel(), self.pieces.ravel())
        return np.asarray((self.lower <= actual) & (actual <= self.upper))

    def contains(self, y: Any) -> Bools:
        """(n, T): whether each label is inside its set. A missing label is not."""
        return np.asarray(np.logical_or.reduceat(self.holds(y), self.starts).reshape(self.pieces.shape))

    def labels(self, y: Any) -> Floats:
        """(n, T): y, with its columns matched to the targets."""
        if self.index is not None:
            check_order(X=pd.DataFrame(index=self.index), y=y)
        return as_labels(y, self.targets)[0]

    def width(self) -> Floats:
        """(n, T): total length or, for a counted target, the number of values times their spacing.

        For one bound, it is how far that lies beyond the median.
        """
        if self.side and self.medians is not None:
            return np.asarray(self.side * (self.hull()[self.side > 0] - self.medians))
        lengths = np.add.reduceat(self.upper - self.lower, self.starts).reshape(self.pieces.shape)
        return np.asarray(lengths + self.spacing * self.pieces)

    def hull(self) -> tuple[Floats, Floats]:
        """The lowest and the highest point of each set, (n, T) each."""
        starts = self.starts.reshape(self.pieces.shape)
        return self.lower[starts], self.upper[starts + self.pieces - 1]

    def to_arrow(self) -> pa.Table:
        """One row a piece: row (position in X), target, piece (from 1), lower, upper, probability."""
        slot = np.repeat(np.arange(self.pieces.size), self.pieces.ravel())
        row, target = slot, np.zeros(len(slot), np.int32)
        if len(self.targets) > 1:
            row = slot // len(self.targets)
            target[:] = slot - row * len(self.targets)
        # Most sets have one piece, so only the later ones are numbered.
        piece, later = np.ones(len(slot), np.int32), np.flatnonzero(slot[1:] == slot[:-1]) + 1
        while len(later):
            piece[later] += 1
            later = later[1:][np.diff(later) == 1]
        columns = {"row": row, "target": pa.DictionaryArray.from_arrays(target, self.targets), "piece": piece}
        return pa.table(columns | {"lower": self.lower, "upper": self.upper, "probability": self.probability})

    def to_pandas(self) -> pd.DataFrame:
        """The columns of `to_arrow`, then the row's label in X's `index`, and whether it is `unusual`."""
        pieces = self.to_arrow().to_pandas()
        rows = pieces["row"].to_numpy()
        index = rows if self.index is None else self.index.to_flat_index()[rows]
        return pieces.assign(index=index, unusual=self.unusual[rows])


def _decimals(pieces: list[tuple[float, float, float]], spacing: float) -> int:
    """Enough for a counted target's values, or else for three digits of the widest piece."""
    if spacing:
        first = pieces[0][0]
        fits = (d for d in range(12) if max(abs(round(x, d) - x) for x in (spacing, first)) < 0.01 * spacing)
        return next(fits, 12)
    widest = max(upper - lower for lower, upper, _ in pieces)
    return max(0, 2 - math.floor(math.log10(widest or 1)))


def _span(lower: float, upper: float, decimals: int) -> str:
    if lower == upper:  # a pile is named exactly
        return f"at {lower + 0.0:,.12g}"
    low, high = _rounded(lower, decimals), _rounded(upper, decimals)
    return f"at {low}" if low == high else f"in {low} to {high}"


def _rounded(value: float, decimals: int) -> str:
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def _percent(probability: float) -> str:
    """Never rounded to nothing, nor to a certainty that it is not."""
    if probability < 0.001:
        return "<0.1%"
    return f"{probability:.1%}" if probability < 0.0095 or 0.995 <= probability < 0.9995 else f"{probability:.0%}"
