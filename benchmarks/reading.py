"""Time Skerry's reader against DuckDB's plain read_csv, on one clean generated file.

python benchmarks/reading.py [--rows 1000000] [--columns 12] [--format csv]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa

from skerry.sources.readers import ReadOptions, open_table

DUCKDB_READERS = {"csv": "read_csv", "parquet": "read_parquet", "json": "read_json"}


def write(connection: duckdb.DuckDBPyConnection, path: Path, rows: int, columns: int) -> None:
    """An id, a timestamp, a category, a count, and then decimals."""
    decimals = "".join(f", round(200 * random() - 100, 4) AS x{i}" for i in range(columns - 4))
    connection.execute("SELECT setseed(0)")
    connection.execute(
        "COPY (SELECT range AS id, TIMESTAMP '2024-01-01' + INTERVAL (range) MINUTE AS time, "
        f"['north', 'south', 'east'][1 + range % 3] AS region, (500 * random())::INT AS sold{decimals} "
        "FROM range($rows)) TO $path",
        {"rows": rows, "path": str(path)},
    )


def read(path: Path) -> int:
    with open_table(path, ReadOptions()) as source:
        columns = {column.name: column for column in source.infer(source.names)}
        return sum(len(chunk.table) for chunk in source.chunks(columns))


def seconds(count_rows: Callable[[], int], rows: int) -> float:
    start = time.perf_counter()
    if count_rows() != rows:
        raise SystemExit("Rows were lost.")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=12)
    parser.add_argument("--format", choices=DUCKDB_READERS, default="csv")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"table.{args.format}"
        write(connection, path, args.rows, args.columns)
        ours = [seconds(lambda: read(path), args.rows) for _ in range(args.repeats)]
        peak = pa.default_memory_pool().max_memory()
        query = f"FROM {DUCKDB_READERS[args.format]}(?)"
        plain = [
            seconds(lambda: len(connection.sql(query, params=[str(path)]).to_arrow_table()), args.rows)
            for _ in range(args.repeats)
        ]
        size = path.stat().st_size
    print(f"{args.rows:,} rows, {args.columns} columns, {size / 1e6:.0f} MB, {os.cpu_count()} cores")
    print(f"Skerry  {min(ours):.2f} s, at most {peak / 1e6:.0f} MB in Arrow buffers")
    print(f"DuckDB  {min(plain):.2f} s")
    print(f"ratio   {min(ours) / min(plain):.2f}")


if __name__ == "__main__":
    main()
