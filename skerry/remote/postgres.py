"""One transaction on a PostgreSQL server, whose failures are told in words and with no secret."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from skerry import sql
from skerry.addresses import secrets_of
from skerry.errors import Refusal, Unreachable

DEFAULT_SCHEMA = "skerry"
DEFAULTS = {
    "connect_timeout": 15,  # seconds. Without it, a host that drops packets holds a night up for minutes.
    "keepalives_idle": 60,  # and one that goes away in mid-answer, for hours
    "fallback_application_name": "skerry",
}
BATCH_BYTES = 4 * 2**20  # of a result at a time
PASSING = ("08", "40", "53", "55", "57", "58")
"""The classes of SQLSTATE for a lost connection, a conflict, lack of room, a lock, a shutdown and a failing disk."""
LASTING = (
    "ERROR:",
    "authentication failed",
    "no password supplied",
    "does not exist",
    "pg_hba.conf",
    "invalid ",
    " URI",
)
"""Words of the failures that would only happen again, for those that come with no SQLSTATE."""


@dataclass(frozen=True)
class Session:
    """Queries go by their names in postgres.sql. Only Skerry's own words and quoted names are put into their text."""

    connection: Any

    def run(self, query: str, /, *values: object, **parts: object) -> None:
        with self.connection.cursor() as cursor:
            cursor.execute(_text(query, parts), values or None)

    def rows(self, query: str, /, *values: object, **parts: object) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            return list(cursor.execute(_text(query, parts), values or None).fetchall())

    @contextmanager
    def streamed(self, query: str, /, **parts: object) -> Iterator[pa.RecordBatchReader]:
        """It takes no values, as the driver would then hold all rows at once. They go by `set_config`."""
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
            yield cursor.execute(_text(query, parts)).fetch_record_batch()

    def copy(self, schema: str, table: str, columns: pa.Schema, parts: Iterable[pa.RecordBatch], mode: str) -> None:
        with self.connection.cursor() as cursor:
            cursor.adbc_ingest(table, pa.RecordBatchReader.from_batches(columns, parts), mode, db_schema_name=schema)


@contextmanager
def session(url: str) -> Iterator[Session]:
    """It commits if the block ends well."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise Refusal("PostgreSQL needs its driver. In Skerry's folder, run: pip install '.[postgres]'") from None
    try:
        connection = dbapi.connect(_for_libpq(url))
        try:
            yield Session(connection)
            connection.commit()
        finally:
            with suppress(dbapi.Error):
                connection.close()
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        if not isinstance(error, dbapi.Error) and "[libpq]" not in str(error):  # Arrow raises those of a stream
            raise
        raise _in_words(url, error) from None


def schema_of(url: str) -> str:
    """The option `schema`, which is Skerry's own."""
    return unquote(_options(url).get("schema", "")) or DEFAULT_SCHEMA


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _text(query: str, parts: dict[str, object]) -> str:
    return sql.queries("postgres")[query].format(**parts).strip().removesuffix(";")


def _options(url: str) -> dict[str, str]:
    return dict(option.partition("=")[::2] for option in url.partition("?")[2].split("&") if option)


def _for_libpq(url: str) -> str:
    options = DEFAULTS | {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", DEFAULTS["connect_timeout"])}
    written = [f"{name}={value}" for name, value in (options | _options(url)).items() if name != "schema"]
    return f"{url.partition('?')[0]}?{'&'.join(filter(None, [*written, secrets_of(url)]))}"


def _in_words(url: str, error: Exception) -> Exception:
    first = str(error).splitlines()[0]
    cause = first.rpartition("ERROR:")[2].rpartition("FATAL:")[2].rpartition("Failed to connect:")[2].strip(" .")
    if "password" in cause and not getattr(error, "sqlstate", None):
        return Refusal(f"{url}: {cause}. Put the password in PGPASSWORD or ~/.pgpass.")
    state = getattr(error, "sqlstate", None)
    is_lasting = any(words in first for words in LASTING) and "canceling statement" not in cause
    if state.startswith(PASSING) if state else not is_lasting:
        return Unreachable(f"{url}: {cause}")
    return Refusal(f"{url}: {cause}. Check the address, the names, and what this user may do there.")
