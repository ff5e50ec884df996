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
FEWEST_HORIZONS = 2  # if they are not all of one time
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

    def forecasts(self, start: int, end: int, horizon: int) -> int:
        """How many a stretch holds that do not overlap."""
        return int(self.origins(start, end, horizon, horizon)[1].sum())


def boundaries(extents: Extents, framing: Framing, needed: int, *, with_test: bool) -> tuple[int, int]:
    """Where calibration starts, and where it ends. It has at least the `needed` forecasts that do not overlap."""
    horizon, earliest, end = framing.horizon, extents.start, extents.end
    total = extents.values(earliest, end).sum()

    forecasts = partial(extents.forecasts, horizon=horizon)

    def start_of(role: Role, end: int, fewest: int) -> int:
        share, years = SHARES[role]

        def is_enough(horizons: int) -> bool:
            start = end - horizons * horizon
            is_long = forecasts(start, end) >= AMPLE or horizons * horizon >= years * framing.grid.per(YEAR)
            has_share = extents.values(start - horizon // 2, end).sum() >= share * total
            is_ample = is_long and horizons >= FEWEST_HORIZONS and forecasts(start, end) >= AMPLE // 10
            return forecasts(start, end) >= fewest and (has_share or is_ample)

        return end - horizon * (1 + bisect_left(range(1, (end - earliest) // horizon + 1), True, key=is_enough))

    test_from = start_of("test", end, 0) if with_test else end
    calibration_from = start_of("calibration", test_from, needed)
    if with_test and extents.values(earliest, calibration_from).sum() < LEAST_TRAINING * total:
        test_from = end - horizon
        calibration_from = start_of("calibration", test_from, needed)
    if extents.values(earliest, calibration_from).sum() < LEAST_TRAINING * total or not forecasts(
        earliest, calibration_from
    ):
        raise Refusal(
            f"The history holds {forecasts(earliest, end):,} forecasts of {horizon} steps of {framing.grid} that do "
            f"not overlap. This level needs {needed} to calibrate on, besides a third of the history to train on"
            f"{' and one horizon to test on' * with_test}. Add history or more series, or shorten the horizon."
        )
    return calibration_from, test_from


def chosen(extents: Extents, framing: Framing, role: Role, start: int, end: int) -> tuple[Ints, Ints]:
    """The series and origins of a role's forecasts, oldest first. Past a bound, they are an even sample.

    They start at the hour that the next forecast does. Training also has some that start at any step.
    """
    affordable = min(MOST_CELLS // framing.cells, MOST_LABELS[role] // len(framing.names()))
    most = int(np.clip(affordable, FEWEST_FORECASTS, MOST_FORECASTS[role]))
    strides, pairs = {framing.stride, 1} if role == "train" else {framing.stride}, []
    for stride in strides:
        latest, counts = extents.origins(start, end, framing.horizon, stride)
        numbers = np.random.default_rng(0).choice(counts.sum(), min(most // len(strides), counts.sum()), replace=False)
        series = np.searchsorted(counts.cumsum(), numbers, side="right")
        pairs.append([latest[series] - stride * (numbers - (counts.cumsum() - counts)[series]), series])
    origins, series = np.unique(np.hstack(pairs), axis=1)
    return series, origins


def as_rows(framing: Framing, role: Role, series: Ints, origins: Ints, windows: list[Floats], y: Floats) -> Rows:
    """Those forecasts that have a past and a label. Overlapping ones of a series count as one."""
    kept = ~framing.has_stopped(windows) & ~np.isnan(y).all(1)
    span = (origins.max(initial=0) - origins) // framing.horizon
    entities = pd.factorize(span * (series.max(initial=0) + 1) + series)[0]
    if role != "train":
        y = _with_short_gaps_filled(y.reshape(-1, framing.horizon)).reshape(y.shape)
    overlaps = role != "train" and framing.stride < framing.horizon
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
    """Adds the likely cause to a refusal for too few calibration forecasts."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(
            f"{refusal} Here each is a forecast, and of the {len(rows):,} in the newest history, "
            f"{np.isnan(rows.y).any(1).sum():,} lack over a quarter of their values. If a missing row means zero, "
            "add it with a zero. If not, resample the table to a longer step."
        ) from None
