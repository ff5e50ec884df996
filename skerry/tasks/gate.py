"""Weighs a challenger against the champion."""

from dataclasses import dataclass

import numpy as np

from skerry.conformal.metrics import Outcomes
from skerry.estimator.model import Model
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for

FEWEST_ROWS = 100  # at level 0.9 these hold about ten misses; on fewer, one miss would decide


@dataclass(frozen=True)
class Ruling:
    """Whether a new version may take over, and why."""

    wins: bool
    reason: str


def gate(store: Store, challenger: Model, reason: str) -> Ruling:
    """The lower mean set score wins, on recent rows that neither trained on. Each target counts by its spread."""
    champion = store.models.champion()
    if champion.seq < store.state.dealt_afresh:
        return Ruling(True, f"{reason}; version {champion.model_version} trained on copies of its calibration rows")
    level = store.settings.level[0]
    rows = store.labelled.recent("calibration", since=champion.seq, least=FEWEST_ROWS)

    def mean_score(model: Model) -> float:
        (sets,) = model.sets(rows.table, [level], compute_for(store.settings), segments=rows.segments)
        scores = Outcomes.of_sets(sets, rows).set_score(level)
        return float(np.nanmean(scores / challenger.targets.array("scale")))

    own = mean_score(challenger)
    other = mean_score(store.models.load(champion.model_version))
    figures = f"set score {own:.3g} against {other:.3g} for version {champion.model_version}"
    return Ruling(own < other, f"{reason}; {figures} on {len(rows):,} recent rows")
