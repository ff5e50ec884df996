"""`BetaOptim`."""

from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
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
from skerry.conformal.residuals import Calibrated, Residuals
from skerry.conformal.rows import Rows
from skerry.conformal.tails import Tails
from skerry.density.splits import hold_out
from skerry.density.targets import Declared, Targets
from skerry.errors import Refusal
from skerry.estimator.saving import load_calibrator, save_calibrator
from skerry.estimator.sets import PredictionSets
from skerry.frames import as_entities, as_labels, as_segments, check_order, check_rows, index_of, target_names

TAILS_SHARE = 0.25  # the tails only have to be roughly right, and the threshold needs the rest
TILT = 1e-6  # of the tails: scores here are doubles, and one side's may crowd against a hard edge


class BetaOptim(BaseEstimator):  # type: ignore[misc]
    """Intervals round any model's predictions that cover all targets together at `level`."""

    calibrated_: Calibrated

    def __init__(
        self, level: float = 0.9, *, calibration: Method = "beta-optim", bounds: Declared = None, random_state: Any = 0
    ) -> None:
        self.level = level
        self.calibration = calibration
        self.bounds = bounds
        self.random_state = random_state

    def fit(
        self,
        y: Any,
        mean: Any = None,
        scale: Any = None,
        *,
        lower: Any = None,
        upper: Any = None,
        groups: Any = None,
        segments: Any = None,
    ) -> Self:
        """Calibrate on rows that the model has not trained on.

        Give its `mean`, or its `lower` and `upper` quantiles. `scale` is its guess at each error's size.
        """
        check_choice("calibration", self.calibration, Method)
        level = check_level(self.level)
        check_order(y=y, mean=mean, lower=lower, upper=upper, scale=scale, groups=groups, segments=segments)
        labels, names = as_labels(y, target_names(y, mean, lower, upper, scale))
        targets = Targets.describe(names, labels, self.bounds)
        answer = _answer(mean, lower, upper, scale, targets)
        n, sides = len(labels), len(answer.ends)
        check_rows(n, len(answer.scale), "mean" if sides == 1 else "lower")
        rows = Rows(labels, pd.DataFrame(index=range(n)), as_segments(segments, n), entities=as_entities(groups, n))
        distinct = distinct_predictions(rows, *answer.ends, answer.scale)
        rows, answer = rows[distinct], answer[distinct]

        scores = answer.calibration_scores(rows.y)
        compares = self.calibration == "beta-optim" and len(names) > 1
        kept = self._beside_the_tails(rows, level) if compares else np.ones(len(rows), bool)
        # Where no two columns are compared, any tails that reach down to the least score give the same sets.
        tails = Tails.fit(scores[~kept] if compares else scores, TILT)
        # One label cannot miss on both sides, so there Bonferroni loses nothing.
        method = "bonferroni" if sides == 2 and len(names) == 1 else self.calibration
        calibration = replace(Calibration.of(answer[kept], rows[kept], tails, method), sides=sides)
        calibration.thresholds(level)
        self.calibrated_ = Calibrated(targets, calibration, scores[kept], scale is not None)
        return self

    def predict_sets(
        self,
        mean: Any = None,
        scale: Any = None,
        level: float | None = None,
        *,
        lower: Any = None,
        upper: Any = None,
        segments: Any = None,
    ) -> PredictionSets:
        check_is_fitted(self)
        known = self.calibrated_
        if known.is_scaled != (scale is not None):
            raise Refusal("Pass scale to both fit and predict_sets, or to neither.")
        check_order(mean=mean, lower=lower, upper=upper, scale=scale, segments=segments)
        answer = replace(_answer(mean, lower, upper, scale, known.targets), seen=known.scores)
        if len(answer.ends) != known.calibration.sides:
            raise Refusal("Pass mean to both fit and predict_sets, or lower= and upper= to both.")
        level = check_level(self.level if level is None else level)
        (sets,) = answer.sets(known.calibration.cuts([level], segments, len(answer.scale)))
        return PredictionSets.wrapping(sets, index_of(mean, lower, upper, scale))

    def save(self, folder: str | PathLike[str]) -> None:
        check_is_fitted(self)
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else None
        save_calibrator(Path(folder), self.calibrated_, self.get_params() | {"random_state": seed})

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        calibrated, params = load_calibrator(Path(folder))
        loaded = cls(**params)
        loaded.calibrated_ = calibrated
        return loaded

    def _beside_the_tails(self, rows: Rows, level: float) -> Bools:
        """The rows that calibrate. Beta-Optim compares targets, so the others fix their tails."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        return hold_out(len(rows), rows.entities, 1 - TAILS_SHARE, needed(exact(level)), rng)


def _answer(mean: Any, lower: Any, upper: Any, scale: Any, targets: Targets) -> Residuals:
    given = {name: own for name, own in {"mean": mean, "lower": lower, "upper": upper}.items() if own is not None}
    if list(given) not in (["mean"], ["lower", "upper"]):
        raise Refusal("Pass the model's mean, or else its two quantiles as lower= and upper=.")
    ends = [as_labels(own, targets.names, name)[0] for name, own in given.items()]
    spread = np.ones_like(ends[0]) if scale is None else as_labels(scale, targets.names, "scale")[0]
    check_rows(len(ends[0]), len(ends[-1]), "upper")
    check_rows(len(ends[0]), len(spread), "scale")
    for row in np.flatnonzero((np.isnan(ends).any(0) | ~(spread > 0)).any(1)):
        raise Refusal(
            f"Every {' and '.join(given)} must be finite and every scale positive; row {row} is not. Mend or drop it."
        )
    return Residuals(targets, np.sort(ends, axis=0), spread)  # quantile models often cross
