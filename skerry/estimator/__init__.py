"""The scikit-learn face of `skerry.model`, and its format on disk."""

from skerry.estimator.beta_optim import BetaOptim
from skerry.estimator.regressor import DisjointRegressor
from skerry.model.sets import PredictionSets

__all__ = ["BetaOptim", "DisjointRegressor", "PredictionSets"]
