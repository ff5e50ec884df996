"""Cuts history into the files that each night would have had, and sums up a backtest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from skerry import sql
from skerry.errors import Refusal
from skerry.model import Floats, metrics
from skerry.saving import load_folder
from skerry.storage.workspace import Workspace
from skerry.tasks.calibrate import local_compute
from skerry.tasks.read import REJECTS
from skerry.tasks.validate import Validated

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Policy:
    name: str
    n: int
    coverage: float
    worst_30_days: float
    width: float
    set_score: float
    worst_segment: float | None


class History:
    """A validated file in time order. A night's clock reads the end of its day."""

    def __init__(self, workspace: Workspace, validated: Validated, warmup: timedelta, delay: timedelta) -> None:
        self.workspace, self.validated, self.delay = workspace, validated, delay
        with workspace.store(":memory:") as db:
            validated.staged.attach(db)
            self.rows = sql.select(db, "ingest.history", prefix=f"{validated.staged.digest[:10]}-").to_arrow_table()
        self.times = pd.DatetimeIndex(self.rows["time"].to_pandas())
        if not len(self.times) or self.times[0].floor("D") + warmup > self.times[-1]:
            raise Refusal(
                f"{validated.staged.name} ends within the warm-up, so nothing is left to replay. Shorten --warmup."
            )
        self.start: datetime = (self.times[0].floor("D") + warmup).to_pydatetime()

    def warm_up(self) -> list[Validated]:
        """The labelled rows known at the start; then the records whose labels are still on their way."""
        known = self._between(None, self.start - self.delay)
        first = replace(
            self._file("warm-up", known, True), checks=self.validated.checks, new_suite=self.validated.new_suite
        )
        self.validated.staged.rejects.replace(first.staged.rejects)
        count = self.validated.quarantined
        first = replace(first, quarantined=count, staged=replace(first.staged, rows_read=len(known) + count))
        return [
            first,
            self._file(
                "warm-up, unlabelled", self._unlabelled(self._between(self.start - self.delay, self.start)), True
            ),
        ]

    def nights(self) -> list[datetime]:
        """The nights on which a record or a label arrives."""
        arrivals = self.times.append(self.times + self.delay)
        days = np.unique((arrivals[arrivals >= self.start] - self.start) // DAY)
        return [self.start + (int(day) + 1) * DAY for day in days]

    def arrivals(self, now: datetime) -> Iterator[Validated]:
        if len(records := self._between(now - DAY, now)):
            yield self._file(f"{now - DAY:%Y-%m-%d} records", self._unlabelled(records), True)
        if len(labels := self._between(now - DAY - self.delay, now - self.delay)):
            yield self._file(f"{now - DAY:%Y-%m-%d} labels", labels, False)

    def sum_up(self) -> list[Policy]:
        """The nightly run's outcomes beside the first model's, left frozen, for the same records."""
        workspace, schema, level = self.workspace, self.workspace.schema, self.workspace.settings.level[0]
        rows = self._between(self.start, None)
        y = np.column_stack([np.asarray(rows[alias]) for alias in schema.target_columns])
        frozen = load_folder(workspace.model_folder(1))["model"]
        (sets,) = frozen.forecast(
            schema.feature_frame(rows), [level], local_compute(workspace), segments=schema.segments(rows)
        ).sets
        with workspace.views("outcomes") as db:
            live = sql.select(db, "monitor.all_outcomes", level=level).df()
        wide = live.pivot(index="record_id", columns="target").reindex(rows["record_id"].to_pylist())
        columns = [(name, target) for name in ("width", "missed_by") for target in schema.target_names]
        width, missed_by = np.hsplit(wide.reindex(columns=columns).to_numpy(float), 2)
        judged = ~np.isnan(missed_by).any(1)
        if not judged.any():
            raise Refusal(
                "No record after the warm-up has all its labels, so there is nothing to judge. Shorten --warmup."
            )
        kept = rows.filter(judged).select(["time", "segment"]).to_pandas()
        judgements = {
            "nightly": _judged(kept, width[judged], missed_by[judged], level),
            "frozen": _judged(kept, sets.width()[judged], metrics.distance(sets, y)[judged], level),
        }
        days = {name: _daily(found) for name, found in judgements.items()}
        with workspace.step("backtest", self.nights()[-1]) as step:
            frames = (daily.reset_index(names="day").assign(policy=name).query("n > 0") for name, daily in days.items())
            step.append("backtest", map(pa.Table.from_pandas, frames))
        return [_policy(name, found, days[name]) for name, found in judgements.items()]

    def _between(self, start: datetime | None, end: datetime | None) -> pa.Table:
        first = self.times.searchsorted(start) if start else 0
        return self.rows[first : self.times.searchsorted(end) if end else None]

    def _unlabelled(self, rows: pa.Table) -> pa.Table:
        blank = dict.fromkeys(self.workspace.schema.target_columns, pa.nulls(len(rows), pa.float64()))
        return pa.table(
            dict(zip(rows.column_names, rows.columns, strict=True)) | blank | {"labelled": np.zeros(len(rows), bool)}
        )

    def _file(self, name: str, rows: pa.Table, has_records: bool) -> Validated:
        whole = self.validated.staged
        staged = replace(
            whole, name=f"{whole.name}: {name}", folder=self.workspace.new_scratch(), digest=f"{whole.digest} {name}",
            rows_read=len(rows), has_records=has_records, keeps_ids=True,
        )  # fmt: skip
        pq.write_table(rows, staged.rows)
        for path in (staged.rejects, staged.dropped):
            pq.write_table(REJECTS.empty_table(), path)
        return Validated(staged, (), 0, 0)


def _judged(rows: pd.DataFrame, width: Floats, missed_by: Floats, level: float) -> pd.DataFrame:
    score = metrics.set_score(width, missed_by, level)
    return rows.assign(covered=(missed_by == 0).all(1), width=width.mean(1), set_score=score.mean(1)).set_index("time")


def _daily(judged: pd.DataFrame) -> pd.DataFrame:
    days = judged.resample("D")
    return days.agg({"covered": "sum", "width": "mean", "set_score": "mean"}).assign(n=days.size())


def _policy(name: str, judged: pd.DataFrame, daily: pd.DataFrame) -> Policy:
    windows = daily[["covered", "n"]].rolling(min(30, len(daily))).sum()
    covered, width, score = judged[["covered", "width", "set_score"]].mean()
    segments = judged.groupby("segment")["covered"].mean()
    worst = (windows["covered"] / windows["n"]).min()
    return Policy(name, len(judged), covered, worst, width, score, segments.min() if len(segments) else None)
