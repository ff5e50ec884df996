"""`BetaOptim`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skerry.arrays import Bools
from skerry.choices import Method, check_choice, check_level
from skerry.conformal.calibration import Calibration
from skerry.conformal.copies.dropping import distinct_predictions
from skerry.conformal.ranks import exact, needed
from skerry.conformal.residuals import Residuals
from skerry.conformal.rows import Rows
from skerry.conformal.tails import Tails
from skerry.density.splits import hold_out
from skerry.density.targets import Declared, Targets
from skerry.errors import Refusal
from skerry.estimator.sets import PredictionSets
from skerry.frames import as_entities, as_labels, as_segments, check_order, check_rows, index_of, target_names

TAILS_SHARE = 0.25  # the tails only have to be roughly right, and the threshold needs the rest


class BetaOptim(BaseEstimator):  # type: ignore[misc]
    """Intervals round any model's predictions that cover all targets together at `level`."""

    def __init__(
        self, level: float = 0.9, *, calibration: Method = "beta-optim", bounds: Declared = None, random_state: Any = 0
    ) -> None:
        self.level = level
        self.calibration = calibration
        self.bounds = bounds
        self.random_state = random_state

    def fit(self, y: Any, mean: Any, scale: Any = None, *, groups: Any = None, segments: Any = None) -> Self:
        """Calibrate on rows that the model has not trained on. `scale` is its guess at each error's size."""
        check_choice("calibration", self.calibration, Method)
        level = check_level(self.level)
        check_order(y=y, mean=mean, scale=scale, groups=groups, segments=segments)
        labels, names = as_labels(y, target_names(y, mean, scale))
        targets = Targets.describe(names, labels, self.bounds)
        answer = _answer(mean, scale, targets)
        n = len(labels)
        check_rows(n, len(answer.mean), "mean")
        rows = Rows(labels, pd.DataFrame(index=range(n)), as_segments(segments, n), entities=as_entities(groups, n))
        distinct = distinct_predictions(rows, answer.mean, answer.scale)
        rows, answer = rows[distinct], replace(answer, mean=answer.mean[distinct], scale=answer.scale[distinct])

        scores = answer.calibration_scores(rows.y)
        kept = self._calibration_rows(rows, level)
        tails = Tails.fit(scores[~kept])
        answer = replace(answer, mean=answer.mean[kept], scale=answer.scale[kept])
        calibration = Calibration.of(answer, rows[kept], tails, self.calibration)
        calibration.thresholds(level)
        self.calibration_ = calibration
        self.targets_ = targets
        self.scores_ = scores[kept]
        self.scaled_ = scale is not None
        return self

    def predict_sets(
        self, mean: Any, scale: Any = None, level: float | None = None, *, segments: Any = None
    ) -> PredictionSets:
        check_is_fitted(self)
        if self.scaled_ != (scale is not None):
            raise Refusal("Pass scale to both fit and predict_sets, or to neither.")
        check_order(mean=mean, scale=scale, segments=segments)
        answer = replace(_answer(mean, scale, self.targets_), seen=self.scores_)
        level = check_level(self.level if level is None else level)
        (sets,) = answer.sets(self.calibration_.cuts([level], segments, len(answer.mean)))
        return PredictionSets.wrapping(sets, index_of(mean, scale))

    def _calibration_rows(self, rows: Rows, level: float) -> Bools:
        """Beta-Optim compares targets, so the other rows fix their tails."""
        if self.calibration != "beta-optim" or rows.y.shape[1] == 1:
            return np.ones(len(rows), bool)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        return hold_out(len(rows), rows.entities, 1 - TAILS_SHARE, needed(exact(level)), rng)


def _answer(mean: Any, scale: Any, targets: Targets) -> Residuals:
    names = targets.names
    centre = as_labels(mean, names, "mean")[0]
    spread = np.ones_like(centre) if scale is None else as_labels(scale, names, "scale")[0]
    check_rows(len(centre), len(spread), "scale")
    for row in np.flatnonzero((np.isnan(centre) | ~(spread > 0)).any(1)):
        raise Refusal(f"Every mean must be finite and every scale positive; row {row} is not. Mend or drop it.")
    return Residuals(targets, centre, spread)
