"""The published tables, as a destination needs them: by the steps that wrote their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skerry import sql
from skerry.errors import Refusal
from skerry.storage import damage, tables
from skerry.storage.ledger import Ledger
from skerry.storage.schema import Schema

GROWING = ("records", *tables.SCHEMAS)
NOTHING = -1  # the step before the first
ROWS = 65_536  # at a time


@dataclass(frozen=True)
class Mark:
    """What a destination keeps of whose tables it has, and up to where."""

    workspace: str  # when that was made
    step: int
    made: str  # when the step was, which tells two copies of one workspace apart


@dataclass(frozen=True)
class Outgoing:
    ledger: Ledger
    schema: Schema

    def mark(self) -> Mark:
        step = self.ledger.last()
        return Mark(self._made(0), step, self._made(step))

    def check(self, mark: Mark, where: str, remedy: str) -> None:
        if mark.workspace != self._made(0):
            raise Refusal(f"{where} holds the tables of another workspace. {remedy}")
        if mark.made != self._made(mark.step):
            raise Refusal(
                f"{where} holds rows that this workspace lacks: another copy of it has published there, or it has "
                f"been restored from a backup. {remedy}"
            )

    def columns(self, name: str) -> pa.Schema:
        """As they are read back, with plain text."""
        columns = self.schema.published(name)
        return pa.schema((c.name, pa.string() if pa.types.is_dictionary(c.type) else c.type) for c in columns)

    def whole(self, name: str) -> pa.Table:
        """One of the WHOLE_TABLES."""
        with self.ledger.database.connection() as db:
            return sql.select(db, f"store.{name}").to_arrow_table()

    def rewritten(self, name: str, since: int) -> list[int]:
        """The steps that have lost rows of a table after step `since`."""
        return list(self.ledger.database.one("store.rewritten", table=name, since=since))

    def has_rows(self, name: str, after: int) -> bool:
        return bool(self._files(name, after, self.ledger.last(), ()))

    def rows(self, name: str, after: int, until: int, also: Sequence[int] = ()) -> Iterator[pa.RecordBatch]:
        """Those of the steps between two, and of some earlier ones."""
        paths = self._files(name, after, until, also)
        for path in set(paths) & set(damage.lost(self.ledger.layout)):
            raise Refusal(f"It waits for tables/{path}, which is damaged. Restore that, or delete `damaged`.")
        return self._read(paths, name, after, until, also)

    def _read(
        self, paths: list[str], name: str, after: int, until: int, also: Sequence[int]
    ) -> Iterator[pa.RecordBatch]:
        columns = self.columns(name)
        for part in (part for path in paths for part in self._parts(path, columns.names)):
            steps = part[tables.step_column(name)].to_numpy()
            keep = ((steps > after) & (steps <= until)) | np.isin(steps, also)
            if keep.any():
                yield (part if keep.all() else part.filter(keep)).cast(columns)

    def _parts(self, path: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        try:
            with pq.ParquetFile(self.ledger.layout.tables / path, pre_buffer=False) as file:
                yield from file.iter_batches(ROWS, columns=columns, use_threads=False)
        except Exception as error:
            if not damage.is_damage(error):
                raise
            raise Refusal(f"tables/{path} is damaged. Restore it, or delete it.") from None

    def _files(self, name: str, after: int, until: int, also: Sequence[int]) -> list[str]:
        steps = {"after": after, "until": until, "steps": list(also)}
        return list(self.ledger.database.one("store.files_to_deliver", table=name, **steps))

    def _made(self, step: int) -> str:
        return str(self.ledger.database.one("store.time_of_step", seq=step))
