"""SQL over a workspace's published tables. It never waits for a run, and is quick to import."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager

from skerry import sql
from skerry.errors import Refusal
from skerry.storage import readers
from skerry.storage.layout import Layout

LATER_TABLES = {name: name for name in ("quantiles", "chances", "frequencies", "horizons", "total_outcomes")}
"""The views that a workspace of format 1 gains when it is upgraded, each with the table that it needs."""
LATER_TABLES |= dict.fromkeys(["forecast_pieces", "forecasts", "totals"], "horizons")


@contextmanager
def views(layout: Layout, query: str | None = None) -> Iterator[sql.Connection]:
    """A connection of its own with the views, or just those that a query names."""
    layout.description()
    if not (layout.tables / "batches" / "batches.parquet").exists():
        raise Refusal(f"{layout.root} has no tables yet. Let its first run finish, or start that run again.")
    root = glob.escape(str(layout.root))
    with readers.admitted(layout), sql.connect(temp_directory="") as db:
        db.execute("SET VARIABLE skerry_workspace = ?", [root])
        for name in _needed(query):
            if name == "manifest" and not (layout.tables / "manifest" / "manifest.parquet").exists():
                sql.run(db, "format_1.files_by_name", root=root)
                sql.run(db, "format_1.manifest")
            elif name == "verdicts" and not any(layout.tables.glob("verdicts/*.parquet")):
                sql.run(db, "format_1.verdicts")
            elif name not in LATER_TABLES or (layout.tables / LATER_TABLES[name]).exists():
                sql.run(db, f"views.{name}")
        yield db


def rows(layout: Layout, name: str, /, **values: object) -> list[sql.Row]:
    """A named query over the views."""
    file, query = name.split(".")
    with views(layout, sql.queries(file)[query]) as db:
        return sql.rows(db, name, **values)


def _needed(query: str | None) -> list[str]:
    """Each view lists its table's files when it is made, so a query gets only those that it could mean."""
    definitions = sql.queries("views")
    if query is None or re.search(r"(?i)\bshow\b|information_schema|duckdb_", query):
        return list(definitions)
    words = set(re.findall(r"\w+", query.lower()))
    for name in reversed(definitions):  # a definition names only earlier ones
        if name in words:
            without_comments = re.sub(r"--.*", "", definitions[name])
            words |= set(re.findall(r"\w+", without_comments))
    return [name for name in definitions if name in words]
