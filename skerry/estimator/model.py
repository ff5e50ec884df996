"""The model as one object: what `DisjointRegressor` holds, what tasks pass on, and what is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from skerry.arrays import Floats
from skerry.choices import Method, Objective, Preset
from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import Disjoint, Predictor
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density.compute import Compute
from skerry.density.targets import Bounds, Targets
from skerry.monitoring.drift import Profile
from skerry.monitoring.tracking import Tracker


@dataclass(frozen=True)
class Params:
    """The estimator's parameters, but for where it runs, which is for each machine to say."""

    level: float
    preset: Preset
    objective: Objective
    calibration: Method
    bounds: Bounds | Mapping[str, Bounds] | None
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

    def calibrated(self, rows: Rows, method: Method, levels: Sequence[float], compute: Compute) -> "Model":
        """A model for any level. It is refused unless these `levels` can be met."""
        answer = Disjoint(self.predictor, rows.table, compute)
        calibration = Calibration.of(answer, rows, self.predictor.tails, method)
        calibration.nested(levels)
        params = replace(self.params, level=levels[0], calibration=method)
        return Model(self.predictor, params, self.origin, calibration)


@dataclass(frozen=True)
class Model(Fitted):
    calibration: Calibration

    def thresholds(self, levels: Sequence[float], tracker: Tracker | None = None) -> Floats:
        """(levels, S + 1, T) depths, moved by the tracker and kept nested."""
        depths = self.calibration.nested(levels)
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
        cuts = self.calibration.cuts(levels, segments, len(table), self.thresholds(levels, tracker))
        return Disjoint(self.predictor, table, compute, with_medians=medians).sets(cuts)

    def medians(self, table: pd.DataFrame, compute: Compute) -> Floats:
        return Disjoint(self.predictor, table, compute).medians()

    def depths(self, rows: Rows, compute: Compute) -> Floats:
        """(n, T): the least threshold at which each label is in its set. NaN for none, inf if no set can hold it."""
        scores = Disjoint(self.predictor, rows.table, compute).scores(rows.y)
        return self.calibration.tails.depth(scores)
