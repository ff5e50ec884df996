"""A workspace opened for writing: its lock, its store, and steps that happen whole or not at all."""

import json
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from filelock import FileLock, Timeout

from skerry import settings, sql
from skerry.errors import Refusal
from skerry.storage import tables
from skerry.storage.layout import Layout
from skerry.storage.schema import TYPES, Schema

log = logging.getLogger(__name__)
SQL_TYPES = {"number": "DOUBLE", "text": "VARCHAR", "boolean": "BOOLEAN", "time": "TIMESTAMPTZ"}
WHOLE_TABLES = ("files", "models", "batches")
"""Small tables that are published again whole from the store. `batches` is last: it commits a batch for readers."""


def state(db: sql.Connection, key: str, default: Any = None) -> Any:
    rows = sql.select(db, "store.state", key=key).fetchall()
    return json.loads(rows[0][0]) if rows else default


def set_state(db: sql.Connection, key: str, value: object) -> None:
    sql.run(db, "store.set_state", key=key, value=json.dumps(value))


@dataclass(frozen=True)
class Step:
    """One transaction on the store, with the files that are published if it commits."""

    seq: int
    now: datetime
    db: sql.Connection
    workspace: Layout

    def staging(self, path: Path) -> Path:
        """Where to write a file that is to become `path`."""
        staged = self.workspace.pending / str(self.seq) / path.relative_to(self.workspace.root)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def append(self, name: str, parts: Iterable[pa.Table | pa.RecordBatch], schema: pa.Schema | None = None) -> int:
        """Add rows to a published table, and say how many."""
        path = self.staging(self.workspace.tables / name / tables.file_name(self.seq))
        if not (rows := tables.write(path, schema or tables.SCHEMAS[name], parts)) and self.seq:
            path.unlink()
        return rows

    def republish(self, name: str) -> None:
        table = sql.select(self.db, f"store.{name}").to_arrow_table()
        tables.write(self.staging(self.workspace.tables / name / f"{name}.parquet"), table.schema, [table])


class Workspace(Layout):
    @cached_property
    def schema(self) -> Schema:
        return Schema.model_validate(self.description()["schema"])

    @cached_property
    def settings(self) -> settings.Settings:
        roles = self.description()["roles"]
        found = settings.parse(self.settings_text(), str(self.settings_file))
        for name, value in found.model_dump(mode="json", include=set(settings.ROLES)).items():
            if value != roles[name]:
                raise Refusal(
                    f"{self.settings_file} has {name} = {value!r}, but the stored rows were read with {roles[name]!r}. "
                    "Put it back, or start another workspace with --workspace."
                )
        return found

    def settings_text(self) -> str:
        try:
            return self.settings_file.read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise Refusal(f"Cannot read {self.settings_file} ({error}). Restore it, saved as UTF-8.") from None

    @cached_property
    def records_schema(self) -> pa.Schema:
        names = self.schema.published_id_names()
        ids = [(names[alias], TYPES[column.kind]) for alias, column in self.schema.id_columns.items()]
        texts = [(name, pa.string()) for name in ("entity", "segment", "file")]
        head = [("record_id", pa.string()), *ids, ("time", TYPES["time"])]
        return pa.schema([*head, *texts, ("line", pa.int64()), ("seq", pa.int32())])

    @contextmanager
    def exclusive(self) -> Iterator[bool]:
        """Hold the one writer's lock, and say whether this is the outermost hold."""
        if "?" in str(self.root):
            raise Refusal(f"DuckDB cannot write under a path with a question mark, as in {self.root}. Rename it.")
        lock = FileLock(self.lock_file, is_singleton=True, thread_local=False)
        for attempt in count():
            # A first run that is refused takes its folder away, lock and all.
            with suppress(Timeout, FileNotFoundError):
                lock.acquire(timeout=0)
                break
            if not attempt:
                log.warning("Waiting for another run on this workspace to finish")
            time.sleep(0.1)
        try:
            yield lock.lock_counter == 1
        finally:
            lock.release()

    @contextmanager
    def locked(self) -> Iterator["Workspace"]:
        """Be the only writer, having finished whatever an interrupted run had committed."""
        self.description()
        with self.exclusive() as outermost:
            try:
                if outermost:
                    self.recover()
                yield self
            finally:
                if outermost:
                    shutil.rmtree(self.scratch, ignore_errors=True)

    def recover(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        if not self.store_file.exists():
            self._create_store()
        self.inbox.mkdir(exist_ok=True)
        with self.store() as db:
            (last,) = sql.one(db, "store.last_step")
        for folder in sorted(self.pending.glob("[0-9]*")):
            if int(folder.name) <= last:
                self._publish(folder)
            else:
                shutil.rmtree(folder)

    def new_scratch(self) -> Path:
        """A folder for files that pass between tasks. It lasts until the lock is released."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def store(self, path: Path | str | None = None) -> sql.Connection:
        """Open the store briefly, under the lock. Large joins spill to disk, which keeps memory flat."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        config = {"memory_limit": "700MB", "temp_directory": str(self.scratch / "spill")}
        try:
            return sql.connect(str(path or self.store_file), storage_compatibility_version="v1.4.0", **config)
        except duckdb.IOException as error:
            if "lock" not in str(error).split():
                raise
            raise OSError(
                f"Another program has {self.store_file} open. Close it there: the store is private, "
                f"and {self.root / 'views.sql'} has the views to query"
            ) from error

    @contextmanager
    def step(self, kind: str, now: datetime) -> Iterator[Step]:
        """Files are staged, the store commits, and then the files are renamed into place.

        An interruption before the commit leaves nothing; after it, `recover` finishes the renames.
        """
        with self.store() as db:
            db.begin()
            step = Step(sql.one(db, "store.last_step")[0] + 1, now, db, self)
            folder = self.pending / str(step.seq)
            shutil.rmtree(folder, ignore_errors=True)
            try:
                sql.run(db, "store.add_step", seq=step.seq, kind=kind, now=now)
                yield step
                _sync(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            db.commit()
        self._publish(folder)

    def _publish(self, folder: Path) -> None:
        files = [path for path in folder.rglob("*") if path.is_file()]
        for path in sorted(files, key=lambda p: (p.parent.name in WHOLE_TABLES, p.parent.name == "batches", p)):
            final = self.root / path.relative_to(folder)
            final.parent.mkdir(parents=True, exist_ok=True)
            path.replace(final)
        shutil.rmtree(folder, ignore_errors=True)

    def _create_store(self) -> None:
        """Step 0: the store, and a file with no rows in each table, as an empty folder is an error to readers."""
        if any(path.stem[:7].strip("0") for path in self.tables.glob("*/[0-9]*.parquet")):
            raise Refusal(f"{self.store_file} is missing, but the workspace has tables. Restore it from a copy.")
        fresh = self.new_scratch() / self.store_file.name
        with self.store(fresh) as db:
            for name in sql.queries("migrations"):
                sql.run(db, f"migrations.{name}")
            columns = self.schema.feature_columns.items()
            features = ", ".join(f"NULL::{SQL_TYPES[column.kind]} AS {alias}" for alias, column in columns)
            db.execute(f"CREATE OR REPLACE TABLE records AS SELECT *, {features} FROM records")
            step = Step(0, datetime.now().astimezone(), db, self)
            for name in tables.SCHEMAS:
                step.append(name, [])
            step.append("records", [], self.records_schema)
            for name in WHOLE_TABLES:
                step.republish(name)
            step.staging(self.root / "views.sql").write_text(sql.text("views"), "utf-8")
        _sync(self.pending)
        fresh.replace(self.store_file)


def _sync(folder: Path) -> None:
    """Staged files must be on the disk before the ledger says that they count."""
    for path in folder.rglob("*"):
        if path.is_file() or os.name == "posix":  # only there can a folder be opened
            descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
