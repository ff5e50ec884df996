"""Decides from a first file what each column is."""

from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import pyarrow as pa

from skerry.choices import MAX_TARGETS
from skerry.density.columns import why_unread
from skerry.errors import Refusal, did_you_mean
from skerry.settings import Settings
from skerry.sources.readers import ReadOptions, Source, open_table
from skerry.storage.hashing import row_hashes
from skerry.storage.schema import Column, Schema, declared_bounds

SAMPLE_ROWS = 50_000  # enough for thousands of codes to recur, and quick to search


def read_options(settings: Settings, expected: tuple[str, ...]) -> ReadOptions:
    return ReadOptions(settings.missing, settings.date_format, settings.decimal, settings.table, expected)


def describe(path: Path, settings: Settings) -> Schema:
    """Match the settings' names to a file's columns, and infer the others' kinds."""
    if not settings.target:
        raise Refusal("No target is set. Name the column to predict with --target COL.")
    named = (*settings.target, *settings.id, *settings.time)
    with open_table(path, read_options(settings, tuple(name for name in named if "*" not in name))) as source:
        target, ids, time, ignore, entity, segment = (
            _matching(source, path, option, names)
            for option, names in {
                "target": settings.target,
                "id": settings.id,
                "time": settings.time,
                "ignore": settings.ignore,
                "entity": (settings.entity,) if settings.entity else (),
                "segment": (settings.segment,) if settings.segment else (),
            }.items()
        )
        target = [name for name in target if name not in ignore] or target
        for name in set(target) & {*ids, *time, *ignore, *entity, *segment}:
            raise Refusal(f"Column {name!r} is a target and has another role too. Give it only one.")
        if len(target) > MAX_TARGETS:
            raise Refusal(f"There are {len(target):,} targets, and the limit is {MAX_TARGETS:,}. Split the job.")
        if settings.time_format and not time:
            raise Refusal("--time-format describes the time columns, and there are none. Name them with --time.")
        # One id column names a record and says nothing of it. Parts of an id, such as a store, do.
        unused = {*target, *time, *ignore, *entity, *(ids if len(ids) == 1 else ())}
        several = ids if len(ids) > 1 else []
        inferred = source.infer([n for n in source.names if n not in unused or n in target or n in several])
        kinds = {column.name: column for column in inferred}
        when = source.infer_time(time, settings.time_format) if time else None
        schema = Schema(
            targets=tuple(kinds[name] for name in target),
            features=(*(column for column in inferred if column.name not in unused), *([when] if when else [])),
            # A date within an id is read as a date, so that the id survives another spelling.
            ids=tuple(kinds[n] if n in several and kinds[n].kind == "time" else _as_typed(n) for n in ids),
            time=when,
            entity=_as_typed(entity[0]) if entity else None,
            segment=_as_typed(segment[0]) if segment else None,
            keyed_by="id" if ids else "time" if when else "row",
        )
        _check(schema, settings, path)
        _check_text(source, schema)
        if schema.keyed_by == "time" and not _unique(source, schema):
            return schema.model_copy(update={"keyed_by": "row"})
        return schema


def _as_typed(name: str) -> Column:
    return Column(name=name, kind="text", verbatim=True)


def _matching(source: Source, path: Path, option: str, names: tuple[str, ...]) -> list[str]:
    found: list[str] = []
    for name in names:
        exact = source.find(name)
        pattern = name.casefold() if option in ("target", "ignore") else ""
        matches = [exact] if exact else [n for n in source.names if fnmatchcase(n.casefold(), pattern)]
        if not matches:
            raise Refusal(f"{path.name} has no column {name!r} for --{option}. {did_you_mean(name, source.names)}")
        found += matches
    return list(dict.fromkeys(found))


def _check(schema: Schema, settings: Settings, path: Path) -> None:
    for column in schema.targets:
        if column.kind != "number":
            raise Refusal(
                f"Target {column.name!r} in {path.name} holds {column.kind} values, and Skerry predicts numbers. "
                "Choose a numeric column or, if some text there means an empty cell, name it with --missing."
            )
    if not schema.features:
        raise Refusal(f"{path.name} has no column left to predict from. Ignore fewer, or add features.")
    declared_bounds(schema, settings)


def _check_text(source: Source, schema: Schema) -> None:
    """Numbers or times that were taken for text would be of no use to the model."""
    named = (*schema.ids, *schema.context_columns.values())  # the user has said that these are labels
    labels = {column.name for column in named}
    texts = {c.name: c for c in schema.features if c.kind == "text" and c.name not in labels}
    if not texts:
        return
    for first in islice(source.chunks(texts), 1):
        for name in texts:
            if fault := why_unread(first.table[name].slice(0, SAMPLE_ROWS).to_pandas()):
                raise Refusal(
                    f"Column {name!r} of {source.path.name} {fault}. If that means an empty cell, pass it to "
                    "--missing. Otherwise respell the column, describe it with --date-format, or --ignore it."
                )


def _unique(source: Source, schema: Schema) -> bool:
    """Whether time and entity tell rows apart. Exact repeats are no clash, as they are stored once."""
    chunks = [chunk.table for chunk in source.chunks(schema.key_columns)]
    if not chunks:
        return True
    keys = pa.concat_tables(chunks).drop_null()
    names = keys.column_names

    def distinct(table: pa.Table, columns: list[str]) -> int:
        return len(table.group_by(columns).aggregate([]))

    count = distinct(keys, names)
    allowed = count // 999  # a few clashes, such as a clock change makes, are quarantined
    if len(keys) - count <= allowed:
        return True
    versions = []
    for chunk in source.chunks(schema.context_columns | schema.feature_columns | schema.target_columns):
        rows = chunk.table.select(names).append_column("content", [row_hashes(chunk.table.columns)]).drop_null()
        if distinct(rows, rows.column_names) - distinct(rows, names) > allowed:
            return False  # without reading the rest
        versions.append(rows)
    rows = pa.concat_tables(versions)
    return distinct(rows, rows.column_names) - distinct(rows, names) <= allowed
