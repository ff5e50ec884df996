"""The store's outcomes: labels judged against the sets that were issued."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from skerry import sql
from skerry.arrays import Ints
from skerry.conformal.frequencies import Frequency, frequencies
from skerry.conformal.metrics import Coverage, Outcomes
from skerry.monitoring.silence import Delivery
from skerry.series.framing import Part
from skerry.storage.batches import ANSWERS
from skerry.storage.ledger import STREAMED_ROWS, Ledger, Step
from skerry.storage.schema import Schema

MOST_OUTCOMES = 1_000_000  # measure coverage to within a tenth of a point, in bounded memory
MOST_TRIALS = 100_000  # labels, each with many questions; they still measure a median to a third of a point
DELIVERIES = 8  # show the usual gap between labels, and their delay


@dataclass(frozen=True)
class Tally:
    level: float
    records: int
    complete: int  # records that now have all their labels,
    missed: float  # and those of them with any miss
    labels: int
    missed_labels: float
    worth: float  # of a record, which uneven weights make less than 1


@dataclass(frozen=True)
class Judgements:
    ledger: Ledger
    schema: Schema

    def judge(self, step: Step, since: int) -> int:
        """Publish the outcomes of labels that came or changed after step `since`, and count them."""
        count = self._judge(step, "outcomes", "outcomes.due", since=since, targets=self.schema.target_names)
        if count and (framing := self.schema.framing):
            sizes = {"names": framing.targets, "horizon": framing.horizon}
            self._judge(step, "total_outcomes", "outcomes.due_totals", seq=step.seq, **sizes)
        return count

    def _judge(self, step: Step, table: str, due: str, **values: object) -> int:
        with sql.kept_as(step.db, "due", due, **values):
            (batches,) = sql.one(step.db, "outcomes.batches_of_due")
            if not batches:
                return 0
            files = {name: self._files(name, batches) for name in ANSWERS}
            with sql.kept_as(step.db, "judged", "outcomes.judge_due", seq=step.seq, now=step.now, **files):
                return step.append(table, sql.select(step.db, f"outcomes.keep_{table}").to_arrow_reader(STREAMED_ROWS))

    def tallies(self, step: Step, settled: int) -> list[Tally]:
        """For each level, the labels that this step has judged for the first time, of sets issued after a step."""
        values = {"step": step.seq, "settled": settled, "targets": len(self.schema.targets)}
        return [Tally(**row) for row in sql.rows(step.db, "outcomes.tallies", **values)]

    def may_be_reweighed(self, step: Step, since: int) -> bool:
        """Whether a record may have been given another weight after a step."""
        return bool(self.schema.weight and sql.one(step.db, "outcomes.any_replaced", since=since)[0])

    def deliveries(self, step: Step) -> dict[str, list[Delivery]]:
        """For each target, the latest nights that judged its labels, oldest first."""
        found: dict[str, list[Delivery]] = {name: [] for name in self.schema.target_names}
        for row in (
            sql.select(step.db, "outcomes.deliveries", now=step.now, most=DELIVERIES).to_arrow_table().to_pylist()
        ):
            found[row.pop("target")].append(Delivery(**row))
        return found

    def waiting_since(self, step: Step) -> dict[str, datetime]:
        """For each target, the time of the first batch after all that have had a label of it judged."""
        found = sql.select(step.db, "outcomes.waiting_since", now=step.now, targets=self.schema.target_names)
        return {target: datetime.fromtimestamp(seconds, UTC) for target, seconds in found.fetchall()}

    def window(self, step: Step, start: datetime, part: Part = "curve") -> dict[float, Outcomes]:
        """By level, the outcomes of the labels that were first judged between a time and this step's."""
        values = {"since": start, "until": step.now, "most": MOST_OUTCOMES, "table": _table_of(part)}
        (levels,) = sql.one(step.db, "outcomes.levels", **values)
        tables = {level: sql.select(step.db, "outcomes.window", level=level, **values).df() for level in levels or ()}
        own = {level: self._own(table, part) for level, table in tables.items()}
        return {level: self._shaped(table, part) for level, table in own.items() if len(table)}

    def frequencies(self, step: Step, start: datetime) -> list[Frequency]:
        """Of the quantiles and chances that were issued, for the labels that have been judged since a time."""
        found = []
        with sql.kept_as(step.db, "due", "outcomes.labels_of_window", since=start, until=step.now, most=MOST_TRIALS):
            (batches,) = sql.one(step.db, "outcomes.batches_of_due")
            for table, query in {"quantiles": "quantile_trials", "chances": "chance_trials"}.items():
                if files := self._files(table, batches or []):
                    found += frequencies(sql.select(step.db, f"outcomes.{query}", files=files).df())
        return found

    def publish_frequencies(self, step: Step, version: int, source: str, found: Iterable[Frequency]) -> None:
        step.publish("frequencies", (asdict(row) | _stamp(step, version, source) for row in found))

    def of_records(self, ids: Sequence[str], level: float, part: Part = "curve") -> tuple[Ints, Outcomes]:
        """The positions of those of these records that have been judged, and their latest outcomes."""
        with self.ledger.database.connection() as db:
            table = sql.select(db, "outcomes.of_records", ids=list(ids), level=level, table=_table_of(part)).df()
        table = self._own(table, part)
        positions, table["record"] = np.unique(table["record"], return_inverse=True)
        return positions, Outcomes.of_table(table, self._names(part), segmented=False, equally=False)

    def publish_coverage(
        self, step: Step, version: int, source: str, by_level: Mapping[float, Iterable[Coverage]]
    ) -> None:
        stamp = _stamp(step, version, source)
        rows = (asdict(row) | stamp | {"level": level} for level, found in by_level.items() for row in found)
        step.publish("coverage", rows)

    def _shaped(self, table: pd.DataFrame, part: Part) -> Outcomes:
        schema = self.schema
        found = Outcomes.of_table(table, self._names(part), segmented=bool(schema.segment), equally=bool(schema.entity))
        return replace(found, overlap=schema.framing.overlap) if schema.framing else found

    def _names(self, part: Part) -> tuple[str, ...]:
        return self.schema.framing.names(part) if self.schema.framing else self.schema.target_names

    def _own(self, table: pd.DataFrame, part: Part) -> pd.DataFrame:
        """Totals and peaks share a table."""
        return table if part == "curve" else table[table["target"].isin(self._names(part))].copy()

    def _files(self, table: str, steps: Sequence[int]) -> list[str]:
        paths = self.ledger.database.one("store.files_of_steps", table=table, steps=steps)
        return self.ledger.layout.patterns(paths or ())


def _table_of(part: Part) -> str:
    return "outcomes" if part == "curve" else "total_outcomes"


def _stamp(step: Step, version: int, source: str) -> dict[str, object]:
    return {"evaluated_at": step.now, "model_version": version, "source": source, "seq": step.seq}
