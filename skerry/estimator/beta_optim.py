"""`BetaOptim`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skerry.choices import Method, check_choice, check_level
from skerry.errors import Refusal
from skerry.model import Floats
from skerry.model.residuals import Residuals
from skerry.model.sets import PredictionSets
from skerry.model.tables import as_codes, as_labels, check_rows


class BetaOptim(BaseEstimator):  # type: ignore[misc]
    """Intervals round any model's predictions that cover all targets together at `level`."""

    def __init__(self, level: float = 0.9, *, calibration: Method = "beta-optim", random_state: Any = 0) -> None:
        self.level = level
        self.calibration = calibration
        self.random_state = random_state

    def fit(self, y: Any, mean: Any, scale: Any = None, *, groups: Any = None, segments: Any = None) -> Self:
        """Calibrate on rows that the model has not trained on. `scale` is its guess at each error's size."""
        check_choice("calibration", self.calibration, Method)
        labels, names = as_labels(y)
        centre, spread = _predictions(mean, scale, names)
        check_rows(len(labels), len(centre), "mean")
        self.residuals_ = Residuals.fit(
            names,
            np.abs(labels - centre) / spread,
            check_level(self.level),
            self.calibration,
            None if groups is None else as_codes(groups, len(labels), "groups")[0],
            None if segments is None else as_codes(segments, len(labels), "segments"),
            np.random.default_rng(check_random_state(self.random_state).randint(2**31)),
        )
        self.scaled_ = scale is not None
        return self

    def predict_sets(
        self, mean: Any, scale: Any = None, level: float | None = None, *, segments: Any = None
    ) -> PredictionSets:
        check_is_fitted(self)
        if self.scaled_ != (scale is not None):
            raise Refusal("Pass scale to both fit and predict_sets, or to neither.")
        centre, spread = _predictions(mean, scale, self.residuals_.names)
        lines = self.residuals_.calibration.lines(segments, len(centre))
        return self.residuals_.sets(centre, spread, check_level(self.level if level is None else level), lines)


def _predictions(mean: Any, scale: Any, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    centre = as_labels(mean, names)[0]
    spread = np.ones_like(centre) if scale is None else as_labels(scale, names)[0]
    check_rows(len(centre), len(spread), "scale")
    for row in np.flatnonzero((np.isnan(centre) | ~(spread > 0)).any(1)):
        raise Refusal(f"Every mean must be finite and every scale positive; row {row} is not. Mend or drop it.")
    return centre, spread
