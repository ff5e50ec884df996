"""Conformal thresholds for any answer: exact Beta-Optim, Bonferroni and marginal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints
from skerry.choices import Method
from skerry.conformal.answer import Answer, Cut
from skerry.conformal.ranks import conformal_quantile, exact, needed_for, typical
from skerry.conformal.rows import Rows, row_weights
from skerry.conformal.tails import Tails
from skerry.errors import Refusal
from skerry.frames import as_codes

MIN_SEGMENT = 15  # a threshold from fewer rows is too noisy to be worth having


@dataclass(frozen=True)
class Calibration:
    """The calibration rows' depths, from which the threshold at any level follows."""

    method: Method
    tails: Tails
    depths: Floats  # (n, T), NaN where a label is missing
    entities: Ints | None = None  # (n,)
    segments: Ints | None = None  # (n,), positions in segment_names
    segment_names: tuple[str, ...] = ()
    weight: Floats | None = None  # (n,), as in `Rows`
    new_weight: float | None = None  # of the row that a threshold is for, if that is known
    sides: int = 1  # 2 where each target has a column for the labels below its set, and one for those above
    _known: dict[float, tuple[Floats, Bools]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, answer: Answer, rows: Rows, tails: Tails, method: Method) -> Self:
        """Calibrate an answer for these rows, which must have informed neither it nor the tails."""
        depths = tails.depth(answer.calibration_scores(rows.y))
        if rows.segments is None:
            return cls(method, tails, depths, rows.entities, weight=rows.weight)
        return cls(method, tails, depths, rows.entities, *as_codes(rows.segments, len(rows), "segments"), rows.weight)

    @property
    def weights(self) -> Floats:
        return row_weights(len(self.depths), self.entities, self.weight)

    @property
    def worth(self) -> int:
        """How many rows or entities there are or, with weights, how many of equal weight they are worth."""
        totals = self.weights if self.entities is None else np.bincount(self.entities, self.weights)
        return round(float(totals.sum()) / typical(totals))

    def among(self, rows: Ints) -> Self:
        """The calibration that some of the rows give."""
        entities, segments = (None if part is None else part[rows] for part in (self.entities, self.segments))
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, depths=self.depths[rows], entities=entities, segments=segments, weight=weight)

    def thresholds(self, level: float) -> Floats:
        """Depths (S + 1, T) for each segment and, last, for all rows. Refuses a level that cannot be met."""
        return self._solved(level)[0]

    def nested(self, levels: Sequence[float], depths: Floats | None = None) -> Floats:
        """(levels, S + 1, T): these depths, or else the thresholds, raised so that none is below a lower level's."""
        depths = np.array([self.thresholds(level) for level in levels] if depths is None else depths)
        order = np.argsort(levels)
        depths[order] = np.maximum.accumulate(depths[order])
        return depths

    def cuts(self, levels: Sequence[float], segments: Any, n: int) -> list[Cut]:
        """Where to cut n rows' sets at each level."""
        segment = self.segment_of(segments, n)
        scores = self.tails.score(self.nested(levels))
        return [
            Cut(level, at, segment, pooled=self._solved(level)[1][segment])
            for level, at in zip(levels, scores, strict=True)
        ]

    def label_miss_rate(self, level: float) -> float:
        """The share of calibration labels outside their pooled sets; 0 if they are too few for the level."""
        pooled = self._threshold(np.ones(len(self.depths), bool), exact(level))
        weight = row_weights(len(self.depths), None, self.weight)
        return float(weight @ (self.depths > pooled).sum(1) / (weight @ (~np.isnan(self.depths)).sum(1)))

    def segment_of(self, segments: Any, n: int) -> Ints:
        """Which of the S + 1 thresholds each row takes: its segment's, or the last, pooled one."""
        names = self.segment_names
        if segments is None and names:
            raise Refusal("This model was calibrated by segment. Pass each row's segment as segments=.")
        if segments is None:
            return np.zeros(n, np.int64)
        if not names:
            raise Refusal("This model was calibrated without segments. Pass segments= when you calibrate it, too.")
        codes, found = as_codes(segments, n, "segments")
        positions = pd.Index(names).get_indexer(found)
        return np.where(positions < 0, len(names), positions)[codes]

    def _solved(self, level: float) -> tuple[Floats, Bools]:
        """The thresholds, and which of them stand in for a segment that has none of its own."""
        if level not in self._known:
            pooled = self._threshold(np.ones(len(self.depths), bool), exact(level))
            if not np.isfinite(pooled).all():
                raise Refusal(self._why_not(level, pooled))
            own = [self._of_segment(s, exact(level), pooled) for s in range(len(self.segment_names))]
            depths, stand_ins = zip(*own, (pooled, bool(own)), strict=True)
            self._known[level] = np.array(depths), np.array(stand_ins)
        return self._known[level]

    def _of_segment(self, segment: int, level: Fraction, pooled: Floats) -> tuple[Floats, bool]:
        rows = np.asarray(self.segments == segment)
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
            entities = None if self.entities is None else self.entities[use]
            weight = None if self.weight is None else self.weight[use]
            return conformal_quantile(scores[use], share, entities, weight, self.new_weight)

        count = self.depths.shape[1]
        least = 0.0
        if self.method == "beta-optim":
            # A partly labelled row has a NaN here and is left out: its worst seen target would flatter.
            worst = self.depths.max(1)
            if not math.isnan(joint := quantile(worst, level)):
                return np.full(count, joint)
            least = worst[rows & np.isfinite(worst)].max(initial=0)  # what lower levels may have, to stay nested
        share = 1 - (1 - level) / (self.sides if self.method == "marginal" else count)
        return np.maximum([quantile(column, share) for column in self.depths.T], least)

    def _why_not(self, level: float, found: Floats) -> str:
        if not np.isnan(found).any():
            return (
                f"Level {level} cannot be met: too many calibration labels are outside their target's bounds, "
                "or are fractions where training saw only grades. Correct them, or train on such rows."
            )
        known = ~np.isnan(self.depths)
        rows = known.all(1) if self.method == "beta-optim" else known[:, known.sum(0).argmin()]
        have = int(rows.sum()) if self.entities is None else len(np.unique(self.entities[rows]))
        counted = "rows" if self.entities is None else "entities"
        fewest = needed_for(level, self.method, self.depths.shape[1], self.sides)
        if self.new_weight is not None:
            return (
                f"Level {level} cannot be met for a row that weighs up to {self.new_weight:.3g}, as all calibration "
                f"rows together weigh {self.weights.sum():.3g}. Give weights on the scale of those, or add such rows."
            )
        if self.weight is not None and have >= fewest:
            return (
                f"Level {level} needs at least {fewest} labelled calibration {counted}. A few have so much of the "
                f"weight that the {have} are worth fewer. Cap the largest weights, add {counted} or lower the level."
            )
        return (
            f"Level {level} needs at least {fewest} labelled calibration {counted}, and there are {have}. "
            f"Add labelled {counted} or ask for a lower level."
        )


def check_calibration_rows(rows: Rows, method: Method, level: float) -> None:
    """Refuse a level that these labels are too few for, before any time is spent on training."""
    blank = 0 * rows.y  # NaN where a label is missing
    Calibration(method, Tails.fit(blank[:0]), blank, rows.entities, weight=rows.weight).thresholds(level)
