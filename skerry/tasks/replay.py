"""Cuts history into the files that each night would have had, and sums up a backtest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.arrays import Floats
from skerry.choices import SIDES, share_units
from skerry.conformal.metrics import Outcomes, spreads
from skerry.conformal.rows import Rows
from skerry.errors import Refusal
from skerry.estimator.model import Model
from skerry.monitoring.findings import Standing, Standings
from skerry.storage.store import Store
from skerry.tasks.asking import asked_model
from skerry.tasks.monitor import stands
from skerry.tasks.resources import compute_for
from skerry.tasks.validate import Validated

DAY = timedelta(days=1)
FIGURES = ["covered", "width", "set_score"]
WINDOW_DAYS = 30  # as for live coverage


@dataclass(frozen=True)
class Replayed:
    """How one policy fared."""

    name: str
    n: int
    coverage: float
    worst_30_days: float
    width: float
    set_score: float
    worst_segment: float | None
    in_spreads: bool  # whether width and set score are in the targets' standard deviations, as their units differ


class History:
    """A validated file in time order. A night's clock reads the end of its day."""

    def __init__(self, store: Store, validated: Validated, warmup: timedelta, delay: timedelta) -> None:
        self.store, self.validated, self.delay = store, validated, delay
        self.rows = validated.staged.in_time_order(store.layout)
        self.times = pd.DatetimeIndex(self.rows["time"].to_pandas())
        if not len(self.times) or self.times[0].floor("D") + warmup > self.times[-1]:
            raise Refusal(
                f"{validated.staged.name} ends within the warm-up, so nothing is left to replay. Shorten --warmup."
            )
        self.start: datetime = (self.times[0].floor("D") + warmup).to_pydatetime()

    def labelled_at_start(self) -> Validated:
        """The rows whose labels are known when the replay starts, with what validation found in the whole file."""
        whole = self.validated
        staged = self._file("warm-up", self._between(None, self.start - self.delay), has_records=True).staged
        staged.leave_out(whole.staged.quarantined())
        return replace(whole, staged=replace(staged, rows_read=staged.rows_read + whole.quarantined), repeats=0)

    def unlabelled_at_start(self) -> Validated:
        """The records whose labels are then still on their way."""
        records = self._unlabelled(self._between(self.start - self.delay, self.start))
        return self._file("warm-up, unlabelled", records, has_records=True)

    def nights(self) -> list[datetime]:
        """The nights on which a record or a label arrives."""
        return self._nights_of(self.times.append(self.times + self.delay))

    def _nights_of(self, arrivals: pd.DatetimeIndex) -> list[datetime]:
        days = np.unique((arrivals[arrivals >= self.start] - self.start) // DAY)
        return [self.start + (int(day) + 1) * DAY for day in days]

    def arrivals(self, now: datetime) -> Iterator[Validated]:
        if len(records := self._between(now - DAY, now)):
            yield self._file(f"{now - DAY:%Y-%m-%d} records", self._unlabelled(records), has_records=True)
        if len(labels := self._between(now - DAY - self.delay, now - self.delay)):
            yield self._file(f"{now - DAY:%Y-%m-%d} labels", labels, has_records=False)

    def sum_up(self) -> tuple[list[Replayed], Standings]:
        """The nightly run's outcomes beside the first model's, left frozen; and how they stand."""
        level = self.store.settings.level[0]
        rows = self._replayed()
        judged, nightly = self.store.outcomes.of_records(rows["record_id"].to_pylist(), level)
        rows, side = rows.take(judged), SIDES.get(self.store.settings.shape, 0)
        nightly = replace(nightly, weight=self.store.schema.weights(rows)).one_sided(side, self._labels(rows))
        if self._by_record(rows, nightly).empty:
            raise Refusal(
                "No record after the warm-up has all its labels, so there is nothing to judge. Shorten --warmup."
            )
        records = {"nightly": self._by_record(rows, nightly), "frozen": self._by_record(rows, self._frozen(rows))}
        days = {policy: _by_day(found) for policy, found in records.items()}
        with self.store.step("backtest", self.nights()[-1]) as step:
            frames = (daily.reset_index(names="day").assign(policy=name).query("n > 0") for name, daily in days.items())
            step.append("backtest", map(pa.Table.from_pandas, frames))
        in_spreads = not share_units(nightly.targets)
        policies = [_summed(policy, records[policy], days[policy], in_spreads=in_spreads) for policy in records]
        model, totals = asked_model(self.store, self.store.models.champion().model_version), {}
        for name, part in model.totals.items():
            judged, own = self.store.outcomes.of_records(rows["record_id"].to_pylist(), level, name)
            totals[str(name)] = self._standing(rows.take(judged), own, part)
        return policies, (self._standing(rows, nightly, model), totals)

    def _replayed(self) -> pa.Table:
        return self._between(self.start, None)

    def _spreads(self) -> Floats:
        return spreads(self._labels(self.rows))

    def _standing(self, rows: pa.Table, nightly: Outcomes, model: Model) -> Standing:
        store = self.store
        day = ((rows["time"].to_pandas() - self.start) // DAY).to_numpy(float)
        turns = np.broadcast_to(day[:, None], nightly.width.shape)
        outcomes = replace(nightly, turns=turns, segments=store.schema.segments(rows))
        return stands(outcomes, store.settings.level[0], store, model)

    def _by_record(self, rows: pa.Table, outcomes: Outcomes) -> pd.DataFrame:
        """What the level is about, indexed by time: each fully labelled record or, if it is marginal, each label."""
        settings = self.store.settings
        spread = 1 if share_units(outcomes.targets) else self._spreads()
        figures = {"missed": outcomes.missed, "width": outcomes.width / spread}
        figures["set_score"] = outcomes.set_score(settings.level[0]) / spread
        records = rows.select(["time", "segment"]).to_pandas().assign(weight=outcomes.weights)
        if settings.calibration == "marginal":
            records = records.loc[records.index.repeat(len(outcomes.targets))]
            records = records.assign(**{name: values.ravel() for name, values in figures.items()})
        else:
            records = records.assign(**{name: values.mean(1) for name, values in figures.items()})
        return records.dropna(subset="set_score").query("weight > 0").eval("covered = missed == 0").set_index("time")

    def _labels(self, stored: pa.Table) -> Floats:
        return np.column_stack([np.asarray(stored[alias]) for alias in self.store.schema.target_columns])

    def _frozen(self, stored: pa.Table) -> Outcomes:
        schema, settings = self.store.schema, self.store.settings
        rows = Rows(
            self._labels(stored), schema.feature_frame(stored), schema.segments(stored), weight=schema.weights(stored)
        )
        first = asked_model(self.store, 1)
        (sets,) = first.sets(rows.table, settings.level[:1], compute_for(settings), segments=rows.segments)
        return Outcomes.of_sets(sets, rows)

    def _between(self, start: datetime | None, end: datetime | None) -> pa.Table:
        first = self.times.searchsorted(start) if start else 0
        return self.rows[first : self.times.searchsorted(end) if end else None]

    def _unlabelled(self, rows: pa.Table) -> pa.Table:
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        blank = dict.fromkeys(self.store.table.target_columns, pa.nulls(len(rows), pa.float64()))
        return pa.table(columns | blank | {"labelled": np.zeros(len(rows), bool)})

    def _file(self, name: str, rows: pa.Table, *, has_records: bool) -> Validated:
        part = self.validated.staged.part(name, rows, self.store.new_scratch(), has_records=has_records)
        return Validated(part, checks=[], quarantined=0, repeats=0)


def _means(records: pd.DataFrame, by: Any) -> pd.DataFrame:
    """In each group, the figures' weighted means, with the records' `weight` and their number `n`."""
    totals = records[FIGURES].mul(records["weight"], axis=0).assign(weight=records["weight"], n=1).groupby(by).sum()
    return totals.assign(**totals[FIGURES].div(totals["weight"], axis=0))


def _by_day(records: pd.DataFrame) -> pd.DataFrame:
    """`covered` is a count, which with weights is the covered share of the day's records."""
    days = _means(records, pd.Grouper(freq="D"))
    return days.assign(covered=(days["covered"] * days["n"]).round().fillna(0))


def _summed(policy: str, records: pd.DataFrame, days: pd.DataFrame, *, in_spreads: bool) -> Replayed:
    windows = days[["covered", "n"]].rolling(min(WINDOW_DAYS, len(days))).sum()
    overall, segments = _means(records, np.zeros(len(records))).iloc[0], _means(records, records["segment"].to_numpy())
    return Replayed(
        name=policy,
        n=len(records),
        coverage=overall["covered"],
        worst_30_days=(windows["covered"] / windows["n"]).min(),
        width=overall["width"],
        set_score=overall["set_score"],
        worst_segment=segments["covered"].min() if len(segments) else None,
        in_spreads=in_spreads,
    )
