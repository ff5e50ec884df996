"""A PostgreSQL table or query as a Parquet file, which is then read as any file is."""

import re
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from skerry.errors import Refusal, did_you_mean
from skerry.remote.postgres import Session, quoted, session
from skerry.settings import Settings, Source
from skerry.sources.names import usable_name
from skerry.storage.fetched import Fetched, Memory
from skerry.storage.schema import fold
from skerry.storage.staging import scratch_writer

MOST_LATE = 50_000  # rows are asked for by their keys. Past that, reading everything is as quick.
AS_THEY_ARE = ("smallint", "integer", "bigint", "real", "double precision", "boolean", "text", "character varying")
OPEN_ENDED = "CASE WHEN isfinite({0}) THEN {0} END"  # 'infinity' is no time, and stands for none
CASTS = dict.fromkeys(AS_THEY_ARE, "{}") | {
    "numeric": "{}::float8",  # as text, 1.041 would look like a thousand
    "money": "{}::numeric::float8",
    "interval": "extract(epoch FROM {})::float8 / 86400",  # days, as for every duration
    "date": OPEN_ENDED,
    "timestamp without time zone": OPEN_ENDED,
    "timestamp with time zone": OPEN_ENDED,
}
"""By type. Any other is read as its text, and so is a `numeric` that names something, which must keep every digit."""


@dataclass(frozen=True)
class _Table:
    source: str  # its SQL
    names: list[str]
    types: list[str]
    primary_key: list[str]


def fetch(fetched: Fetched, settings: Settings, memory: Memory | None) -> None:
    """With a memory, only the rows that differ from it."""
    source = fetched.source
    with session(source.url) as db:
        db.run("snapshot")
        table = _described(db, source)
        ids = _positions(table, (*settings.id, *settings.time, *settings.series, *table.primary_key))
        labels = {*ids, *_positions(table, (settings.entity or "", settings.segment or ""))}
        casts = {j: _cast(j, kind, is_label=j in labels) for j, kind in enumerate(table.types)}
        key, condition, notes = "NULL::bigint", "true", dict[str, object]()
        if source.changed:
            changed = _changed(table, source)
            # As a feature, it would tell when the label came.
            if changed not in (*ids, *_positions(table, settings.ignore)):
                del casts[changed]
            key = f"hashtextextended(ROW({', '.join(f'c{j}' for j in sorted({*labels, changed}))})::text, 0)"
            condition, notes = _since(db, table, changed, key, fetched, memory)
        fetched.note(primary_key=table.primary_key, **notes)
        columns = ", ".join([key, *casts.values()])
        with db.streamed("rows", columns=columns, source=table.source, condition=condition) as parts:
            _write(parts, [table.names[j] for j in casts], fetched)
    if memory:
        memory.keep_differing(fetched)


def _since(
    db: Session, table: _Table, changed: int, key: str, fetched: Fetched, memory: Memory | None
) -> tuple[str, dict[str, object]]:
    """The condition for the rows that may have changed, and what to note for the next night.

    Those are the rows at or above the highest value of the night before last. A transaction that commits late can put
    a row anywhere below that, so the keys of all other rows are listed, and any that is new is asked for.
    """
    column, kind = f"c{changed}", table.types[changed]
    highest = next((value for (value,) in db.rows("highest", changed=column, source=table.source)), None)
    earlier = memory.notes if memory and memory.has_hashes else {}
    is_known = earlier.get("changed") == [table.names[changed], kind] and earlier["floor"] is not None
    notes = {"changed": [table.names[changed], kind], "highest": highest}
    notes["floor"] = earlier["highest"] if is_known else highest
    if not (memory and is_known):
        return "true", notes
    db.rows("set", "skerry.floor", earlier["floor"])
    floor = f"current_setting('skerry.floor')::{'bpchar' if kind == 'character' else kind}"
    fetched.folder.mkdir(parents=True, exist_ok=True)
    with (
        db.streamed("rows", columns=f"{key} AS key", source=table.source, condition=f"{column} < {floor}") as parts,
        scratch_writer(fetched.part("unread"), parts.schema) as out,
    ):
        for part in parts:
            out.write(part)
    condition = f"{column} >= {floor} OR {column} IS NULL"
    if not (late := memory.unseen_keys(fetched, MOST_LATE)):
        return condition, notes
    if len(late) == MOST_LATE:
        return "true", notes
    return f"{condition} OR {key} IN (SELECT unnest('{{{','.join(map(str, late))}}}'::bigint[]))", notes


def _described(db: Session, source: Source) -> _Table:
    if source.query:
        # On lines of their own, so that a comment at its end hides nothing.
        rows, primary_key = "(\n" + re.sub(r";[;\s]*(--.*\s*)*$", "", source.query) + "\n)", []
    else:
        rows = _relation(db, source)
        primary_key = [name for (name,) in db.rows("primary_key", rows)]
    with db.streamed("no_rows", source=f"{rows} AS source") as parts:
        names = parts.read_all().schema.names
    for name in (name for name in names if names.count(name) > 1):
        raise Refusal(f"The query gives several columns called {name!r}. Give each its own name with AS.")
    if not names:
        raise Refusal(f"{source} has no columns. Name another.")
    aliases = [f"c{j}" for j in range(len(names))]
    rows = f"{rows} AS source({', '.join(aliases)})"
    types = ", ".join(f"pg_typeof(coalesce({alias}, NULL))::text" for alias in aliases)  # a domain's base type
    return _Table(rows, names, db.rows("types", types=types, source=rows)[0][0], primary_key)


def _relation(db: Session, source: Source) -> str:
    """The table's name is looked up, and is never SQL."""
    known = {}
    for schema, name, is_visible in db.rows("tables"):
        known[f"{schema}.{name}"] = f"{quoted(schema)}.{quoted(name)}"
        if is_visible:
            known[name] = known[f"{schema}.{name}"]
    given = source.table or ""
    for spelling in (given, given.lower(), given.replace('"', "")):
        if spelling in known:
            return known[spelling]
    hint = did_you_mean(given, known) if known else "It has none at all: check the database's name."
    if not given:
        raise Refusal(f"Say what to read from {source.url}, with --table NAME or --query SQL. {hint}")
    raise Refusal(f"{source.url} has no table {given!r}. {hint}")


def _positions(table: _Table, names: tuple[str, ...]) -> list[int]:
    wanted = set(map(fold, names))
    return [j for j, name in enumerate(table.names) if fold(name) in wanted]


def _changed(table: _Table, source: Source) -> int:
    assert source.changed
    if found := _positions(table, (source.changed,)):
        return found[0]
    hint = did_you_mean(source.changed, table.names)
    raise Refusal(f"{source} has no column {source.changed!r} for --changed. {hint}")


def _cast(position: int, kind: str, *, is_label: bool) -> str:
    cast = "trim_scale({})::text" if kind == "numeric" and is_label else CASTS.get(kind, "{}::text")
    return cast.format(f"c{position}")


def _write(parts: pa.RecordBatchReader, names: list[str], fetched: Fetched) -> None:
    """Each part starts with its keys."""
    columns = pa.schema(zip(names, parts.schema.types[1:], strict=True))
    keys = pa.schema({"key": pa.int64()})
    name = usable_name(Path((fetched.source.table or "query").replace("/", "_").lstrip(".") or "table"))
    with scratch_writer(fetched.place(0, name), columns) as rows, scratch_writer(fetched.part("keys"), keys) as out:
        for part in parts:
            out.write(pa.table(part.columns[:1], schema=keys))
            rows.write(pa.table(part.columns[1:], schema=columns))
