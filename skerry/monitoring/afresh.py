"""Works a model's corrections out afresh, from recent rows and their labels as they now stand."""

from dataclasses import dataclass

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.conformal.calibration import MIN_SEGMENT
from skerry.conformal.ranks import typical
from skerry.conformal.warps import Warp
from skerry.monitoring.breaks import Swings, last_break, normal_scores, past_shocks, spells
from skerry.monitoring.centre import fit_shift, passing_shift
from skerry.monitoring.factors import ROWS_BEYOND, fit_factors
from skerry.monitoring.nights import numbered
from skerry.monitoring.recent import Recent
from skerry.monitoring.tracking import Correction, Tracking

SEARCHES = 2  # a change in the noise can hide behind a shift, and shows once that is taken out
WINDOW_NIGHTS = 30  # holds every day of the week several times,
WINDOW_MISSES = 200  # and is made longer until it expects this many, which give the radius to 2%
QUANTILE_MISS = 0.1  # quantiles take the window that suits the 90% one
DIFFERS = 3  # σ, by which a segment with few rows must stand out to be corrected by them


@dataclass(frozen=True)
class Afresh:
    tracking: Tracking
    since: float | None  # the first turn after the last break in all rows
    newest_break: float  # the same for the last break in all rows or in any segment, or a shock; or 0
    moved: Floats  # (T,): the part of all rows' shift that lasts
    recent: Recent
    untracked: Floats  # (n, T): each label's radius over its calibrated set's, at the first level


@dataclass(frozen=True)
class _Stretch:
    """Rows with no break among them, and their reach once the density has moved by `shift`."""

    rows: Ints
    shift: Floats  # (T,)
    reach: Floats  # (levels, rows, T)

    def __getitem__(self, chosen: slice | Ints) -> "_Stretch":
        return _Stretch(self.rows[chosen], self.shift, self.reach[:, chosen])


def afresh(recent: Recent) -> Afresh:
    unmoved = np.zeros(recent.errors.shape[1])
    reach = recent.reach(np.arange(len(recent.turns)), unmoved)
    passed = np.any([past_shocks(recent.turns, recent.segments, own) for own in reach[0].T], axis=0)
    rows = np.flatnonzero(~passed)
    everything = _Stretch(rows, unmoved, reach[:, rows])
    work = _Work(recent, Swings.of(recent.turns[rows], _watched(recent, everything)))
    pooled = work.settled(everything)
    sizes = np.bincount(recent.segments[rows]) * bool(recent.segment_names)
    codes = np.flatnonzero(sizes >= MIN_SEGMENT).tolist()
    scores = normal_scores(_watched(recent, pooled)) if codes else np.empty(0)
    apart = [code for code in codes if work.stands_apart(pooled, scores, code)]
    # A few segments that have changed must not change the others' sets.
    others = np.flatnonzero(~np.isin(recent.segments[rows], apart))
    earliest = rows[0]
    if apart and len(others) > len(rows) / 2:
        pooled, earliest = work.settled(everything[others]), rows[others[0]]
    own = {}
    for code in codes:
        stretch = everything if code in apart else pooled
        inside = np.flatnonzero(recent.segments[stretch.rows] == code)
        if code in apart or len(inside) * (recent.aims[0].joint or recent.aims[0].each.max()) >= ROWS_BEYOND:
            own[recent.segment_names[code]] = work.settled(stretch[inside])
    first = pooled.rows[0] if pooled.rows[0] > earliest else 0
    starts = [stretch.rows[0] for stretch in own.values() if work.follows_own(stretch.rows[0], first)]
    newest = max([first, *starts, *np.flatnonzero(passed)[-1:] + 1])
    return Afresh(
        tracking=Tracking(work.correction(pooled), {name: work.correction(stretch) for name, stretch in own.items()}),
        since=float(recent.turns[first]) if first else None,
        newest_break=float(recent.turns[newest]) if newest else 0.0,
        moved=pooled.shift,
        recent=recent,
        untracked=np.where(passed[:, None], np.nan, reach[0]),
    )


@dataclass(frozen=True)
class _Work:
    recent: Recent
    swings: Swings  # of each column that is watched

    def settled(self, stretch: _Stretch) -> _Stretch:
        """The rows after the last break, with the shift that suits them."""
        for search in range(SEARCHES):
            start = last_break(self.recent.turns[stretch.rows], _watched(self.recent, stretch), self.swings)
            if search and not start:
                break
            stretch = stretch[start:]
            rows = stretch.rows[self._window(stretch.rows, self.recent.aims[0].each.max())]
            shift = fit_shift(self.recent, rows, self._effective(rows, errors=True), after_break=start > 0)
            if np.array_equal(shift, stretch.shift):
                break
            stretch = _Stretch(stretch.rows, shift, self.recent.reach(stretch.rows, shift))
        return stretch

    def stands_apart(self, pooled: _Stretch, scores: Floats, code: int) -> bool:
        """Whether a segment's rows are unlike everyone's, or have had a break of their own."""
        inside = self.recent.segments[pooled.rows] == code
        if not inside.any():
            return True
        scores = scores[inside]
        squares = np.nansum(scores, axis=0) ** 2 / (~np.isnan(scores)).sum(0).clip(1)
        if squares.max() > DIFFERS**2 + 2 * np.log(scores.shape[1]):
            return True
        return last_break(self.recent.turns[pooled.rows[inside]], scores, self.swings) > 0

    def follows_own(self, row: int, first: int) -> bool:
        """Whether a segment's stretch, which starts at `row`, leaves out rows of its own from `first` on."""
        return bool((self.recent.segments[first:row] == self.recent.segments[row]).any())

    def correction(self, stretch: _Stretch) -> Correction:
        factors = []
        for number, aim in enumerate(self.recent.aims):
            part = stretch[self._window(stretch.rows, aim.joint or aim.each.max())]
            effective = self._effective(part.rows, errors=False)
            factors.append(fit_factors(part.reach[number], self.recent.weights[part.rows], aim, effective))
        shared = _half(self.swings.correlation + self.swings.lingering, errors=True)
        passing = passing_shift(self.recent, stretch.rows, stretch.shift, shared)
        return Correction(stretch.shift + passing, np.array(factors), self._warp(stretch))

    def _warp(self, stretch: _Stretch) -> Warp | None:
        if self.recent.ranks is None:
            return None
        rows = stretch.rows[self._window(stretch.rows, QUANTILE_MISS)]
        ranks = self.recent.ranks(rows, np.tile(stretch.shift, (len(rows), 1)))
        return Warp.fit_warily(ranks, self.recent.weights[rows], self._effective(rows, errors=False))

    def _window(self, rows: Ints, miss: float) -> slice:
        night = numbered(self.recent.turns[rows])
        by_nights = np.searchsorted(night, night[-1] + 1 - WINDOW_NIGHTS)
        return slice(max(0, min(by_nights, len(rows) - round(WINDOW_MISSES / miss))), None)

    def _effective(self, rows: Ints, *, errors: bool) -> float:
        counts: Floats | Ints = np.bincount(numbered(self.recent.turns[rows]))
        if (given := self.recent.given) is not None:
            counts = counts * given[rows].mean() / typical(given[rows])
        correlation, lingering = (_half(part, errors=errors).mean() for part in vars(self.swings).values())
        rows_worth = (counts / (1 + (counts - 1) * correlation)).sum()
        return float(1 / (1 / rows_worth + lingering / spells(len(counts))))


def _half(of_watched: Floats, *, errors: bool) -> Floats:
    """(T,): the figures of the signed errors, or else of their sizes."""
    return np.split(of_watched, 2)[errors]


def _watched(recent: Recent, stretch: _Stretch) -> Floats:
    """(rows, 2 T): the size of each target's error, and then the error with its sign."""
    signed = (recent.errors[stretch.rows] - stretch.shift) / recent.spreads[stretch.rows]
    return np.hstack([stretch.reach[0], signed])
