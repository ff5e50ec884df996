"""The store's records that wait for an answer, and the batches that answer them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skerry import sql
from skerry.settings import Settings
from skerry.storage import tables
from skerry.storage.ledger import STREAMED_ROWS, Ledger, Step
from skerry.storage.observations import Observations
from skerry.storage.registry import Version
from skerry.storage.schema import Schema
from skerry.storage.state import State

ANSWERS = ("intervals", "predictions")
CHUNK_CELLS = 2_500_000  # in memory at once: about 20 MB of doubles
CELLS_A_SET = 10  # what one set's rows in the two tables weigh, in cells
CELLS_A_QUESTION = 3  # likewise, a quantile or a chance
FEWEST_CHUNK_ROWS = 1000  # smaller row groups make Parquet slow
CHUNKS_A_SHARD = 8  # a few seconds' work, against the tenth of a second that a task costs on a cluster


@dataclass(frozen=True)
class Shard:
    """Some pending records in scratch, which any machine that sees the workspace can score without the store."""

    number: int
    records: int
    _file: Path

    def chunks(self) -> Iterator[pa.Table]:
        with pa.OSFile(str(self._file)) as file:
            reader = pa.ipc.open_file(file)
            for chunk in range(reader.num_record_batches):
                yield pa.table(reader.get_batch(chunk))

    @contextmanager
    def answering(self, names: Sequence[str]) -> Iterator[dict[str, pq.ParquetWriter]]:
        """A writer for each of these tables. The files count once they are whole, so scoring twice does no harm."""
        partial = {name: self._file.with_suffix(f".{name}.{uuid4().hex}") for name in names}
        with ExitStack() as stack:
            yield {name: stack.enter_context(tables.writer(partial[name], tables.SCHEMAS[name])) for name in names}
        for name, path in partial.items():
            path.replace(self._answer(name))

    def _answer(self, name: str) -> Path:
        return self._file.with_suffix(f".{name}")


@dataclass(frozen=True)
class Batches:
    ledger: Ledger
    schema: Schema
    observations: Observations

    def pending(
        self, champion: Version, settings: Settings, folder: Path, files: Sequence[int], renew_from: int | None
    ) -> list[Shard]:
        """The records to score: new ones with no label, and those of the files stored at the steps `files`.

        With `renew_from`, also the unlabelled ones from that step on whose answers are outdated.
        """
        questions = len(settings.quantile) + max(map(len, (settings.above or {}).values()), default=0)
        framing = self.schema.framing
        cells = framing.cells if framing else len(self.schema.features)
        cells += len(self.schema.targets) * (CELLS_A_SET * len(settings.level) + CELLS_A_QUESTION * questions)
        with self.ledger.database.connection() as db:
            state = self.ledger.state()
            new_after = min(state.scored, renew_from - 1) if renew_from else state.scored
            levels_from = state.levels_from if _asks_as_before(state, settings) else self.ledger.last() + 1
            due = sql.select(
                db,
                "batches.pending",
                files=list(files),
                new_after=new_after,
                earliest=min([new_after + 1, *files]),
                champion_seq=champion.seq,
                targets=len(self.schema.targets),
                renew_all=bool(renew_from),
                outdated_before=max(state.crowned, state.settled, levels_from),
            )
            chunks: Iterator[pa.RecordBatch] = due.to_arrow_reader(max(FEWEST_CHUNK_ROWS, CHUNK_CELLS // cells))
            if framing:  # the next query would end the stream, and these rows are small
                filled = (self.observations.with_windows(pa.table(chunk)) for chunk in list(chunks))
                chunks = (chunk for table in filled for chunk in table.to_batches())
            return list(_shards(chunks, folder))

    def add(
        self,
        step: Step,
        shards: Sequence[Shard],
        *,
        version: int,
        settings: Settings,
        unusual: int,
        threshold: float,
        untracked: float,
    ) -> None:
        """Publish scored shards as this step's batch. The thresholds are the first level's."""
        for shard in shards:
            for name in answer_tables(settings):
                step.adopt(name, shard._answer(name), shard.number)
        step.db.register("scored", ds.dataset([shard._file for shard in shards], format="arrow"))
        superseded = sql.select(step.db, "batches.superseded", batch=step.seq)
        step.append("superseded", superseded.to_arrow_reader(STREAMED_ROWS))
        counts = {"records": sum(shard.records for shard in shards), "unusual": unusual}
        figures = {"level": settings.level[0], "threshold": threshold, "untracked": untracked}
        sql.run(step.db, "batches.add_batch", batch=step.seq, now=step.now, version=version, **counts, **figures)
        step.republish("batches")
        step.state.scored = step.seq
        if not _asks_as_before(step.state, settings):
            step.state.levels, step.state.asked = settings.level, settings.asked
            step.state.levels_from = step.seq
            step.state.widths = ()

    def newest_features(self, champion: Version, since: int, least: int, most: int) -> pd.DataFrame:
        """Of the records after step `since`, topped up to `least` with others that the champion has not seen."""
        bounds = {"champion_seq": champion.seq, "since": since, "least": least, "most": most}
        with self.ledger.database.connection() as db:
            return self.schema.feature_frame(sql.select(db, "batches.newest_records", **bounds).to_arrow_table())


def answer_tables(settings: Settings) -> list[str]:
    return [*ANSWERS, *["quantiles"] * bool(settings.quantile), *["chances"] * bool(settings.above)]


def _asks_as_before(state: State, settings: Settings) -> bool:
    return (state.levels, state.asked) == (settings.level, settings.asked)


def _shards(reader: Iterator[pa.RecordBatch], folder: Path) -> Iterator[Shard]:
    for number, first in zip(count(), reader):
        file, records = folder / f"{number}.arrow", 0
        with pa.ipc.new_file(file, first.schema) as out:
            for chunk in chain([first], islice(reader, CHUNKS_A_SHARD - 1)):
                out.write_batch(chunk)
                records += len(chunk)
        yield Shard(number, records, file)
