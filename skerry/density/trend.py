"""What time does to the targets. The networks train without it, as beyond the history they can only repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.arrays import Floats
from skerry.density.course import Course
from skerry.density.features import YEAR, Feature
from skerry.density.reading import Reading
from skerry.density.regression import controls, own_slopes, regressed

MOST_ROWS = 20_000  # hundreds a spell
SEASONS = 1.5 * YEAR  # in a shorter history, the year's cycle is hard to tell from a trend
DEGREE = 3  # follows growth that speeds up or levels off, and is too stiff to follow a season
YEARLY = 0.25  # of the months' unexplained variance is left by a real season. A level that wanders leaves more.
USUAL_HORIZON = 1 / 8  # of the history: where trends are compared


@dataclass(frozen=True)
class Trend:
    """All in bent units, with time in days."""

    time: int  # the feature that it runs along
    low: float
    high: float
    courses: tuple[Course, ...]  # each target's
    doubt: Floats  # (T,): more variance for each day squared beyond the history
    series: int | None = None  # a text feature whose categories have slopes of their own
    own: Floats | None = None  # (categories + 1, T), on top of the courses

    @classmethod
    def fit(cls, features: Sequence[Feature], reading: Reading, bent: Floats) -> Self | None:
        """Along the time feature that matters most. `bent` is (n, T) labels, with NaN for those to leave out."""
        rows = np.arange(len(reading))[:: max(1, len(reading) // MOST_ROWS)]
        times = [j for j, feature in enumerate(features) if feature.kind == "time" and feature.high > feature.low]
        found = [cls._along(time, features, reading[rows], bent[rows]) for time in times]
        return min(found, key=lambda pair: pair[1])[0] if found else None

    def location(self, reading: Reading) -> Floats:
        """(T, n)"""
        days = self._days(reading)
        location = np.array([course.location(days) for course in self.courses])
        if self.series is not None and self.own is not None:
            category = np.where(reading.lost.get(self.series, False), 0, reading.values[self.series])
            location += self.own[category].T * (days + (self.high - self.low) / 2)
        return location

    def variance(self, reading: Reading) -> Floats:
        """(T, n)"""
        return self._variance(self._days(reading))

    def forecast_loss(self, noise: Floats) -> Floats:
        """(T,): the nats by which a usual forecast is less sure than a row within the history, of this variance."""
        added = self._variance(np.array([USUAL_HORIZON * (self.high - self.low)]))[:, 0]
        return np.asarray(0.5 * np.log1p(added / noise))

    def _variance(self, days: Floats) -> Floats:
        beyond = np.maximum(days, self.low - self.high - days).clip(min=0)
        return np.asarray([course.variance(days) for course in self.courses] + np.outer(self.doubt, beyond**2))

    def _days(self, reading: Reading) -> Floats:
        """From the history's last. A row with no time is put in the middle."""
        days = reading.values[self.time]
        unknown = ~np.isfinite(days) | reading.lost.get(self.time, False)
        return np.asarray(np.where(unknown, (self.low + self.high) / 2, days) - self.high)

    @classmethod
    def _along(cls, time: int, features: Sequence[Feature], reading: Reading, bent: Floats) -> tuple[Self, float]:
        """The trend along one time feature, and the sum of the log variances that it leaves unexplained."""
        feature = features[time]
        dated = np.flatnonzero(np.isfinite(reading.values[time]))
        reading, bent = reading[dated], bent[dated]
        days = reading.values[time] - feature.high
        span = feature.high - feature.low
        has_year = YEAR in feature.cycles and _shows_a_year(features, reading, time, bent)
        may_be_season = has_year and span < SEASONS
        degree, others = 1 if may_be_season else DEGREE, controls(features, reading, time, with_year=has_year)
        apart = np.zeros_like(bent)  # what the categories' own slopes explain
        for _ in range(2):  # the first fit is blurred by those
            levels, rest = regressed(bent - apart, days, degree, others)
            rest += apart
            apart = np.zeros_like(bent)
            series, own, doubt = own_slopes(features, reading, days, rest)
            if series is None or own is None:
                break
            apart = own[reading.values[series]] * (days + span / 2)[:, None]
        levels += rest - apart
        copied = has_year * 2 * YEAR / span  # once as it is hidden from the rules, and once as it comes round again
        courses = tuple(Course.fit(days, level, copied) for level in levels.T)
        if may_be_season:  # half of the slope may be the season's
            doubt = doubt + np.array([course.slope for course in courses]) ** 2 / 4
        left = np.nan_to_num(rest - apart)
        unexplained = float(np.log((left**2).mean(0) + 1e-300).sum())
        return cls(time, feature.low, feature.high, courses, doubt, series, own), unexplained


def _shows_a_year(features: Sequence[Feature], reading: Reading, time: int, bent: Floats) -> bool:
    """Whether the year's cycle explains most of what differs from month to month, for most targets."""
    days = reading.values[time]
    month = np.unique(days // (YEAR / 12), return_inverse=True)[1]
    degree = 1 if np.ptp(days) < SEASONS else DEGREE

    def unexplained(with_year: bool) -> Floats:
        rest = regressed(bent, days, degree, controls(features, reading, time, with_year=with_year))[1]
        return np.array([(np.bincount(month, np.nan_to_num(column)) ** 2).sum() for column in rest.T])

    return bool(np.median(unexplained(True) / (unexplained(False) + 1e-300)) < YEARLY)
