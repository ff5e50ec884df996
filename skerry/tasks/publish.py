"""Publishes scored shards as one batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from skerry.monitoring.tracking import Tracker
from skerry.storage.store import Store
from skerry.tasks.score import Answered
from skerry.tasks.select import Batch


@dataclass(frozen=True)
class Scored:
    batch_id: int | None  # None if there was nothing to score
    model_version: int
    records: int
    unusual: int
    causes: Counter[str] = field(default_factory=Counter)  # how many records each column makes unusual


def publish(store: Store, batch: Batch, answered: Sequence[Answered]) -> Scored:
    if not answered:
        return Scored(None, batch.model_version, 0, 0)
    unusual = sum(one.unusual for one in answered)
    with store.step("score", batch.scored_at) as step:
        assert step.seq == batch.batch_id, "the lock keeps other steps out between selecting and publishing"
        store.batches.add(
            step,
            batch.shards,
            version=batch.model_version,
            levels=batch.settings.level,
            unusual=unusual,
            threshold=_threshold(batch, batch.tracker),
            untracked=_threshold(batch, None),
        )
    causes = sum((one.causes for one in answered), Counter[str]())
    return Scored(batch.batch_id, batch.model_version, batch.records, unusual, causes)


def _threshold(batch: Batch, tracker: Tracker | None) -> float:
    """The monitored level's pooled threshold, averaged over the targets."""
    monitored = batch.model.thresholds(batch.settings.level, tracker)[0]
    return float(monitored[-1].mean())
