"""Regression predictions as calibrated unions of disjoint intervals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skerry.errors import Refusal

if TYPE_CHECKING:
    from skerry.estimator import BetaOptim, DisjointRegressor
    from skerry.model.sets import PredictionSets

__version__ = "0.1.0"
__all__ = ["BetaOptim", "DisjointRegressor", "PredictionSets", "Refusal"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that quick commands do not wait for torch.
    if name in __all__:
        return getattr(import_module("skerry.estimator"), name)
    raise AttributeError(f"module 'skerry' has no attribute {name!r}")
