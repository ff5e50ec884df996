"""`Forecaster`."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skerry.arrays import Ints
from skerry.choices import Method, Objective, Preset, SetShape, check_choice, check_level
from skerry.conformal.calibration import check_calibration_rows
from skerry.conformal.predictor import Predictor, Sample
from skerry.conformal.ranks import needed_for
from skerry.conformal.rows import Rows
from skerry.density.baseline import Named
from skerry.density.compute import Compute
from skerry.density.planning import train_all
from skerry.density.targets import Declared
from skerry.errors import Refusal
from skerry.estimator.distribution import PredictionDistribution
from skerry.estimator.forecasts import Forecasts, ForecastSets
from skerry.estimator.model import Fitted, Model, Origin
from skerry.estimator.parameters import checked_seed, params_of
from skerry.estimator.saving import load_forecaster, save_model
from skerry.frames import as_table, name_of
from skerry.series.framing import Framing, Part, as_records
from skerry.series.planning import prepare
from skerry.series.stretches import boundaries, explaining_gaps
from skerry.series.tables import History, framing_of, next_position, start_position

OTHER_HOURS = "other"


class Forecaster(BaseEstimator):  # type: ignore[misc]
    """Forecasts the series of a long table. Each forecast's whole horizon is covered at once, at `level`.

    Args:
        horizon: how many steps a forecast has. The step is found from the times.
        time: the column of times.
        target: the column to forecast, or several.
        series: the column that tells series apart, or several.
        known: the columns whose future values will be supplied. Any other is used only up to the origin.
        baseline: the column with your own forecast, or a mapping from targets to such columns. It counts as known.

    The others are those of `DisjointRegressor`.
    """

    model_: Model

    def __init__(
        self,
        horizon: int,
        *,
        time: Any,
        target: Any,
        series: Any = None,
        known: Any = None,
        level: float = 0.9,
        shape: SetShape = "pieces",
        baseline: Named = None,
        preset: Preset = "default",
        objective: Objective = "adaptive",
        calibration: Method = "beta-optim",
        bounds: Declared = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.horizon = horizon
        self.time = time
        self.target = target
        self.series = series
        self.known = known
        self.level = level
        self.shape = shape
        self.baseline = baseline
        self.preset = preset
        self.objective = objective
        self.calibration = calibration
        self.bounds = bounds
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, table: Any) -> Self:
        """Train on the older history, and calibrate on the newest."""
        seed, compute, table = checked_seed(self), self._compute(), _as_frame(table)
        if not isinstance(self.horizon, Integral) or self.horizon < 1:
            raise Refusal(f"The horizon counts steps, so it is a whole number from 1, not {self.horizon!r}.")
        baselines = self.baseline.values() if isinstance(self.baseline, Mapping) else self.baseline
        targets, known = _names(self.target), tuple(dict.fromkeys(_names(self.known) + _names(baselines)))
        framing = framing_of(table, int(self.horizon), name_of(self.time), targets, _names(self.series), known)
        next_position(table, framing)
        history = History.of(table, framing)
        needed = needed_for(self.level, self.calibration, len(framing.names()))
        try:
            middle, end = boundaries(history.extents, framing, needed, with_test=False)
        except Refusal:  # with so few days, all hours are calibrated together
            middle, end = boundaries(history.extents, framing, needed, with_test=False, any_hour=True)
        calibration_rows = _by_hour(history.rows("calibration", middle, end, any_hour=True), framing, end)
        with explaining_gaps(calibration_rows):
            check_calibration_rows(calibration_rows, self.calibration, self.level)

        rows = history.rows("train", history.extents.start, middle)
        plan, lessons = prepare(
            rows, framing, bounds=self.bounds, baseline=self.baseline, preset=self.preset, seed=seed, compute=compute
        )
        sample = Sample.draw(rows.table, len(framing.names()), seed)
        density = plan.assemble(train_all(plan, lessons, compute), sample.table)
        origin = Origin(framing.columns, named=True, flat=False, rows=len(rows))
        fitted = Fitted(Predictor.fit(density, sample, self.objective), params_of(self), origin)
        return self._adopt(fitted.calibrated(calibration_rows, self.calibration, [self.level], compute))

    def predict_sets(
        self,
        table: Any,
        start: Any = None,
        level: float | None = None,
        of: Part = "curve",
        *,
        shape: SetShape | None = None,
    ) -> ForecastSets:
        """A forecast of each series from `start`, which by default is the step after the table's last value.

        Rows from `start` on supply the known columns, and their targets are not read. `of` is "curve", or "total" or
        "peak" for the horizon's sum or its highest value, each with a calibration of its own.
        """
        check_choice("shape", shape := self.shape if shape is None else shape, SetShape)
        level = check_level(self.level if level is None else level)
        model, forecasts = self._part(of).shaped(shape), self._forecasts(table, start, of)
        (sets,) = model.sets(forecasts.records, [level], self._compute(), segments=self._hours(forecasts), medians=True)
        return ForecastSets.wrapping(sets, forecasts)

    def predict_distribution(self, table: Any, start: Any = None, of: Part = "curve") -> PredictionDistribution:
        """Calibrated quantiles, chances and samples, with a row for each series. Its `index` names them."""
        model, forecasts = self._part(of), self._forecasts(table, start, of)
        distribution = model.distribution(model.passing(forecasts.records, self._compute()), self._hours(forecasts))
        ranks = model.asked_further().ranks
        return PredictionDistribution(distribution, ranks, model.calibration.weights, forecasts.series)

    def predict(self, table: Any, start: Any = None, of: Part = "curve") -> pd.DataFrame:
        """The medians: series, origin, time, step, target, median."""
        model, forecasts = self._part(of), self._forecasts(table, start, of)
        medians = model.medians(forecasts.records, self._compute())
        return forecasts.keys(np.arange(medians.size)).assign(median=medians.ravel())

    def save(self, folder: str | PathLike[str]) -> None:
        check_is_fitted(self)
        save_model(Path(folder), replace(self.model_, params=params_of(self)))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """A model that `save` wrote, or one of a forecasting workspace's `models/`."""
        model = load_forecaster(Path(folder))
        framing = model.horizon.framing
        columns: dict[str, Any] = {"target": framing.targets, "series": framing.series, "known": framing.known}
        return cls(framing.horizon, time=framing.time, **columns, **vars(model.params))._adopt(model)

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.step_ = str(model.horizon.framing.grid)
        self.left_out_ = dict(model.horizon.encoder.left_out)
        return self

    def _part(self, of: Part) -> Model:
        check_is_fitted(self)
        check_choice("of", of, Part)
        return self.model_.totals.get(of, self.model_)

    def _forecasts(self, table: Any, start: Any, of: Part) -> Forecasts:
        framing, table = self.model_.horizon.framing, _as_frame(table)
        origin = next_position(table, framing) if start is None else start_position(start, framing)
        history = History.of(
            table, framing, (origin - self.model_.horizon.encoder.back, origin + framing.horizon), origin
        )
        series: Ints = np.arange(len(history.keys))
        origins = np.full(len(series), origin)
        windows = history.panel.windows(framing, series, origins)
        if (has_stopped := framing.has_stopped(windows)).all():
            (time,) = framing.grid.times(np.array([origin]))
            raise Refusal(
                f"No series has a value in the {framing.core} steps before {time}. "
                "Pass the history that leads up to the start."
            )
        if has_stopped.any():
            series, origins, windows = series[~has_stopped], origins[~has_stopped], [w[~has_stopped] for w in windows]
        keys = tuple(history.keys[j] for j in series)
        return Forecasts(framing, of, origin, history.names[series], keys, as_records(origins, windows))

    def _hours(self, forecasts: Forecasts) -> Any:
        """Their segments. A workspace's model has none, as its nights start at one hour."""
        if names := self.model_.calibration.segment_names:
            hour = str(forecasts.framing.hour_of(np.array([forecasts.origin]))[0])
            return pd.Series(hour if hour in names else OTHER_HOURS, range(len(forecasts.series)))
        return None

    def _compute(self) -> Compute:
        return Compute.choose(self.device, self.n_jobs)


def _by_hour(rows: Rows, framing: Framing, end: int) -> Rows:
    """The hour at which the table ends gets a threshold of its own, and all other hours share one."""
    if framing.stride == 1:
        return rows
    hours, usual = framing.hour_of(rows.table["origin"].to_numpy(np.int64)), framing.hour_of(np.array([end]))[0]
    return replace(rows, segments=pd.Series(np.where(hours == usual, str(usual), OTHER_HOURS)))


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(name_of, given if pd.api.types.is_list_like(given) else () if given is None else [given]))


def _as_frame(table: Any) -> pd.DataFrame:
    """An index with a name is often the time or the series."""
    if isinstance(table, pd.Series | pd.DataFrame):
        table = pd.DataFrame(table)
        levels = [name for name in table.index.names if name is not None and name not in table.columns]
        table = table.reset_index(levels) if levels else table
    return as_table(table)[0]
