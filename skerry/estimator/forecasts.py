"""`ForecastSets`."""

from dataclasses import dataclass, fields
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Floats, Ints
from skerry.conformal.sets import Sets
from skerry.errors import Refusal
from skerry.frames import as_table
from skerry.plots.forecasts import SHOWN, Panel, plot_forecasts, shown_steps
from skerry.series.framing import Framing, Part, window_of
from skerry.series.tables import History

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Forecasts:
    """What is asked: one part of some series' forecasts from one origin."""

    framing: Framing
    part: Part
    origin: int
    series: pd.Index
    series_keys: tuple[str, ...]
    records: pd.DataFrame

    @property
    def steps(self) -> int:
        return self.framing.horizon if self.part == "curve" else 1

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.framing.grid.times(self.origin + np.arange(self.framing.horizon))

    def keys(self, slots: Ints) -> pd.DataFrame:
        """For positions among the (series, T) answers. A total or a peak has the horizon's last time and step."""
        framing, times = self.framing, self.times
        row, slot = np.divmod(slots, len(framing.targets) * self.steps)
        target, step = np.divmod(slot, self.steps)
        step += framing.horizon - self.steps
        names = pd.Categorical.from_codes(target, framing.targets)
        return pd.DataFrame(
            {"series": self.series[row], "origin": times[0], "time": times[step], "step": step + 1, "target": names}
        )

    def labels(self, table: pd.DataFrame) -> Floats:
        """What a long table says happened."""
        framing = self.framing
        own = Framing(framing.grid, framing.horizon, framing.time, framing.series, framing.targets, (), (), ())
        history = History.of(table, own, (self.origin, self.origin + framing.horizon))
        series = pd.Index(history.keys).get_indexer(self.series_keys)
        y = np.full((len(series), len(framing.names())), np.nan)
        found = series[series >= 0]
        y[series >= 0] = history.panel.labels(own, found, np.full(len(found), self.origin))
        return framing.labels(y, self.part)


@dataclass(frozen=True, eq=False, repr=False)
class ForecastSets(Sets):
    """A row for each series, and a column for each target and step. Where labels are wanted, a long table will do."""

    forecasts: Forecasts = None  # type: ignore[assignment]

    @classmethod
    def wrapping(cls, sets: Sets, forecasts: Forecasts) -> Self:
        own: dict[str, Any] = {field.name: getattr(sets, field.name) for field in fields(sets)}
        return cls(**own, forecasts=forecasts)

    @property
    def series(self) -> pd.Index:
        return self.forecasts.series

    @property
    def origin(self) -> pd.Timestamp:
        """The first time that is forecast."""
        return self.forecasts.times[0]

    def __repr__(self) -> str:
        notes = (f"  {count:,} unusual, on account of {name!r}" for name, count in self.causes().items())
        return "\n".join([super().__repr__().replace("rows", f"series from {self.origin}", 1), *notes])

    def labels(self, y: Any) -> Floats:
        if np.ndim(y) == 2 and self.forecasts.framing.time in (table := as_table(y)[0]):
            return self.forecasts.labels(table)
        return super().labels(y)

    def to_pandas(self) -> pd.DataFrame:
        """One row a piece: series, origin, time, step, target, piece, lower, upper, probability, and more."""
        pieces = super().to_arrow()
        slots, row = np.repeat(np.arange(self.pieces.size), self.pieces.ravel()), np.asarray(pieces["row"])
        cause = pd.Categorical.from_codes(np.where(self.unusual, self.cause, -1)[row], self.columns)  # type: ignore[arg-type]
        return self.forecasts.keys(slots).assign(
            **{name: np.asarray(pieces[name]) for name in ("piece", "lower", "upper", "probability")},
            median=np.ravel(self.medians)[slots],  # type: ignore[arg-type]
            unusual=self.unusual[row],
            unusual_column=cause,
        )

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pandas(self.to_pandas(), preserve_index=False)

    def plot(self, table: Any = None, *, series: Any = None) -> "Figure":
        """Recent history and the band, for these `series` or else the largest. A `table` adds what happened."""
        forecasts, framing = self.forecasts, self.forecasts.framing
        if forecasts.part != "curve":
            raise Refusal("Only curves are drawn. Ask for the sets with of='curve', or print these.")
        steps = min(shown_steps(framing.horizon, framing.recent), framing.back)
        past = [window_of(forecasts.records, j)[:, -steps:] for j in range(len(framing.targets))]
        rows = np.argsort(-np.nansum(np.abs(past[0]), axis=1), kind="stable")[: max(1, SHOWN // len(past))]
        if series is not None:
            rows = self.series.get_indexer(wanted := series if pd.api.types.is_list_like(series) else [series])
            for missing in np.asarray(wanted, object)[rows < 0]:
                raise Refusal(f"There is no forecast of a series {missing!r}. `series` lists those that there are.")
        future = np.full(self.pieces.shape, np.nan) if table is None else self.labels(table)
        times = framing.grid.times(forecasts.origin + np.arange(-steps, framing.horizon)).tz_localize(None)
        pieces, shown = self.to_pandas().assign(row=super().to_arrow()["row"]), []
        pieces["time"] = pieces["time"].dt.tz_localize(None)
        for row, (j, target) in product(rows, enumerate(framing.targets)):
            values = pd.Series(np.append(past[j][row], future[row].reshape(len(past), -1)[j]), times)
            band = pieces[(pieces["row"] == row) & (pieces["target"] == target)]
            name = self.series[row] if framing.series else None
            shown.append(Panel(name, target, values[~times.duplicated()], [band]))
        return plot_forecasts(shown)
