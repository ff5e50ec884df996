"""Reads a long table, with one row for each series and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Floats, Ints
from skerry.conformal.rows import Rows
from skerry.density import cells
from skerry.density.columns import as_numbers, as_times, is_zoned, kind_of
from skerry.errors import Refusal, did_you_mean
from skerry.frames import as_codes, as_labels, text_numbers
from skerry.series.framing import Framing
from skerry.series.grid import REMEDY, Grid
from skerry.series.panel import Panel, extents
from skerry.series.slips import ISLAND, check_last_times, check_repeats
from skerry.series.stretches import Extents, Role, as_rows, chosen


def framing_of(
    table: pd.DataFrame, horizon: int, time: str, targets: Sequence[str], series: Sequence[str], known: Sequence[str]
) -> Framing:
    """Any other column is used up to the origin, unless it holds times."""
    named = [time, *targets, *series, *known]
    check_columns(table, named)
    for name in (name for name in named if named.count(name) > 1):
        raise Refusal(f"Column {name!r} has two roles. Give it only one.")
    if kind_of(table[time], time) != "time":
        raise Refusal(f"Column {time!r} holds no times. Convert it with pd.to_datetime(format=...).")
    named_zone = getattr(cells.typed(table[time]).dtype, "tz", None)
    zone = pa.lib.tzinfo_to_string(named_zone) if named_zone else "UTC" if is_zoned(table[time]) else None
    grid = Grid.find(_times(table, time, zone).unique(), zone)
    if grid.needs_calendar and not named_zone:
        raise Refusal(
            f"The offsets in {time!r} do not say when the clocks will change. Give the times their zone, with "
            "pd.to_datetime(utc=True) and then .dt.tz_convert(ZONE)."
        )
    kinds = {name: kind_of(table[name], name) for name in table if name not in (time, *targets, *series)}
    for name in (name for name in known if kinds[name] == "time"):
        raise Refusal(f"The known column {name!r} holds times. Turn it into a number, such as the days until then.")
    past = tuple(name for name, kind in kinds.items() if name not in known and kind != "time")
    texts = tuple(name for name, kind in kinds.items() if kind == "text")
    return Framing(grid, horizon, time, tuple(series), tuple(targets), tuple(known), past, texts)


def check_columns(table: pd.DataFrame, names: Sequence[str]) -> None:
    for name in (name for name in names if name not in table.columns):
        raise Refusal(f"The table has no column {name!r}. {did_you_mean(name, table.columns)}")


@dataclass(frozen=True)
class History:
    """A table's series, in the order of their names."""

    framing: Framing
    panel: Panel
    extents: Extents
    keys: tuple[str, ...]  # by which series are told apart
    names: pd.Index  # as the table spells them

    @classmethod
    def of(
        cls, table: pd.DataFrame, framing: Framing, between: tuple[int, int] | None = None, origin: int | None = None
    ) -> Self:
        """Of all rows, or of those `between` two positions. From an `origin` on, only known columns count."""
        check_columns(table, (framing.time, *framing.series, *framing.columns))
        times = _times(table, framing.time, framing.grid.zone)
        if between:  # most of a long history is then never read
            first, end = (time.tz_localize(None) for time in _in_utc(framing.grid, np.add(between, [-1, 1])))
            is_wanted = (first <= times) & (times < end)
            table, times = table[is_wanted], times[is_wanted]
        positions = positions_of(times, framing)
        series, keys, names = series_of(table[list(framing.series)])
        if origin is not None:
            table = table.assign(
                **{name: table[name].where(positions < origin) for name in framing.targets + framing.past}
            )
        y = _targets(table, framing)
        values = np.vstack([y.T, *(_numbers(table, framing, name) for name in framing.others)])
        panel = Panel.of(series, positions, values, len(keys))
        if len(rows := panel.repeated):
            check_repeats(_disagreeing(series[rows], positions[rows], y[rows]), framing.grid, "series=")
        has_value = ~np.isnan(y).all(1)
        found = Extents(*extents(series[has_value], positions[has_value], len(keys)))
        return cls(framing, panel, found, keys, names)

    def rows(self, role: Role, start: int, end: int, *, any_hour: bool = False) -> Rows:
        framing = self.framing
        series, origins = chosen(self.extents, framing, role, start, end, any_hour=any_hour)
        windows, y = self.panel.windows(framing, series, origins), self.panel.labels(framing, series, origins)
        return as_rows(framing, role, series, origins, windows, y)


def next_position(table: pd.DataFrame, framing: Framing) -> int:
    """The step after the table's last value."""
    check_columns(table, (framing.time, *framing.targets))
    times = _times(table, framing.time, framing.grid.zone)[~np.isnan(_targets(table, framing)).all(1)]
    if not len(times):
        raise Refusal(f"The table has no value of {framing.targets[0]!r} to forecast from. Give the series' history.")
    latest = times.value_counts().sort_index().tail(ISLAND + 1)
    positions = positions_of(latest.index, framing)
    check_last_times(positions, latest.to_numpy(), framing)
    return int(positions[-1]) + 1


def start_position(start: object, framing: Framing) -> int:
    """A time with no zone is in the table's."""
    start = start.start_time if isinstance(start, pd.Period) else start
    try:
        time = pd.Timestamp(start if not isinstance(start, Number) else "no time")
    except (ValueError, TypeError):
        time = pd.NaT
    if pd.isna(time) or (time.tz and not framing.grid.zone):
        example = framing.grid.times(np.zeros(1, np.int64))[0]
        raise Refusal(f"start={start!r} is no time like the table's. Write it as in '{example}'.")
    if framing.grid.zone:
        time = time if time.tz else time.tz_localize(framing.grid.zone, ambiguous=True, nonexistent="shift_forward")
        time = time.tz_convert(None)
    return int(positions_of(pd.DatetimeIndex([time]), framing)[0])


def positions_of(times: pd.DatetimeIndex, framing: Framing) -> Ints:
    which, distinct = pd.factorize(times)
    positions, fits = framing.grid.locate(distinct)
    for stray in framing.grid.shown(distinct[~fits]):
        raise Refusal(f"The times are in steps of {framing.grid}, but {stray} is off them. Correct it. {REMEDY}")
    return np.asarray(positions[which])


def _disagreeing(series: Ints, positions: Ints, y: Floats) -> Ints:
    """The positions at which rows of one series have different (n, targets) values."""
    counts = pd.DataFrame(y).groupby([positions, series]).nunique().max(axis=1)
    return np.unique(counts.index[counts > 1].get_level_values(0))


def _in_utc(grid: Grid, positions: Ints) -> pd.DatetimeIndex:
    times = grid.times(positions)
    return times.tz_convert("UTC") if grid.zone else times


def _times(table: pd.DataFrame, name: str, zone: str | None) -> pd.DatetimeIndex:
    times = pd.DatetimeIndex(as_times(cells.typed(table[name]), name, zoned=bool(zone)))
    if times.hasnans:
        raise Refusal(f"{times.isna().sum():,} rows have no time in {name!r}. Fill them in, or drop those rows.")
    return times


def _targets(table: pd.DataFrame, framing: Framing) -> Floats:
    return as_labels(table[list(framing.targets)], what="the table")[0]


def _numbers(table: pd.DataFrame, framing: Framing, name: str) -> Floats:
    if name in framing.texts:
        return text_numbers(table[name])
    values = as_numbers(table[name], name, "number")
    return np.where(np.isinf(values), np.nan, values)


def series_of(columns: pd.DataFrame) -> tuple[Ints, tuple[str, ...], pd.Index]:
    """Each row's series, and for each series the key that tells it apart and a name as the table spells it."""
    if not columns.shape[1]:
        return np.zeros(len(columns), np.int64), ("",), pd.Index([None])
    series, keys = as_codes(columns, len(columns), "series")
    row = np.zeros(len(keys), np.int64)
    row[series[::-1]] = np.arange(len(series))[::-1]
    first = columns.iloc[row]
    if all(dtype.kind in "iuf" for dtype in columns.dtypes):  # so that 2 comes before 10
        order = np.lexsort(first.to_numpy().T[::-1])
        series, keys, first = order.argsort()[series], tuple(keys[j] for j in order), first.iloc[order]
    return series, keys, pd.Index(first.iloc[:, 0] if first.shape[1] == 1 else first.map(str).agg("|".join, axis=1))
