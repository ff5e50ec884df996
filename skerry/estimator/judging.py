"""Sets through a Pipeline, scorers for scikit-learn's searches, and a comparison with anyone's intervals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skerry.arrays import Bools, Floats
from skerry.conformal.metrics import Outcomes, distance, spreads, worst_fifth
from skerry.conformal.sets import Sets
from skerry.errors import Refusal
from skerry.estimator.sets import PredictionSets
from skerry.frames import as_labels, as_weights, check_order, check_rows, index_of

ON_A_VALUE = 0.01  # of the spacing: a bound this near to a counted value holds it


def predict_sets(estimator: Any, X: Any, level: float | None = None, **options: Any) -> PredictionSets:
    """The sets of a `DisjointRegressor`, of a Pipeline that ends in one, or of a fitted search over either."""
    index = index_of(X)
    while not hasattr(estimator, "predict_sets"):
        if isinstance(estimator, Pipeline):
            X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise Refusal(
                f"A {type(estimator).__name__} gives no sets. Pass a fitted DisjointRegressor, a Pipeline that ends "
                "in one, or a search that has been refitted."
            )
    return PredictionSets.wrapping(estimator.predict_sets(X, level, **options), index)


@dataclass(frozen=True)
class Scorer:
    figure: str
    sign: int  # as scikit-learn takes the greater score for the better

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        sets = predict_sets(estimator, X)
        labels = sets.labels(y)
        outcomes = replace(_outcomes(sets, labels), weight=as_weights(sample_weight, len(labels)))
        return self.sign * _figures(outcomes, labels, sets.level)[self.figure]

    def _accept_sample_weight(self) -> bool:
        """A search that is fitted with weights asks each of its scorers this."""
        return True


SCORERS = {
    "coverage": Scorer("coverage", 1),
    "neg_width": Scorer("width", -1),
    "neg_set_score": Scorer("set_score", -1),
}


def compare(y: Any, sets: Sets, others: Mapping[str, Any], sample_weight: Any = None) -> pd.DataFrame:
    """A row for Skerry's sets, and one for each of the other sets or pairs of bounds, on the same labels and level.

    Beside upper or lower bounds, only that end of each pair counts, and the other may be None.
    """
    if not isinstance(sets, Sets) or not isinstance(others, Mapping):
        raise Refusal("compare takes the labels, the sets, and then others by name, as in {'mine': (lower, upper)}.")
    labels, weight = sets.labels(y), as_weights(sample_weight, len(sets))
    if "skerry" in others:
        raise Refusal("The name 'skerry' is that of the sets' own row. Give those bounds another.")
    found = {"skerry": _outcomes(sets, labels)}
    for name, other in others.items():
        if isinstance(other, Sets) and (other.side, other.targets, other.level) == (
            sets.side,
            sets.targets,
            sets.level,
        ):
            found[name] = (
                _of_bounds(name, sets, labels, *other.hull()) if sets.side else _outcomes(other, other.labels(y))
            )
        elif isinstance(other, tuple | list) and len(other) == 2:
            check_order(y=y, lower=other[0], upper=other[1])
            found[name] = _of_bounds(name, sets, labels, *other)
        else:
            raise Refusal(f"Give {name!r} as (lower, upper), or as sets with the same targets, level and open side.")
    found = {name: replace(own, weight=weight) for name, own in found.items()}
    # The same fifths for all, and ones that the labels have no say in.
    magnitude = sets.hull()[sets.side > 0] if sets.side else np.mean(sets.hull(), axis=0)
    rows = {
        name: _figures(own, labels, sets.level) | {"worst_fifth": _worst_fifth(own, magnitude)}
        for name, own in found.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _outcomes(sets: Sets, labels: Floats) -> Outcomes:
    check_rows(len(sets), len(labels), "y")
    if np.isnan(labels).all():
        raise Refusal("y has no label to judge the sets by. Pass rows that have some.")
    return Outcomes(sets.targets, distance(sets, labels), sets.width(), sets.medians).one_sided(sets.side, labels)


def _of_bounds(name: str, sets: Sets, labels: Floats, *bounds: Any) -> Outcomes:
    """Where values are counted, these bounds' are too."""
    bounds = (bounds[sets.side > 0],) * 2 if sets.side else bounds
    if any(side is None for side in bounds):
        raise Refusal(
            f"A bound of {name!r} is None. Give its pair as (lower, upper), with the ends that the sets have."
        )
    lower, upper = (as_labels(side, sets.targets, f"A bound of {name!r}")[0] for side in bounds)
    for side in (lower, upper):
        check_rows(len(sets), len(side), f"a bound of {name!r}")
    for row in np.flatnonzero(~(lower <= upper).all(1)):
        raise Refusal(f"The bounds of {name!r} must be finite, and the lower first; row {row} is not. Mend or drop it.")
    if sets.side and sets.medians is not None:
        missed_by, width = (sets.side * (labels - upper)).clip(0), sets.side * (upper - sets.medians)
        return Outcomes(sets.targets, missed_by, width, sets.medians).one_sided(sets.side, labels)
    spacing, origin = np.where(sets.spacing > 0, sets.spacing, 1), sets.hull()[0]
    last, first = ((side - origin) / spacing for side in (upper, lower))
    values = np.floor(last + ON_A_VALUE) - np.ceil(first - ON_A_VALUE) + 1
    width = np.where(sets.spacing > 0, values * spacing, upper - lower)
    return Outcomes(sets.targets, np.maximum(lower - labels, labels - upper).clip(0), width, None)


def _figures(outcomes: Outcomes, labels: Floats, level: float) -> dict[str, float]:
    """Several targets are covered together, and each counts in its labels' standard deviations."""
    known = ~np.isnan(labels)
    unit = spreads(labels) if labels.shape[1] > 1 else 1

    def mean(values: Floats, counted: Bools) -> float:
        weights = outcomes.weights[np.nonzero(counted)[0]]
        return float(np.average(values[counted], weights=weights)) if weights.any() else np.nan

    return {
        "coverage": mean(outcomes.missed_by.max(1, keepdims=True) == 0, np.asarray(known.all(1, keepdims=True))),
        "width": mean(outcomes.width / unit, known),
        "set_score": mean(outcomes.set_score(level) / unit, known),
    }


def _worst_fifth(outcomes: Outcomes, magnitude: Floats) -> float:
    columns = zip(outcomes.missed_by.T, magnitude.T, ~np.isnan(outcomes.missed_by.T), strict=True)
    return min(worst_fifth(missed[known, None] == 0, size[known]) for missed, size, known in columns if known.any())
