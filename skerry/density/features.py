"""What the training rows showed of each column, and how a later table's cells are read against that."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from skerry.arrays import Bools, Floats, Ints
from skerry.density.columns import MIN_RECURRENCES, Kind, as_numbers, is_zoned, kind_of
from skerry.frames import factorize

MAX_CATEGORIES = 4096  # bounds the table of embeddings
FEW_VALUES = 64  # the learned sines tell this many recurring values apart by themselves
RARE = 0.01  # a share of gaps, or of rare categories, that is too small to have taught the networks anything
FLUKE = 1e-4  # the chance at which so many gaps in one table are not taken for the usual ones
YEAR = 365.25  # days
CYCLES = {1.0: 2, 7.0: 14, YEAR: 347}
"""The day, the week and the year, in days, each with the history that it takes to learn it."""
GAUSSIAN_RANGE = 3.3  # σ, from the 5% to the 95% quantile


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    gaps: bool = False  # whether a number's gaps are common enough for a flag of their own
    gap_share: float = 0.0
    cycles: tuple[float, ...] = ()  # those of CYCLES that the training times go round
    zoned: bool | None = None  # whether its times had a zone; None where that was not recorded
    categories: tuple[str, ...] = ()
    rare_share: float = 0.0  # of text that is in no category
    repeats: tuple[float, ...] = ()  # a number's recurring values, each of which may mean something of its own

    @classmethod
    def fit(cls, name: str, column: pd.Series, may_repeat: bool) -> Self | str:
        """For a column that cannot tell rows apart, the reason."""
        kind = kind_of(column, name)
        if kind == "text":
            return cls._of_text(name, column)
        zoned = is_zoned(column) if kind == "time" else None
        values = as_numbers(column, name, kind, zoned)
        seen = values[np.isfinite(values)]
        gap_share = 1 - len(seen) / len(values)
        if len(seen) == 0:
            return "empty"
        if np.ptp(seen) == 0 and not gap_share:
            return "one value"
        low, inner_low, centre, inner_high, high = np.quantile(seen, [0, 0.05, 0.5, 0.95, 1])
        return cls(
            name=name,
            kind=kind,
            centre=centre,
            scale=(inner_high - inner_low) / GAUSSIAN_RANGE or (high - low) / 2 or 1.0,
            low=low,
            high=high,
            gaps=gap_share >= RARE,
            gap_share=gap_share,
            zoned=zoned,
            cycles=_cycles(seen) if kind == "time" else (),
            repeats=_repeats(seen) if may_repeat and kind == "number" else (),
        )

    @classmethod
    def _of_text(cls, name: str, column: pd.Series) -> Self | str:
        codes, names = factorize(column)
        counts = pd.Series(np.bincount(codes, minlength=len(names))).groupby(names).sum()
        common = counts[counts >= MIN_RECURRENCES].nlargest(MAX_CATEGORIES)
        if len(common) == 0:
            return "text that does not recur"
        if common.iloc[0] == len(column):
            return "one value"
        rare = counts.drop([*common.index, ""], errors="ignore").sum()
        gap_share = counts.get("", 0) / len(column)
        return cls(name, "text", categories=tuple(common.index), gap_share=gap_share, rare_share=rare / len(column))

    def read(self, column: pd.Series) -> tuple[Any, Bools | None, Bools | None]:
        """The cells as numbers, and which are blank and which new beyond what training explains; None for none."""
        if self.kind != "text":
            values = as_numbers(column, self.name, self.kind, self.zoned)
            return values, unexplained(~np.isfinite(values), self.gap_share), None
        codes, names = factorize(column)
        found = self._positions(names)[codes]
        blank = (np.array(names, object) == "")[codes]
        return found, unexplained(blank, self.gap_share), unexplained((found == 0) & ~blank, self.rare_share)

    def is_gap(self, values: Any) -> Bools:
        """Which of the cells that `read` gave were blank."""
        if self.kind == "text":
            return np.asarray(values == (self._positions([""])[0] or -1))
        return np.asarray(~np.isfinite(values))

    def codes(self, column: pd.Series) -> Ints:
        """Each cell's position among the categories, from 1; 0 for a rare or unseen value."""
        codes, names = factorize(column)
        return self._positions(names)[codes]

    def repeat_codes(self, values: Floats) -> Ints:
        """The same among a number's recurring values."""
        return np.asarray(pd.Index(self.repeats, np.float32).get_indexer(_single(values)) + 1)

    def _positions(self, names: list[str]) -> Ints:
        return np.asarray(pd.Index(self.categories).get_indexer(names) + 1, np.int32)


def unexplained(cells: Bools, usual_share: float) -> Bools | None:
    """These cells, if training had next to none like them, or this table has far too many."""
    count, n = np.count_nonzero(cells), len(cells)
    if count == 0:
        return None
    far_more = count / n > min(1.5 * usual_share + 2 * RARE, (1 + usual_share) / 2)
    return cells if usual_share < RARE or (far_more and bdtrc(count - 1, n, usual_share) < FLUKE) else None


def _cycles(days: Floats) -> tuple[float, ...]:
    has_clock = np.ptp(days % 1) > 1e-6
    return tuple(period for period, span in CYCLES.items() if np.ptp(days) >= span and (period > 1 or has_clock))


def _single(values: Floats) -> Any:
    """Values are matched in single precision, so that a table saved in either gives the same answer."""
    return values.clip(-1e38, 1e38).astype(np.float32)


def _repeats(seen: Floats) -> tuple[float, ...]:
    """A value that many rows share often marks a site, a batch or a day."""
    values, counts = np.unique(_single(seen), return_counts=True)
    common = counts >= MIN_RECURRENCES
    worthwhile = FEW_VALUES < common.sum() <= MAX_CATEGORIES and 2 * MIN_RECURRENCES * len(values) < len(seen)
    return tuple(values[common].tolist()) if worthwhile else ()
