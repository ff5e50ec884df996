"""The calibration rows that a model keeps, to calibrate for what only scoring shows.

A table that has lost cells is calibrated for by losing the same cells of these rows. And at each threshold that is
asked for, they show how often pieces hold their labels.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.answer import Cut
from skerry.conformal.calibration import Calibration
from skerry.conformal.passes import Pass
from skerry.conformal.predictor import Disjoint, Predictor
from skerry.conformal.probabilities import Odds
from skerry.conformal.warps import Warp, segment_warps
from skerry.density.compute import Compute
from skerry.density.ensemble import Ensemble
from skerry.density.reading import Reading
from skerry.errors import Refusal

MOST_LABELS = 20_000  # a few hundredths of a second for each pattern and level,
ROWS = (1000, 4000)  # within these limits on rows, which measure coverage to between one point and half of one
MOST_PATTERNS = 16  # of lost cells in one table that are calibrated for one by one; the rest are taken together
FEWEST_GAPS = 40  # rows with gaps of their own; a threshold from fewer is mostly noise
REMEMBERED = 256  # pairs of a pattern and a level

Pattern = tuple[int, ...]
"""The features whose cells a row has lost."""


@dataclass(frozen=True)
class Adjustment:
    """For one pattern of lost cells, at one level."""

    thresholds: Floats  # (S + 1, T) depths
    odds: Odds
    missed: Floats  # (kept rows, T): 1 or 0, and NaN for no label
    width: Floats  # (kept rows, T)
    weight: Floats | None  # (kept rows,)


@dataclass(frozen=True)
class Kept:
    rows: Ints  # their positions among all calibration rows
    reading: Reading
    y: Floats
    _known: dict[tuple[Pattern, float], Adjustment] = field(default_factory=dict, init=False, repr=False, compare=False)
    _warps: dict[Pattern, list[Warp]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def sample(cls, reading: Reading, y: Floats) -> Self:
        count = np.clip(MOST_LABELS // y.shape[1], *ROWS)
        rows = np.sort(np.random.default_rng(0).permutation(len(y))[:count])
        return cls(rows, replace(reading[rows], unseen={}), y[rows])

    def adjustments(
        self,
        predictor: Predictor,
        calibration: Calibration,
        reading: Reading,
        levels: Sequence[float],
        compute: Compute,
    ) -> tuple[list[list[Adjustment]], Ints]:
        """At each level, one for each pattern of lost cells in a table; and which each of its rows takes."""
        patterns, which = _patterns(reading)
        if len(self._known) > REMEMBERED:
            self._known.clear()

        def remembered(pattern: Pattern, level: float) -> Adjustment:
            if (known := self._known.get((pattern, level))) is None:
                lost = self._all_lost(pattern)
                known = self._known[pattern, level] = self._adjust(predictor, calibration, lost, level, compute)
            return known

        by_level = [[remembered(pattern, level) for pattern in patterns] for level in levels]
        if dealt := self._dealt(reading, which == len(patterns)):
            for found, level in zip(by_level, levels, strict=True):
                found.append(self._adjust(predictor, calibration, dealt, level, compute))
        return by_level, which

    def warps(self, rows: Pass, calibration: Calibration) -> tuple[list[list[Warp]], Ints]:
        """For each pattern of lost cells but the empty one, each segment's warp; and the patterns as above."""
        patterns, which = _patterns(rows.reading)
        if len(self._warps) > REMEMBERED:
            self._warps.clear()

        def fitted(lost: Mapping[int, Bools]) -> list[Warp]:
            ranks = Pass(rows.density, self.reading.losing(lost), rows.compute).ranks(self.y)
            return segment_warps(ranks, calibration.among(self.rows))

        def remembered(pattern: Pattern) -> list[Warp]:
            return self._warps.get(pattern) or self._warps.setdefault(pattern, fitted(self._all_lost(pattern)))

        dealt = self._dealt(rows.reading, which == len(patterns))
        return [*map(remembered, patterns[1:]), *([fitted(dealt)] if dealt else [])], which

    def _all_lost(self, pattern: Pattern) -> Mapping[int, Bools]:
        return dict.fromkeys(pattern, np.ones(len(self.y), bool))

    def _dealt(self, reading: Reading, rare: Bools) -> Mapping[int, Bools]:
        """The lost cells of the rows with `rare` patterns, dealt out among the kept ones."""
        if not rare.any():
            return {}
        return reading[np.random.default_rng(0).choice(np.flatnonzero(rare), len(self.y))].lost

    def _adjust(
        self, predictor: Predictor, calibration: Calibration, lost: Mapping[int, Bools], level: float, compute: Compute
    ) -> Adjustment:
        answer = Disjoint(predictor, self.reading.losing(lost), compute)
        own = calibration.among(self.rows)
        thresholds = calibration.thresholds(level)
        if lost:
            own = replace(own, depths=calibration.tails.depth(answer.calibration_scores(self.y)))
            # Where calibration rows have lost such cells by themselves, the promise rests on the usual thresholds.
            is_usual = any(self.reading.lost[j].any() for j in lost.keys() & self.reading.lost.keys())
            thresholds = np.maximum(thresholds * is_usual, _reaching(own, level))
            # A table of nothing but gaps in a column that often has them may have lost nothing at all.
            if len(gaps := self._gaps(predictor, lost)) >= FEWEST_GAPS:
                with suppress(Refusal):
                    thresholds = np.maximum(thresholds, own.among(gaps).thresholds(level))
        segment = np.zeros(len(self.y), int) if own.segments is None else own.segments
        (sets,) = answer.sets([Cut(level, calibration.tails.score(thresholds), segment, segment < 0)])
        missed = np.where(np.isnan(self.y), np.nan, ~sets.contains(self.y))
        return Adjustment(thresholds, Odds.fit(sets, self.y, own.weight), missed, sets.width(), own.weight)

    def _gaps(self, predictor: Predictor, lost: Mapping[int, Bools]) -> Ints:
        """The rows that have gaps of their own in all these features."""
        if not isinstance(predictor.density, Ensemble):
            return np.zeros(0, np.int64)
        features = predictor.density.encoder.features
        return np.flatnonzero(np.all([features[j].is_gap(self.reading.values[j]) for j in lost], axis=0))


def _reaching(calibration: Calibration, level: float) -> Floats:
    """The thresholds or, for a level that takes more rows than were kept, the deepest of those."""
    try:
        return calibration.thresholds(level)
    except Refusal:
        return np.asarray(calibration.depths[np.isfinite(calibration.depths)].max(initial=0))


def _patterns(reading: Reading) -> tuple[list[Pattern], Ints]:
    """The empty pattern and the commonest others, and each row's position among them, or else one past the last."""
    which = np.zeros(len(reading), np.int64)
    if not reading.lost:
        return [()], which
    features = np.array(sorted(reading.lost))
    cells = np.column_stack([reading.lost[j] for j in features])
    rows = np.flatnonzero(cells.any(1))
    packed = np.ascontiguousarray(np.packbits(cells[rows], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, pattern, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_PATTERNS]
    position = np.full(len(counts), len(commonest) + 1)
    position[commonest] = np.arange(1, len(commonest) + 1)
    which[rows] = position[pattern]
    return [(), *(tuple(features[cells[rows[row]]].tolist()) for row in first[commonest])], which
