"""The slides' two calibrations, on the networks that Skerry has trained."""

from collections.abc import Iterator
from copy import copy

import numpy as np
from scipy.stats import rankdata

from benchmarks.data import Split
from skerry import DisjointRegressor, PredictionSets


def alternatives(model: DisjointRegressor, rows: Split, level: float) -> Iterator[tuple[str, PredictionSets]]:
    def recalibrated(method: str) -> DisjointRegressor:
        return copy(model).set_params(calibration=method).conformalize(rows.cal.X, rows.cal.y)

    yield "bonferroni", recalibrated("bonferroni").predict_sets(rows.test.X, level)

    # In sample: each target's quantiles come from the rows on which β is then chosen.
    depths = model.model_.calibration.depths
    worst, n = np.sort(rankdata(depths, "min", axis=0).max(1)), len(depths)
    covered = np.searchsorted(worst, np.arange(1, n + 1), "right") / n
    rank = int(np.abs(covered - level).argmin()) + 1
    yield "in-sample", recalibrated("marginal").predict_sets(rows.test.X, (rank - 0.5) / (n + 1))
