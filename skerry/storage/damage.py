"""Published files that have been deleted or damaged. One with no rows takes each one's place, so that all goes on."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from skerry import sql
from skerry.storage import tables
from skerry.storage.layout import Layout
from skerry.storage.ledger import STREAMED_ROWS, WHOLE_TABLES, Ledger
from skerry.storage.schema import Schema

R = TypeVar("R")
MAGIC = b"PAR1"  # with which every Parquet file ends


def is_damage(error: Exception) -> bool:
    """As opposed to an error of the disk or the network, which may pass."""
    return isinstance(error, FileNotFoundError | pa.ArrowException | UnicodeError) or getattr(error, "errno", 0) is None


def mend(ledger: Ledger, schema: Schema, *, thoroughly: bool = False) -> int:
    """Count the files that were put right. A glance at each one's end is quick, and finds most."""
    layout, mended = ledger.layout, 0
    columns = cache(schema.published)
    with ledger.database.connection() as db:
        for name in WHOLE_TABLES:  # the store has all their rows
            rows = sql.select(db, f"store.{name}")
            if not _is_sound(path := layout.tables / name / f"{name}.parquet", rows.columns):
                _put(layout, path, rows.to_arrow_table())
                mended += 1
        for name, path, _, last_step in sql.select(db, "store.manifest").fetchall():
            if not _is_sound(published := layout.tables / path, columns(name).names if thoroughly else None):
                if last_step:  # the first file of each table has no rows to lose
                    _keep(published, layout.damaged / path)
                _put(layout, published, columns(name).empty_table())
                mended += 1
    return mended


def despite_damage(ledger: Ledger, schema: Schema, work: Callable[[], R]) -> R:
    """Work that reads published files, and changes nothing if it fails. Damage in a file's middle shows only then."""
    try:
        return work()
    except duckdb.Error:
        if not mend(ledger, schema, thoroughly=True):
            raise
    return work()


def lost(layout: Layout) -> list[str]:
    """The paths under `tables/` whose rows are still missing, and have not been given up."""
    paths = sorted(path.relative_to(layout.damaged) for path in layout.damaged.glob("*/*.parquet"))
    return [path.as_posix() for path in paths if not pq.read_metadata(layout.tables / path).num_rows]


def _is_sound(path: Path, columns: list[str] | None) -> bool:
    """Given the columns that it should have, it is read through."""
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - len(MAGIC), 0))
            if file.read() != MAGIC:
                return False
            if columns is None:
                return True
            parquet = pq.ParquetFile(file)
            for part in parquet.iter_batches(STREAMED_ROWS):
                part.validate(full=True)
            return set(columns) <= set(parquet.schema_arrow.names)
    except Exception as error:
        if not is_damage(error):
            raise
        return False


def _keep(damaged: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if damaged.exists():
        damaged.replace(place)
    else:
        place.touch()


def _put(layout: Layout, path: Path, table: pa.Table) -> None:
    written = layout.scratch / "mended.partial"
    tables.write(written, table.schema, [table])
    path.parent.mkdir(parents=True, exist_ok=True)
    written.replace(path)
