"""Connections to `store.duckdb`, which are made under the writer's lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from skerry import sql
from skerry.storage.layout import Layout

MEMORY = 700  # MB. Larger joins spill to disk, which keeps a command's memory flat.
A_THREAD = 80  # MB that each thread needs and cannot spill,
A_COLUMN = 1  # and for each column, as it writes 122,880 rows at a time
FEWEST_THREADS = 2  # for which the widest tables get more memory
FILE_VERSION = "v1.4.0"  # fixed, so that a newer DuckDB writes no store that an older one cannot open


class Database:
    def __init__(self, layout: Layout, path: Path | str | None = None) -> None:
        self.layout = layout
        self.path = str(path or layout.store_file)
        self._current: sql.Connection | None = None

    @contextmanager
    def connection(self) -> Iterator[sql.Connection]:
        """The connection that is in use, so that a step sees its own changes; or else a brief one.

        Closing the last connection gives DuckDB's memory back before the networks need it.
        """
        if self._current is not None:
            yield self._current
            return
        with self.connect() as db:
            self._current = db
            try:
                yield db
            finally:
                self._current = None

    def one(self, name: str, /, **values: object) -> Any:
        """The value of a query that gives one."""
        with self.connection() as db:
            (value,) = sql.one(db, name, **values)
        return value

    def connect(self) -> sql.Connection:
        self.layout.scratch.mkdir(parents=True, exist_ok=True)
        try:
            db = sql.connect(
                self.path,
                storage_compatibility_version=FILE_VERSION,
                temp_directory=str(self.layout.scratch / "spill"),
            )
        except duckdb.IOException as error:
            if "lock" not in str(error).split():
                raise
            raise OSError(
                f"Another program has {self.layout.store_file} open. Close it there: the store is private, "
                f"and {self.layout.views_file} has the views to query"
            ) from error
        (cores,) = sql.one(db, "store.threads")
        threads = min(cores, max(MEMORY // self._a_thread, FEWEST_THREADS))
        db.execute(f"SET threads = {threads}; SET memory_limit = '{max(MEMORY, threads * self._a_thread)}MB'")
        return db

    @cached_property
    def _a_thread(self) -> int:
        schema = self.layout.description()["schema"]
        return A_THREAD + A_COLUMN * (len(schema["features"]) + len(schema["targets"]))
