"""Steps: changes to the store and the published files that happen whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from skerry import sql
from skerry.storage import tables
from skerry.storage.database import Database
from skerry.storage.layout import Layout
from skerry.storage.state import State

WHOLE_TABLES = ("files", "models", "manifest", "batches")
"""Small tables that are published again whole, after all other files and in this order.

Readers take a batch to be complete once it is in `batches`.
"""
IN_PLACE = ".whole"  # ends the name of a staged folder that replaces a published one
LATEST = 2**31 - 1  # a step number that no workspace reaches
STREAMED_ROWS = 250_000  # at a time, from the store to a published file: a row group of a usual size


@dataclass
class Step:
    """One transaction on the store, with the files that are published if it commits."""

    seq: int
    now: datetime
    db: sql.Connection
    layout: Layout
    _state: State | None = None
    _added_files: bool = False

    @property
    def state(self) -> State:
        if self._state is None:
            self._state = _read_state(self.db)
        return self._state

    def publish(self, name: str, rows: Iterable[Mapping[str, object]]) -> None:
        """Add a few rows to a published table."""
        self.append(name, [pa.Table.from_pylist(list(rows), tables.SCHEMAS[name])])

    def append(self, name: str, parts: Iterable[pa.Table | pa.RecordBatch], schema: pa.Schema | None = None) -> int:
        """Add rows to a published table, and say how many."""
        written = self.staging(self.layout.tables / name / "new.partial")
        schema = schema or tables.SCHEMAS[name]
        rows = tables.write(written, schema, (tables.completed(part, schema, self.seq) for part in parts))
        # A new table gets a file with no rows, as an empty folder is an error to readers.
        if rows or self.seq == 0 or not (self.layout.tables / name).exists():
            self.adopt(name, written)
        else:
            written.unlink()
        return rows

    def adopt(self, name: str, file: Path, part: int = 0) -> None:
        """Move a finished Parquet file into a published table."""
        path = f"{name}/{tables.file_name(self.seq, part)}"
        file.replace(self.staging(self.layout.tables / path))
        sql.run(self.db, "store.add_to_manifest", table=name, path=path, seq=self.seq)
        self._added_files = True

    def republish(self, name: str) -> None:
        """Publish one of the WHOLE_TABLES as the store now has it."""
        table = sql.select(self.db, f"store.{name}").to_arrow_table()
        tables.write(self.staging(self.layout.tables / name / f"{name}.parquet"), table.schema, [table])

    def new_folder(self, name: str) -> Path:
        """An empty one, which is to take the place of a table's."""
        folder = self.staging(self.layout.tables / f"{name}{IN_PLACE}")
        folder.mkdir()
        return folder

    def staging(self, path: Path) -> Path:
        """Where to write a file that is to become `path`."""
        staged = self.layout.pending / str(self.seq) / path.relative_to(self.layout.root)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def finish(self) -> None:
        if self._state is not None:
            sql.run(self.db, "store.set_state", state=self._state.model_dump_json())
        if self._added_files:
            self.republish("manifest")


def _read_state(db: sql.Connection) -> State:
    return State.model_validate_json(sql.one(db, "store.state")[0])


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.layout = database.layout
        self._open_step: Step | None = None

    def state(self) -> State:
        """As the open step has it, or else as the last one left it."""
        if self._open_step:
            return self._open_step.state
        with self.database.connection() as db:
            return _read_state(db)

    def last(self) -> int:
        """The number of the latest step."""
        return int(self.database.one("store.last_step"))

    @contextmanager
    def step(self, kind: str, now: datetime) -> Iterator[Step]:
        """Files are staged, the store commits, and then the files are renamed into place.

        An interruption before the commit leaves nothing; after it, `recover` finishes the renames.
        """
        with self.database.connection(), self.committing(self.last() + 1, kind, now) as step:
            yield step
        self._publish(self.layout.pending / str(step.seq))

    @contextmanager
    def committing(self, seq: int, kind: str, now: datetime) -> Iterator[Step]:
        """A step as far as its commit."""
        folder = self.layout.pending / str(seq)
        shutil.rmtree(folder, ignore_errors=True)
        with self.database.connection() as db:
            db.begin()
            try:
                self._open_step = step = Step(seq, now, db, self.layout)
                yield step
                step.finish()
                sql.run(db, "store.add_step", seq=seq, kind=kind, now=now)
                _sync(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise  # closing the connection rolls back
            finally:
                self._open_step = None
            db.commit()

    def recover(self) -> None:
        """Finish an interrupted step that had committed, and discard one that had not."""
        last = self.last()
        for folder in sorted(self.layout.pending.glob("[0-9]*")):
            if int(folder.name) <= last:
                self._publish(folder)
            else:
                shutil.rmtree(folder)

    def _publish(self, folder: Path) -> None:
        def turn(path: Path) -> int:
            return WHOLE_TABLES.index(path.parent.name) if path.parent.name in WHOLE_TABLES else -1

        for new in folder.glob(f"tables/*{IN_PLACE}"):
            if (old := self.layout.tables / new.stem).exists():
                replaced = self.layout.scratch / f"{new.stem}.replaced"  # lasts a while, for one who is listing it
                shutil.rmtree(replaced, ignore_errors=True)
                old.rename(replaced)
            new.rename(old)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        # Readers take a table's columns from its first file, so that one is the last to gain a column.
        files.sort(key=lambda path: path.name == tables.file_name(0))
        for path in sorted(files, key=turn):
            final = self.layout.root / path.relative_to(folder)
            final.parent.mkdir(parents=True, exist_ok=True)
            path.replace(final)
        shutil.rmtree(folder, ignore_errors=True)


def _sync(folder: Path) -> None:
    """Staged files must be on the disk before the ledger says that they count."""
    for path in folder.rglob("*"):
        if path.is_file() or os.name == "posix":  # only there can a folder be opened
            descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
