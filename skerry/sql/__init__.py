"""Skerry's SQL. Each file holds named queries, and every value reaches them as a parameter."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation
Row = dict[str, Any]


def text(file: str) -> str:
    return (files(__name__) / f"{file}.sql").read_text("utf-8")


@cache
def queries(file: str) -> dict[str, str]:
    """A file's queries by the names in their `-- name:` lines, in order."""
    parts = re.split(r"^-- name: (\w+)\n", text(file), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def connect(path: str = ":memory:", **config: str) -> Connection:
    db = duckdb.connect(path, config={"autoinstall_known_extensions": False, **config})
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def _statements(db: Connection, name: str, values: dict[str, object]) -> list[tuple[Any, dict[str, object]]]:
    file, query = name.split(".")
    found = db.extract_statements(queries(file)[query])
    return [(statement, {key: values[key] for key in statement.named_parameters}) for statement in found]


def run(db: Connection, name: str, /, **values: object) -> None:
    """Run the statements of the query 'file.name', each with the values that it asks for."""
    for statement, own in _statements(db, name, values):
        db.execute(statement, own)


def select(db: Connection, name: str, /, **values: object) -> Relation:
    """The same for a query that ends in a SELECT, whose rows are streamed when they are fetched."""
    *before, (last, its_own) = _statements(db, name, values)
    for statement, own in before:
        db.execute(statement, own)
    return db.sql(last, params=its_own)


def one(db: Connection, name: str, /, **values: object) -> tuple[Any, ...]:
    """The only row of a query that always has one."""
    (row,) = select(db, name, **values).fetchall()
    return row


def rows(db: Connection, name: str, /, **values: object) -> list[Row]:
    found = select(db, name, **values)
    return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]


@contextmanager
def kept_as(db: Connection, table: str, name: str, /, **values: object) -> Iterator[None]:
    """Keep a query's rows as a temporary table, for the queries inside this block."""
    ((statement, own),) = _statements(db, name, values)
    db.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS {statement.query}", own)
    yield
    db.execute(f"DROP TABLE {table}")  # after an error, the connection is closed instead
