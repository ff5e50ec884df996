"""`DisjointRegressor`."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skerry.arrays import Floats
from skerry.choices import Method, Objective, Preset, SetShape, check_choice, check_level
from skerry.conformal.calibration import check_calibration_rows
from skerry.conformal.copies.dropping import apart, without_copies
from skerry.conformal.predictor import Predictor, Sample
from skerry.conformal.ranks import needed_for
from skerry.conformal.rows import Rows
from skerry.density import planning
from skerry.density.baseline import Named
from skerry.density.compute import Compute
from skerry.density.splits import CALIBRATION_SHARE, hold_out
from skerry.density.targets import Declared
from skerry.errors import Refusal
from skerry.estimator.distribution import PredictionDistribution
from skerry.estimator.explaining import explain
from skerry.estimator.model import Fitted, Model, Origin
from skerry.estimator.parameters import checked_seed, params_of
from skerry.estimator.saving import load_model, save_model
from skerry.estimator.sets import Densities, PredictionSets
from skerry.frames import as_entities, as_labels, as_segments, as_table, as_weights, check_order, check_rows, index_of


class DisjointRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts each target as a union of disjoint intervals; all targets are covered together at `level`.

    Args:
        level: the share of new records whose targets should all be inside their sets.
        shape: "pieces", or one "interval", or an "upper" or a "lower" bound.
        baseline: the column of X that holds your own forecast, or a mapping from targets to such columns.
        preset: how long to train: "fast", "default" or "best".
        objective: "adaptive" covers hard rows about as well as easy ones; "narrowest" gives up on them.
        calibration: "beta-optim", "bonferroni", or "marginal" for one target at a time.
        bounds: (lower, upper) for every target, or a mapping from a target's name to them.
            None is inferred, and ±inf is none.
        device: "auto", "cpu" or "cuda".
        n_jobs: how many cores to use; all by default, and -2 is all but one.
        random_state: the seed.
    """

    model_: Model

    def __init__(
        self,
        level: float = 0.9,
        *,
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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_cal: Any = None,
        y_cal: Any = None,
        groups: Any = None,
        segments: Any = None,
        groups_cal: Any = None,
        segments_cal: Any = None,
        sample_weight_cal: Any = None,
    ) -> Self:
        """Train and calibrate. Without `X_cal` and `y_cal`, 2 rows in 9 are set aside for calibration.

        `groups` keeps each entity's rows on one side and makes the promise about new entities. With
        `segments`, the level holds within each. With `sample_weight`, it is the share of the weight that is covered.
        Their `_cal` twins describe the rows of `X_cal`.
        """
        seed, compute, level = checked_seed(self), self._compute(), self.level
        beside = {"groups": groups, "segments": segments, "sample_weight": sample_weight}
        beside_cal = {"groups_cal": groups_cal, "segments_cal": segments_cal, "sample_weight_cal": sample_weight_cal}
        check_order(X=X, y=y, **beside)
        check_order(X_cal=X_cal, y_cal=y_cal, **beside_cal)
        table, named = as_table(X)
        labels, names = as_labels(y)
        rows = _rows(table, labels, *beside.values())
        if table.shape[1] == 0:
            raise Refusal(f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required.")
        planning.check_training_rows(len(rows))

        if X_cal is None and y_cal is None:
            for name in (name for name, given in beside_cal.items() if given is not None):
                raise Refusal(f"{name} describes X_cal, which was not given.")
            rows = without_copies(rows)
            fewest = needed_for(level, self.calibration, len(names))
            aside = hold_out(len(rows), rows.clusters, CALIBRATION_SHARE, fewest, np.random.default_rng(seed))
            rows, calibration_rows = rows[~aside], rows[aside]
        elif X_cal is None or y_cal is None:
            raise Refusal("Pass both X_cal and y_cal, or neither.")
        else:
            for name in (name for name in beside if beside[name] is not None and beside_cal[f"{name}_cal"] is None):
                raise Refusal(f"With X_cal, {name}= needs {name}_cal= beside it.")
            table_cal = as_table(X_cal, list(table.columns), named)[0]
            calibration_rows = _rows(table_cal, as_labels(y_cal, names)[0], *beside_cal.values())
            rows, calibration_rows = apart(rows, calibration_rows)
        check_calibration_rows(calibration_rows, self.calibration, level)

        rows = rows[np.flatnonzero(~np.isnan(rows.y).all(1))]
        flat = len(getattr(y, "shape", None) or np.asarray(y).shape) == 1
        origin = Origin(tuple(table.columns), named, flat, len(rows))
        fitted = Fitted(self._train(rows, names, seed, compute), params_of(self), origin)
        return self._adopt(fitted.calibrated(calibration_rows, self.calibration, [level], compute))

    def conformalize(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, segments: Any = None
    ) -> Self:
        """Calibrate again on rows that the networks have not trained on."""
        check_choice("calibration", self.calibration, Method)
        check_order(X=X, y=y, groups=groups, segments=segments, sample_weight=sample_weight)
        rows = _rows(self._table(X), as_labels(y, self.model_.targets.names)[0], groups, segments, sample_weight)
        rows = without_copies(rows)
        return self._adopt(self.model_.calibrated(rows, self.calibration, [self.level], self._compute()))

    def predict_sets(
        self,
        X: Any,
        level: float | None = None,
        *,
        shape: SetShape | None = None,
        segments: Any = None,
        sample_weight: Any = None,
    ) -> PredictionSets:
        """Sets at any level and in any shape; a higher level's sets hold a lower one's.

        `sample_weight` gives these rows' weights on the scale of the calibration rows'.
        """
        table, compute = self._table(X), self._compute()
        level, model = check_level(self.level if level is None else level), self._shaped(shape)
        check_order(X=X, segments=segments, sample_weight=sample_weight)
        weight = as_weights(sample_weight, len(table))
        if weight is not None and model.calibration.weight is None:
            raise Refusal("This model was calibrated without weights. Pass sample_weight= when you calibrate it, too.")
        (sets,) = model.sets(table, [level], compute, segments=segments, weight=weight)
        return PredictionSets.wrapping(sets, index_of(X), Densities(model.predictor, table))

    def predict_distribution(self, X: Any, *, segments: Any = None) -> PredictionDistribution:
        """Calibrated quantiles, chances and samples."""
        table, model = self._table(X), self.model_
        check_order(X=X, segments=segments)
        distribution = model.distribution(model.passing(table, self._compute()), segments)
        return PredictionDistribution(distribution, model.asked_further().ranks, model.calibration.weights, index_of(X))

    def explain(self, X: Any, level: float | None = None, *, shape: SetShape | None = None) -> pd.DataFrame:
        """For each row, target and column: what knowing that cell does to the median, and to the set's width."""
        table, level = self._table(X), check_level(self.level if level is None else level)
        return explain(self._shaped(shape), table, level, self._compute()).to_pandas(index_of(X))

    def predict(self, X: Any) -> Floats:
        """Each target's median, shaped as y was."""
        table = self._table(X)
        medians = self.model_.medians(table, self._compute())
        return medians[:, 0] if self.model_.origin.flat else medians

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the medians, with y's columns matched as in `fit`. Each target counts by the labels that it has."""
        check_is_fitted(self)
        check_order(X=X, y=y, sample_weight=sample_weight)
        labels = as_labels(y, self.model_.targets.names)[0]
        medians = self.model_.medians(self._table(X), self._compute())
        check_rows(len(medians), len(labels), "y")
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight)
        check_rows(len(labels), len(weights), "sample_weight")
        columns = zip(labels.T, medians.T, ~np.isnan(labels.T), strict=True)
        each = [
            r2_score(own[has], median[has], sample_weight=weights[has]) for own, median, has in columns if has.any()
        ]
        if not each:
            raise Refusal("y has no label to score the medians by. Pass rows that have some.")
        return float(np.mean(each))

    def save(self, folder: str | PathLike[str]) -> None:
        check_is_fitted(self)
        save_model(Path(folder), replace(self.model_, params=params_of(self)))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """A model that `save` wrote, or one of a workspace's `models/`."""
        model = load_model(Path(folder))
        return cls(**vars(model.params))._adopt(model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.multi_output = True
        return tags

    def _train(self, rows: Rows, names: tuple[str, ...], seed: int, compute: Compute) -> Predictor:
        """What the pipeline's tasks plan, train and head do, in one process."""
        plan, lessons = planning.prepare(
            rows.table,
            rows.y,
            names,
            clusters=rows.clusters,
            bounds=self.bounds,
            preset=self.preset,
            seed=seed,
            compute=compute,
            weight=rows.weight,
            baseline=self.baseline,
        )
        members = planning.train_all(plan, lessons, compute)
        sample = Sample.draw(rows.table, len(names), seed)
        return Predictor.fit(plan.assemble(members, sample.table), sample, self.objective)

    def _adopt(self, model: Model) -> Self:
        """Become fitted, with the attributes that scikit-learn looks for."""
        self.model_ = model
        self.left_out_ = dict(model.ensemble.encoder.left_out)
        self.n_features_in_ = len(model.origin.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.origin.named:
            self.feature_names_in_ = np.array(model.origin.columns, object)
        return self

    def _shaped(self, shape: SetShape | None) -> Model:
        check_choice("shape", shape := self.shape if shape is None else shape, SetShape)
        return self.model_.shaped(shape)

    def _compute(self) -> Compute:
        return Compute.choose(self.device, self.n_jobs)

    def _table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return as_table(X, self.model_.origin.columns, by_name=self.model_.origin.named)[0]


def _rows(table: pd.DataFrame, labels: Floats, groups: Any, segments: Any, sample_weight: Any) -> Rows:
    check_rows(len(table), len(labels), "y")
    entities, weight = as_entities(groups, len(table)), as_weights(sample_weight, len(table))
    return Rows(labels, table, as_segments(segments, len(table)), entities, entities, weight).weighty()
