"""Scores one shard of a batch. Running it again does no harm."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skerry.conformal.sets import Sets
from skerry.density.compute import Compute, stop_if_abandoned
from skerry.monitoring.widths import Widths
from skerry.storage import tables
from skerry.storage.batches import Shard
from skerry.tasks.progress import advance
from skerry.tasks.resources import compute_for
from skerry.tasks.select import Batch


@dataclass(frozen=True)
class Answered:
    shard: Shard
    unusual: int
    causes: Counter[str]  # of those, by column
    widths: Widths  # at the monitored level


def score(batch: Batch, shard: Shard) -> Answered:
    compute = compute_for(batch.settings, mapped=True)
    unusual = 0
    causes: Counter[str] = Counter()
    widths = Widths.of(np.zeros((0, len(batch.schema.targets))))
    with shard.answering() as writers:
        for rows in shard.chunks():
            stop_if_abandoned()
            by_level = batch.model.sets(
                batch.schema.feature_frame(rows),
                batch.settings.level,
                compute,
                segments=batch.schema.segments(rows),
                tracking=batch.tracking,
                medians=True,
            )
            _write(writers, batch, by_level, rows["record_id"], compute)
            unusual += int(by_level[0].unusual.sum())
            causes += by_level[0].causes()
            widths += Widths.of(by_level[0].width())
            advance(len(rows))
    return Answered(shard, unusual, causes, widths)


def _write(
    writers: Mapping[str, pq.ParquetWriter],
    batch: Batch,
    by_level: Sequence[Sets],
    ids: pa.ChunkedArray,
    compute: Compute,
) -> None:
    """The two tables side by side, as Arrow releases the interpreter's lock."""
    stamp = {"model_version": batch.model_version, "batch_id": batch.batch_id, "scored_at": batch.scored_at}
    shapes = {"intervals": _intervals, "predictions": _predictions}

    def write(name: str) -> None:
        out = writers[name]
        for sets in by_level:
            table = tables.stamped(shapes[name](sets, ids), level=sets.level, **stamp)
            out.write(table.select(out.schema.names).cast(out.schema))

    compute.map(write, list(writers))


def _intervals(sets: Sets, ids: pa.ChunkedArray) -> pa.Table:
    pieces = sets.to_arrow()
    return pieces.append_column("record_id", ids.take(pieces["row"]))


def _predictions(sets: Sets, ids: pa.ChunkedArray) -> pa.Table:
    row, target = np.divmod(np.arange(sets.pieces.size, dtype=np.int32), np.int32(len(sets.targets)))
    lower, upper = sets.hull()
    of_sets = {
        "median": sets.medians,
        "hull_lower": lower,
        "hull_upper": upper,
        "width": sets.width(),
        "pieces": sets.pieces,
    }
    of_rows = {"novelty": sets.novelty, "unusual": sets.unusual, "pooled": sets.pooled}
    cause = pa.array(np.asarray(sets.cause)[row], mask=~sets.unusual[row])
    return pa.table(
        {"unusual_column": pa.DictionaryArray.from_arrays(cause, pa.array(sets.columns, pa.string()))}
        | {"record_id": ids.take(row), "target": pa.DictionaryArray.from_arrays(target, sets.targets)}
        | {name: np.asarray(values).ravel() for name, values in of_sets.items()}
        | {name: values[row] for name, values in of_rows.items()}
    )
