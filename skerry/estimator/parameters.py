"""The parameters that `DisjointRegressor` and `Forecaster` share."""

from numbers import Integral
from typing import Any

from sklearn.utils import check_random_state

from skerry.choices import Method, Objective, Preset, SetShape, check_choice, check_level
from skerry.density.baseline import as_named
from skerry.estimator.model import Params

CHOICES = {"shape": SetShape, "preset": Preset, "objective": Objective, "calibration": Method}


def checked_seed(estimator: Any) -> int:
    """Refuse a wrong parameter before any work is done, and draw the seed of a fit."""
    for name, choices in CHOICES.items():
        check_choice(name, getattr(estimator, name), choices)
    check_level(estimator.level)
    return int(check_random_state(estimator.random_state).randint(2**31))


def params_of(estimator: Any) -> Params:
    return Params(
        level=estimator.level,
        bounds=estimator.bounds,
        random_state=int(estimator.random_state) if isinstance(estimator.random_state, Integral) else None,
        baseline=as_named(estimator.baseline),
        **{name: getattr(estimator, name) for name in CHOICES},
    )
