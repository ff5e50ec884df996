"""The store's copies: labelled records that take no role in the split, as another record stands for them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry import sql
from skerry.arrays import Floats
from skerry.conformal.copies.finding import Copies, find_copies
from skerry.conformal.copies.hashes import Cells, cells_of
from skerry.conformal.rows import Rows
from skerry.storage.ledger import STREAMED_ROWS, Step
from skerry.storage.schema import Schema
from skerry.storage.state import Split


@dataclass(frozen=True)
class Search:
    """One search of all labelled records, in one step."""

    step: Step
    schema: Schema
    split: Split

    def run(self) -> None:
        """Mark the copies, unless nothing has changed since the last search."""
        step = self.step
        if not sql.one(step.db, "copies.changed_since", since=step.state.searched)[0]:
            return
        sql.run(step.db, "copies.forget")
        placing = {"step": step.seq, "salt": self.split.salt, "period": self.split.period}
        with sql.kept_as(step.db, "listed", "copies.list", **placing):
            standing = sql.select(step.db, "copies.standing").df().set_index("n")
            y = self._labels(len(standing))
            if copies := find_copies(self._cells(y), y, firm=self._time_column()):
                self._mark(copies, standing.sort_index())
        step.state.searched = step.seq

    def _mark(self, copies: Copies, standing: pd.DataFrame) -> None:
        """The copy that a model has trained on stays, and otherwise the one that was labelled first."""
        known = standing["known"].to_numpy()
        held_out = standing["place"].to_numpy() >= self.split.calibration_from
        ranks = [standing["first_seq"].to_numpy()]
        if copies.spoil(known & ~held_out, known & held_out):
            self.step.state.dealt_afresh = self.step.seq
        else:
            ranks.insert(0, ~known | held_out)
        originals = copies.originals(*ranks)
        going = np.flatnonzero(~copies.kept(originals))
        self.step.db.register("found", pa.table({"n": going, "original": originals[going]}))
        sql.run(self.step.db, "copies.remember")
        self.step.db.unregister("found")

    def _labels(self, count: int) -> Floats:
        labels = sql.select(self.step.db, "copies.labels").fetchnumpy()
        y = np.full((count, len(self.schema.targets)), np.nan)
        y[labels["n"], labels["target"]] = labels["value"]
        return y

    def _cells(self, y: Floats) -> Cells:
        """The features are streamed, and only their hashes are held."""
        schema = self.schema
        columns = len(schema.features) + bool(schema.segment) + bool(schema.entity)
        cells = np.empty((columns, len(y)), np.uint32)
        for batch in sql.select(self.step.db, "copies.features").to_arrow_reader(STREAMED_ROWS):
            stored = pa.table(batch)
            n = stored["n"].to_numpy()
            entities = stored["entity"].to_numpy() if schema.entity else None
            cells[:, n] = cells_of(Rows(y[n], schema.feature_frame(stored), schema.segments(stored), None, entities))
        return cells

    def _time_column(self) -> int | None:
        """Records at different times are different observations, however alike they are."""
        return self.schema.features.index(self.schema.time) if self.schema.time else None
