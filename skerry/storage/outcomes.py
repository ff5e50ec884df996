"""The store's outcomes: labels judged against the sets that were issued."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from skerry import sql
from skerry.arrays import Ints
from skerry.conformal.metrics import Coverage, Outcomes
from skerry.storage.batches import ANSWERS
from skerry.storage.ledger import STREAMED_ROWS, Ledger, Step
from skerry.storage.schema import Schema

MOST_OUTCOMES = 1_000_000  # measure coverage to within a tenth of a point, in bounded memory


@dataclass(frozen=True)
class Judgements:
    ledger: Ledger
    schema: Schema

    def judge(self, step: Step, since: int) -> int:
        """Publish the outcomes of labels that came or changed after step `since`, and count them."""
        with sql.kept_as(step.db, "due", "outcomes.due", since=since, targets=self.schema.target_names):
            (batches,) = sql.one(step.db, "outcomes.batches_of_due")
            if not batches:
                return 0
            files = {name: self._files(name, batches) for name in ANSWERS}
            outcomes = sql.select(step.db, "outcomes.judge_due", seq=step.seq, now=step.now, **files)
            return step.append("outcomes", outcomes.to_arrow_reader(STREAMED_ROWS))

    def tallies(self, step: Step) -> pd.DataFrame:
        """By level and segment, counts of the records and labels that this step has judged for the first time."""
        return sql.select(step.db, "outcomes.tallies", step=step.seq, targets=len(self.schema.targets)).df()

    def since(self, step: Step, start: datetime) -> dict[float, Outcomes]:
        """By level, the latest outcomes of the labels that were judged after a time."""
        period = step.state.split and step.state.split.period
        values = {"since": start, "most": MOST_OUTCOMES, "period": period}
        clustered = bool(self.schema.entity or period)
        (levels,) = sql.one(step.db, "outcomes.levels", since=start)
        return {
            level: self._shaped(sql.select(step.db, "outcomes.window", level=level, clustered=clustered, **values).df())
            for level in levels
        }

    def of_records(self, ids: Sequence[str], level: float) -> tuple[Ints, Outcomes]:
        """The positions of those of these records that have been judged, and their latest outcomes."""
        with self.ledger.database.connection() as db:
            table = sql.select(db, "outcomes.of_records", ids=list(ids), level=level).df()
        positions, table["record"] = np.unique(table["record"], return_inverse=True)
        return positions, Outcomes.of_table(table, self.schema.target_names, segmented=False, equally=False)

    def publish_coverage(
        self, step: Step, version: int, source: str, by_level: Mapping[float, Iterable[Coverage]]
    ) -> None:
        stamp = {"evaluated_at": step.now, "model_version": version, "source": source, "seq": step.seq}
        rows = (asdict(row) | stamp | {"level": level} for level, found in by_level.items() for row in found)
        step.publish("coverage", rows)

    def _shaped(self, table: pd.DataFrame) -> Outcomes:
        schema = self.schema
        return Outcomes.of_table(
            table, schema.target_names, segmented=bool(schema.segment), equally=bool(schema.entity)
        )

    def _files(self, table: str, steps: Sequence[int]) -> list[str]:
        paths = self.ledger.database.one("store.files_of_steps", table=table, steps=steps)
        return [glob.escape(str(self.ledger.layout.tables / path)) for path in paths or ()]
