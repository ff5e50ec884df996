"""The tools that a user could pick instead. Each is fitted to one target, and returns its predictor."""

import warnings
from collections.abc import Callable

import numpy as np
from crepes import WrapRegressor
from crepes.extras import DifficultyEstimator
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from quantile_forest import RandomForestQuantileRegressor
from sklearn.ensemble import ExtraTreesRegressor

from skerry.arrays import Floats
from skerry.conformal.ranks import conformal_quantile, exact
from skerry.density.compute import CORES

Rows = tuple[Floats, Floats]
Intervals = Callable[[Floats], Floats]  # features → (n, 2)
Peer = Callable[[Rows, Rows, float, int], Intervals]
warnings.filterwarnings("ignore", "X does not have valid feature names")


def boosted(trees: int, seed: int, **options: object) -> LGBMRegressor:
    return LGBMRegressor(n_estimators=trees, learning_rate=0.05, random_state=seed, n_jobs=CORES, verbose=-1, **options)


def mapie_lightgbm(train: Rows, cal: Rows, level: float, seed: int) -> Intervals:
    model = ConformalizedQuantileRegressor(boosted(300, seed, objective="quantile", alpha=0.5), level)
    model.fit(*train).conformalize(*cal)
    return lambda X: model.predict_interval(X, symmetric_correction=True)[1][:, :, 0]


def difficulties(X: Floats, y: Floats, residuals: Floats) -> list[DifficultyEstimator | None]:
    """None, and crepes' three by nearest neighbours."""
    return [None, *(DifficultyEstimator().fit(X, **by, scaler=True) for by in ({}, {"y": y}, {"residuals": residuals}))]


def wrapped(learner: object, train: Rows, neighbours: bool) -> tuple[WrapRegressor, list[DifficultyEstimator | None]]:
    """The fitted model, and the difficulty estimators that suit it."""
    model, (X, y) = WrapRegressor(learner), train
    model.fit(X, y)
    estimators = difficulties(X, y, y - model.predict(X)) if neighbours else [None]
    if trees := getattr(learner, "estimators_", None):
        disagreement = DifficultyEstimator().fit(
            f=lambda X: np.std([tree.predict(X) for tree in trees], axis=0), beta=0.01 * y.std()
        )
        estimators.append(disagreement)
    return model, estimators


def crepes(learner: object, train: Rows, cal: Rows, level: float, neighbours: bool = True) -> Intervals:
    """No one difficulty estimator suits every table, so it gets whichever is narrowest on the calibration rows."""
    model, estimators = wrapped(learner, train, neighbours)

    def width(estimator: DifficultyEstimator | None) -> float:
        model.calibrate(*cal, de=estimator)
        return np.diff(model.predict_int(cal[0], confidence=level)).mean()

    model.calibrate(*cal, de=min(estimators, key=width))
    return lambda X: model.predict_int(X, confidence=level)


def crepes_lightgbm(train: Rows, cal: Rows, level: float, seed: int, neighbours: bool = True) -> Intervals:
    return crepes(boosted(600, seed), train, cal, level, neighbours)


def crepes_extra_trees(train: Rows, cal: Rows, level: float, seed: int, neighbours: bool = True) -> Intervals:
    return crepes(ExtraTreesRegressor(200, random_state=seed, n_jobs=CORES), train, cal, level, neighbours)


def quantile_forest(train: Rows, cal: Rows, level: float, seed: int) -> Intervals:
    forest = RandomForestQuantileRegressor(100, random_state=seed, n_jobs=CORES).fit(*train)
    quantiles = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = forest.predict(cal[0], quantiles=quantiles).T
    margin = conformal_quantile(np.maximum(lower - cal[1], cal[1] - upper), exact(level))
    return lambda X: forest.predict(X, quantiles=quantiles) + np.array([-margin, margin])


PEERS: dict[str, Peer] = {
    "mapie-lightgbm": mapie_lightgbm,
    "crepes-lightgbm": crepes_lightgbm,
    "crepes-extra-trees": crepes_extra_trees,
    "quantile-forest": quantile_forest,
}
