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
class Asked:
    model: Model
    questions: Questions
    tracking: Tracking | None


@dataclass(frozen=True)
class Batch:
    """All that a worker needs to score a shard, without the store."""

    batch_id: int
    scored_at: datetime
    model_version: int
    asked: Asked
    totals: list[Asked]  # of forecasts: the total and the peak
    schema: Schema
    settings: Settings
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
    if store.schema.framing:  # the newest forecasts always follow the champion and the settings
        files = store.forecasts.newest_steps()
    shards = store.batches.pending(champion, settings, store.new_scratch(), files, renew_from)
    is_tracked, totals = bool(shards) and settings.tracking, []
    tracking = with_slow_term(store, found or look_afresh(store, champion, model)) if is_tracked else None
    for part in model.totals.values():
        own = look_afresh(store, champion, part) if is_tracked else None
        totals.append(Asked(part, Questions.of(store, part), own.tracking if own else None))
    return Batch(
        batch_id=store.ledger.last() + 1,
        scored_at=now,
        model_version=champion.model_version,
        asked=Asked(model, Questions.of(store, model), tracking),
        totals=totals,
        schema=store.schema,
        settings=settings,
        shards=shards,
    )
