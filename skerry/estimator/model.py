"""The model as one object: what `DisjointRegressor` holds, what tasks pass on, and what is saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skerry.arrays import Floats
from skerry.choices import Method, Objective, Preset
from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import Disjoint, Predictor
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density.compute import Compute
from skerry.density.ensemble import Ensemble
from skerry.density.reading import Reading
from skerry.density.targets import Declared, Targets
from skerry.estimator.kept import Adjustment, Kept
from skerry.estimator.limits import Limits
from skerry.monitoring.drift import Profile
from skerry.monitoring.tracking import Tracking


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
class Span:
    """In a workspace, the turns from which a model's rows are taken. They are above 0 after a break."""

    training: float = 0.0
    calibration: float = 0.0  # which holds for its test rows and its tracking too


ALL_ROWS = Span()


@dataclass(frozen=True)
class Origin:
    """What a model was trained on."""

    columns: tuple[str, ...]
    named: bool  # whether X had names of its own, or its columns go by position
    flat: bool  # whether y had one axis
    rows: int | None = None  # None for a model that the library saved in format 1
    profiles: tuple[Profile, ...] = ()  # for a workspace's drift alarms
    span: Span = ALL_ROWS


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

    def limits(self, reading: Reading, levels: Sequence[float], compute: Compute, segments: Any) -> Limits:
        """Each row's calibrated thresholds, which depend on its segment and on the cells that it has lost."""
        calibration = self.calibration
        cuts = calibration.cuts(levels, segments, len(reading))
        if self.kept is None:
            return Limits(cuts, calibration.nested(levels), cuts[0].segment, None, np.zeros(len(reading), np.int64))
        by_level, pattern = self.kept.adjustments(self.predictor, calibration, reading, levels, compute)
        depths = np.array([np.concatenate([one.thresholds for one in adjustments]) for adjustments in by_level])
        which = pattern * len(cuts[0].scores) + cuts[0].segment
        odds = [[one.odds for one in adjustments] for adjustments in by_level]
        return Limits(cuts, calibration.nested(levels, depths), which, odds, pattern)

    def sets(
        self,
        table: pd.DataFrame,
        levels: Sequence[float],
        compute: Compute,
        *,
        segments: Any = None,
        tracking: Tracking | None = None,
        medians: bool = False,
    ) -> list[Sets]:
        """Sets at several levels, from one pass through the density."""
        reading = self.predictor.density.read(table)
        limits = self.limits(reading, levels, compute, segments)
        if tracking:
            limits = limits.tracked(tracking, segments)
        answer = Disjoint(self.predictor, reading, compute, with_medians=medians, shift=limits.shift)
        found = answer.sets(limits.as_cuts(self.calibration))
        return [limits.with_probabilities(sets, number) for number, sets in enumerate(found)]

    def usual(self, level: float, compute: Compute) -> Adjustment | None:
        """How the calibration rows that were kept fare at a level."""
        if self.kept is None:
            return None
        return self.kept.adjustments(self.predictor, self.calibration, self.kept.reading[:0], [level], compute)[0][0][0]

    def medians(self, table: pd.DataFrame, compute: Compute) -> Floats:
        return Disjoint(self.predictor, self.predictor.density.read(table), compute).medians()

    def depths(self, rows: Rows, compute: Compute) -> Floats:
        """(n, T): the least threshold at which each label is in its set. NaN for none, inf if no set can hold it."""
        scores = Disjoint(self.predictor, self.predictor.density.read(rows.table), compute).scores(rows.y)
        return self.calibration.tails.depth(scores)
