"""Peers for whole distributions and for baselines, and the score that distributions are compared by."""

import numpy as np
from crepes import ConformalPredictiveSystem, ConformalRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.peers import Rows, boosted, difficulties, wrapped
from skerry.arrays import Floats
from skerry.density.compute import CORES

SHARES = (np.arange(20) + 0.5) / 20
"""Twice the mean pinball loss at these is the CRPS. LightGBM needs a model for each, so all systems get the same."""


def crps(quantiles: Floats, y: Floats) -> Floats:
    """From (..., SHARES) quantiles and (...) labels."""
    error = y[..., None] - np.sort(quantiles, axis=-1)
    return 2 * np.maximum(SHARES * error, (SHARES - 1) * error).mean(-1)


def lightgbm_quantiles(train: Rows, cal: Rows, X: Floats, seed: int) -> Floats:
    """It needs no calibration rows, so it trains on those too."""
    rows = np.vstack([train[0], cal[0]]), np.concatenate([train[1], cal[1]])
    models = (boosted(300, seed, objective="quantile", alpha=share).fit(*rows) for share in SHARES)
    return np.column_stack([model.predict(X) for model in models])


def crepes_systems(train: Rows, cal: Rows, X: Floats, seed: int) -> Floats:
    """Round LightGBM or extra trees, with any difficulty estimator: whichever does best on the calibration rows."""
    found = []
    for learner in (boosted(600, seed), ExtraTreesRegressor(200, random_state=seed, n_jobs=CORES)):
        model, estimators = wrapped(learner, train, neighbours=True)
        centres = [model.predict(rows) for rows in (cal[0], X)]
        for estimator in estimators:
            sigmas = [estimator and estimator.apply(rows) for rows in (cal[0], X)]
            system = ConformalPredictiveSystem().fit(cal[1] - centres[0], sigmas=sigmas[0])
            own, new = (
                system.predict_percentiles(centre, sigmas=sigma, higher_percentiles=list(100 * SHARES))
                for centre, sigma in zip(centres, sigmas, strict=True)
            )
            found.append((crps(own, cal[1]).mean(), new))
    return min(found, key=lambda pair: pair[0])[1]


def forecasts(train: Rows, others: list[Floats], seed: int) -> list[Floats]:
    """LightGBM's: out of fold for the training rows, and then for each of the other tables."""
    model = boosted(600, seed)
    out_of_fold = cross_val_predict(model, *train, cv=KFold(5, shuffle=True, random_state=seed))
    return [out_of_fold, *map(model.fit(*train).predict, others)]


def crepes_round(centres: list[Floats], train: Rows, cal: Rows, X: Floats, level: float) -> Floats:
    """(n, 2): round `forecasts`, with the difficulty estimator that is narrowest on the calibration rows."""
    found = []
    for estimator in difficulties(*train, train[1] - centres[0]):
        sigmas = [estimator and estimator.apply(rows) for rows in (cal[0], X)]
        regressor = ConformalRegressor().fit(cal[1] - centres[1], sigmas=sigmas[0])
        own, new = (
            regressor.predict_int(centre, sigmas=sigma, confidence=level)
            for centre, sigma in zip(centres[1:], sigmas, strict=True)
        )
        found.append((np.diff(own).mean(), new))
    return min(found, key=lambda pair: pair[0])[1]
