"""Cuts history into a stretch for training, a newer one for calibration, and the newest for testing.

A forecast belongs to a stretch only if its whole horizon lies in it, so no two roles share a value.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints
from skerry.conformal.rows import Rows
from skerry.errors import Refusal
from skerry.series.framing import YEAR, Framing, as_records

Role = Literal["train", "calibration", "test"]
SHARES: dict[Role, tuple[float, float]] = {"calibration": (0.2, 0.5), "test": (0.1, 0.25)}
"""Of the values, and at most of a year: what is held out is the newest, which training then lacks."""
AMPLE = 1000  # forecasts that do not overlap measure coverage to a point,
FAIR = 100  # and these to three, which will do once the stretch is that long,
FEWEST_SPANS = 2  # if they are not all of one time
LEAST_TRAINING = 1 / 3  # of the values
MOST_FORECASTS: dict[Role, int] = {"train": 50_000, "calibration": 10_000, "test": 10_000}
MOST_CELLS = 20_000_000  # in their windows, which bounds memory,
MOST_LABELS = {"train": 5_000_000, "calibration": 150_000, "test": 150_000}  # and the time of a pass through them,
FEWEST_FORECASTS = 1000  # but never to fewer than this
MOST_FILLED = 0.25  # of a horizon


@dataclass(frozen=True)
class Extents:
    """The positions of each series' first and last value."""

    first: Ints
    last: Ints

    @property
    def start(self) -> int:
        return int(self.first.min())

    @property
    def end(self) -> int:
        """The step after the last value."""
        return int(self.last.max()) + 1

    def values(self, start: int, end: int) -> Ints:
        """How many steps each series has between two positions."""
        return np.asarray((np.minimum(self.last + 1, end) - np.maximum(self.first, start)).clip(0))

    def origins(self, start: int, end: int, horizon: int, stride: int) -> tuple[Ints, Ints]:
        """Each series' latest origin in a stretch, and how many it has there. They are in step with the next one."""
        latest = np.minimum(self.last + 1, end) - horizon
        latest -= (latest - self.end) % stride
        return latest, ((latest - np.maximum(self.first + 1, start)) // stride + 1).clip(0)

    def forecasts(self, start: int, end: int, horizon: int, apart: int) -> int:
        return int(self.origins(start, end, horizon, apart)[1].sum())


def boundaries(
    extents: Extents, framing: Framing, needed: int, *, with_test: bool, any_hour: bool = False
) -> tuple[int, int]:
    """Where calibration starts, and where it ends. It has at least the `needed` forecasts that do not overlap.

    Those start at one hour of the day, unless `any_hour` will do.
    """
    horizon, earliest = framing.horizon, extents.start
    apart = horizon if any_hour else framing.apart
    total, forecasts = (
        extents.values(earliest, extents.end).sum(),
        partial(extents.forecasts, horizon=horizon, apart=apart),
    )

    def start_of(role: Role, end: int, fewest: int) -> int:
        share, years = SHARES[role]

        def is_enough(spans: int) -> bool:
            start = end - spans * apart
            count, has_share = forecasts(start, end), extents.values(start - apart // 2, end).sum() >= share * total
            is_long = count >= AMPLE or (end - start >= years * framing.grid.per(YEAR) and count >= FAIR)
            return count >= fewest and (has_share or (is_long and spans >= FEWEST_SPANS))

        return end - apart * (1 + bisect_left(range(1, (end - earliest) // apart + 1), True, key=is_enough))

    for end in (start_of("test", extents.end, 0), extents.end - apart) if with_test else (extents.end,):
        start = start_of("calibration", end, needed)
        if extents.values(earliest, start).sum() >= LEAST_TRAINING * total and forecasts(earliest, start):
            return start, end
    raise Refusal(
        f"The history holds {forecasts(earliest, extents.end):,} forecasts of {horizon} steps of {framing.grid} that "
        f"do not overlap{', at one a day' * (apart > horizon)}. This level needs {needed} to calibrate on, besides a "
        f"third of the history to train on{' and one more to test on' * with_test}. Add history or more series"
        f"{', or shorten the horizon' * (apart == horizon)}."
    )


def chosen(
    extents: Extents, framing: Framing, role: Role, start: int, end: int, *, any_hour: bool = False
) -> tuple[Ints, Ints]:
    """The series and origins of a role's forecasts, oldest first. Past a bound, they are an even sample.

    They start at the hour that the next forecast does. In training or on request, some start at `any_hour`.
    """
    affordable = min(MOST_CELLS // framing.cells, MOST_LABELS[role] // len(framing.names()))
    most = int(np.clip(affordable, FEWEST_FORECASTS, MOST_FORECASTS[role]))
    strides, pairs = {framing.stride, 1} if role == "train" or any_hour else {framing.stride}, []
    for stride in strides:
        latest, counts = extents.origins(start, end, framing.horizon, stride)
        numbers = np.random.default_rng(0).choice(counts.sum(), min(most // len(strides), counts.sum()), replace=False)
        series = np.searchsorted(counts.cumsum(), numbers, side="right")
        origins = latest[series] - stride * (numbers - (counts.cumsum() - counts)[series])
        if stride > 1:
            origins += framing.grid.summer_time(np.array([extents.end])) - framing.grid.summer_time(origins)
        pairs.append(np.array([origins, series])[:, (start <= origins) & (origins + framing.horizon <= end)])
    origins, series = np.unique(np.hstack(pairs), axis=1)
    return series, origins


def as_rows(framing: Framing, role: Role, series: Ints, origins: Ints, windows: list[Floats], y: Floats) -> Rows:
    """Those forecasts that have a past and a label. Overlapping ones of a series count as one."""
    kept = ~framing.has_stopped(windows) & ~np.isnan(y).all(1)
    span = (origins.max(initial=0) - origins) // framing.horizon
    entities = pd.factorize(span * (series.max(initial=0) + 1) + series)[0]
    if role != "train":
        y = _with_short_gaps_filled(y.reshape(-1, framing.horizon)).reshape(y.shape)
    overlaps = role != "train" and entities.max(initial=-1) + 1 < len(entities)
    rows = Rows(y, as_records(origins, windows), None, span, entities if overlaps else None)
    return rows if kept.all() else rows[kept]


def _with_short_gaps_filled(curves: Floats) -> Floats:
    """Only whole curves can calibrate, and one missing value in fifty would leave few of a long horizon."""
    missing = np.isnan(curves).mean(1)
    few = (missing > 0) & (missing <= MOST_FILLED)
    curves = curves.copy()
    curves[few] = pd.DataFrame(curves[few]).ffill(axis=1).bfill(axis=1)
    return curves


@contextmanager
def explaining_gaps(rows: Rows) -> Iterator[None]:
    """Gives the cause of a refusal for too few calibration rows, as `boundaries` has counted enough."""
    try:
        yield
    except Refusal:
        raise Refusal(
            f"Too few forecasts are whole to calibrate this level. Of the {len(rows):,} in the newest history, "
            f"{np.isnan(rows.y).any(1).sum():,} lack over a quarter of their values. If a missing row means zero, "
            "add it with a zero. If not, resample the table to a longer step."
        ) from None
