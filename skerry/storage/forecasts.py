"""The store's forecasts: the records that nights make of observations, and those that history gives to learn from."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry import sql
from skerry.arrays import Floats, Ints
from skerry.conformal.rows import Rows
from skerry.monitoring.ripeness import Ripeness
from skerry.series.framing import STATISTICS, Framing
from skerry.series.stretches import Role, as_rows, chosen
from skerry.storage.labelled import FEWEST_RECENT, Labelled, placing
from skerry.storage.ledger import LATEST, STREAMED_ROWS, Step
from skerry.storage.observations import Observations
from skerry.storage.schema import spelled_times
from skerry.storage.state import Split

REPLAYED_CELLS = 30_000_000  # in the windows of a backtest's forecasts, which bounds its memory


@dataclass(frozen=True)
class Forecasts(Labelled):
    """A role's rows are cut from its stretch of history when they are asked for."""

    observations: Observations
    _unseen: dict[object, tuple[Rows, Floats]] = field(default_factory=dict, repr=False)  # the last that was asked for

    @property
    def framing(self) -> Framing:
        return self.observations.framing

    def complete(self, step: Step) -> None:
        """Give their labels to the forecasts whose horizon has passed."""
        if (start := sql.one(step.db, "series.unlabelled_from")[0]) is not None:
            sizes = {"horizon": self.framing.horizon, "targets": len(self.framing.targets)}
            sql.run(step.db, "series.completed", start=start, **sizes)
            sql.run(step.db, "intake.add_labels", seq=step.seq)

    def start(self, step: Step, origin: int) -> list[str]:
        """Make a record of each series from an origin, and name those that have stopped."""
        framing = self.framing
        times = pd.to_datetime(framing.grid.times(origin + np.arange(framing.horizon)), utc=True)
        spelled = spelled_times(pa.chunked_array([times[:1]]), None)[0].as_py()
        values = {"origin": origin, "core": framing.core, "time": times[0].to_pydatetime(), "spelled": spelled}
        records = sql.select(step.db, "series.forecast_from", seq=step.seq, **values)
        step.append("records", records.to_arrow_reader(STREAMED_ROWS), self.schema.records_table())
        if origin != step.state.origin:
            step.append("horizons", [_horizons(framing, times)])
        return [name for (name,) in sql.select(step.db, "series.stopped", **values).fetchall()]

    def newest_steps(self) -> list[int]:
        """Those that made the records of the newest origin."""
        return list(self.ledger.database.one("series.newest_steps", origin=self.ledger.state().origin))

    def largest(self, start: int, most: int) -> list[tuple[int, str | None]]:
        """Series' numbers and names."""
        with self.ledger.database.connection() as db:
            return list(sql.select(db, "series.largest", start=start, most=most).fetchall())

    def rows(self, role: Role, as_of: int = LATEST, since: float = 0.0) -> Rows:
        return self._cut(role, *self._chosen(role))[0]

    def count(self, role: Role, split: Split | None = None, since: float = 0.0) -> int:
        """None are counted since a break: windows follow one by themselves, so no model is trained for it alone."""
        return 0 if since else len(self._chosen(role)[0])

    def newest_calibration(self, since: float = 0.0) -> tuple[Rows, Floats]:
        return self._cut("calibration", *self._chosen("calibration"))

    def unseen(self, made: int, since: float) -> tuple[Rows, Floats]:
        """The newest complete forecasts and, while those are few, the history's that no model has trained on."""
        state = self.ledger.state()
        if (key := (since, state.framed, state.stretches)) not in self._unseen:
            self._unseen.clear()
            self._unseen[key] = self._newest_unseen(since)
        return self._unseen[key]

    def judged(self) -> pa.Table:
        """The forecasts that have outcomes, oldest first, with their windows and labels."""
        with self.ledger.database.connection() as db:
            stored = sql.select(db, "series.judged", most=REPLAYED_CELLS // self.framing.cells).to_arrow_table()
        series, origins = (np.asarray(stored[alias]).astype(np.int64) for alias in ("f0", "f1"))
        labels = self.observations.values(series, origins, self.framing.horizon)
        stored = self.observations.with_windows(stored)
        return pa.table([*stored.columns, *labels.T], [*stored.column_names, *self.schema.target_columns])

    def ripeness(self) -> dict[int, Ripeness]:
        """A forecast's labels all come at once."""
        return {}

    def any(self) -> bool:
        return self.observations.extents() is not None

    def _chosen(self, role: Role) -> tuple[Ints, Ints]:
        extents, stretches = self.observations.extents(), self.ledger.state().stretches
        assert extents and stretches, "the first training settles the stretches"
        edges, first = (extents.start, *stretches), ("train", "calibration", "test").index(role)
        return chosen(extents, self.framing, role, edges[first], edges[first + 1])

    def _newest_unseen(self, since: float) -> tuple[Rows, Floats]:
        stretches, most = self.ledger.state().stretches, self.most_recent
        assert stretches
        values = placing(self.split(), "test", LATEST) | {"made": 0, "since": since, "unripe": [], "most": most}
        values["fewest"] = FEWEST_RECENT
        with self.ledger.database.connection() as db, sql.kept_as(db, "chosen", "labelled.choose_unseen", **values):
            live = sql.select(db, "series.of_chosen", start=stretches[0]).df()
        series, origins = np.hstack([self._chosen("calibration"), self._chosen("test")])
        turns = self._turns(origins)
        earlier = np.flatnonzero((origins < live["origin"].to_numpy().min(initial=stretches[2])) & (turns >= since))
        earlier = earlier[max(0, len(earlier) + len(live) - most) :]
        series, origins = np.append(series[earlier], live["series"]), np.append(origins[earlier], live["origin"])
        as_of = np.append(self._as_of(origins[: len(earlier)]), live["as_of"])
        rows, turns = self._cut("test", series, origins, as_of, np.append(turns[earlier], live["turn"]))
        return replace(rows, entities=None), turns

    def _cut(
        self, role: Role, series: Ints, origins: Ints, as_of: Ints | None = None, turns: Floats | None = None
    ) -> tuple[Rows, Floats]:
        windows = self.observations.windows(series, origins, self._as_of(origins) if as_of is None else as_of)
        y = self.observations.values(series, origins, self.framing.horizon)
        rows = as_rows(self.framing, role, series, origins, windows, y)
        return rows, (self._turns(origins) if turns is None else turns)[rows.table.index]

    def _as_of(self, origins: Ints) -> Ints:
        """Since the nights began, a forecast sees what the first night that came as far as its origin saw."""
        with self.ledger.database.connection() as db:
            nights = sql.select(db, "series.origins").df()
        live, steps = nights["origin"].to_numpy(np.int64), np.append(nights["seq"].to_numpy(np.int64), LATEST)
        return np.where(
            origins < live.min(initial=np.iinfo(np.int64).max), LATEST, steps[np.searchsorted(live, origins)]
        )

    def _turns(self, origins: Ints) -> Floats:
        """As `placed` gives them to rows from before the first night."""
        days = np.asarray(self.framing.grid.times(origins).tz_localize(None)).astype("M8[D]").astype(float)
        return np.asarray(0.5 + days / 1e7)


def _horizons(framing: Framing, times: pd.DatetimeIndex) -> pa.Table:
    """What each of a record's targets stands for. A total and a peak have the last step."""
    steps, parts = np.arange(framing.horizon), []
    for part in ("curve", *STATISTICS):
        own = steps if part == "curve" else steps[-1:]
        step = np.tile(own, len(framing.targets))
        columns = {"target": framing.names(part), "name": np.repeat(framing.targets, len(own)), "time": times[step]}
        statistic = None if part == "curve" else part
        parts.append(pd.DataFrame(columns).assign(origin=times[0], step=step + 1, statistic=statistic))
    return pa.Table.from_pandas(pd.concat(parts), preserve_index=False)
