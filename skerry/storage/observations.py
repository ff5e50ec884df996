"""The store's series: every version of every value, so that a window can be cut as it stood at any step."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from skerry import sql
from skerry.arrays import Floats, Ints
from skerry.frames import text_numbers
from skerry.series.framing import Framing, window_columns
from skerry.series.panel import Panel
from skerry.series.slips import check_last_times, check_repeats
from skerry.series.stretches import Extents
from skerry.series.tables import positions_of, series_of
from skerry.storage import tables
from skerry.storage.ledger import LATEST, STREAMED_ROWS, Ledger, Step
from skerry.storage.schema import Schema
from skerry.storage.staging import Staged

READ_CELLS = 3_000_000  # at a time, which with their keys take about 100 MB
CELLS = pa.schema({"series": pa.int32(), "position": pa.int64(), "col": pa.int16(), "value": pa.float64()})


@dataclass(frozen=True)
class Added:
    cells: int  # that are new, or differ
    labels: int  # the file's values of targets
    revised: int  # those of them that differ from a stored one


@dataclass(frozen=True)
class Observations:
    ledger: Ledger
    table: Schema

    @property
    def framing(self) -> Framing:
        assert self.table.framing, "only a forecasting workspace has observations"
        return self.table.framing

    def extents(self) -> Extents | None:
        """By the series' numbers. None while no target has a value."""
        with self.ledger.database.connection() as db:
            listed = sql.select(db, "series.all").df()
        if listed["last"].isna().all():
            return None
        first, last = listed["first"].fillna(listed["last"].max() + 1), listed["last"].fillna(listed["first"].min() - 1)
        return Extents(first.to_numpy(np.int64), last.to_numpy(np.int64))

    def add(self, step: Step, staged: Staged) -> Added:
        """A blank erases nothing."""
        db, framing, path = step.db, self.framing, staged.folder / "cells.parquet"
        numbers = dict(zip(*sql.select(db, "series.all").df()[["key", "series"]].T.to_numpy(), strict=True))
        names: dict[str, str | None] = {}  # of the new ones
        staged.attach(db)
        parts = sql.select(db, "staged.kept").to_arrow_reader(STREAMED_ROWS)
        tables.write(path, CELLS, (cells for part in parts for cells in self._cells(pa.table(part), numbers, names)))
        new = {"series": [numbers[key] for key in names], "key": list(names), "name": list(names.values())}
        db.register("new_series", pa.table(new, pa.schema({"series": "int32", "key": "string", "name": "string"})))
        db.register("arriving", ds.dataset(path))
        values = {"seq": step.seq, "targets": len(framing.targets)}
        first, last, labels = sql.one(db, "series.arriving", **values)
        # Validation has seen to rows with one spelling of their series.
        check_repeats(np.array(sql.one(db, "series.disagreeing", **values)[0]), framing.grid, "--series")
        before = self.extents()
        cells, revised = sql.one(db, "series.add", first=first, last=last, **values)
        if (after := self.extents()) and (before is None or after.end > before.end):
            latest = sql.select(db, "series.latest", start=before.end - 1 if before else after.start, **values).df()
            # A clock with no zone may be most of a day ahead of UTC.
            (today,), _ = framing.grid.locate(pd.DatetimeIndex([step.now + timedelta(days=1)]).tz_convert(None))
            check_last_times(latest["position"].to_numpy(), latest["count"].to_numpy(), framing, today)
        return Added(cells, labels, revised)

    def with_windows(self, stored: pa.Table) -> pa.Table:
        """Stored records, with the windows that their features point to."""
        series, origins, as_of = (np.asarray(stored[alias]).astype(np.int64) for alias in ("f0", "f1", "f2"))
        for name, cells in {"origin": [origins], **window_columns(self.windows(series, origins, as_of))}.items():
            stored = stored.append_column(name, cells)
        return stored

    def windows(self, series: Ints, origins: Ints, as_of: Ints) -> list[Floats]:
        """Each as it stood after a step."""
        spans = self.framing.spans
        return self._cut(series, origins, as_of, [(-back, back + ahead) for back, ahead in spans])

    def values(self, series: Ints, origins: Ints, steps: int) -> Floats:
        """(n, targets × steps): the targets' latest values from these origins on."""
        return np.hstack(
            self._cut(series, origins, np.full(len(series), LATEST), [(0, steps)] * len(self.framing.targets))
        )

    def _cut(self, series: Ints, origins: Ints, as_of: Ints, spans: list[tuple[int, int]]) -> list[Floats]:
        """For the first columns, each from an offset and for some steps."""
        found = [np.full((len(series), steps), np.nan) for _, steps in spans]
        before, after = min(offset for offset, _ in spans), max(offset + steps for offset, steps in spans)
        for rows, own, wanted in _stretches(series, origins + before, origins + after, len(spans)):
            with self.ledger.database.connection() as db:
                db.register("wanted", wanted)
                bounds = {"start": int(wanted["start"].min()), "end": int(wanted["end"].max())}
                cells = sql.select(db, "series.cells", columns=len(spans), **bounds).df()
            # Each later version of a cell covers the one before, for the windows that it had come in time for.
            for (column, _), part in cells.groupby(["col", "version"]):
                is_in_time = part["seq"].max() <= as_of[rows].min()
                values = part[["value"] if is_in_time else ["value", "seq"]].to_numpy(float).T
                panel = Panel.of(part["number"].to_numpy(), part["position"].to_numpy(), values, len(wanted))
                offset, steps = spans[column]
                cut, *came = (panel.cut(j, own, origins[rows] + offset, steps) for j in range(len(values)))
                is_known = came[0] <= as_of[rows, None] if came else ~np.isnan(cut)
                found[column][rows] = np.where(is_known, cut, found[column][rows])
        return found

    def _cells(self, rows: pa.Table, numbers: dict[str, int], names: dict[str, str | None]) -> Iterator[pa.Table]:
        """A row for each cell that is not blank. Series that are new get the next numbers, and are named."""
        framing, table = self.framing, self.table
        codes, keys, spelled = series_of(rows.select(list(table.id_columns)).to_pandas().iloc[:, :-1])
        if new := set(keys) - numbers.keys():  # a spreadsheet saves 007 as 7
            absent = {key.lstrip("0"): key for key in numbers.keys() - set(keys) if key.isdecimal()}
            keys = tuple(absent.get(key.lstrip("0"), key) if key in new and key.isdecimal() else key for key in keys)
        names.update((key, name) for key, name in zip(keys, spelled, strict=True) if key not in numbers)
        series = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)[codes]
        positions = positions_of(pd.DatetimeIndex(rows["time"].to_numpy()), framing)
        aliases = {column.name: alias for alias, column in (table.feature_columns | table.target_columns).items()}
        for number, name in enumerate(framing.columns):
            cells = rows[aliases[name]]
            values = text_numbers(cells.to_pandas()) if name in framing.texts else np.asarray(cells.cast(pa.float64()))
            has = np.isfinite(values)
            yield pa.table(
                [series[has], positions[has], np.full(has.sum(), number, np.int16), values[has]], CELLS.names
            )


def _stretches(series: Ints, starts: Ints, ends: Ints, columns: int) -> Iterator[tuple[Ints, Ints, pd.DataFrame]]:
    """Series in groups that can be read at once: the rows that ask for them, each row's `number`, and the stretches."""
    asked = pd.DataFrame({"series": series, "start": starts, "end": ends})
    wanted = asked.groupby("series", as_index=False).agg({"start": "min", "end": "max"})
    for _, own in wanted.groupby((wanted["end"] - wanted["start"]).cumsum() * columns // READ_CELLS):
        number = pd.Index(own["series"]).get_indexer(series)
        rows = np.flatnonzero(number >= 0)
        yield rows, number[rows], own.assign(number=np.arange(len(own), dtype=np.int32))
