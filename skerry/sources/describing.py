"""Decides from a first file what each column is."""

import warnings
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from skerry.choices import MAX_TARGETS
from skerry.density.columns import why_unread
from skerry.errors import Refusal, did_you_mean
from skerry.settings import Settings
from skerry.sources import markers
from skerry.sources.confined import confined
from skerry.sources.readers import ReadOptions, Source, format_of, open_table
from skerry.sources.series import as_series, check_options
from skerry.storage.hashing import row_hashes
from skerry.storage.schema import Column, Schema, check_names, spelled_times

SAMPLE_ROWS = 50_000  # enough for thousands of codes to recur, and quick to search


def read_options(settings: Settings, expected: tuple[str, ...]) -> ReadOptions:
    return ReadOptions(
        settings.missing, settings.date_format, settings.decimal, settings.table, expected, settings.header_row
    )


def describe(path: Path, settings: Settings) -> Schema:
    """Match the settings' names to a file's columns, and infer the others' kinds."""
    return confined(_describe, path, settings) if format_of(path) == "workbook" else _describe(path, settings)


def _describe(path: Path, settings: Settings) -> Schema:
    if not settings.target:
        raise Refusal("No target is set. Name the column to predict with --target COL.")
    check_options(settings)
    named = (*settings.target, *settings.id, *settings.time, *settings.series)
    with open_table(path, read_options(settings, tuple(name for name in named if "*" not in name))) as source:
        target, ids, time, ignore, entity, segment, weight, series, known = (
            _matching(source, path, option, names)
            for option, names in {
                "target": settings.target,
                "id": settings.id,
                "time": settings.time,
                "ignore": settings.ignore,
                "entity": (settings.entity,) if settings.entity else (),
                "segment": (settings.segment,) if settings.segment else (),
                "weight": (settings.weight,) if settings.weight else (),
                "series": settings.series,
                "known": settings.known,
            }.items()
        )
        target = [name for name in target if name not in ignore] or target
        for name in set(target) & {*ids, *time, *ignore, *entity, *segment, *weight, *series, *known}:
            raise Refusal(f"Column {name!r} is a target and has another role too. Give it only one.")
        if len(target) > MAX_TARGETS:
            raise Refusal(f"There are {len(target):,} targets, and the limit is {MAX_TARGETS:,}. Split the job.")
        if settings.time_format and not time:
            raise Refusal("--time-format describes the time columns, and there are none. Name them with --time.")
        # One id column names a record and says nothing of it. Parts of an id, such as a store, do.
        unused = {*target, *time, *ignore, *entity, *weight, *series, *(ids if len(ids) == 1 else ())}
        several = ids if len(ids) > 1 else []
        inferred = source.infer([n for n in source.names if n not in unused or n in (*target, *several, *weight)])
        inferred = [column.model_copy(update={"as_shown": column.kind == "number"}) for column in inferred]
        kinds = {column.name: column for column in inferred}
        when = source.infer_time(time, settings.time_format) if time else None
        schema = Schema(
            targets=tuple(kinds[name] for name in target),
            features=(*(column for column in inferred if column.name not in unused), *([when] if when else [])),
            # A date within an id is read as a date, so that the id survives another spelling.
            ids=tuple(kinds[n] if kinds[n].kind == "time" else _as_typed(n) for n in several)
            or tuple(_only_id(source, name) for name in ids),
            time=when,
            entity=_as_typed(entity[0]) if entity else None,
            segment=_as_typed(segment[0]) if segment else None,
            weight=kinds[weight[0]] if weight else None,
            keyed_by="id" if ids else "time" if when else "row",
            segment_in_id=bool(not ids and when and segment and segment[0] not in (*time, *entity)),
        )
        _check_text(source, schema, settings)
        if settings.horizon:
            schema = as_series(source, schema, settings, [*map(_as_typed, series)], known)
        _check(schema, settings, path)
        if schema.keyed_by == "time" and not _unique(source, schema):
            return schema.model_copy(update={"keyed_by": "row", "segment_in_id": False})
        return schema


def _as_typed(name: str) -> Column:
    return Column(name=name, kind="text", verbatim=True)


def _only_id(source: Source, name: str) -> Column:
    """A time, if the ids can be spelled back exactly as they were typed. Later files may then spell them otherwise."""
    with suppress(Refusal):
        (column,) = source.infer([name])
        for first in islice(source.chunks({"time": column, "text": _as_typed(name)}), column.kind == "time"):
            rows = first.table.drop_null()
            if len(rows) and name not in first.rejects["column_name"].to_pylist():
                with warnings.catch_warnings(action="ignore"):  # of an order that the cells have proved
                    guess = guess_datetime_format(rows["text"][0].as_py(), dayfirst=column.date_format == "dmy") or "T"
                for written in (guess, guess.replace("%d", "%-d"), "T", " "):
                    if spelled_times(rows["time"], written).equals(rows["text"]):
                        return column.model_copy(update={"written": written})
    return _as_typed(name)


def matching(source: Source, name: str, *, is_pattern: bool) -> list[str]:
    if exact := source.find(name):
        return [exact]
    return [other for other in source.names if is_pattern and fnmatchcase(other.casefold(), name.casefold())]


def _matching(source: Source, path: Path, option: str, names: tuple[str, ...]) -> list[str]:
    found: list[str] = []
    for name in names:
        if not (matches := matching(source, name, is_pattern=option in ("target", "ignore"))):
            raise Refusal(
                f"{path.name} has no column {name!r} for --{option}. {did_you_mean(name, source.names)} "
                "If the names are on another line, give that with --header-row."
            )
        found += matches
    return list(dict.fromkeys(found))


def _check(schema: Schema, settings: Settings, path: Path) -> None:
    for column in schema.targets:
        if column.kind != "number":
            raise Refusal(
                f"Target {column.name!r} in {path.name} holds {column.kind} values, and Skerry predicts numbers. "
                "Choose a numeric column or, if some text there means an empty cell, name it with --missing."
            )
    if not schema.features and not schema.framing:
        raise Refusal(f"{path.name} has no column left to predict from. Ignore fewer, or add features.")
    if schema.weight and schema.weight.kind != "number":
        raise Refusal(f"The weight {schema.weight.name!r} in {path.name} holds no numbers. Choose a column that does.")
    check_names(schema, settings)


def _check_text(source: Source, schema: Schema, settings: Settings) -> None:
    """Numbers or times that were taken for text would be of no use to the model."""
    named = (*schema.ids, *schema.context_columns.values())  # the user has said that these are labels
    labels = {column.name for column in named}
    texts = {c.name: c for c in (*schema.targets, *schema.features) if c.kind == "text" and c.name not in labels}
    if not texts:
        return
    for first in islice(source.chunks(texts), 1):
        for name in texts:
            cells, is_target = first.table[name].slice(0, SAMPLE_ROWS).to_pandas(), name in schema.target_names
            words, fault = markers.words_among_numbers(cells), why_unread(cells)
            if words and (fault or is_target or len(words) == 1):
                raise Refusal(
                    f"Column {name!r} of {source.path.name} looks like numbers, but has {words[0]!r}. "
                    f"{markers.remedy(words, settings)} Otherwise respell the column, or --ignore it."
                )
            if fault and not is_target:
                raise Refusal(
                    f"Column {name!r} of {source.path.name} {fault}. If that means an empty cell, pass it to "
                    "--missing. Otherwise respell the column, describe it with --date-format, or --ignore it."
                )


def _known(keys: pa.Table) -> pa.Table:
    """The rows that have an id. A blank segment is a segment like any other."""
    if "segment" in keys.column_names:
        keys = keys.set_column(keys.column_names.index("segment"), "segment", keys["segment"].fill_null(""))
    return keys.drop_null()


def _unique(source: Source, schema: Schema) -> bool:
    """Whether time, entity and segment tell rows apart. Exact repeats are no clash, as they are stored once."""
    chunks = [chunk.table for chunk in source.chunks(schema.key_columns)]
    if not chunks:
        return True
    keys = _known(pa.concat_tables(chunks))
    names = keys.column_names

    def distinct(table: pa.Table, columns: list[str]) -> int:
        return len(table.group_by(columns).aggregate([]))

    count = distinct(keys, names)
    allowed = count // 999  # a few clashes, such as a clock change makes, are quarantined
    if len(keys) - count <= allowed:
        return True
    versions = []
    for chunk in source.chunks(schema.context_columns | schema.feature_columns | schema.target_columns):
        rows = _known(chunk.table.select(names).append_column("content", [row_hashes(chunk.table.columns)]))
        if distinct(rows, rows.column_names) - distinct(rows, names) > allowed:
            return False  # without reading the rest
        versions.append(rows)
    rows = pa.concat_tables(versions)
    return distinct(rows, rows.column_names) - distinct(rows, names) <= allowed
