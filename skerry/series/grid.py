"""The regular steps that a table's times lie on. A time's *position* counts those steps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Ints
from skerry.errors import Refusal

SECOND = 1_000_000  # times are counted in microseconds
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
MONTH = round(30.436875 * DAY)
STRAYS = 0.01  # of the times: with more off the steps, those are not the table's steps
SPARSEST = 3  # steps, which most gaps between times are within
MONTH_SLACK = 4 * DAY  # the last working day of a month may lie this far from its end
FEWEST_WEEKS = 4  # to show that a shop or a market closes at the same times each week
CLOSED = 0.1  # of the weeks have a time of the week that counts as closed,
OPEN = 0.8  # if the others are there in this share
REMEDY = "Put them on one with pandas' dt.round or resample, or leave the horizon out to predict each row by itself."


@dataclass(frozen=True)
class Grid:
    anchor: int  # a time that lies on it, on its `clock`
    step: int  # for months, their mean length
    months: int = 0  # in a step
    day: int = 0  # of the month; 31 is its last
    open: tuple[int, ...] = ()  # where some are closed: a week's steps that count, from the anchor
    zone: str | None = None
    is_local: bool = True  # whether it follows the local clock, as days do, or runs on through a change, as hours do

    @classmethod
    def find(cls, times: pd.DatetimeIndex, zone: str | None) -> Self:
        """From distinct times, in UTC if they have a `zone`."""
        if len(times) < 3:
            raise Refusal(f"There are only {len(times)} different times, which show no step. Give a longer history.")
        times = times.sort_values()
        gaps, counts = np.unique(np.diff(_micros(times)), return_counts=True)
        step = int(gaps[counts.argmax()])
        if 2 * counts[gaps <= SPARSEST * step].sum() < counts.sum():  # as the times of events are
            raise Refusal(f"The times fit no regular step: the gaps between them are of all lengths. {REMEDY}")
        local = cls(0, DAY, zone=zone).clock(times)
        if step < DAY - HOUR:
            by_clock = cls(_usual(local, step), step, zone=zone)._with_closed(local)
            running = cls(_usual(_micros(times), step), step, zone=zone, is_local=False)
            is_by_clock = by_clock.open or (step > HOUR and by_clock.anchor % step == 0)  # such as 0, 6, 12 and 18
            tried = [by_clock, running] if is_by_clock else [running]
        else:
            step = round(step / DAY) * DAY
            tried = [cls(_usual(local, step), step, zone=zone)._with_closed(local), *cls._monthly(local, step, zone)]
        for grid in tried:
            if (~grid.locate(times)[1]).mean() <= STRAYS:
                return grid
        stray = tried[-1].shown(times[~tried[-1].locate(times)[1]])[0]
        raise Refusal(f"The times fit no regular step. The commonest is {tried[-1]}, but {stray} is off it. {REMEDY}")

    def __str__(self) -> str:
        units = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "microsecond": 1}
        fitting = ((name, self.step // size) for name, size in units.items() if self.step % size == 0)
        name, count = ("month", self.months) if self.months else next(fitting)
        return f"{count} {name}{'s' * (count > 1)}" + f", {len(self.open)} to a week" * bool(self.open)

    def per(self, span: int) -> float:
        """How many steps a span of time holds. Spans under a week are taken while open."""
        if not self.open or span < DAY:
            return span / self.step
        days = len(np.unique((self.anchor + np.array(self.open) * self.step) // DAY % 7))
        return len(self.open) / days if span == DAY else len(self.open) * span / WEEK

    def clock(self, times: pd.DatetimeIndex) -> Ints:
        return _micros(self.shown(times).tz_localize(None) if self.is_local else times)

    def shown(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """In the table's own zone."""
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times

    def locate(self, times: pd.DatetimeIndex) -> tuple[Ints, Bools]:
        """Each time's nearest position, and whether it lies there."""
        clock = self.clock(times)
        position = (clock - self.anchor + self.step // 2) // self.step
        if self.open:
            week, slot = np.divmod(position, WEEK // self.step)
            position = week * len(self.open) + np.searchsorted(self.open, slot)
        exact = self._clock_at(position)
        fits = np.abs(clock - exact) <= HOUR * (self.step >= DAY)  # as local midnight moves in a file saved in UTC
        if self.months:
            month, own = (np.asarray(one).astype("M8[us]").astype("M8[M]") for one in (exact, clock))
            fits |= (month == own) & (np.abs(clock - exact) <= MONTH_SLACK)
        return position, fits

    def times(self, positions: Ints) -> pd.DatetimeIndex:
        """In the table's own zone."""
        clock = pd.DatetimeIndex(self._clock_at(positions).astype("M8[us]"))
        if not (self.zone and self.is_local):
            return self.shown(clock)
        return clock.tz_localize(self.zone, ambiguous=np.ones(len(clock), bool), nonexistent="shift_forward")

    @property
    def needs_calendar(self) -> bool:
        """Whether its times, taken as UTC, look like those of some other zone's days or opening hours."""
        return bool(self.zone) and (bool(self.anchor % DAY) if self.step >= DAY else bool(self.open))

    def summer_time(self, positions: Ints) -> Ints:
        """By how many steps the local clock is ahead of the grid's own."""
        if self.is_local or not self.zone:
            return np.zeros_like(positions)
        return np.asarray((_micros(self.times(positions).tz_localize(None)) - self._clock_at(positions)) // self.step)

    def _clock_at(self, positions: Ints) -> Ints:
        if self.months:
            month = np.datetime64(self.anchor, "us").astype("M8[M]") + positions * self.months
            day = np.minimum(month.astype("M8[D]") + (self.day - 1), (month + 1).astype("M8[D]") - 1)
            return np.asarray(day.astype(np.int64) * DAY + self.anchor % DAY)
        if self.open:
            week, number = np.divmod(positions, len(self.open))
            positions = week * (WEEK // self.step) + np.array(self.open)[number]
        return np.asarray(self.anchor + positions * self.step)

    def _with_closed(self, clock: Ints) -> Self:
        """Without the times of the week that the table never has, such as weekends or nights."""
        weeks = np.ptp(clock) / WEEK
        if WEEK % self.step or self.step < MINUTE or weeks < FEWEST_WEEKS:
            return self
        slots = (clock - self.anchor + self.step // 2) // self.step % (WEEK // self.step)
        shares = np.bincount(slots, minlength=WEEK // self.step) / weeks
        is_open = shares > CLOSED
        if is_open.all() or not is_open.any() or shares[is_open].mean() < OPEN:
            return self
        return replace(self, open=tuple(np.flatnonzero(is_open).tolist()))

    @classmethod
    def _monthly(cls, clock: Ints, step: int, zone: str | None) -> list[Self]:
        months = round(step / MONTH)
        if not months or abs(step - months * MONTH) > MONTH_SLACK:
            return []
        dates = pd.DatetimeIndex(clock.astype("M8[us]"))
        days = np.where(dates.is_month_end, 31, dates.day)
        day = int(np.bincount(days).argmax())
        return [cls(int(clock[days == day][-1]), months * MONTH, months, day, zone=zone)]


def _micros(times: pd.DatetimeIndex) -> Ints:
    return np.asarray(times.as_unit("us")).astype(np.int64)


def _usual(clock: Ints, step: int) -> int:
    """The latest time among those that share the commonest offset."""
    offsets, counts = np.unique(clock % step, return_counts=True)
    return int(clock[clock % step == offsets[counts.argmax()]][-1])
