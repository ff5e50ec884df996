"""What has been fetched from a source, and what the workspace remembers of it for the next night."""

import glob
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skerry import settings, sql
from skerry.settings import Source
from skerry.storage.database import Database
from skerry.storage.description import settings_text
from skerry.storage.layout import Layout
from skerry.storage.ledger import Step
from skerry.storage.schema import Column, Schema, fold
from skerry.storage.staging import scratch_writer

ROWS = 65_536  # at a time
HASHES = pa.schema({"key": pa.int64(), "id": pa.uint64(), "content": pa.uint64()})


@dataclass(frozen=True)
class Fetched:
    """A scratch folder, which holds:

    files/N/NAME     what is to be stored, in order
    notes.json       how far the source has been read
    keys.parquet     of a database: for each row that was read, a hash of its id and its --changed value,
    unread.parquet   the same for the rows that were not,
    hashes.parquet   and each key that was read, with hashes of its row's id and of its cells
    """

    source: Source
    folder: Path

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("files/*/*"))

    def place(self, number: int, name: str) -> Path:
        path = self.folder / "files" / f"{number:07d}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def part(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    @property
    def notes(self) -> dict[str, Any]:
        return _read_notes(self.folder / "notes.json")

    def note(self, **notes: object) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "notes.json").write_text(json.dumps(notes))

    def plain(self, message: str) -> str:
        """Without the scratch folder, which means nothing to a reader."""
        return re.sub(rf"{re.escape(str(self.folder))}/files/\d+/", "", message)


@dataclass(frozen=True)
class Memory:
    """Of one source, in the workspace's `sources/`. If that is lost, all is read and stored again."""

    layout: Layout
    schema: Schema
    source: Source

    @property
    def notes(self) -> dict[str, Any]:
        return _read_notes(self._path("json"))

    @property
    def has_hashes(self) -> bool:
        return self._path("parquet").exists()

    def unseen_keys(self, fetched: Fetched, most: int) -> list[int]:
        """Among the rows that were not read, up to `most` that no earlier night has seen."""
        with self._queried(fetched) as db:
            return [key for (key,) in sql.select(db, "fetched.unseen_keys", most=most).fetchall()]

    def keep_differing(self, fetched: Fetched) -> None:
        """Of a database's rows, leave in the file only those that are not as they were when last read."""
        if not self.has_hashes:
            return
        (path,), narrowed = fetched.files, fetched.part("differing")
        self._hash(fetched)
        with self._queried(fetched) as db:
            wanted = sql.select(db, "fetched.differing").fetchnumpy()["n"]
        with pq.ParquetFile(path) as rows, scratch_writer(narrowed, rows.schema_arrow) as out:
            start = 0
            for part in rows.iter_batches(ROWS) if len(wanted) else ():
                first, last = np.searchsorted(wanted, [start, start + len(part)])
                if last > first:
                    out.write(part.take(wanted[first:last] - start))
                start += len(part)
        if len(wanted):
            narrowed.replace(path)
        else:
            path.unlink()

    def save(self, step: Step, fetched: Fetched) -> None:
        """With the source itself, if the settings do not have it yet."""
        step.staging(self._path("json")).write_text(json.dumps(fetched.notes))
        if fetched.part("keys").exists():
            self._hash(fetched)
            is_whole = not fetched.part("unread").exists()
            with self._queried(fetched) as db:
                hashes = sql.select(db, "fetched.read" if is_whole else "fetched.read_or_unread")
                hashes.write_parquet(str(step.staging(self._path("parquet"))), compression="uncompressed")
        text = settings_text(self.layout)
        known = settings.parse(text, str(self.layout.settings_file)).sources
        if self.source not in known:
            sources = {one.rows: one for one in (*known, self.source)}.values()
            changes = {"sources": [one.model_dump(exclude_none=True) for one in sources]}
            step.staging(self.layout.settings_file).write_text(settings.edited(text, changes), "utf-8")

    def _hash(self, fetched: Fetched) -> None:
        """Over the columns that the workspace reads, so that another one changes no row."""
        if fetched.part("hashes").exists():
            return
        with (
            sql.connect() as db,
            pq.ParquetFile(fetched.files[0]) as rows,
            pq.ParquetFile(fetched.part("keys")) as keys,
            scratch_writer(fetched.part("hashes"), HASHES) as out,
        ):
            wanted = (self.schema.key_columns.values(), self.schema.read_columns)
            parts = [_among(rows.schema_arrow.names, columns) for columns in wanted]
            for group in range(rows.num_row_groups):
                cells = rows.read_row_group(group, parts[-1])
                hashes = [_row_hashes(db, cells.select(names)) for names in parts]
                out.write(pa.table([pc.fill_null(keys.read_row_group(group)[0], 0), *hashes], HASHES))

    @contextmanager
    def _queried(self, fetched: Fetched) -> Iterator[sql.Connection]:
        paths = {"hashes": fetched.part("hashes"), "unread": fetched.part("unread"), "earlier": self._path("parquet")}
        with Database(self.layout, ":memory:").connection() as db:
            sql.run(db, "fetched.attach", **{name: glob.escape(str(path)) for name, path in paths.items()})
            yield db

    def _path(self, suffix: str) -> Path:
        name = hashlib.sha256(repr(self.source.rows).encode()).hexdigest()[:16]
        return self.layout.sources / f"{name}.{suffix}"


def _among(names: list[str], columns: Iterable[Column]) -> list[str]:
    known = {fold(name) for column in columns for name in column.sources}
    return sorted(name for name in names if fold(name) in known)


def _row_hashes(db: sql.Connection, cells: pa.Table) -> pa.ChunkedArray:
    if not cells.num_columns:  # which the readers refuse, with the name that is missing
        return pa.chunked_array([np.zeros(len(cells), np.uint64)])
    db.register("cells", cells.rename_columns([f"c{j}" for j in range(cells.num_columns)]))
    return sql.select(db, "fetched.content").to_arrow_table()[0]


def _read_notes(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}
