"""The model as one object: what `DisjointRegressor` holds, what tasks pass on, and what is saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints
from skerry.choices import Method, Objective, Preset
from skerry.conformal.answer import Cut
from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import Disjoint, Predictor
from skerry.conformal.probabilities import recalibrated
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density.compute import Compute
from skerry.density.ensemble import Ensemble
from skerry.density.targets import Declared, Targets
from skerry.estimator.kept import Kept
from skerry.monitoring.drift import Profile
from skerry.monitoring.tracking import Tracker


@dataclass(frozen=True)
class Params:
    """The estimator's parameters, but for where it runs, which is for each machine to say."""

    level: float
    preset: Preset
    objective: Objective
    calibration: Method
    bounds: Declared
    random_state: int | None


@dataclass(frozen=True)
class Origin:
    """What a model was trained on."""

    columns: tuple[str, ...]
    named: bool  # whether X had names of its own, or its columns go by position
    flat: bool  # whether y had one axis
    rows: int | None = None  # None for a model that the library saved in format 1
    profiles: tuple[Profile, ...] = ()  # for a workspace's drift alarms


@dataclass(frozen=True)
class Fitted:
    """A model that is trained, and still has to be calibrated."""

    predictor: Predictor
    params: Params
    origin: Origin

    @property
    def targets(self) -> Targets:
        return self.predictor.density.targets

    @property
    def ensemble(self) -> Ensemble:
        assert isinstance(self.predictor.density, Ensemble), "a model holds Skerry's own density"
        return self.predictor.density

    def calibrated(self, rows: Rows, method: Method, levels: Sequence[float], compute: Compute) -> "Model":
        """A model for any level. It is refused unless these `levels` can be met."""
        density = replace(self.ensemble, targets=self.targets.lifted(rows.y, self.params.bounds))
        predictor = replace(self.predictor, density=density)
        reading = density.read(rows.table)
        calibration = Calibration.of(Disjoint(predictor, reading, compute), rows, predictor.tails, method)
        calibration.nested(levels)
        params = replace(self.params, level=levels[0], calibration=method)
        return Model(predictor, params, self.origin, calibration, Kept.sample(reading, rows.y))


@dataclass(frozen=True)
class Model(Fitted):
    calibration: Calibration
    kept: Kept | None  # None for a model that was calibrated in format 1

    def thresholds(
        self, levels: Sequence[float], tracker: Tracker | None = None, depths: Floats | None = None
    ) -> Floats:
        """(levels, S + 1, T): these depths, or else the calibrated ones, moved by the tracker and kept nested."""
        depths = self.calibration.nested(levels, depths)
        if tracker is None:
            return depths
        moved = tracker.moved(depths, levels, self.calibration.segment_names)
        return self.calibration.nested(levels, moved)

    def sets(
        self,
        table: pd.DataFrame,
        levels: Sequence[float],
        compute: Compute,
        *,
        segments: Any = None,
        tracker: Tracker | None = None,
        medians: bool = False,
    ) -> list[Sets]:
        """Sets at several levels, from one pass through the density."""
        cuts = self.calibration.cuts(levels, segments, len(table))
        reading = self.predictor.density.read(table)
        answer = Disjoint(self.predictor, reading, compute, with_medians=medians)
        if self.kept is None:
            return answer.sets(self._moved(cuts, [self.thresholds(levels, tracker)], np.zeros(len(table), int)))

        by_level, pattern = self.kept.adjustments(self.predictor, self.calibration, reading, levels, compute)
        by_pattern = np.array([[one.thresholds for one in adjustments] for adjustments in by_level]).swapaxes(0, 1)
        cuts = self._moved(cuts, [self.thresholds(levels, tracker, depths) for depths in by_pattern], pattern)
        return [
            recalibrated(sets, [one.odds for one in adjustments], pattern)
            for sets, adjustments in zip(answer.sets(cuts), by_level, strict=True)
        ]

    def medians(self, table: pd.DataFrame, compute: Compute) -> Floats:
        return Disjoint(self.predictor, self.predictor.density.read(table), compute).medians()

    def depths(self, rows: Rows, compute: Compute) -> Floats:
        """(n, T): the least threshold at which each label is in its set. NaN for none, inf if no set can hold it."""
        scores = Disjoint(self.predictor, self.predictor.density.read(rows.table), compute).scores(rows.y)
        return self.calibration.tails.depth(scores)

    def _moved(self, cuts: Sequence[Cut], by_pattern: Sequence[Floats], pattern: Ints) -> list[Cut]:
        """Cuts at other depths, which are (levels, S + 1, T) for each pattern of lost cells."""
        scores = self.calibration.tails.score(np.concatenate(by_pattern, axis=1))
        return [
            replace(cut, scores=own, segment=pattern * len(cut.scores) + cut.segment)
            for cut, own in zip(cuts, scores, strict=True)
        ]
