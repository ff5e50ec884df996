"""What a forecast is made of: its horizon, its columns, and the window of each that it sees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Floats, Ints
from skerry.choices import MAX_TARGETS
from skerry.errors import Refusal
from skerry.series.grid import DAY, HOUR, MINUTE, MONTH, WEEK, Grid

Part = Literal["curve", "total", "peak"]
STATISTICS: tuple[Part, ...] = ("total", "peak")
LONGEST_SEASON = 2016  # steps, a week of 5 minutes: four of a longer one would make every record too large
SHORT_CYCLES = 8  # of the shortest season, from which a series' usual shape and its noise are taken,
FEWEST_STEPS = 24  # or this many steps
YEAR = 12 * MONTH


@dataclass(frozen=True)
class Season:
    period: int  # in steps
    cycles: int  # that a forecast looks back over


@dataclass(frozen=True)
class Framing:
    grid: Grid
    horizon: int
    time: str
    series: tuple[str, ...]
    targets: tuple[str, ...]
    known: tuple[str, ...]  # ahead of time
    past: tuple[str, ...]  # only up to the origin
    texts: tuple[str, ...]  # those of both that hold categories

    def __post_init__(self) -> None:
        if self.horizon * len(self.targets) > MAX_TARGETS:
            raise Refusal(
                f"A horizon of {self.horizon:,} steps of {self.grid} makes {self.horizon * len(self.targets):,} values "
                f"a forecast, and the limit is {MAX_TARGETS:,}. Shorten it, or resample the table to a longer step."
            )

    @property
    def others(self) -> tuple[str, ...]:
        return self.known + self.past

    @property
    def columns(self) -> tuple[str, ...]:
        return self.targets + self.others

    @cached_property
    def seasons(self) -> tuple[Season, ...]:
        """The shortest comes first. A saved model's networks rest on these."""
        grid = self.grid
        counts = [round(grid.per(span)) for span in (MINUTE, HOUR, DAY, WEEK)]
        periods = sorted({count for count in counts if 2 <= count <= LONGEST_SEASON})[-2:]
        year = round(grid.per(YEAR))
        if grid.step < DAY:
            short, long = (periods or [1])[0], periods[1:]
            return (_short(short), *(Season(period, 4) for period in long))
        if grid.step == DAY:  # some holidays keep their day of the week, and others their date
            return _short(periods[0]), Season(52 * periods[0], 1), Season(year, 1)
        if grid.months or year < 2:
            return (_short(max(year, 1)),)
        return _short(1), Season(year, 2)

    @property
    def recent(self) -> int:
        """The steps that say how a series has just been."""
        return max(self.seasons[0].period, 4)

    @property
    def core(self) -> int:
        """The steps that say how it usually is. A series with no value in them has stopped."""
        return self.seasons[0].period * self.seasons[0].cycles

    def reach(self, seasons: int) -> int:
        """How far back the first few seasons look."""
        return max(season.period * season.cycles for season in self.seasons[:seasons]) + self.recent

    @cached_property
    def spans(self) -> tuple[tuple[int, int], ...]:
        """For each column, the steps that a forecast sees before its origin, and from it on."""
        back = self.reach(len(self.seasons))
        of_known = max(self.core, self.seasons[-1].period * (self.grid.step < DAY)), self.horizon
        return (*[(back, 0)] * len(self.targets), *[of_known] * len(self.known), *[(self.core, 0)] * len(self.past))

    @property
    def back(self) -> int:
        return self.spans[0][0]

    @property
    def cells(self) -> int:
        """In one forecast's windows."""
        return sum(map(sum, self.spans))

    @property
    def stride(self) -> int:
        """Between the origins of one night and of the next."""
        return max(1, round(self.grid.per(DAY)))

    def hour_of(self, origins: Ints) -> Ints:
        """A number that is the same for origins at one time of the local day."""
        return np.asarray((origins + self.grid.summer_time(origins)) % self.stride)

    @property
    def apart(self) -> int:
        """Between the origins of nightly forecasts that do not overlap."""
        return max(self.horizon, self.stride)

    @property
    def overlap(self) -> int:
        """How many nights' forecasts have a step in common."""
        return -(-self.horizon // self.stride)

    def names(self, part: Part = "curve") -> tuple[str, ...]:
        """Of a record's targets, such as MW+01 and MW total."""
        steps = [f"+{step:0{len(str(self.horizon))}d}" for step in range(1, self.horizon + 1)]
        ends = steps if part == "curve" else [f" {part}"]
        return tuple(target + end for target in self.targets for end in ends)

    def labels(self, y: Floats, part: Part) -> Floats:
        """A part's, from the curves' (n, T) labels."""
        curves = y.reshape(len(y), len(self.targets), self.horizon)
        return y if part == "curve" else curves.sum(2) if part == "total" else curves.max(2)

    def has_stopped(self, windows: Sequence[Floats]) -> np.ndarray:
        cores = (window[:, -self.core :] for window in windows[: len(self.targets)])
        return np.asarray(np.all([np.isnan(core).all(1) for core in cores], axis=0))


def _short(period: int) -> Season:
    return Season(period, max(SHORT_CYCLES, FEWEST_STEPS // period))


def window_columns(windows: Sequence[Floats]) -> dict[str, pa.Array]:
    """A list of values in each cell."""
    return {f"w{j}": pa.FixedSizeListArray.from_arrays(one.ravel(), one.shape[1]) for j, one in enumerate(windows)}


def as_records(origins: Ints, windows: Sequence[Floats]) -> pd.DataFrame:
    """Forecasts as the table that a model reads."""
    return pa.table({"origin": origins} | window_columns(windows)).to_pandas(types_mapper=pd.ArrowDtype)


def records_of(stored: pa.Table, framing: Framing) -> pd.DataFrame:
    """The same from a table that has those columns among others."""
    names = ["origin", *(f"w{j}" for j in range(len(framing.columns)))]
    return stored.select(names).to_pandas(types_mapper=pd.ArrowDtype)


def window_of(records: pd.DataFrame, column: int) -> Floats:
    """(n, steps)"""
    cells = pa.chunked_array(records[f"w{column}"]).combine_chunks()
    return np.asarray(cells.flatten()).reshape(len(cells), cells.type.list_size)
