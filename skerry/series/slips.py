"""Times that would mislead every forecast: one that is mistyped, and rows that disagree about one."""

from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from skerry.arrays import Ints
from skerry.errors import Refusal
from skerry.series.framing import Framing
from skerry.series.grid import DAY, Grid

ISLAND = 2  # steps with values,
STRAIT = 3  # after more than so many with none


def check_last_times(positions: Ints, counts: Ints, framing: Framing, today: int | None = None) -> None:
    """From the latest sorted positions with values, and how many each has. `today` is the clock's, if there is one.

    Forecasts start after the last value, so one lone late time would leave all series without the coming steps'.
    """
    for first in range(max(1, len(positions) - ISLAND), len(positions)):
        gap = positions[first] - positions[first - 1] - 1
        is_lone = 2 * counts[first:].max() <= counts[first - 1]
        is_early = today is not None and positions[first] > today
        if gap > STRAIT and (is_lone or is_early or gap >= framing.core):
            before, late = framing.grid.times(positions[first - 1 : first + 1])
            raise Refusal(
                f"There is a value at {late}, and none between {before} and then. If that time is mistyped, correct "
                f"it. If it is right, give it with the values of {ISLAND} more steps."
            )


def check_repeats(positions: Ints, grid: Grid, remedy: str) -> None:
    """For the distinct positions at which rows of one series disagree."""
    for position in (position for position in positions if not clocks_go_back(position, grid)):
        raise Refusal(
            f"Rows with different values share a series and the time {grid.times(np.array([position]))[0]}"
            + f", as do others at {len(positions) - 1:,} more" * (len(positions) > 1)
            + f". Name the columns that tell the series apart with {remedy}, or keep one row for each."
        )


def clocks_go_back(position: int, grid: Grid) -> bool:
    """Whether a time with no zone comes twice anywhere on Earth. An hour may be named for its end."""
    if grid.zone or grid.step >= DAY:
        return False
    time: datetime = grid.times(np.array([position]))[0].to_pydatetime()
    times = (one.replace(tzinfo=zone) for zone in _zones() for one in (time, time - timedelta(hours=1)))
    return any(one.utcoffset() > one.replace(fold=1).utcoffset() for one in times)  # type: ignore[operator]


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]
