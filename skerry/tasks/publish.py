"""Publishes scored shards as one batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from skerry.estimator.watching import calibrated_widths
from skerry.monitoring.tracking import Tracking
from skerry.monitoring.widths import USUAL_BATCHES, Widths, widening
from skerry.storage.state import State
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for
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
            settings=batch.settings,
            unusual=unusual,
            threshold=_threshold(batch, batch.asked.tracking),
            untracked=_threshold(batch, None),
        )
        _compare_widths(step.state, batch, Widths(np.sum([one.widths.sums for one in answered], axis=0)))
    causes = sum((one.causes for one in answered), Counter[str]())
    return Scored(batch.batch_id, batch.model_version, batch.records, unusual, causes)


def _threshold(batch: Batch, tracking: Tracking | None) -> float:
    """The monitored level's pooled threshold, averaged over the targets."""
    thresholds = batch.asked.model.calibration.nested(batch.settings.level)
    return float((tracking.pooled.moved(thresholds) if tracking else thresholds)[0, -1].mean())


def _compare_widths(state: State, batch: Batch, widths: Widths) -> None:
    calibrated = calibrated_widths(batch.asked.model, batch.settings.level[0], compute_for(batch.settings))
    if calibrated and not state.widths:  # so that the first few batches do not say what is usual
        state.widths = (calibrated.sums.tolist(),) * USUAL_BATCHES
    earlier = [Widths(np.array(sums)) for sums in state.widths]
    state.widening = widening(widths, earlier, calibrated, batch.schema.target_names)
    state.widths = (*state.widths, widths.sums.tolist())[-USUAL_BATCHES:]
