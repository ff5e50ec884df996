"""Reads a user's file into typed scratch files. Nothing is stored yet."""

import glob
import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skerry import sql
from skerry.errors import Refusal
from skerry.storage.readers import Chunk, Column, Source, hints, open_table
from skerry.storage.schema import TYPES, Schema, read_options, record_ids
from skerry.storage.workspace import Workspace
from skerry.tasks.progress import bar

REJECTS = pa.schema({"line": pa.int64(), "column_name": pa.string(), "value": pa.string(), "reason": pa.string()})


@dataclass(frozen=True)
class Staged:
    name: str
    folder: Path
    digest: str  # of the typed values, so a file saved another way is still the same file
    rows_read: int
    has_records: bool  # or else labels only
    hints: tuple[str, ...] = ()
    keeps_ids: bool = False  # its rows bring the ids that a table with none would otherwise be given

    @property
    def rows(self) -> Path:
        return self.folder / "rows.parquet"

    @property
    def rejects(self) -> Path:
        """The rows to quarantine."""
        return self.folder / "rejects.parquet"

    @property
    def dropped(self) -> Path:
        """The lines of `rows` that are not to be stored."""
        return self.folder / "dropped.parquet"

    def attach(self, db: sql.Connection) -> None:
        """Show the rows to SQL as `staged`, and the lines to leave out as `dropped`."""
        paths = {"rows": self.rows, "dropped": self.dropped}
        sql.run(db, "ingest.attach", **{name: glob.escape(str(path)) for name, path in paths.items()})


def read(workspace: Workspace, path: Path, *, advise: bool = False) -> Staged:
    schema, folder = workspace.schema, workspace.new_scratch()
    known = [column for column in (*schema.features, *schema.ids, *schema.targets) if not column.parts]
    with open_table(path, read_options(workspace.settings, tuple(column.name for column in known))) as source:
        columns, has_records = _columns(source, schema, path)
        staged = Staged(path.name, folder, "", 0, has_records)
        arrow = _staged_schema(schema)
        values, ids, count = hashlib.sha256(bytes([has_records])), hashlib.sha256(), 0
        rejects: list[pa.Table] = [REJECTS.empty_table()]
        advice = _unread(source, schema, columns)
        out = pq.ParquetWriter(staged.rows, arrow, compression="none", use_dictionary=False, write_statistics=["line"])
        with out, bar(f"Reading {path.name}") as advance:
            for chunk in _ahead(source.chunks(columns)):
                if advise and not count:
                    shown = {c.name: chunk.table[a] for a, c in columns.items() if a[0] in "fy"}
                    advice += hints(pa.table(shown), schema.target_names)
                rows = _staged_rows(chunk.table, chunk.lines, count, schema, arrow)
                values.update(rows["content"].to_numpy().tobytes())
                if schema.keyed_by != "row":
                    ids.update(_bytes_of(rows["record_id"]))
                out.write_table(rows)
                rejects.append(chunk.rejects.cast(REJECTS))
                count += len(rows)
                advance(len(rows))
    refused = pa.concat_tables(rejects)
    pq.write_table(refused, staged.rejects)
    values.update(ids.digest() + repr(refused["value"].to_pylist()).encode())
    return Staged(path.name, folder, values.hexdigest(), count + len(refused), has_records, tuple(advice))


def _ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Parse the next chunk on another core while this one is hashed and written."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while chunk := coming.result():
            coming = pool.submit(next, chunks, None)
            yield chunk


def _columns(source: Source, schema: Schema, path: Path) -> tuple[dict[str, Column], bool]:
    """The columns to read, and whether the file brings records or only labels."""
    targets = {alias: column for alias, column in schema.target_columns.items() if source.find(column.name)}
    keys = {name for column in (*schema.key_columns.values(), schema.time) if column for name in column.sources}
    own = [column for column in schema.features if not keys.issuperset(column.sources)]
    if not targets or any(source.find(column.sources[0]) for column in own or schema.features):
        features = {alias: column for alias, column in schema.feature_columns.items() if _readable(source, column)}
        return schema.id_columns | schema.context_columns | features | targets, True
    if schema.keyed_by == "row":
        raise Refusal(
            f"{path.name} has labels but no features, and this workspace's rows have no ids to match them by. "
            "Send whole rows, or start a workspace with --id."
        )
    return schema.key_columns | targets, False


def _readable(source: Source, column: Column) -> bool:
    """A feature that was empty in the first file was taken for numbers. If it is not, no row is at fault."""
    was_empty = column.kind == "number" and column.unit is None
    return not was_empty or source.infer([column.name])[0].kind == "number"


def _unread(source: Source, schema: Schema, columns: dict[str, Column]) -> list[str]:
    """Notes on columns that are left out although they may have been meant."""
    read = {source.find(name) for column in columns.values() for name in column.sources}
    others = [name for name in source.names if name not in read]
    notes = [
        f"{column.name!r} was empty in the first file and is no number now. It is left out; a new workspace can use it."
        for column in schema.features
        if source.find(column.name) in others
    ]
    for name in (name for name in schema.target_names if not source.find(name)):
        for other in get_close_matches(name, others, 1, 0.7) or [o for o in others if o.startswith(f"{name}_")][:1]:
            notes.append(f"The target {name!r} is not in this file. If {other!r} holds its labels, rename it.")
    return notes


def _staged_schema(schema: Schema) -> pa.Schema:
    columns = schema.id_columns | schema.feature_columns | schema.target_columns
    fixed = {"line": pa.int64(), "ordinal": pa.int64(), "record_id": pa.string(), "labelled": pa.bool_()}
    hashes = {"fingerprint": pa.uint64(), "content": pa.uint64()}
    context = {"time": TYPES["time"], "entity": pa.string(), "segment": pa.string()}
    return pa.schema(fixed | hashes | context | {alias: TYPES[column.kind] for alias, column in columns.items()})


def _staged_rows(table: pa.Table, lines: object, before: int, schema: Schema, arrow: pa.Schema) -> pa.Table:
    n = len(table)
    for alias in {"entity", "segment"} & set(table.column_names):  # pandas writes 7 as 7.0 once a column has a gap
        whole = pc.replace_substring_regex(table[alias], r"^(-?\d+)\.0$", r"\1")
        table = table.set_column(table.column_names.index(alias), alias, whole)
    columns = {field.name: pa.nulls(n, field.type) for field in arrow} | dict(
        zip(table.column_names, table.columns, strict=True)
    )
    fingerprint = _hash([columns[alias] for alias in (*schema.feature_columns, *schema.context_columns)])
    labels = [columns[alias] for alias in schema.target_columns]
    columns |= {
        "line": lines,
        "ordinal": np.arange(before + 1, before + n + 1),
        "labelled": np.any([np.asarray(label.is_valid()) for label in labels], axis=0),
        "fingerprint": fingerprint,
        "content": _hash([pa.array(fingerprint), *labels]),
    }
    if schema.keyed_by != "row":
        columns["record_id"] = record_ids(table, schema)
    return pa.table(columns, schema=arrow)


def _hash(columns: list[pa.ChunkedArray]) -> np.typing.NDArray[np.uint64]:
    """One hash a row. pandas' is the same in every release, which DuckDB's is not, and these are stored."""
    combined = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if pa.types.is_string(column.type):
            coded = pc.utf8_lower(column.fill_null("")).dictionary_encode()
            coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
            bits = pd.util.hash_array(np.asarray(coded.dictionary, object))[np.asarray(coded.indices)]
        else:
            plain = column.cast(pa.float64() if pa.types.is_boolean(column.type) else column.type)
            bits = np.asarray(plain).view(np.uint64)
        combined = pd.util.hash_array(combined ^ bits) + np.uint64(1)
    return combined


def _bytes_of(texts: pa.ChunkedArray) -> bytes:
    """The texts end to end, each closed by a zero byte, so that the result does not depend on chunking."""
    closed = pc.binary_join_element_wise(texts.fill_null(""), "", "\0").combine_chunks()
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(closed)], closed), "")[0].as_buffer())
