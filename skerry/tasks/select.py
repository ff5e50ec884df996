"""Selects the records that wait for an answer, in shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from skerry.estimator.model import Model
from skerry.monitoring.afresh import Afresh
from skerry.monitoring.tracking import Tracking
from skerry.settings import Settings
from skerry.storage.batches import Shard
from skerry.storage.schema import Schema
from skerry.storage.store import Store
from skerry.tasks.asking import Questions, asked_model
from skerry.tasks.tracking import look_afresh, with_slow_term


@dataclass(frozen=True)
class Batch:
    """All that a worker needs to score a shard, without the store."""

    batch_id: int
    scored_at: datetime
    model_version: int
    model: Model
    tracking: Tracking | None
    schema: Schema
    settings: Settings
    questions: Questions
    shards: list[Shard]

    @property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)


def select(
    store: Store, now: datetime, files: Sequence[int] = (), renew_from: int | None = None, found: Afresh | None = None
) -> Batch:
    """New records with no label, and those of the files stored at the steps `files`.

    Unlabelled records from step `renew_from` on are due as well if an earlier model answered them.
    `found` is what the night has just found, which is then not worked out again.
    """
    champion = store.models.champion()
    settings = store.settings
    model = asked_model(store, champion.model_version)
    shards = store.batches.pending(champion, settings, store.new_scratch(), files, renew_from)
    tracking = None
    if shards and settings.tracking:
        tracking = with_slow_term(store, found or look_afresh(store, champion, model))
    return Batch(
        batch_id=store.ledger.last() + 1,
        scored_at=now,
        model_version=champion.model_version,
        model=model,
        tracking=tracking,
        schema=store.schema,
        settings=settings,
        questions=Questions.of(settings, store.schema),
        shards=shards,
    )
