"""Whether labels are covered clearly less, or more, than they should be. It stays quiet without cause."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betainc, betaincinv

from skerry.arrays import Floats, Ints
from skerry.conformal.calibration import MIN_SEGMENT
from skerry.conformal.metrics import effective_rows, interval
from skerry.conformal.ranks import exact, rank
from skerry.frames import as_codes
from skerry.monitoring.findings import Measured, Standing, least_kept
from skerry.monitoring.nights import Nights, numbered
from skerry.monitoring.recent import mostly_partial

CLEAR = 2e-5  # the chance of one test's false alarm. A year has thousands, though they overlap.
DOUBTFUL = 5e-3  # enough to withhold `kept`, which costs nobody a night's sleep
NEGLIGIBLE = 1.1  # times the error rate: a shortfall that no user would act on
TOLERATED = 1.25  # times the error rate: tracking mends this much in its stride
MOST_TOLERATED = 0.9  # leaves a low level something to test
UNLUCKY = 0.01  # the share of draws of calibration rows that are worse than what is tolerated
TOO_FEW_MISSES = 0.4  # of those expected: a Gaussian's 90% set is then a quarter wider than it need be
FEW_MISSES = 5  # expected: with fewer, a night with none is no news
MOST_NAMED = 5  # shortfalls, which a reader can take in


@dataclass(frozen=True)
class Judged:
    """Whether labels were inside their sets."""

    missed: Floats  # (n, T): 1 or 0, and NaN for no label
    turns: Floats  # (n, T): the same for the labels of one night, and greater for later ones
    weights: Floats  # (n,)
    segments: pd.Series | None = None


@dataclass(frozen=True)
class Promise:
    """What a model's sets should do."""

    level: float
    targets: Sequence[str]
    is_joint: bool
    calibration_rows: int
    joint_miss: float  # what the calibration rows gave, which with ties or Bonferroni is less than 1 − level
    each_miss: Floats  # (T,)
    segment_rows: Mapping[str, int] = field(default_factory=dict)  # for those with a threshold of their own
    overlap: int = 1  # how many nights' records have labels in common, as forecasts do


def tolerated(level: float, calibration_rows: int) -> float:
    """The miss rate that a sound model may have: a little above α, or what a bad draw of calibration rows gives."""
    return min(
        max(TOLERATED * (1 - level), _drawn(level, calibration_rows, UNLUCKY)), 1 - least_kept(level), MOST_TOLERATED
    )


def _drawn(level: float, calibration_rows: int, share: float) -> float:
    """The miss rate that this share of the draws of calibration rows exceed."""
    k = min(rank(calibration_rows, exact(level)), calibration_rows)
    return 1 - float(betaincinv(k, calibration_rows + 1 - k, share))


def standing(judged: Judged, promise: Promise) -> Standing:
    """Tests the newest night, the newest two, and so on, in all rows and in each segment."""
    is_joint = promise.is_joint and not mostly_partial(judged.missed)
    strata = list(_strata(judged, promise, is_joint))
    overall = [one for one in strata if one.segment is None]
    promised = [one for one in overall if (one.target is None) == is_joint]

    short, doubtful, evidence = [], [], 0.0
    for one in strata:
        tests = len(strata) if one.segment is not None else len(overall) if one.target is not None else 1
        chances = one.chances_of_so_many() * tests
        evidence = max(evidence, _evidence(chances))
        if chances.min() < CLEAR:
            short.append(one.over(int(chances.argmin())))
        negligible = NEGLIGIBLE * (1 - promise.level)
        of_newest, of_window = one.doubts(negligible) * tests
        window = one.over(-1)
        if chances.min() >= CLEAR and of_window < CLEAR and window.high < 1 - one.tolerance:
            short.append(window)
        if min(of_newest, of_window) < DOUBTFUL:
            doubtful.append(one.over(0) if of_newest < of_window else window)
        elif one in promised and window.high < promise.level and window.share < 1 - negligible:
            doubtful.append(window)

    least = min(TOO_FEW_MISSES, _drawn(promise.level, promise.calibration_rows, 1 - UNLUCKY) / (1 - promise.level))
    roomiest = min(promised, key=lambda one: one.chances_of_so_few(least).min())
    too_few = roomiest.chances_of_so_few(least) * len(promised)
    worst = max(promised, key=lambda one: one.rates[-1])
    newest = max(promised, key=lambda one: (one.turn, one.rates[0]))
    return Standing(
        level=promise.level,
        newest=newest.over(0),
        window=worst.over(-1),
        short=_worst_first(short),
        doubtful=_worst_first(doubtful),
        over=roomiest.over(int(too_few.argmin())) if too_few.min() < CLEAR else None,
        is_whole=is_joint or (not promise.is_joint and len(promised) == len(promise.targets)),
        evidence=evidence,
        excess=_evidence(too_few),
        correlation=worst.correlation,
    )


@dataclass(frozen=True)
class _Column:
    """One target's labels or, with no name, whole records."""

    target: str | None
    missed: Floats
    turns: Floats
    expected: float
    newest: float  # the turn of any target's newest label


@dataclass(frozen=True, eq=False)
class _Stratum:
    """The arrays run over the newest night, the newest two, and so on."""

    target: str | None
    segment: str | None
    expected: float
    tolerance: float
    turn: float  # the newest night's
    is_current: bool  # whether that is the window's
    correlation: float
    rows: Ints
    rates: Floats
    effective: Floats
    independent: Floats  # the effective rows if a night's had nothing in common

    @classmethod
    def of(
        cls, column: _Column, rows: Ints, weights: Floats, segment: str | None, tolerance: float, overlap: int
    ) -> Self:
        missed, turns, weights = column.missed[rows], column.turns[rows], weights[rows]
        night = numbered(turns)
        (correlation,) = Nights.of(night, missed[:, None]).correlation()

        def newest_first(values: Floats | None) -> Floats:
            return np.bincount(night, values)[::-1].astype(float)

        totals, squares = newest_first(weights), newest_first(weights**2)
        return cls(
            target=column.target,
            segment=segment,
            expected=column.expected,
            tolerance=tolerance,
            turn=float(turns.max()),
            is_current=bool(turns.max() == column.newest),
            correlation=float(correlation),
            rows=newest_first(None).cumsum().astype(int),
            rates=newest_first(weights * missed).cumsum() / totals.cumsum(),
            effective=effective_rows(totals, squares, correlation, overlap),
            independent=effective_rows(totals, squares, 0.0, overlap),
        )

    def over(self, nights: int) -> Measured:
        """Over the newest `nights` + 1."""
        share = 1 - float(self.rates[nights])
        low, high = interval(share, float(self.effective[nights]))
        count = nights % len(self.rates) + 1
        is_mended = count > 1 and bool(self.rates[0] <= self.tolerance)
        return Measured(
            share, low, high, int(self.rows[nights]), count, self.target, self.segment, is_mended, self.is_current
        )

    def chances_of_so_many(self) -> Floats:
        """No swing between nights excuses labels of which most have missed."""
        is_plain = self.rates > (1 + self.tolerance) / 2
        return _at_least(self.rates, np.where(is_plain, self.independent, self.effective), self.tolerance)

    def doubts(self, miss: float) -> Floats:
        """The chances of so many misses in the newest night, whatever nights usually do, and in all of them."""
        return _at_least(self.rates[[0, -1]], np.array([self.independent[0], self.effective[-1]]), miss)

    def chances_of_so_few(self, least: float) -> Floats:
        """If misses were the share `least` of those expected; 1 if the newest nights are back to normal."""
        newest = min(int(np.searchsorted(self.rows * self.expected, FEW_MISSES)), len(self.rows) - 1)
        if self.rates[newest] >= least * self.expected:
            return np.ones_like(self.rates)
        return _at_least(1 - self.rates, self.effective, 1 - least * self.expected)


def _strata(judged: Judged, promise: Promise, is_joint: bool) -> Iterator[_Stratum]:
    """Each target alone is tested too, as its labels may come long before the others'."""
    newest = float(np.nanmax(judged.turns))
    alone = [
        _Column(name, judged.missed[:, j], judged.turns[:, j], float(promise.each_miss[j]), newest)
        for j, name in enumerate(promise.targets)
    ]
    promised = (
        [_Column(None, judged.missed.max(1), judged.turns.max(1), promise.joint_miss, newest)] if is_joint else alone
    )
    overall = promised + alone if is_joint and len(alone) > 1 else promised
    for segment, rows, calibration_rows in _segments(judged, promise):
        tolerance = tolerated(promise.level, calibration_rows)
        columns = overall if segment is None or np.isnan(judged.missed[rows]).any() else promised
        fewest = 1 if segment is None else MIN_SEGMENT
        for column in columns:
            known = rows[~np.isnan(column.missed[rows])]
            if len(known) >= fewest:
                yield _Stratum.of(column, known, judged.weights, segment, tolerance, promise.overlap)


def _segments(judged: Judged, promise: Promise) -> Iterator[tuple[str | None, Ints, int]]:
    """All rows and then each segment: its name as users spell it, its rows, and how many rows calibrated it."""
    yield None, np.arange(len(judged.missed)), promise.calibration_rows
    if judged.segments is not None:
        codes, names = as_codes(judged.segments, len(judged.segments), "segments")
        spellings = judged.segments.fillna("").to_numpy()
        for code, rows in pd.Series(codes).groupby(codes).indices.items():
            yield spellings[rows[0]], rows, promise.segment_rows.get(names[code], promise.calibration_rows)


def _at_least(rates: Floats, rows: Floats, chance: float) -> Floats:
    """The binomial's upper tail, for counts that need not be whole."""
    count = rates.clip(0, 1) * rows
    return np.where(count > 0, betainc(count.clip(1e-9), rows - count + 1, chance), 1.0)


def _evidence(chances: Floats) -> float:
    """From 0, and 1 where the least chance is just clear."""
    return float(np.log(np.clip(chances.min(), 1e-300, 1)) / np.log(CLEAR)) + 0.0


def _worst_first(found: list[Measured]) -> tuple[Measured, ...]:
    """All rows come before segments, and all targets together before each alone."""
    ordered = sorted(found, key=lambda one: (one.segment is not None, one.target is not None, one.share))
    return tuple(ordered[:MOST_NAMED])
