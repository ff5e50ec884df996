"""Delivers the published tables to a PostgreSQL schema. All of a delivery is one transaction, with its mark."""

from collections.abc import Iterable
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from skerry.errors import Refusal
from skerry.remote.postgres import Session, quoted, schema_of, session
from skerry.storage.ledger import WHOLE_TABLES
from skerry.storage.outgoing import GROWING, NOTHING, Mark, Outgoing
from skerry.storage.tables import OF_BATCHES, step_column

MARK = "delivered"
LATEST = dict.fromkeys(OF_BATCHES, "answers") | {
    "outcomes": "outcomes",
    "total_outcomes": "outcomes",
    "records": "records",
    "horizons": "horizons",
}
"""The tables whose names go to views of their latest rows, each with its query. The rows are in all_NAME."""
OF_FORECASTS = {
    "forecasts": {"columns": "horizons.time, step, name AS target", "condition": "IS NULL"},
    "totals": {"columns": "name AS target, statistic", "condition": "IS NOT NULL"},
}
NAMES = {*GROWING, *WHOLE_TABLES, *(f"all_{name}" for name in LATEST), "likeliest", *OF_FORECASTS}
LONGEST_NAME = 63  # bytes, past which PostgreSQL cuts a name short
REMEDY = "Name another by ending the address in ?schema=NAME, or drop that one to have all delivered anew."


def check(url: str, outgoing: Outgoing) -> None:
    with session(url) as db:
        _looked_at(db, url, outgoing)


def deliver(url: str, outgoing: Outgoing) -> None:
    schema, now = schema_of(url), outgoing.mark()
    with session(url) as db:
        present, delivered = _looked_at(db, url, outgoing)
        if not db.rows("has_schema", schema)[0][0]:  # asked first, as a user who was given it may not create one
            db.run("create_schema", schema=quoted(schema))
        for name in GROWING:
            table = f"all_{name}" if name in LATEST else name
            after = delivered if table in present else NOTHING
            if again := outgoing.rewritten(name, after) if table in present else []:
                db.run("delete_steps", again, table=table, column=step_column(name))
            if again or outgoing.has_rows(name, after) or table not in present:
                _copy(db, schema, table, outgoing.columns(name), outgoing.rows(name, after, now.step, again), present)
            if table not in present and "record_id" in outgoing.columns(name).names:
                db.run("index", table=table)
                db.run("analyze", table=table)
        whole = {name: outgoing.whole(name) for name in WHOLE_TABLES} | {MARK: pa.Table.from_pylist([asdict(now)])}
        for table, rows in whole.items():
            if table in present:
                db.run("delete_all", table=table)  # TRUNCATE would stop readers, and show older ones no rows
            _copy(db, schema, table, rows.schema, rows.to_batches(), present)
        _make_views(db, outgoing, present)


def _looked_at(db: Session, url: str, outgoing: Outgoing) -> tuple[set[str], int]:
    """The names in the schema, and the step up to which it has the rows. It must be this workspace's to write to."""
    schema = schema_of(url)
    if len(schema.encode()) > LONGEST_NAME:
        raise Refusal(f"A schema's name has at most {LONGEST_NAME} bytes. Shorten {schema!r}.")
    db.rows("own_schema", schema)
    present, where = {name for (name,) in db.rows("relations", schema)}, f"The schema {schema} of {url}"
    marks = [Mark(*row) for row in db.rows("mark")] if MARK in present else []
    for mark in marks:
        outgoing.check(mark, where, REMEDY)
        return present, mark.step
    for name in sorted(present & {*NAMES, MARK}):
        raise Refusal(f"{where} has a table {name} that this workspace did not put there. {REMEDY}")
    return present, NOTHING


def _copy(
    db: Session, schema: str, table: str, columns: pa.Schema, parts: Iterable[pa.RecordBatch], present: set[str]
) -> None:
    db.copy(schema, table, columns, map(_without_nul, parts), "append" if table in present else "create")


def _without_nul(part: pa.RecordBatch) -> pa.RecordBatch:
    """PostgreSQL's text cannot hold that character, and one in a quarantined cell would stop every delivery."""
    for j, cells in enumerate(part.columns):
        if cells.type == pa.string() and b"\0" in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
            part = part.set_column(j, part.schema.field(j), pc.replace_substring(cells, "\0", "\ufffd"))
    return part


def _make_views(db: Session, outgoing: Outgoing, present: set[str]) -> None:
    """Only those that are missing, as replacing one waits for its readers."""
    for view, query in LATEST.items():
        if view not in present:
            columns = ", ".join(quoted(name) for name in outgoing.columns(view).names if name != "seq")
            db.run(f"view_{query}", view=view, columns=columns)
    if "likeliest" not in present:
        db.run("view_likeliest")
    for view, parts in OF_FORECASTS.items():
        if view not in present:
            db.run("view_forecast_pieces", view=view, **parts)
