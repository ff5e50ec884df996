"""Parquet: one file, or a folder's files in name order with each `key=value` folder as a column."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skerry.errors import Refusal
from skerry.sources.readers.durations import from_intervals
from skerry.sources.readers.grid import Grid, add_names, block_rows, numbered

LOGS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
    "_spark_metadata": "Spark streaming",
}
# These lie beside parts, and hold no rows.
NOTES = (".md", ".txt", ".json", ".yaml", ".yml", ".log", ".crc", ".html", "$folder$")


def open_parquet(path: Path) -> Grid:
    files = _parts(path) if path.is_dir() else {path: {}}
    known: dict[str, None] = {}
    for file, keys in files.items():
        names = pq.read_schema(file).names
        add_names(known, dict.fromkeys([*names, *keys]))
    header = list(known) if path.is_dir() else names  # with any name that a file has twice

    def batches() -> Iterator[list[pa.Array]]:
        for file, keys in files.items():
            # Spark's INT96 times reach the year 9999, which nanoseconds do not.
            with pq.ParquetFile(
                file, pre_buffer=False, buffer_size=65_536, coerce_int96_timestamp_unit="us"
            ) as parquet:
                # Arrow gives these as plain bytes.
                intervals = {column.path for column in parquet.schema if column.converted_type == "INTERVAL"}
                for batch in parquet.iter_batches(block_rows(len(header)), use_threads=False):
                    stored = dict(zip(batch.schema.names, batch.columns, strict=True))
                    stored |= {name: from_intervals(stored[name]) for name in intervals & stored.keys()}
                    yield [stored[n] if n in stored else pa.repeat(keys.get(n) or "", len(batch)) for n in header]

    return Grid(
        ["" if name.startswith("__index_level_") else name.strip() for name in header], lambda: numbered(batches())
    )


def logged_table(kind: str) -> str:
    return (
        f"it holds a {kind} table, whose files include rows that its log has deleted. Read the table with its "
        "own engine, and save the result as plain Parquet."
    )


def _parts(folder: Path) -> dict[Path, dict[str, str]]:
    for pattern, kind in LOGS.items():
        if next(folder.rglob(pattern), None):
            raise Refusal(logged_table(kind))
    nothing = pa.schema([])  # each file keeps its own columns and types
    names = re.findall(
        r"/([^/=]+)=(?=[^/]*/)",
        "\n".join(name.removeprefix(folder.as_posix()) for name in ds.dataset(folder, nothing).files),
    )
    as_text = ds.partitioning(pa.schema(dict.fromkeys(names, pa.string())), flavor="hive")  # 007 is no number
    parts = {
        Path(part.path): ds.get_partition_keys(part.partition_expression)
        for part in ds.dataset(folder, nothing, partitioning=as_text).get_fragments()
        if not part.path.lower().endswith(NOTES)
    }
    for part in parts:
        with part.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise Refusal(f"its file {part.name} is not Parquet. Take that out, or name the files to read.")
    if not parts:
        raise Refusal("it is a folder with no .parquet file in it. Name the files to read instead.")
    return dict(sorted(parts.items()))
