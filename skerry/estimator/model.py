"""The model as one object: what `DisjointRegressor` holds, what tasks pass on, and what is saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from skerry.arrays import Floats
from skerry.choices import Method, Objective, Preset, SetShape
from skerry.conformal.calibration import Calibration
from skerry.conformal.distribution import Distribution
from skerry.conformal.passes import Pass
from skerry.conformal.predictor import Disjoint, Predictor
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.conformal.warps import Warp, segment_warps
from skerry.density.baseline import Named
from skerry.density.compute import Compute
from skerry.density.ensemble import Ensemble
from skerry.density.reading import Reading
from skerry.density.targets import Declared, Targets
from skerry.density.trend import Trend
from skerry.errors import Refusal
from skerry.estimator.kept import Adjustment, Kept
from skerry.estimator.limits import Limits
from skerry.monitoring.drift import Profile
from skerry.monitoring.tracking import Tracking
from skerry.series.density import Horizon, part_of
from skerry.series.framing import STATISTICS, Part


@dataclass(frozen=True)
class Params:
    """The estimator's parameters, but for where it runs, which is for each machine to say."""

    level: float
    preset: Preset
    objective: Objective
    calibration: Method
    bounds: Declared
    random_state: int | None
    shape: SetShape = "pieces"
    baseline: Named = None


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
    def density(self) -> Ensemble | Horizon:
        assert isinstance(self.predictor.density, Ensemble | Horizon), "a model holds one of Skerry's own densities"
        return self.predictor.density

    @property
    def ensemble(self) -> Ensemble:
        assert isinstance(self.predictor.density, Ensemble), "this is not asked of forecasts"
        return self.predictor.density

    @property
    def horizon(self) -> Horizon:
        assert isinstance(self.predictor.density, Horizon), "this is asked only of forecasts"
        return self.predictor.density

    @property
    def trend(self) -> Trend | None:
        return self.density.trend if isinstance(self.density, Ensemble) else None

    def calibrated(self, rows: Rows, method: Method, levels: Sequence[float], compute: Compute) -> "Model":
        """A model for any level. It is refused unless these `levels` can be met."""
        density = self.density.lifted(rows.y, self.params.bounds)
        predictor = replace(self.predictor, density=density, shape="pieces")
        if not isinstance(density, Horizon):
            return self._calibrated(predictor, rows, method, levels, compute)
        curve = self._calibrated(
            replace(predictor, tails=density.pooled(predictor.tails)), rows, method, levels, compute
        )
        totals, kept = {}, curve.kept
        assert kept
        for name in STATISTICS:
            own = replace(rows, y=density.framing.labels(rows.y, name))
            model = self._calibrated(part_of(curve.predictor, name), own, method, levels, compute)
            totals[name] = replace(model, kept=replace(kept, y=own.y[kept.rows]))
        return replace(curve, totals=totals)

    def _calibrated(
        self, predictor: Predictor, rows: Rows, method: Method, levels: Sequence[float], compute: Compute
    ) -> "Model":
        density = predictor.density
        reading = density.read(rows.table)
        calibration = Calibration.of(Disjoint(predictor, reading, compute), rows, predictor.tails, method)
        calibration.nested(levels)
        params = replace(self.params, level=levels[0], calibration=method)
        depths: dict[SetShape, Floats] = {"pieces": calibration.depths}
        for shaped in (replace(predictor, shape=shape) for shape in get_args(SetShape) if shape not in depths):
            depths[shaped.shape] = shaped.own_tails.depth(Disjoint(shaped, reading, compute).calibration_scores(rows.y))
        further = Further(depths, Pass(density, reading, compute).ranks(rows.y))
        return Model(predictor, params, self.origin, calibration, Kept.sample(reading, rows.y), further)


@dataclass(frozen=True)
class Further:
    """What the calibration rows say of every other answer. (n, T) each."""

    depths: Mapping[SetShape, Floats]
    ranks: Floats  # the labels' normal scores in their densities


@dataclass(frozen=True)
class Answers:
    sets: list[Sets]  # by level
    quantiles: Floats  # (n, T, Q)
    below: Floats  # (n, T, A): the probabilities at or below the values that were asked about


@dataclass(frozen=True)
class Model(Fitted):
    calibration: Calibration
    kept: Kept | None  # None for a model that was calibrated in format 1
    further: Further | None = None  # likewise
    totals: Mapping[Part, "Model"] = field(default_factory=dict)  # of a forecast: its total's and its peak's
    _shaped: dict[SetShape, "Model"] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def parts(self) -> list["Model"]:
        """Itself and, of a forecast, the total's and the peak's."""
        return [self, *self.totals.values()]

    @property
    def overlap(self) -> int:
        """How many nights' records have labels in common."""
        return self.density.framing.overlap if isinstance(self.density, Horizon) else 1

    def own_rows(self, rows: Rows) -> Rows:
        """With its part's labels, from those of whole curves."""
        density = self.density
        return replace(rows, y=density.framing.labels(rows.y, density.part)) if isinstance(density, Horizon) else rows

    def shaped(self, shape: SetShape) -> "Model":
        """The same model, whose sets have this shape."""
        if shape == self.predictor.shape:
            return self
        if shape not in self._shaped:
            predictor, depths = replace(self.predictor, shape=shape), self.asked_further().depths[shape]
            calibration = replace(self.calibration, tails=predictor.own_tails, depths=depths)
            kept = self.kept and replace(self.kept)  # which has remembered nothing yet
            totals = {name: model.shaped(shape) for name, model in self.totals.items()}
            self._shaped[shape] = replace(self, predictor=predictor, calibration=calibration, kept=kept, totals=totals)
        return self._shaped[shape]

    def asked_further(self) -> Further:
        if self.further is None:
            raise Refusal(
                "This model was calibrated by an earlier Skerry, for sets of pieces only. For other shapes, quantiles "
                "and chances, calibrate it again: `skerry calibrate` in a workspace, or conformalize(X, y) on rows "
                "that it has not trained on."
            )
        return self.further

    def distribution(self, rows: Pass, segments: Any, tracking: Tracking | None = None) -> Distribution:
        """Each row's depends on its segment, on the cells that it has lost, and on its correction."""
        by_pattern, n = [self._warps], len(rows.reading)
        assert self.kept, "it was calibrated with the ranks"
        others, pattern = self.kept.warps(rows, self.calibration)
        warps = [warp for own in by_pattern + others for warp in own]
        which = pattern * len(self._warps) + self.calibration.segment_of(segments, n)
        if tracking:
            corrections = tracking.corrections
            which, pairs = pd.factorize(which * len(corrections) + tracking.choose(segments, n))
            kinds = [(warps[pair // len(corrections)], corrections[pair % len(corrections)].warp) for pair in pairs]
            warps = [warp.then(more) if more else warp for warp, more in kinds]
        return Distribution(rows, warps, which)

    @cached_property
    def _warps(self) -> list[Warp]:
        return segment_warps(self.asked_further().ranks, self.calibration)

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
        weight: Floats | None = None,
    ) -> list[Sets]:
        """Sets at several levels, from one pass through the density."""
        answer, limits = self._answer(table, levels, compute, segments, tracking, weight)
        sets = replace(answer, with_medians=medians).sets(limits.as_cuts(self.calibration))
        return limits.with_probabilities(sets, compute)

    def answers(
        self,
        table: pd.DataFrame,
        levels: Sequence[float],
        shares: Floats,
        values: Floats,
        compute: Compute,
        *,
        segments: Any = None,
        tracking: Tracking | None = None,
    ) -> Answers:
        """Sets with medians, quantiles at (Q,) shares and probabilities below (T, A) values, all from one pass."""
        if not shares.size and not values.size:
            sets = self.sets(table, levels, compute, segments=segments, tracking=tracking, medians=True)
            return Answers(sets, *np.empty((2, len(table), len(self.targets), 0)))
        answer, limits = self._answer(table, levels, compute, segments, tracking, None)
        distribution = self.distribution(answer.rows, segments, tracking)
        cuts, more = limits.as_cuts(self.calibration), distribution.asking(shares, values)
        sets, found = replace(answer, with_medians=True).sets_and(cuts, more)
        return Answers(limits.with_probabilities(sets, compute), *distribution.answers(found, shares, values))

    def _answer(
        self,
        table: pd.DataFrame,
        levels: Sequence[float],
        compute: Compute,
        segments: Any,
        tracking: Tracking | None,
        weight: Floats | None,
    ) -> tuple[Disjoint, Limits]:
        reading = self.predictor.density.read(table)
        limits = self.limits(reading, levels, compute, segments)
        if weight is not None:
            limits = limits.weighed(self.calibration, weight)
        if tracking:
            limits = limits.tracked(tracking, segments)
        return Disjoint(self.predictor, reading, compute, shift=limits.shift), limits

    def usual(self, level: float, compute: Compute) -> Adjustment | None:
        """How the calibration rows that were kept fare at a level."""
        if self.kept is None:
            return None
        return self.kept.adjustments(self.predictor, self.calibration, self.kept.reading[:0], [level], compute)[0][0][0]

    def passing(self, table: pd.DataFrame, compute: Compute) -> Pass:
        return Pass(self.predictor.density, self.predictor.density.read(table), compute)

    def medians(self, table: pd.DataFrame, compute: Compute) -> Floats:
        return self.passing(table, compute).medians()

    def depths(self, rows: Rows, compute: Compute) -> Floats:
        """(n, T): the least threshold at which each label is in its set. NaN for none, inf if no set can hold it."""
        scores = Disjoint(self.predictor, self.predictor.density.read(rows.table), compute).scores(rows.y)
        return self.calibration.tails.depth(scores)
