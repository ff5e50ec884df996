"""DuckDB files."""

from contextlib import ExitStack
from pathlib import Path

import duckdb
import pyarrow as pa

from skerry.sources.readers.contract import ReadOptions
from skerry.sources.readers.grid import Grid, block_rows, choose_table, numbered


def open_duckdb(path: Path, options: ReadOptions, stack: ExitStack) -> Grid:
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "enable_external_access": False,
    }
    connection = stack.enter_context(duckdb.connect(path.resolve(), read_only=True, config=config))
    listed = connection.execute("SELECT table_schema, table_name FROM information_schema.tables").fetchall()
    tables = {
        name if schema == "main" else f"{schema}.{name}": ".".join(
            '"' + part.replace('"', '""') + '"' for part in (schema, name)
        )
        for schema, name in sorted(listed)
    }

    def read(name: str, rows: int) -> pa.RecordBatchReader:
        return connection.cursor().sql("FROM query_table(?)", params=[tables[name]]).to_arrow_reader(rows)

    likely = list(tables)
    if options.table is None and len(tables) > 1:
        likely = [name for name in tables if next(iter(read(name, 1)), None)]
    name = choose_table(list(tables), likely, options.table, "table")
    header = [column.strip() for column in read(name, 1).schema.names]
    return Grid(header, lambda: numbered(batch.columns for batch in read(name, block_rows(len(header)))))
