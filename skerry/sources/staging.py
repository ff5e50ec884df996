"""From a user's file to typed scratch files, with notes on what was left out."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

import pyarrow as pa

from skerry.errors import Refusal
from skerry.settings import Settings
from skerry.sources.confined import size_of
from skerry.sources.describing import matching, read_options
from skerry.sources.readers import Chunk, Source, hints, open_table
from skerry.storage.schema import Column, Schema, declared_baseline
from skerry.storage.staging import AS_TYPED, Staged, Stager


@dataclass(frozen=True)
class Reading:
    schema: Schema
    settings: Settings
    folder: Path  # to write to
    as_typed: Sequence[str]  # the aliases of the columns that are wanted as text too
    advise: bool


def stage(path: Path, reading: Reading, advance: Callable[[int], None] | None = None) -> Staged:
    schema = reading.schema
    known = (column for column in (*schema.features, *schema.ids, *schema.targets) if not column.parts)
    with open_table(path, read_options(reading.settings, tuple(column.name for column in known))) as source:
        columns, has_records = _columns(source, schema, path)
        advice, unknown = _unread(source, schema, columns), _unknown(source, reading)
        renamed = _renamed(source, schema, unknown)
        advice += [
            f"The target {name!r} is not in this file. If {other!r} holds its labels, rename it."
            for other, name in renamed.items()
        ]
        if others := [repr(name) for name in unknown if name not in renamed]:
            advice.append(f"Unknown columns are not read: {', '.join(others):.300}.")
        typed = {alias: columns[alias].sources[0] for alias in reading.as_typed if alias in columns}
        texts = {AS_TYPED + alias: Column(name=name, kind="text") for alias, name in typed.items()}
        with Stager(schema, reading.folder, path.name, has_records=has_records, as_typed=reading.as_typed) as stager:
            for number, chunk in enumerate(_ahead(source.chunks(columns | texts))):
                if reading.advise and number == 0:
                    advice += _advice(chunk, reading)
                stager.add(chunk.table, chunk.lines, chunk.rejects, chunk.broken)
                if advance:
                    advance(len(chunk.table))
    staged = stager.finish(advice)
    signature = hashlib.sha256(repr((staged.digest, unknown, size_of(path))).encode()).hexdigest()[:16]
    lacks_segment = schema.segment_in_id and "segment" not in columns
    return replace(
        staged, unknown=unknown, like_targets=list(renamed), signature=signature, lacks_segment=lacks_segment
    )


def _unknown(source: Source, reading: Reading) -> list[str]:
    known = {source.find(name) for column in reading.schema.read_columns for name in column.sources}
    known |= {name for pattern in reading.settings.ignore for name in matching(source, pattern, is_pattern=True)}
    return [name for name in source.names if name not in known]


def _advice(chunk: Chunk, reading: Reading) -> list[str]:
    schema = reading.schema
    forecasts = (declared_baseline(schema, reading.settings) or {}).values()  # which should resemble their targets
    columns = schema.feature_columns | schema.target_columns
    aliases = [alias for alias in columns if alias in chunk.table.column_names and columns[alias].name not in forecasts]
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

    def has(column: Column) -> bool:
        return bool(source.find(column.sources[0]))

    targets = {alias: column for alias, column in schema.target_columns.items() if has(column)}
    if schema.framing:  # any of a series' columns may come without the others
        features = {alias: c for alias, c in schema.feature_columns.items() if has(c) and _readable(source, c)}
        if not targets and not features:
            raise Refusal(f"{path.name} has no column {schema.target_names[0]!r}, nor any other to store. Rename it.")
        return schema.id_columns | schema.context_columns | features | targets, True
    keys = {name for column in (*schema.key_columns.values(), schema.time) if column for name in column.sources}
    own = [column for column in schema.features if not keys.issuperset(column.sources)]
    if not targets or any(has(column) for column in own) or (not own and all(map(has, schema.features))):
        features = {alias: column for alias, column in schema.feature_columns.items() if _readable(source, column)}
        weight = {alias: column for alias, column in schema.weight_column.items() if has(column)}
        return schema.id_columns | schema.context_columns | weight | features | targets, True
    if schema.keyed_by == "row":
        raise Refusal(
            f"{path.name} has labels but no features, and this workspace's rows have no ids to match them by. "
            "Send whole rows, or start a workspace with --id."
        )
    ids = {alias: column for alias, column in schema.key_columns.items() if alias != "segment" or has(column)}
    return ids | targets, False


def _readable(source: Source, column: Column) -> bool:
    """A feature that was empty in the first file was taken for numbers. If it is not, no row is at fault."""
    return not column.was_empty or source.infer([column.name])[0].kind == "number"


def _unread(source: Source, schema: Schema, columns: dict[str, Column]) -> list[str]:
    """Notes on columns that are left out although they may have been meant."""
    read = {source.find(name) for column in columns.values() for name in column.sources}
    others = [name for name in source.names if name not in read]
    weights = [column.name for column in schema.weight_column.values() if source.find(column.name) in others]
    return [
        f"The weight {name!r} is not read from a file of labels alone. Send it with the features." for name in weights
    ] + [
        f"{column.name!r} was empty in the first file and is no number now. It is left out; a new workspace can use it."
        for column in schema.features
        if source.find(column.name) in others
    ]


def _renamed(source: Source, schema: Schema, unknown: list[str]) -> dict[str, str]:
    """Unknown columns with names like those of targets that the file lacks."""
    found: dict[str, str] = {}
    for name in (name for name in schema.target_names if not source.find(name)):
        holding = [other for other in unknown if re.search(rf"(?i)(^|[\W_]){re.escape(name)}([\W_]|$)", other)]
        found |= dict.fromkeys(get_close_matches(name, unknown, 1, 0.7) or holding[:1], name)
    return found
