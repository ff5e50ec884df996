"""Cuts the history of series into the files that each night would have had."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Floats
from skerry.conformal.metrics import spreads
from skerry.tasks.replay import DAY, History
from skerry.tasks.validate import Validated


class SeriesHistory(History):
    """A value comes `delay` after its time. Known columns are supplied as far as each forecast reaches."""

    def unlabelled_at_start(self) -> Validated:
        return self._file("warm-up, known ahead", self._ahead(self.start - self.delay), has_records=True)

    def nights(self) -> list[datetime]:
        return self._nights_of(self.times + self.delay)

    def arrivals(self, now: datetime) -> Iterator[Validated]:
        until = now - self.delay
        rows = pa.concat_tables([self._between(until - DAY, until), self._ahead(until)])
        yield self._file(f"{now - DAY:%Y-%m-%d} values", rows, has_records=True)

    def _ahead(self, time: datetime) -> pa.Table:
        """The rows of the next horizon, with only their known columns."""
        framing, table = self.store.forecasts.framing, self.store.table
        (position,), _ = framing.grid.locate(pd.DatetimeIndex([time]).tz_localize(None))
        (end,) = pd.to_datetime(framing.grid.times(np.array([position + framing.horizon + 1])), utc=True)
        rows = self._unlabelled(self._between(time, end if framing.known else time))
        for alias in (alias for alias, column in table.feature_columns.items() if column.name in framing.past):
            rows = rows.set_column(rows.column_names.index(alias), alias, pa.nulls(len(rows), rows[alias].type))
        return rows

    def _replayed(self) -> pa.Table:
        return self.store.forecasts.judged()

    def _spreads(self) -> Floats:
        values = np.column_stack([np.asarray(self.rows[alias]) for alias in self.store.table.target_columns])
        return spreads(values).repeat(self.store.forecasts.framing.horizon)
