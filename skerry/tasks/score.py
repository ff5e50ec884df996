"""Scores records in shards, and publishes them as one batch."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, count, islice
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skerry import sql
from skerry.model import Floats
from skerry.model.predictor import Forecast, Model
from skerry.model.sets import PredictionSets
from skerry.model.tracking import Tracker
from skerry.saving import load_folder
from skerry.settings import Settings
from skerry.storage import registry, tables
from skerry.storage.schema import Schema
from skerry.storage.workspace import Workspace, set_state, state
from skerry.tasks.train import compute_for

CHUNK_CELLS = 2_500_000
CHUNKS_A_SHARD = 8
OUTPUTS = ("intervals", "predictions")


@dataclass(frozen=True)
class Batch:
    """All that a worker needs to score a shard, without the store."""

    batch_id: int
    scored_at: datetime
    model_version: int
    model_folder: Path
    schema: Schema
    settings: Settings
    tracker: Tracker
    records: int
    shards: tuple[Path, ...]


@dataclass(frozen=True)
class Scored:
    batch_id: int | None  # None if there was nothing to score
    model_version: int
    records: int
    unusual: int


def load_tracker(workspace: Workspace, db: sql.Connection) -> Tracker:
    saved = state(db, "tracker", []) if workspace.settings.tracking else []
    return Tracker({(level, segment): offset for level, segment, offset in saved})


def plan_batch(workspace: Workspace, now: datetime, files: Sequence[int] = (), again_from: int | None = None) -> Batch:
    """Write out the records that are due: new ones with no label, and those of the given files.

    Unlabelled records from step `again_from` on are due as well if an earlier model answered them.
    """
    champion, settings, schema = registry.champion(workspace), workspace.settings, workspace.schema
    chunk = max(1000, CHUNK_CELLS // (len(schema.features) + 10 * len(schema.targets) * len(settings.level)))
    folder, shards, records = workspace.new_scratch(), [], 0
    with workspace.store() as db:
        (last,), since, tracker = (sql.one(db, "store.last_step"), state(db, "scored", 0), load_tracker(workspace, db))
        since = min(since, again_from - 1) if again_from else since
        levels, levels_from = state(db, "levels", [None, 0])
        fresh = max(state(db, "crowned"), levels_from if levels == list(settings.level) else last + 1)
        bounds = {"since": since, "earliest": min([since + 1, *files]), "fresh": fresh, "made": champion.seq}
        bounds["again"] = bool(again_from)
        due = sql.select(db, "score.pending", files=list(files), targets=len(schema.targets), **bounds)
        reader = due.to_arrow_reader(chunk)
        for number, first in zip(count(), reader):
            shards.append(folder / f"{number}.arrow")
            with pa.ipc.new_file(shards[-1], reader.schema) as out:
                for part in chain([first], islice(reader, CHUNKS_A_SHARD - 1)):
                    out.write_batch(part)
                    records += len(part)
    version = champion.model_version
    return Batch(
        last + 1, now, version, workspace.model_folder(version), schema, settings, tracker, records, tuple(shards)
    )


def score_shard(batch: Batch, shard: Path) -> int:
    """Write the shard's tables beside it, and count its unusual records. Running it twice does no harm."""
    model: Model = load_folder(batch.model_folder)["model"]
    compute, schema, unusual = compute_for(batch.settings), batch.schema, 0
    partial = {name: shard.with_suffix(f".{name}.{uuid4().hex}") for name in OUTPUTS}
    with ExitStack() as stack:
        reader = pa.ipc.open_file(stack.enter_context(pa.OSFile(str(shard))))
        writers = {name: stack.enter_context(tables.writer(partial[name], tables.SCHEMAS[name])) for name in OUTPUTS}
        for i in range(reader.num_record_batches):
            rows = pa.table(reader.get_batch(i))
            options = {"segments": schema.segments(rows), "tracker": batch.tracker}
            forecast = model.forecast(
                schema.feature_frame(rows), batch.settings.level, compute, medians=True, **options
            )
            compute.map(_write, [(writers[name], name, batch, forecast, rows["record_id"]) for name in OUTPUTS])
            unusual += int(forecast.sets[0].unusual.sum())
    for name, path in partial.items():
        path.replace(shard.with_suffix(f".{name}"))
    return unusual


def _write(job: tuple[pq.ParquetWriter, str, Batch, Forecast, pa.ChunkedArray]) -> None:
    out, name, batch, forecast, ids = job
    stamp = {"model_version": batch.model_version, "batch_id": batch.batch_id, "scored_at": batch.scored_at}
    for sets in forecast.sets:
        table = _intervals(sets, ids) if name == "intervals" else _predictions(sets, ids, forecast.medians)
        out.write(tables.stamped(table, level=sets.level, **stamp).select(out.schema.names).cast(out.schema))


def _intervals(sets: PredictionSets, ids: pa.ChunkedArray) -> pa.Table:
    pieces = sets.to_arrow()
    return pieces.append_column("record_id", ids.take(pieces["row"]))


def _predictions(sets: PredictionSets, ids: pa.ChunkedArray, medians: Floats) -> pa.Table:
    row, target = np.divmod(np.arange(sets.pieces.size, dtype=np.int32), np.int32(len(sets.targets)))
    lower, upper = sets.hull()
    cells = {"median": medians, "hull_lower": lower, "hull_upper": upper, "width": sets.width(), "pieces": sets.pieces}
    rows = {"novelty": sets.novelty, "unusual": sets.unusual, "pooled": sets.pooled}
    keys = {"record_id": ids.take(row), "target": pa.DictionaryArray.from_arrays(target, sets.targets)}
    return pa.table(keys | {name: a.ravel() for name, a in cells.items()} | {name: a[row] for name, a in rows.items()})


def publish_batch(workspace: Workspace, batch: Batch, unusual: int) -> Scored:
    if not batch.records:
        return Scored(None, batch.model_version, 0, 0)
    model: Model = load_folder(batch.model_folder)["model"]
    levels = list(batch.settings.level)
    tracked, untracked = (float(model.thresholds(levels, t)[0, -1].mean()) for t in (batch.tracker, None))
    with workspace.step("score", batch.scored_at) as step:
        assert step.seq == batch.batch_id, "the lock keeps other steps out between planning and publishing"
        for part, shard in enumerate(batch.shards):
            for name in OUTPUTS:
                final = workspace.tables / name / tables.file_name(step.seq, part)
                shard.with_suffix(f".{name}").replace(step.staging(final))
        step.db.register("scored", ds.dataset(batch.shards, format="arrow"))
        step.append("superseded", sql.select(step.db, "score.superseded", batch=step.seq).to_arrow_reader(250_000))
        row = {"batch": step.seq, "now": step.now, "version": batch.model_version, "records": batch.records}
        threshold = {"level": levels[0], "threshold": tracked, "untracked": untracked, "beta": math.exp(-tracked)}
        sql.run(step.db, "score.add_batch", unusual=unusual, **row, **threshold)
        set_state(step.db, "scored", step.seq)
        if state(step.db, "levels", [None])[0] != levels:
            set_state(step.db, "levels", [levels, step.seq])
        step.republish("batches")
    return Scored(batch.batch_id, batch.model_version, batch.records, unusual)
