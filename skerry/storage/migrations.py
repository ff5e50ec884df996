"""Brings a store up to the present format, from nothing or from an earlier one."""

import glob
import hashlib
import json
import shutil
from datetime import UTC, datetime

import pyarrow.parquet as pq

from skerry import sql
from skerry.errors import Refusal
from skerry.storage import tables
from skerry.storage.damage import is_damage
from skerry.storage.database import Database
from skerry.storage.layout import FORMAT, Layout
from skerry.storage.ledger import STREAMED_ROWS, WHOLE_TABLES, Ledger, Step
from skerry.storage.schema import Schema

REWRITES = {
    "format_2_plain_intervals": "intervals",
    "format_2_plain_predictions": "predictions",
    "format_2_plain_outcomes": "outcomes",
    "format_2_stamped_backtest": "backtest",
    "format_2_stamped_quarantine": "quarantine",
    "format_2_stamped_horizons": "horizons",
}
"""Migrations of published files: each names a table whose files are written again, as they would be today."""
NEW_TABLES = {
    f"format_2_{table}": table
    for table in ("verdicts", "quantiles", "chances", "frequencies", "horizons", "total_outcomes")
}
SQL_TYPES = {"number": "DOUBLE", "text": "VARCHAR", "boolean": "BOOLEAN", "time": "TIMESTAMPTZ"}


def create(layout: Layout, schema: Schema) -> None:
    """Step 0. The store is built aside and renamed into place, and recovery then publishes its files."""
    with sql.connect() as db:
        sql.run(db, "format_1.files_by_name", root=glob.escape(str(layout.root)))
        (has_rows,) = sql.one(db, "format_1.any_after_step_0")
    if has_rows:
        raise Refusal(f"{layout.store_file} is missing, but the workspace has tables. Restore it from a copy.")
    shutil.rmtree(layout.tables, ignore_errors=True)
    aside = layout.scratch / layout.store_file.name
    with Ledger(Database(layout, aside)).committing(0, "create", datetime.now(UTC)) as step:
        _migrate(step)
        columns = schema.feature_columns.items()
        features = ", ".join(f"NULL::{SQL_TYPES[column.kind]} AS {alias}" for alias, column in columns)
        step.db.execute(f"CREATE OR REPLACE TABLE records AS SELECT *, {features} FROM records")
        _define(step)
        for name in tables.SCHEMAS:
            step.append(name, [])
        step.append("records", [], schema.records_table())
    aside.replace(layout.store_file)


def upgrade(ledger: Ledger) -> None:
    """Do what is due as one step, so that it happens whole or not at all."""
    is_older = ledger.layout.description()["format"] < FORMAT
    with ledger.database.connection() as db:
        is_due = is_older or _applied(db) != _wanted()
    if is_due:
        with ledger.step("upgrade", datetime.now(UTC)) as step:
            _migrate(step)
            _define(step)


def _wanted() -> set[str]:
    """The migrations' names, and one for the views as they now read, so that a change to them is applied too."""
    views = hashlib.sha256((sql.text("definitions") + sql.text("views")).encode())
    return {*sql.queries("migrations"), *REWRITES, *NEW_TABLES, f"views {views.hexdigest()}"}


def _applied(db: sql.Connection) -> set[str]:
    (present,) = sql.one(db, "store.tables")
    if not present:
        return set()
    if "migrations" not in present:
        return {"format_1"}
    return set(sql.one(db, "store.migrations")[0])


def _migrate(step: Step) -> None:
    applied = _applied(step.db)
    sql.run(step.db, "format_1.files_by_name", root=glob.escape(str(step.layout.root)))
    for name in sql.queries("migrations"):
        if name not in applied:
            sql.run(step.db, f"migrations.{name}")
    if applied:
        for name in REWRITES.keys() - applied:
            _rewrite(step, REWRITES[name])
        for name in NEW_TABLES.keys() - applied:
            step.append(NEW_TABLES[name], [])
    sql.run(step.db, "store.set_migrations", names=sorted(_wanted()))


def _rewrite(step: Step, table: str) -> None:
    """A new column is empty in the old rows. A file that cannot be read stays as it is, and stops no upgrade."""
    schema = tables.SCHEMAS[table]
    for path, seq in sql.select(step.db, "store.files_of_table", table=table).fetchall():
        published = step.layout.tables / path
        try:
            with pq.ParquetFile(published) as old:
                parts = (tables.completed(part, schema, seq) for part in old.iter_batches(STREAMED_ROWS))
                tables.write(step.staging(published), schema, parts)
        except Exception as error:
            if not is_damage(error):
                raise
            step.staging(published).unlink(missing_ok=True)


def _define(step: Step) -> None:
    """Renew all that follows from the tables: views, the small published tables, and the format's number."""
    for name in sql.queries("definitions"):
        sql.run(step.db, f"definitions.{name}")
    for name in WHOLE_TABLES:
        step.republish(name)
    layout = step.layout
    step.staging(layout.views_file).write_text(sql.text("views"), "utf-8")
    marker = layout.description() | {"format": FORMAT}
    step.staging(layout.marker).write_text(json.dumps(marker, indent=1), "utf-8")
