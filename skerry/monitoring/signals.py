"""What recent labels say is wrong with a model: too many misses, too few, or a target that has moved."""

import numpy as np

from skerry.monitoring.afresh import Afresh
from skerry.monitoring.alarms import Judged, Promise, standing
from skerry.monitoring.findings import Standing
from skerry.monitoring.nights import numbered
from skerry.monitoring.retraining import Signal

NIGHTS = 30  # with labels, as for live coverage
CHANGED_RADIUS = 1.25  # after a break: an untracked 90% set then covers 81%, or 96%
MOVED = 0.25  # of the density's σ, which costs a Gaussian's 90% set a point
FROM_LABELS = ("coverage", "width", "target:")  # how the signals' names begin


def label_signals(found: Afresh, promise: Promise, issued: Standing | None) -> list[Signal]:
    """Tracking hides decay, so these go by the sets that the model would have given without it."""
    recent = found.recent
    rows = np.flatnonzero(recent.turns >= max(1, found.since or 0))  # those below 1 are the first model's history
    rows = rows[numbered(-recent.turns[rows]) < NIGHTS]
    reach = found.untracked[rows]
    if np.isnan(reach).all():
        return []
    missed = np.where(np.isnan(reach), np.nan, reach > 1)
    turns = np.broadcast_to(recent.turns[rows, None], missed.shape)
    untracked = standing(Judged(missed, turns, recent.weights[rows], recent.named_segments(rows)), promise)
    # At a high level misses are too rare to show a break soon, and the errors' sizes are not.
    change = np.log(found.tracking.pooled.factors[0]) / np.log(CHANGED_RADIUS) * bool(found.since)
    too_narrow = max(untracked.evidence, change.max())
    too_wide = max(untracked.excess, -change.max(), issued.excess if issued else 0)
    moves = np.abs(found.moved) / np.median(recent.spreads[rows], axis=0)
    return [
        Signal("coverage", float(too_narrow), 1.0, bool(too_narrow >= 1)),
        Signal("width", float(too_wide), 1.0, bool(too_wide >= 1)),
        *(
            Signal(f"target:{name}", move, MOVED, True)
            for name, move in zip(promise.targets, moves.tolist(), strict=True)
            if move >= MOVED
        ),
    ]
