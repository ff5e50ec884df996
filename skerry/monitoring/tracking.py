"""Steers long-run coverage back to the level when new records are not like the calibration rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats
from skerry.conformal.calibration import Calibration

FLOOR = 0.5
"""The share of its calibrated radius that a threshold keeps, however long coverage has been too high."""


def gain(labels: float) -> float:
    """How far one night's excess miss rate moves the radius. More labels make it more certain."""
    return labels / (labels + 8)


def tally(missed: Bools, known: Bools) -> pd.DataFrame:
    """One row of counts from (n, T) labels, as `joint_misses` takes them."""
    complete = known.all(1)
    records = {"records": len(known), "complete": complete.sum(), "missed": (complete & missed.any(1)).sum()}
    return pd.DataFrame([records | {"labels": known.sum(), "missed_labels": missed.sum()}])


def joint_misses(tallies: pd.DataFrame, calibration: Calibration, level: float) -> pd.DataFrame | None:
    """Each row's `misses` among its `trials`, which are expected at the rate 1 − level. None if there are no labels.

    Complete records are counted where there are enough. Otherwise, and for targets that are calibrated one at a
    time, the rate of missed labels is scaled by how it stood to 1 − level on the calibration rows.
    """
    if calibration.method != "marginal" and tallies["complete"].sum() >= 0.1 * tallies["records"].sum():
        misses, trials = tallies["missed"], tallies["complete"]
    else:
        expected = max(calibration.label_miss_rate(level), (1 - level) / calibration.depths.shape[1])
        rate = (tallies["missed_labels"] / tallies["labels"] * (1 - level) / expected).clip(upper=1)
        misses, trials = rate * tallies["records"], tallies["records"]
    return pd.DataFrame({"misses": misses, "trials": trials})[trials > 0] if trials.any() else None


@dataclass(frozen=True)
class Tracker:
    """Offsets to the thresholds' square roots, which for a Gaussian are proportional to the radius.

    Depths mean the same under every model, so offsets carry over a retraining.
    """

    offsets: dict[tuple[float, str | None], float] = field(default_factory=dict)  # by level and segment

    def moved(self, depths: Floats, levels: Sequence[float], segments: Sequence[str]) -> Floats:
        """(levels, S + 1, T) depths after the offsets: everyone's, and each segment's own on top."""
        get = self.offsets.get
        offsets = [
            [get((level, None), 0) + own for own in (*(get((level, s), 0) for s in segments), 0)] for level in levels
        ]
        radius = np.sqrt(depths)
        moved = np.maximum(radius + np.array(offsets)[..., None], FLOOR * radius) ** 2
        return np.where(np.array(offsets)[..., None] == 0, depths, moved)

    def after(self, level: float, misses: Floats, labels: Floats, segments: Sequence[str] | None = None) -> "Tracker":
        """The tracker after one night's counts, which are by segment if those are named."""
        offsets, rate = dict(self.offsets), misses.sum() / labels.sum()
        pooled = offsets.get((level, None), 0) + gain(labels.sum()) * (rate - (1 - level))
        # Below the floor, a lower offset changes no set and would only delay the next rise.
        offsets[level, None] = max(pooled, -(1 - FLOOR) * np.sqrt(-np.log1p(-level)))
        for name, missed, count in zip(() if segments is None else segments, misses, labels, strict=False):
            offsets[level, name] = max(offsets.get((level, name), 0) + gain(count) * (missed / count - rate), -1)
        return Tracker({key: float(value) for key, value in offsets.items()})
