"""Takes records out of the store and the published tables, and keeps them from coming back."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

from skerry import sql
from skerry.storage import tables
from skerry.storage.database import FILE_VERSION
from skerry.storage.ledger import STREAMED_ROWS, Ledger, Step
from skerry.storage.observations import Observations
from skerry.storage.outgoing import GROWING
from skerry.storage.schema import Schema
from skerry.storage.staging import Staged


@dataclass(frozen=True)
class Request:
    ids: Sequence[str] = ()
    entities: Sequence[str] = ()
    before: datetime | None = None


@dataclass(frozen=True)
class Removed:
    records: int
    labels: int
    values: int  # of series
    learned_from: int | None  # the step after which a model may have seen any of it


@dataclass(frozen=True)
class Forgetting:
    ledger: Ledger
    schema: Schema  # of the records
    observations: Observations

    def sifted(self, staged: Staged) -> Staged:
        """The file without the rows of what has been forgotten."""
        with self.ledger.database.connection() as db:
            before = self.ledger.state().forgotten_before
            if not before and not sql.one(db, "forgetting.any")[0]:
                return staged
            parts = ("rows", "broken", "unreadable")
            *rows, unreadable = (glob.escape(str(staged.folder / f"{name}.parquet")) for name in parts)
            with sql.kept_as(db, "left_out", "forgetting.lines", files=rows, before=before):
                found = sql.select(db, "forgetting.left_out").fetchnumpy()
                if found["is_new"].any() and not self.schema.framing:
                    with self.ledger.step("forget", datetime.now(UTC)):
                        sql.run(db, "forgetting.keep_out")
            mentioning = sql.select(db, "forgetting.mentioning_lines", unreadable=unreadable).fetchnumpy()
        return staged.without(found["line"], mentioning["line"])

    def count_before(self, before: datetime) -> tuple[int, int]:
        """How many records or, of series, values are older; and how many there are."""
        query = "forgetting.count_values_before" if self.schema.framing else "forgetting.count_before"
        with self.ledger.database.connection() as db:
            older, total = sql.one(db, query, before=before, position=self._position(before))
        return older, total

    def unknown(self, request: Request) -> list[tuple[str, str]]:
        """The ids and entities that the workspace has never had, each after its kind."""
        with self.ledger.database.connection() as db:
            asked = {"ids": list(request.ids), "entities": list(request.entities)}
            return list(sql.select(db, "forgetting.unknown", quarantine=self._files("quarantine"), **asked).fetchall())

    def remove(self, step: Step, request: Request) -> Removed:
        db, framing, before = step.db, self.schema.framing, request.before
        if before and self.schema.time:  # without a time, an old record is known by its id alone
            step.state.forgotten_before = max(before, step.state.forgotten_before or before)
        asked = {"ids": list(request.ids), "entities": list(request.entities), "before": before}
        kinds = {"by_time": self.schema.keyed_by == "time", "by_row": self.schema.keyed_by == "row"}
        records, labels, learned_from = sql.one(db, "forgetting.choose", of_series=bool(framing), **asked, **kinds)
        values = 0
        if framing:
            sizes = {"position": self._position(before), "targets": len(framing.targets)}
            (values,) = sql.one(db, "forgetting.delete_values", **sizes)
        sql.run(db, "forgetting.delete_records")
        for name in GROWING:
            if "record_id" in self.schema.published(name).names:
                self._rewrite(step, name, before)
        step.state.searched = 0  # a copy may now have to stand for its original
        return Removed(records, labels, values, 0 if values else learned_from)

    def compact_store(self) -> None:
        """Deleted rows stay in the file's free pages, and in the pages that they shared. So it is written anew."""
        layout = self.ledger.layout
        fresh = layout.scratch / "fresh.duckdb"
        with self.ledger.database.connect() as db:
            (name,) = sql.one(db, "forgetting.name_of_store")
            path = str(fresh).replace("'", "''")  # ATTACH takes no parameter
            db.execute(f"ATTACH '{path}' AS fresh (STORAGE_VERSION '{FILE_VERSION}')")
            db.execute(f"COPY FROM DATABASE {name} TO fresh; DETACH fresh; CHECKPOINT")
        fresh.replace(layout.store_file)

    def _rewrite(self, step: Step, name: str, before: datetime | None) -> None:
        """The table's files that have a row that goes, under their own names."""

        def rows(files: list[str]) -> sql.Relation:
            query = f"rows_of_{name if name in ('records', 'quarantine') else 'answers'}"
            return sql.select(step.db, f"forgetting.{query}", files=files, before=before)

        going = rows(self._files(name)).filter("goes")
        for file, steps in going.aggregate(f"filename, list(DISTINCT {tables.step_column(name)})").fetchall():
            staying = rows([glob.escape(file)]).filter("NOT goes").to_arrow_reader(STREAMED_ROWS)
            tables.write(step.staging(Path(file)), self.schema.published(name), staying)
            sql.run(step.db, "forgetting.note_rewrite", table=name, steps=steps, seq=step.seq)

    def _files(self, name: str) -> list[str]:
        with self.ledger.database.connection() as db:
            found = sql.select(db, "store.files_of_table", table=name).fetchall()
        return self.ledger.layout.patterns(path for path, _ in found)

    def _position(self, before: datetime | None) -> int | None:
        """Of series: the first that is not earlier."""
        if not (before and self.schema.framing and (extents := self.observations.extents())):
            return None
        times = pd.to_datetime(self.schema.framing.grid.times(np.arange(extents.start, extents.end)), utc=True)
        return extents.start + int(times.searchsorted(before))
