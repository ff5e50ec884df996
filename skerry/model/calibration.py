"""Conformal thresholds: exact Beta-Optim, Bonferroni and marginal. It knows no model."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Self

import numpy as np
import pandas as pd

from skerry.choices import Method, check_level
from skerry.errors import Refusal
from skerry.model import Bools, Floats, Ints
from skerry.model.tables import as_codes

KNOTS = -np.log([1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001])
FAR = 1e30
MIN_SEGMENT = 15


@dataclass(frozen=True)
class Tails:
    """Each target's strictly increasing map from a score to its *depth*, −log of its local error rate.

    It has to be fixed before the calibration rows are seen. It is linear between knots and beyond the
    last, so it never saturates.
    """

    scores: Floats  # (T, knots), the scores at the first few KNOTS

    @classmethod
    def fit(cls, scores: Floats) -> Self:
        """From (n, T) reference scores, with NaN for none and −inf for a label at its row's best point."""
        fewest = (~np.isnan(scores)).sum(0).min()
        knots = KNOTS[: max(3, np.searchsorted(KNOTS, math.log(max(fewest, 1) / 4)))]
        table = []
        for column in scores.T:
            finite = column[np.isfinite(column)]
            low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
            at = np.quantile(np.append(column[~np.isnan(column)].clip(low, high), low), -np.expm1(-knots))
            table.append(at + knots * (1e-3 * (at[-1] - at[0]) or high - low or 1.0))
        return cls(np.array(table))

    def depth(self, scores: Floats) -> Floats:
        """(..., T) scores as depths, from 0. NaN and +inf stay as they are."""
        columns = [np.interp(scores[..., j], at, depths) for j, (at, depths) in enumerate(self._lines())]
        return np.where(scores == np.inf, np.inf, np.stack(columns, axis=-1))

    def score(self, depth: Floats) -> Floats:
        """The inverse of `depth`."""
        return np.stack([np.interp(depth[..., j], d, at) for j, (at, d) in enumerate(self._lines())], axis=-1)

    def _lines(self) -> list[tuple[Floats, Floats]]:
        knots = KNOTS[: self.scores.shape[1]]
        slopes = (self.scores[:, -1] - self.scores[:, -3]) / (knots[-1] - knots[-3])
        return [
            (np.append(at, at[-1] + FAR * s), np.append(knots, FAR)) for at, s in zip(self.scores, slopes, strict=True)
        ]


def exact(level: float) -> Fraction:
    """The level as the decimal that was typed: in floating point, (9 + 1) × 0.9 is not 9."""
    return Fraction(str(check_level(level)))


def rank(n: int, level: Fraction) -> int:
    """Which of n sorted scores, counting from 1, is the threshold. Above n there is none."""
    return math.ceil((n + 1) * level)


def needed(level: Fraction) -> int:
    """The fewest calibration rows that give a finite threshold."""
    return math.ceil(level / (1 - level))


def needed_for(level: float, method: Method, targets: int) -> int:
    """The same for several targets: Bonferroni shares the error rate out among them."""
    return needed(1 - (1 - exact(level)) / (targets if method == "bonferroni" else 1))


def conformal_quantile(scores: Floats, level: Fraction, groups: Ints | None = None) -> float:
    """The threshold that a new score stays within with probability `level`; NaN if there are too few.

    With groups, each weighs the same however many rows it has, and the promise is about a new group.
    """
    if groups is None:
        k = rank(len(scores), level)
        return float(np.partition(scores, k - 1)[k - 1]) if k <= len(scores) else math.nan
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < needed(level):
        return math.nan
    order = np.argsort(scores)
    reached = np.cumsum(1 / sizes[group[order]]) >= float((len(sizes) + 1) * level) * (1 - 1e-12)
    return float(scores[order[reached.argmax() if reached.any() else -1]])


@dataclass(frozen=True)
class Calibration:
    """The calibration rows' depths, from which the threshold at any level follows."""

    method: Method
    depths: Floats  # (n, T), NaN where a label is missing
    groups: Ints | None = None  # (n,), entities
    segments: Ints | None = None  # (n,), positions in segment_names
    segment_names: tuple[str, ...] = ()
    _known: dict[float, tuple[Floats, Bools]] = field(default_factory=dict, repr=False, compare=False)

    def thresholds(self, level: float) -> tuple[Floats, Bools]:
        """Depths (S + 1, T) for each segment and, last, for all rows; and which (S + 1,) are the pooled one."""
        if level not in self._known:
            share = exact(level)
            pooled = self._threshold(np.ones(len(self.depths), bool), share)
            if not np.isfinite(pooled).all():
                raise Refusal(self._why_not(level, pooled))
            own = [
                self._of_segment(np.asarray(self.segments == s), share, pooled) for s in range(len(self.segment_names))
            ]
            depths, small = zip(*own, (pooled, bool(own)), strict=True)
            self._known[level] = np.array(depths), np.array(small)
        return self._known[level]

    def cell_miss_rate(self, level: float) -> float:
        """The share of calibration labels outside their pooled sets; 0 if they are too few for the level."""
        found = self._threshold(np.ones(len(self.depths), bool), exact(level))
        return float((self.depths > found).sum() / (~np.isnan(self.depths)).sum())

    def lines(self, segments: Any, n: int) -> Ints:
        """Each row's line in the table of thresholds: its segment's, or the last, pooled one."""
        names = self.segment_names
        if segments is None and names:
            raise Refusal("This model was calibrated by segment. Pass each row's segment as segments=.")
        if segments is None:
            return np.zeros(n, np.int64)
        if not names:
            raise Refusal("This model was calibrated without segments. Pass segments= when you calibrate it, too.")
        codes, found = as_codes(segments, n, "segments")
        return np.asarray(pd.Index(names).get_indexer(found) % (len(names) + 1))[codes]

    def _of_segment(self, rows: Bools, level: Fraction, pooled: Floats) -> tuple[Floats, bool]:
        if rows.sum() < MIN_SEGMENT:
            return pooled, True
        own = self._threshold(rows, level)
        if np.isfinite(own).all():
            return own, False
        # The segment has thresholds of its own at lower levels, and its sets must stay nested.
        depths = self.depths[rows]
        return np.maximum(pooled, depths[np.isfinite(depths)].max(initial=0)), True

    def _threshold(self, rows: Bools, level: Fraction) -> Floats:
        def quantile(scores: Floats, share: Fraction) -> float:
            use = rows & ~np.isnan(scores)
            return conformal_quantile(scores[use], share, None if self.groups is None else self.groups[use])

        count, least = self.depths.shape[1], 0.0
        if self.method == "beta-optim":
            # A partly labelled row has a NaN here and is left out: its worst seen target would flatter.
            worst = self.depths.max(1)
            if not math.isnan(joint := quantile(worst, level)):
                return np.full(count, joint)
            least = worst[rows & np.isfinite(worst)].max(initial=0)  # what lower levels may have, to stay nested
        share = level if self.method == "marginal" else 1 - (1 - level) / count
        return np.maximum([quantile(column, share) for column in self.depths.T], least)

    def _why_not(self, level: float, found: Floats) -> str:
        if not np.isnan(found).any():
            return (
                f"Level {level} cannot be met: too many calibration labels are outside their target's bounds, "
                "or are fractions where training saw only grades. Correct them, or train on such rows."
            )
        known, count = ~np.isnan(self.depths), self.depths.shape[1]
        rows = known.all(1) if self.method == "beta-optim" else known[:, known.sum(0).argmin()]
        have = int(rows.sum()) if self.groups is None else len(np.unique(self.groups[rows]))
        unit = "rows" if self.groups is None else "entities"
        return (
            f"Level {level} needs at least {needed_for(level, self.method, count)} labelled calibration {unit}, "
            f"and there are {have}. "
            f"Add labelled {unit} or ask for a lower level."
        )
