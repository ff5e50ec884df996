"""Regression predictions as calibrated unions of disjoint intervals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skerry.errors import Refusal
from skerry.version import __version__

if TYPE_CHECKING:
    from skerry.estimator.beta_optim import BetaOptim
    from skerry.estimator.distribution import PredictionDistribution
    from skerry.estimator.forecaster import Forecaster
    from skerry.estimator.forecasts import ForecastSets
    from skerry.estimator.judging import SCORERS, compare, predict_sets
    from skerry.estimator.regressor import DisjointRegressor
    from skerry.estimator.sets import PredictionSets
    from skerry.workspace import Workspace

__all__ = [
    "SCORERS",
    "BetaOptim",
    "DisjointRegressor",
    "ForecastSets",
    "Forecaster",
    "PredictionDistribution",
    "PredictionSets",
    "Refusal",
    "Workspace",
    "__version__",
    "compare",
    "predict_sets",
]

_HOMES = {
    "BetaOptim": "skerry.estimator.beta_optim",
    "DisjointRegressor": "skerry.estimator.regressor",
    "ForecastSets": "skerry.estimator.forecasts",
    "Forecaster": "skerry.estimator.forecaster",
    "PredictionDistribution": "skerry.estimator.distribution",
    "PredictionSets": "skerry.estimator.sets",
    "Workspace": "skerry.workspace",
    **dict.fromkeys(["SCORERS", "compare", "predict_sets"], "skerry.estimator.judging"),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that quick commands do not wait for torch.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'skerry' has no attribute {name!r}")
