"""Reads a user's file into typed scratch files. Nothing is stored yet."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from pathlib import Path

import pyarrow as pa

from skerry.errors import Refusal
from skerry.sources.describing import read_options
from skerry.sources.readers import Chunk, Source, hints, open_table
from skerry.storage.schema import Column, Schema
from skerry.storage.staging import Staged, Stager
from skerry.storage.store import Store
from skerry.tasks.progress import advance, bar

log = logging.getLogger(__name__)


def ingest(store: Store, path: Path, *, advise: bool = False) -> Staged:
    """With `advise`, the first rows are searched for signs of a wrong setting."""
    log.info("Reading %s", path.name)
    schema = store.schema
    known = (column for column in (*schema.features, *schema.ids, *schema.targets) if not column.parts)
    options = read_options(store.settings, tuple(column.name for column in known))
    with open_table(path, options) as source, bar(f"Reading {path.name}"):
        columns, has_records = _columns(source, schema, path)
        advice = _unread(source, schema, columns)
        with Stager(schema, store.new_scratch(), path.name, has_records=has_records) as stager:
            for number, chunk in enumerate(_ahead(source.chunks(columns))):
                if advise and number == 0:
                    advice += _advice(chunk, schema)
                stager.add(chunk.table, chunk.lines, chunk.rejects)
                advance(len(chunk.table))
    return stager.finish(advice)


def _advice(chunk: Chunk, schema: Schema) -> list[str]:
    columns = schema.feature_columns | schema.target_columns
    aliases = [alias for alias in columns if alias in chunk.table.column_names]
    present = {columns[alias].name: chunk.table[alias] for alias in aliases}
    return hints(pa.table(present), schema.target_names)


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
    return not column.was_empty or source.infer([column.name])[0].kind == "number"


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
