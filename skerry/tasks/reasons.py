"""Which columns a model's answers rest on, and what it adds to the user's own forecast."""

from contextlib import suppress

import numpy as np

from skerry.conformal.metrics import spreads
from skerry.conformal.rows import Rows
from skerry.density.compute import Compute
from skerry.errors import Refusal
from skerry.estimator.beta_optim import BetaOptim
from skerry.estimator.explaining import explain
from skerry.estimator.judging import compare
from skerry.estimator.model import Model
from skerry.report.evidence import Influence

ROWS = (10, 300)  # that are explained: fewer rank nothing, and more change no rank that matters
MOST_SETS = 300_000  # about two seconds' work,
MOST_CELLS = 50_000_000  # and the same for wide tables
MOST_LISTED = 15  # columns, which fill a screen
LEAK = 4  # times as wide without a column: it then explains 15 parts in 16 of what the others leave,
ALONE = 0.7  # and it has this share of all that the columns gain, in logarithms


def influences(model: Model, test: Rows, level: float, compute: Compute) -> list[Influence]:
    """The columns that narrow the sets most, in that order."""
    ensemble, columns = model.ensemble, max(len(model.ensemble.columns), 1)
    count = min(ROWS[1], MOST_SETS // (columns * len(model.targets)), MOST_CELLS // columns**2)
    if ensemble.twins is None or count < ROWS[0]:
        return []
    effects = explain(model.shaped("pieces"), test.table[:count], level, compute)
    spread = spreads(test.y)[:, None]
    tiny = 1e-6 * spread  # a set may be one point
    ratios = (effects.width_without.mean(0) + tiny) / (effects.width.mean(0)[:, None] + tiny)  # (T, columns)
    moves = np.abs(effects.median_without - effects.median[..., None]).mean(0) / spread
    gains = np.log(ratios).clip(0)
    leaks = (ratios >= LEAK) & (gains >= ALONE * gains.sum(1, keepdims=True))
    forecasts = ensemble.baseline.features if ensemble.baseline else ()
    found = [
        Influence(
            column=name,
            widening=np.exp(np.log(ratios[:, j]).mean()),
            move=moves[:, j].mean(),
            gives_away=effects.targets[leaks[:, j].argmax()] if leaks[:, j].any() and j not in forecasts else None,
        )
        for j, name in enumerate(effects.columns)
    ]
    return sorted(found, key=lambda one: (one.gives_away is None, -one.widening))[:MOST_LISTED]


def beside_baseline(model: Model, test: Rows, level: float, compute: Compute) -> dict[str, dict[str, float | None]]:
    """`compare`'s figures for Skerry and for a plain conformal interval, where every target has a baseline."""
    baseline, kept = model.ensemble.baseline, model.kept
    if (
        baseline is None
        or kept is None
        or len(features := [j for j in baseline.features if j is not None]) < len(model.targets)
    ):
        return {}
    readings = kept.reading, model.ensemble.read(test.table)
    seen, new = (np.column_stack([reading.values[j] for j in features]) for reading in readings)
    known, rows = (np.flatnonzero(np.isfinite(forecasts).all(1)) for forecasts in (seen, new))
    test, two_sided = test[rows], model if model.predictor.shape == "interval" else model.shaped("pieces")
    with suppress(Refusal):  # there may be too few rows with a forecast
        calibrator = BetaOptim(level, calibration=model.calibration.method).fit(kept.y[known], seen[known])
        (sets,) = two_sided.sets(test.table, [level], compute, segments=test.segments)
        figures = compare(test.y, sets, {"plain": calibrator.predict_sets(new[rows]).hull()}, test.weight)
        return dict(figures.replace(np.nan, None).to_dict("index"))
    return {}
