"""Scores one shard of a batch. Running it again does no harm."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skerry.conformal.sets import Sets
from skerry.density.compute import Compute, stop_if_abandoned
from skerry.estimator.model import Answers
from skerry.monitoring.widths import Widths
from skerry.storage import tables
from skerry.storage.batches import Shard, answer_tables
from skerry.tasks.asking import Questions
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
    with shard.answering(answer_tables(batch.settings)) as writers:
        for rows in shard.chunks():
            stop_if_abandoned()
            table, segments = batch.schema.feature_frame(rows), batch.schema.segments(rows)
            for asked in (*batch.totals, batch.asked):
                answers = asked.questions.put(asked.model, table, segments, compute, asked.tracking)
                _write(writers, batch, asked.questions, answers, rows["record_id"], compute)
            by_level = answers.sets
            unusual += int(by_level[0].unusual.sum())
            causes += by_level[0].causes()
            widths += Widths.of(by_level[0].width())
            advance(len(rows))
    return Answered(shard, unusual, causes, widths)


def _write(
    writers: Mapping[str, pq.ParquetWriter],
    batch: Batch,
    questions: Questions,
    answers: Answers,
    ids: pa.ChunkedArray,
    compute: Compute,
) -> None:
    """The tables side by side, as Arrow releases the interpreter's lock."""
    stamp = {"model_version": batch.model_version, "batch_id": batch.batch_id, "scored_at": batch.scored_at}
    parts: dict[str, Callable[[], Iterable[pa.Table]]] = {
        "intervals": lambda: (tables.stamped(sets.to_arrow(), level=sets.level) for sets in answers.sets),
        "predictions": lambda: (tables.stamped(_predictions(sets), level=sets.level) for sets in answers.sets),
        "quantiles": lambda: [questions.quantiles(answers)],
        "chances": lambda: [questions.chances(answers)],
    }

    def write(name: str) -> None:
        out = writers[name]
        for part in parts[name]():
            table = tables.stamped(part.append_column("record_id", ids.take(part["row"])), **stamp)
            out.write(table.select(out.schema.names).cast(out.schema))

    compute.map(write, list(writers))


def _predictions(sets: Sets) -> pa.Table:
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
        | {"row": row, "target": pa.DictionaryArray.from_arrays(target, sets.targets)}
        | {name: np.asarray(values).ravel() for name, values in of_sets.items()}
        | {name: values[row] for name, values in of_rows.items()}
    )
