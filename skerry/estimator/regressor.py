"""`DisjointRegressor`."""

from collections.abc import Mapping
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skerry.choices import Method, Objective, Preset, check_choice, check_level
from skerry.errors import Refusal
from skerry.model import Floats, Ints, fitting
from skerry.model.calibration import needed_for
from skerry.model.compute import Compute
from skerry.model.predictor import Model, Predictor
from skerry.model.rows import Rows
from skerry.model.sets import PredictionSets
from skerry.model.splits import CALIBRATION_SHARE, hold_out
from skerry.model.tables import as_codes, as_labels, as_table, check_rows
from skerry.model.targets import Bounds
from skerry.saving import load_folder, save_folder


class DisjointRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts each target as a union of disjoint intervals; all targets are covered together at `level`.

    Args:
        level: the share of new records whose targets should all be inside their sets.
        preset: how long to train: "fast", "default" or "best".
        objective: "adaptive" covers hard rows about as well as easy ones; "narrowest" gives up on them.
        calibration: "beta-optim", "bonferroni", or "marginal" for one target at a time.
        bounds: (lower, upper) for every target, or a mapping from a target's name to them. None is no bound.
        device: "auto", "cpu" or "cuda".
        n_jobs: how many cores to use; all by default.
        random_state: the seed.
    """

    model_: Model

    def __init__(
        self,
        level: float = 0.9,
        *,
        preset: Preset = "default",
        objective: Objective = "adaptive",
        calibration: Method = "beta-optim",
        bounds: Bounds | Mapping[str, Bounds] | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.level = level
        self.preset = preset
        self.objective = objective
        self.calibration = calibration
        self.bounds = bounds
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        X_cal: Any = None,
        y_cal: Any = None,
        groups: Any = None,
        segments: Any = None,
        groups_cal: Any = None,
        segments_cal: Any = None,
    ) -> Self:
        """Train and calibrate. Without `X_cal` and `y_cal`, 2 rows in 9 are set aside for calibration.

        `groups` keeps each entity's rows on one side and makes the promise about new entities. With
        `segments`, the level holds within each. Their `_cal` twins describe the rows of `X_cal`.
        """
        for name, choices in (("preset", Preset), ("objective", Objective), ("calibration", Method)):
            check_choice(name, getattr(self, name), choices)
        compute, level = self._compute(), check_level(self.level)
        seed = int(check_random_state(self.random_state).randint(2**31))
        (table, named), (labels, names) = as_table(X), as_labels(y)
        check_rows(len(table), len(labels), "y")
        if table.shape[1] == 0:
            raise Refusal(f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required.")
        fitting.check_training_rows(len(table))
        entities = _entities(groups, len(table))

        if X_cal is None and y_cal is None:
            if groups_cal is not None or segments_cal is not None:
                raise Refusal("groups_cal and segments_cal describe X_cal, which was not given.")
            fewest = needed_for(level, self.calibration, len(names))
            aside = hold_out(len(table), entities, CALIBRATION_SHARE, fewest, np.random.default_rng(seed))
            X_cal, y_cal, table, labels = table[aside], labels[aside], table[~aside], labels[~aside]
            if entities is not None:
                groups_cal, entities = entities[aside], entities[~aside]
            if segments is not None:
                codes, segment_names = as_codes(segments, len(aside), "segments")
                segments_cal = np.array(segment_names, object)[codes[aside]]
        elif X_cal is None or y_cal is None:
            raise Refusal("Pass both X_cal and y_cal, or neither.")
        elif (groups is not None and groups_cal is None) or (segments is not None and segments_cal is None):
            raise Refusal("With X_cal, groups= needs groups_cal= beside it, and segments= needs segments_cal=.")
        rows = self._calibration_rows(
            as_table(X_cal, list(table.columns), named)[0], y_cal, groups_cal, segments_cal, names
        )

        bounds = self.bounds if isinstance(self.bounds, Mapping) else dict.fromkeys(names, self.bounds or (None, None))
        plan = fitting.prepare(table, labels, names, groups=entities, bounds=bounds, preset=self.preset, seed=seed)
        members = fitting.train_group(plan, fitting.choose_members(plan, compute), compute)
        model = self._calibrated(fitting.assemble(plan, [members], self.objective), rows)
        flat = len(getattr(y, "shape", None) or np.asarray(y).shape) == 1
        return self.adopt(model, tuple(table.columns), named=named, flat=flat)

    def conformalize(self, X: Any, y: Any, *, groups: Any = None, segments: Any = None) -> Self:
        """Calibrate again on rows that the networks have not trained on."""
        check_is_fitted(self)
        check_choice("calibration", self.calibration, Method)
        predictor = self.model_.predictor
        rows = self._calibration_rows(self._table(X), y, groups, segments, predictor.targets.names)
        self.model_ = self._calibrated(predictor, rows)
        return self

    def predict_sets(self, X: Any, level: float | None = None, *, segments: Any = None) -> PredictionSets:
        """Sets at any level; a higher level's sets hold a lower one's."""
        table, levels = self._table(X), [check_level(self.level if level is None else level)]
        return self.model_.forecast(table, levels, self._compute(), segments=segments).sets[0]

    def predict(self, X: Any) -> Floats:
        """Each target's median, shaped as y was."""
        table = self._table(X)
        medians = self.model_.predictor.medians(table, self._compute())
        return medians[:, 0] if self.flat_ else medians

    def save(self, folder: str | PathLike[str]) -> None:
        save_folder(Path(folder), self.saved())

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """A model that `save` wrote, or one of a workspace's `models/`."""
        saved = load_folder(Path(folder))
        return cls(**saved["params"]).adopt(saved["model"], saved["columns"], named=saved["named"], flat=saved["flat"])

    def saved(self) -> dict[str, Any]:
        """What `save` writes. Where to run is left for the machine that loads it to say."""
        check_is_fitted(self)
        params = self.get_params() | {"device": "auto", "n_jobs": None}
        if not isinstance(self.random_state, Integral):
            params["random_state"] = None
        named = hasattr(self, "feature_names_in_")
        return {"model": self.model_, "params": params, "columns": self.columns_, "named": named, "flat": self.flat_}

    def adopt(self, model: Model, columns: tuple[str, ...], *, named: bool, flat: bool) -> Self:
        """Become fitted, with a model of these columns. `flat` is whether y had one axis."""
        self.model_, self.columns_, self.n_features_in_, self.flat_ = model, columns, len(columns), flat
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(columns, object)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.multi_output = True
        return tags

    def _compute(self) -> Compute:
        return Compute.choose(self.device, self.n_jobs)

    def _table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return as_table(X, self.columns_, by_name=hasattr(self, "feature_names_in_"))[0]

    def _calibration_rows(
        self, table: pd.DataFrame, y: Any, groups: Any, segments: Any, names: tuple[str, ...]
    ) -> Rows:
        labels = as_labels(y, names)[0]
        check_rows(len(table), len(labels), "y")
        rows = Rows(labels, table, segments, entities=_entities(groups, len(table)))
        fitting.check_calibration_rows(rows, self.calibration, [self.level])
        return rows

    def _calibrated(self, predictor: Predictor, rows: Rows) -> Model:
        return fitting.calibrate(predictor, rows, self.calibration, [self.level], self._compute())


def _entities(groups: Any, n: int) -> Ints | None:
    return None if groups is None else as_codes(groups, n, "groups")[0]
