"""Finds the night from which a model's errors have been as they are now."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from skerry.arrays import Bools, Floats, Ints
from skerry.monitoring.nights import Nights, numbered

CLEAR = 4.5  # σ, for one column. Every night of a year is tried as the break, on every night.
WILD = 1.5  # radii: a sound model seldom has one label beyond this, let alone most of a night's,
FEWEST_WILD = 5  # unless it has fewer than this
CALM = 0.2  # of the newest rows may lie so far out,
FEWEST_NEWEST = 20  # which so many would hardly do by chance while a shock lasts
WEEK = 7  # nights that are this far apart have different weather, and the same weekday
LINGERS = 2 * WEEK  # nights that count as one spell of weather
CHANCE_LINGERING = 2.5  # times a night's sampling variance, over the root of the nights, may show with none


def normal_scores(values: Floats) -> Floats:
    """Each column's ranks as a standard Gaussian's values, so that no wild label counts for much. NaN stays."""
    ranks = rankdata(values, axis=0, nan_policy="omit")
    return np.asarray(ndtri(ranks / (1 + (~np.isnan(values)).sum(0))))


@dataclass(frozen=True)
class Swings:
    """(columns,) each: how nights usually differ, as shares of a row's variance."""

    correlation: Floats  # what the rows of one night share
    lingering: Floats  # what they share with the nights round theirs, on top of that

    @classmethod
    def of(cls, turns: Floats, values: Floats) -> Self:
        night, scores = numbered(turns), normal_scores(values)
        nights = Nights.of(night, scores)
        near = nights.correlation()
        passing = cls(near, 0 * near)
        if len(nights.counts) < 3 * WEEK:
            return passing
        # A break would look like an error that lingers, so the likeliest one is taken out first.
        side = (night > _surprises(turns, nights, passing).argmax()).astype(np.int64)
        far = Nights.of(night, scores - Nights.of(side, scores).means[side]).correlation(WEEK)
        chance = 1 / np.median(nights.counts, axis=0).clip(1) / np.sqrt(len(nights.counts))
        return cls(near, (far - near - CHANCE_LINGERING * chance).clip(0))


def past_shocks(turns: Floats, segments: Ints, reach: Floats) -> Bools:
    """By one target's labels: the rows of wild nights, such as days of closure, once the newest are in order again.

    Where nights swing, a few good ones do not make a break back, and the wild ones would set the radius.
    """
    night, known, is_far = numbered(turns), ~np.isnan(reach), reach > WILD
    if not known.any():
        return known
    is_newest = known & (night >= night[known][-FEWEST_NEWEST:][0])
    if is_far[is_newest].mean() > CALM:
        return np.zeros_like(known)
    labels = np.bincount(night, known)
    is_wild = (np.bincount(night, is_far) > labels / 2) & (labels >= FEWEST_WILD)
    # Newest rows of other segments say nothing of a segment's shock.
    return np.asarray(is_wild[night] & (night < night[is_newest].min()) & np.isin(segments, segments[is_newest]))


def spells(nights: Ints | int) -> Floats:
    """How many independent looks at a lingering error so many nights give."""
    return np.asarray(np.maximum(np.divide(nights, LINGERS), 1))


def last_break(turns: Floats, values: Floats, swings: Swings) -> int:
    """The first row after the last break in any of the (n, columns) values, or 0. Rows are in the order of `turns`."""
    start = 0
    while found := _clearest(turns[start:], values[start:], swings):
        start += found
    return start


def _clearest(turns: Floats, values: Floats, swings: Swings) -> int:
    night = numbered(turns)
    if night[-1] == 0:
        return 0
    surprises = _surprises(turns, Nights.of(night, normal_scores(values)), swings)
    if surprises.max() < CLEAR**2 + 2 * np.log(values.shape[1]):
        return 0
    return int(np.searchsorted(night, surprises.argmax() + 1))


def _surprises(turns: Floats, nights: Nights, swings: Swings) -> Floats:
    """For each night but the last, in σ²: how far the nights after it stand from those up to it, in any column."""
    weights = nights.effective(swings.correlation)
    if turns[0] == 0:  # the first model's rows, which are of no one night
        weights[0] = nights.counts[0]

    def so_far(weights: Floats, means: Floats) -> tuple[Floats, Floats]:
        """The mean of the first night, of the first two and so on, and its variance."""
        total = weights.cumsum(0).clip(1e-9)
        nights = np.arange(1, len(weights) + 1)[:, None]
        return (weights * means).cumsum(0) / total, 1 / total + swings.lingering / spells(nights)

    before, before_variance = (part[:-1] for part in so_far(weights, nights.means))
    after, after_variance = (part[::-1][1:] for part in so_far(weights[::-1], nights.means[::-1]))
    return np.asarray(((after - before) ** 2 / (before_variance + after_variance)).max(1))
