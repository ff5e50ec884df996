"""Weighs a challenger against the champion."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.conformal.metrics import Outcomes
from skerry.estimator.model import Model
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for

FEWEST_ROWS = 100  # at level 0.9 these hold about ten misses; on fewer, one miss would decide
LENIENCE = 1.1  # a few labels past a bound hardly move the set score, so lifting it may cost this much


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
    spread = np.nan_to_num(pd.DataFrame(rows.y).std(ddof=0).replace(0, np.nan).to_numpy(), nan=1)

    def mean_score(model: Model) -> float:
        (sets,) = model.sets(rows.table, [level], compute_for(store.settings), segments=rows.segments)
        scores = Outcomes.of_sets(sets, rows).set_score(level)
        return float(np.nanmean(scores / spread))

    own = mean_score(challenger)
    defender = store.models.load(champion.model_version)
    other = mean_score(defender)
    figures = f"set score {own:.3g} against {other:.3g} for version {champion.model_version}"
    if _lifts_a_bound(challenger, defender) and own < LENIENCE * other:
        return Ruling(True, f"{reason}; it lifts a bound that labels have passed, with {figures}")
    return Ruling(own < other, f"{reason}; {figures} on {len(rows):,} recent rows")


def _lifts_a_bound(challenger: Model, champion: Model) -> bool:
    new, old = challenger.targets.limits(), champion.targets.limits()
    return bool(((new[0] < old[0]) | (new[1] > old[1])).any())
