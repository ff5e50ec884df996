"""A file that has been read into typed scratch files, and is not stored yet."""

import glob
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skerry import sql
from skerry.arrays import Ints
from skerry.storage.database import Database
from skerry.storage.hashing import row_hashes, text_bytes
from skerry.storage.layout import Layout
from skerry.storage.schema import TYPES, Schema, record_ids
from skerry.storage.tables import REJECTS

AS_TYPED = "typed_"  # before a column's alias: its cells as they were written, for rules on their text
WHOSE = ["line", "record_id", "entity", "time", "fingerprint", "content"]  # is kept of a row that could not be typed
PREFIX_DIGITS = 10  # of the digest, in the ids of rows that have none: two files in a million million share them


@dataclass(frozen=True)
class Staged:
    name: str
    folder: Path
    digest: str  # of the typed values, so a file saved another way is still the same file
    rows_read: int
    has_records: bool  # or else labels only
    hints: list[str] = field(default_factory=list)
    keeps_ids: bool = False  # its rows bring the ids that a table with none would otherwise be given
    filled: frozenset[str] = frozenset()  # the aliases of the targets and features that it has values of
    lacks_segment: bool = False  # its labels name their records by time alone
    unknown: list[str] = field(default_factory=list)  # its columns that have no role, and are not ignored either
    like_targets: list[str] = field(default_factory=list)  # those of them that are named like a target that it lacks
    had_forgotten: bool = False  # whether the file holds anything that has been forgotten, which is left out
    signature: str = ""  # differs with those columns too

    @property
    def id_prefix(self) -> str:
        return self.digest[:PREFIX_DIGITS]

    def frames(self, aliases: Sequence[str], as_typed: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Chunks of these columns, indexed by line. Some may be wanted `as_typed`."""
        names = [AS_TYPED + alias if alias in as_typed else alias for alias in aliases]
        with pq.ParquetFile(self.folder / "rows.parquet") as file:
            for chunk in range(file.num_row_groups):
                if len(table := file.read_row_group(chunk, ["line", *names])):
                    yield table.rename_columns(["line", *aliases]).to_pandas().set_index("line").rename_axis(None)

    def unreadable(self) -> pa.Table:
        """The rows that could not be typed, which are in no frame."""
        return pq.read_table(self.folder / "unreadable.parquet")

    def quarantined(self) -> pa.Table:
        return pq.read_table(self.folder / "quarantined.parquet")

    def with_records(self, rejects: pa.Table) -> pa.Table:
        """Rejects, each with its record's id, entity and time where those could be read."""
        if not len(rejects):
            return rejects
        names, theirs = WHOSE[:4], pc.field("line").isin(rejects["line"])
        known = (
            pq.read_table(self.folder / f"{part}.parquet", columns=names, filters=theirs) for part in ("rows", "broken")
        )
        return rejects.join(pa.concat_tables(known), "line").sort_by("line")

    def without(self, lines: Ints, mentioning: Ints) -> "Staged":
        """With the rows on some lines taken out, and the text of the unreadable ones that are `mentioning` a record."""
        if not len(lines) and not len(mentioning):
            return self
        stays, rows, fewer = ~pc.field("line").isin(lines), self.folder / "rows.parquet", self.folder / "fewer.parquet"
        with pq.ParquetFile(rows) as file, scratch_writer(fewer, file.schema_arrow) as out:
            for chunk in range(file.num_row_groups):
                out.write_table(file.read_row_group(chunk).filter(stays))
        fewer.replace(rows)
        rejects = self.unreadable().filter(stays)
        values = pc.if_else(pc.is_in(rejects["line"], pa.array(mentioning)), None, rejects["value"])
        pq.write_table(
            rejects.set_column(REJECTS.names.index("value"), "value", values), self.folder / "unreadable.parquet"
        )
        hint = f"{len(lines):,} more rows are of forgotten records, and are left out. Skerry keeps no copy of the file."
        return replace(self, rows_read=self.rows_read - len(lines), had_forgotten=True, hints=[*self.hints, hint])

    def leave_out(self, quarantined: pa.Table, repeated_lines: Sequence[int] = ()) -> None:
        """Say which rows are not to be stored."""
        pq.write_table(quarantined, self.folder / "quarantined.parquet")
        lines = np.append(quarantined["line"], np.array(repeated_lines, np.int64))
        pq.write_table(pa.table({"line": lines}), self.folder / "dropped.parquet")

    def sharing_ids(self, layout: Layout, id_name: str) -> pd.DataFrame:
        """As rejects, the rows that share an id: in `conflict` with each other, or else repeats of a first."""
        with self._queried(layout) as db:
            return sql.select(db, "staged.shared_ids", name=id_name).df()

    def in_time_order(self, layout: Layout) -> pa.Table:
        """All rows that are to be stored, each with an id."""
        with self._queried(layout) as db:
            return sql.select(db, "staged.in_time_order", prefix=f"{self.id_prefix}-").to_arrow_table()

    def part(self, name: str, rows: pa.Table, folder: Path, *, has_records: bool) -> "Staged":
        """Some of the rows from `in_time_order`, as a file of their own."""
        pq.write_table(rows, folder / "rows.parquet")
        part = Staged(f"{self.name}: {name}", folder, f"{self.digest} {name}", len(rows), has_records, keeps_ids=True)
        part.leave_out(REJECTS.empty_table())
        return part

    def attach(self, db: sql.Connection) -> None:
        """Show the rows to SQL."""
        paths = {name: glob.escape(str(self.folder / f"{name}.parquet")) for name in ("rows", "dropped")}
        sql.run(db, "staged.attach", **paths)

    @contextmanager
    def _queried(self, layout: Layout) -> Iterator[sql.Connection]:
        with Database(layout, ":memory:").connection() as db:
            self.attach(db)
            yield db


class Stager:
    """Writes a file's chunks to scratch, and works out its digest on the way. Use it in a `with` block."""

    def __init__(self, schema: Schema, folder: Path, name: str, *, has_records: bool, as_typed: Sequence[str]) -> None:
        self._schema = schema
        self._staged = Staged(name, folder, "", 0, has_records)
        self._columns = pa.schema([*_staged_columns(schema), *((AS_TYPED + alias, pa.string()) for alias in as_typed)])
        self._filled: set[str] = set()
        self._count = 0
        self._values = hashlib.sha256(bytes([has_records]))
        self._ids = hashlib.sha256()
        self._rejects = [REJECTS.empty_table()]
        self._broken = [self._columns.empty_table().select(WHOSE)]
        self._out = scratch_writer(folder / "rows.parquet", self._columns)

    def __enter__(self) -> "Stager":
        return self

    def __exit__(self, *_: object) -> None:
        self._out.close()

    def add(self, table: pa.Table, lines: Ints, rejects: pa.Table, broken: pa.Table) -> None:
        if len(broken):
            self._broken.append(self._completed(broken.drop_columns("line"), broken["line"].to_numpy()).select(WHOSE))
        rows = self._completed(table, lines)
        self._values.update(rows["content"].to_numpy().tobytes())
        if self._schema.keyed_by != "row":
            self._ids.update(text_bytes(rows["record_id"]))
        self._out.write_table(rows)
        self._rejects.append(rejects.cast(REJECTS))
        self._count += len(rows)
        aliases = self._schema.target_columns | self._schema.feature_columns
        self._filled |= {alias for alias in aliases if rows[alias].null_count < len(rows)}

    def finish(self, hints: Sequence[str]) -> Staged:
        rejects = pa.concat_tables(self._rejects)
        pq.write_table(rejects, self._staged.folder / "unreadable.parquet")
        pq.write_table(pa.concat_tables(self._broken), self._staged.folder / "broken.parquet")
        self._values.update(self._ids.digest() + repr(rejects["value"].to_pylist()).encode())
        rows_read = self._count + len(rejects)
        found = replace(self._staged, digest=self._values.hexdigest(), rows_read=rows_read)
        return replace(found, hints=list(hints), filled=frozenset(self._filled))

    def _completed(self, table: pa.Table, lines: Ints) -> pa.Table:
        """The chunk with every staged column: its own, empty ones for those it lacks, and the bookkeeping."""
        schema, n = self._schema, len(table)
        for alias in {"entity", "segment"} & set(table.column_names):  # pandas writes 7 as 7.0 once a column has a gap
            whole = pc.replace_substring_regex(table[alias], r"^(-?\d+)\.0$", r"\1")
            table = table.set_column(table.column_names.index(alias), alias, whole)
        columns = {column.name: pa.nulls(n, column.type) for column in self._columns}
        columns.update(zip(table.column_names, table.columns, strict=True))
        fingerprint = row_hashes(
            [columns[alias] for alias in schema.feature_columns | schema.context_columns | schema.weight_column]
        )
        labels = [columns[alias] for alias in schema.target_columns]
        columns.update(
            line=lines,
            ordinal=np.arange(self._count + 1, self._count + n + 1),
            labelled=np.any([np.asarray(label.is_valid()) for label in labels], axis=0),
            fingerprint=fingerprint,
            content=row_hashes([pa.array(fingerprint), *labels]),
        )
        if schema.keyed_by != "row":
            columns["record_id"] = record_ids(columns, schema)
        if schema.framing and (names := [columns[alias] for alias in schema.id_columns][:-1]):
            columns["entity"] = pc.binary_join_element_wise(*names, "|")  # the series
        return pa.table(columns, schema=self._columns)


def scratch_writer(path: Path, columns: pa.Schema) -> pq.ParquetWriter:
    """The quickest way to write. Rows can still be found by their line."""
    return pq.ParquetWriter(path, columns, compression="none", use_dictionary=False, write_statistics=["line"])


def _staged_columns(schema: Schema) -> pa.Schema:
    columns = schema.id_columns | schema.feature_columns | schema.target_columns
    fixed = {"line": pa.int64(), "ordinal": pa.int64(), "record_id": pa.string(), "labelled": pa.bool_()}
    hashes = {"fingerprint": pa.uint64(), "content": pa.uint64()}
    context = {"time": TYPES["time"], "entity": pa.string(), "segment": pa.string(), "weight": pa.float64()}
    return pa.schema(fixed | hashes | context | {alias: TYPES[column.kind] for alias, column in columns.items()})
