"""The published tables' columns, and how they are written."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

_TYPES = {
    "text": pa.string(),
    "name": pa.dictionary(pa.int32(), pa.string()),
    "texts": pa.list_(pa.string()),
    "int": pa.int32(),
    "count": pa.int64(),
    "double": pa.float64(),
    "flag": pa.bool_(),
    "time": pa.timestamp("us", "UTC"),
}
_KEY = "record_id:text target:name level:double"
_BATCH = "model_version:int batch_id:int scored_at:time"
_PICP = "picp:double picp_low:double picp_high:double mpiw:double"
_OUTCOME = (
    f"{_KEY} actual:double covered:flag width:double missed_by:double median:double {_BATCH} judged_at:time seq:int"
)
_COLUMNS = {
    "intervals": f"{_KEY} piece:int lower:double upper:double probability:double {_BATCH}",
    "predictions": f"{_KEY} median:double hull_lower:double hull_upper:double width:double pieces:int "
    f"novelty:double unusual:flag pooled:flag {_BATCH} unusual_column:name",
    "quantiles": f"record_id:text target:name quantile:double value:double {_BATCH}",
    "chances": f"record_id:text target:name above:double probability:double {_BATCH}",
    "superseded": "record_id:text batch_id:int by_batch:int",
    "outcomes": _OUTCOME,
    "total_outcomes": _OUTCOME,
    "horizons": "origin:time target:text name:text statistic:text step:int time:time seq:int",
    "coverage": "evaluated_at:time model_version:int source:text level:double scope:text target:text stratum:text "
    f"n:count {_PICP} seq:int",
    "frequencies": "evaluated_at:time model_version:int source:text target:text question:text asked:double band:int "
    "n:count expected:double observed:double observed_low:double observed_high:double seq:int",
    "drift": "checked_at:time model_version:int signal:text statistic:double threshold:double alarm:flag "
    "action:text seq:int",
    "verdicts": "decided_at:time run:text verdict:text reasons:texts advice:texts model_version:int level:double "
    "newest_n:count newest_picp:double n:count picp:double picp_low:double picp_high:double seq:int",
    "backtest": "policy:text day:time n:count covered:count width:double set_score:double seq:int",
    "quarantine": "file:text line:count column_name:text value:text reason:text ingested_at:time "
    "record_id:text entity:text time:time seq:int",
    "validations": "file:text expectation:text column_name:text severity:text success:flag unexpected:count "
    "ingested_at:time seq:int",
}
SCHEMAS = {
    name: pa.schema((column.split(":")[0], _TYPES[column.split(":")[1]]) for column in columns.split())
    for name, columns in _COLUMNS.items()
}
OF_BATCHES = ("intervals", "predictions", "quantiles", "chances")  # the tables of answers
FEWEST_ROWS = 50_000  # in a row group, below which its overhead shows
UNMERGED = 30
"""So many of a table's newest files are each of one step, which a report counts on."""
REJECTS = pa.schema({"line": pa.int64(), "column_name": pa.string(), "value": pa.string(), "reason": pa.string()})
"""The rows of one file that are to be quarantined."""
_VARIED = {
    "value",
    "lower",
    "upper",
    "probability",
    "median",
    "hull_lower",
    "hull_upper",
    "width",
    "actual",
    "missed_by",
}


def file_name(seq: int, part: int = 0) -> str:
    """It only has to be new. The manifest says what a file holds."""
    return f"{seq:07d}-{part:04d}.parquet"


def merged_name(first: str, seq: int) -> str:
    """A new name that sorts where the first of its parts did."""
    return f"{first[: len(Path(file_name(0)).stem)]}-{seq:07d}.parquet"


def step_column(name: str) -> str:
    """The column of a growing table that says which step wrote each row."""
    if name == "superseded":
        return "by_batch"
    return "batch_id" if name in OF_BATCHES else "seq"


def stamped(table: pa.Table, **values: object) -> pa.Table:
    """The table with one more column for each constant."""
    for name, value in values.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def completed(part: pa.Table | pa.RecordBatch, schema: pa.Schema, seq: int) -> pa.Table | pa.RecordBatch:
    """With the step that wrote it, and an empty column for each other that it lacks."""
    for column in schema:
        if column.name not in part.schema.names:
            value = pa.scalar(seq if column.name == "seq" else None, column.type)
            part = part.append_column(column, pa.repeat(value, len(part)))
    return part


def writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Dictionaries only where values repeat, which is quicker. Spark and fastparquet read no BYTE_STREAM_SPLIT."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return pq.ParquetWriter(
        path,
        schema,
        use_dictionary=[name for name in schema.names if name not in {*_VARIED, "record_id", "line"}],
        write_statistics=[name for name in schema.names if name not in _VARIED],
        data_page_version="1.0",  # fastparquet misreads lists in the later one
        store_schema=False,  # so that every engine reads a dictionary column as plain text
    )


def write(path: Path, schema: pa.Schema, parts: Iterable[pa.Table | pa.RecordBatch]) -> int:
    """Small parts are joined, as a reader pays for each row group."""
    rows, written, held = 0, 0, []
    with writer(path, schema) as out:
        for part in parts:
            held.append(pa.table(part.select(schema.names)).cast(schema))
            rows += len(part)
            if rows - written >= FEWEST_ROWS:
                out.write(pa.concat_tables(held).combine_chunks())
                written, held = rows, []
        if held:
            out.write(pa.concat_tables(held).combine_chunks())
    return rows
