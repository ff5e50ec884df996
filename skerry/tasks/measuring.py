"""Gathers a model's evidence from a bounded sample of its calibration and test rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from skerry.arrays import Bools, Floats, Ints
from skerry.choices import are_ordered
from skerry.conformal.calibration import Calibration
from skerry.conformal.metrics import Share, picp
from skerry.conformal.pieces import SLACK
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density.compute import Compute
from skerry.errors import Refusal
from skerry.estimator.model import Model
from skerry.estimator.sets import Densities
from skerry.plots.sets import Drawn
from skerry.report.evidence import Comparison, Evidence, Point
from skerry.tasks.reasons import beside_baseline, influences

MOST_LABELS = 100_000  # about half a second for each pass through the networks
ROWS = (1000, 20_000)  # the sample's least and most: error bars from 2 points down to 0.4
LEVELS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)
BETAS = 16  # points on the curve of joint coverage against β
FEWEST_PIECES = 10  # in a tenth of probability; fewer would draw an error bar across the whole picture


def measure(model: Model, test: Rows, level: float, compute: Compute) -> Evidence:
    test = test[_sample(test.y)]
    calibration = model.calibration.among(_sample(model.calibration.depths))
    jointly = calibration.method != "marginal"
    (sets,) = model.sets(test.table, [level], compute, segments=test.segments)
    plain = None
    if sets.shape == "pieces":  # filling their gaps would cover more than the level asks, and so flatter them
        (plain,) = model.shaped("interval").sets(test.table, [level], compute, segments=test.segments)
    depths = model.depths(test, compute)
    return Evidence(
        level=level,
        rows=len(test),
        examples=_examples(model, test, sets, plain.hull() if plain else None),
        comparison=_compared(test, sets, plain, jointly) if plain else None,
        by_level=list(_by_level(calibration, test, depths, sorted({*LEVELS, level}), jointly)),
        by_beta=_by_beta(calibration, test, depths, level) if jointly and len(sets.targets) > 1 else [],
        beta=_beta(calibration, model.calibration.thresholds(level)),
        by_probability=list(_by_probability(test, sets)),
        shape=sets.shape,
        influences=[] if model.totals else influences(model, test, level, compute),
        beside_baseline={} if model.totals else beside_baseline(model, test, level, compute),
    )


def _sample(labels: Floats) -> Ints:
    n, targets = labels.shape
    return np.random.default_rng(0).permutation(n)[: np.clip(MOST_LABELS // targets, *ROWS)]


def _share(test: Rows, covered: Bools, jointly: bool) -> Share | None:
    """Coverage of the complete records, or else of the labels."""
    known = ~np.isnan(test.y)
    if jointly:
        covered, known = (np.asarray(part.all(1, keepdims=True)) for part in (covered, known))
    return _among(test, np.nonzero(known)[0], covered[known]) if known.any() else None


def _among(test: Rows, rows: Ints, covered: Bools) -> Share:
    """Several trials of one row are not independent."""
    return picp(
        covered, rows if test.clusters is None else test.clusters[rows], test.entities is not None, test[rows].weight
    )


def _by_level(
    calibration: Calibration, test: Rows, depths: Floats, levels: Iterable[float], jointly: bool
) -> Iterator[Point]:
    segment = calibration.segment_of(test.segments, len(test))
    for level in levels:
        with suppress(Refusal):
            if share := _share(test, depths <= calibration.thresholds(level)[segment] + SLACK, jointly):
                yield (level, *share)


def _by_beta(calibration: Calibration, test: Rows, depths: Floats, level: float) -> list[Point]:
    """The slides' curve: every target at its own 1 − β quantile, from half Bonferroni's β to twice the error rate."""
    error_rate = 1 - level
    betas = np.geomspace(error_rate / depths.shape[1] / 2, min(2 * error_rate, 0.9), BETAS)
    apart = replace(calibration, method="marginal", segments=None, segment_names=())
    points = _by_level(apart, replace(test, segments=None), depths, (1 - betas).tolist(), jointly=True)
    return [(1 - own_level, share, low, high) for own_level, share, low, high in points]


def _beta(calibration: Calibration, thresholds: Floats) -> float:
    missed = calibration.depths > thresholds[0 if calibration.segments is None else calibration.segments]
    return float(missed.sum() / (~np.isnan(calibration.depths)).sum())


def _compared(test: Rows, sets: Sets, plain: Sets, jointly: bool) -> Comparison:
    widths = zip(sets.width().mean(0), plain.width().mean(0), strict=True)
    own, other = (_share(test, one.contains(test.y), jointly) for one in (sets, plain))
    return Comparison(
        widths=dict(zip(sets.targets, widths, strict=True)),
        coverage=(own[0], other[0]) if own and other else None,
    )


def _by_probability(test: Rows, sets: Sets) -> Iterator[Point]:
    """For each tenth of probability: the pieces' mean, and how often they held the label."""
    row, target = np.divmod(np.repeat(np.arange(sets.pieces.size), sets.pieces.ravel()), len(sets.targets))
    tenth = np.minimum(sets.probability * 10, 9).astype(int)
    labelled = ~np.isnan(test.y[row, target])
    held = sets.holds(test.y)
    for chosen in (labelled & (tenth == k) for k in range(10)):
        if chosen.sum() >= FEWEST_PIECES:
            yield (sets.probability[chosen].mean(), *_among(test, row[chosen], held[chosen]))


def _examples(model: Model, test: Rows, sets: Sets, plain: tuple[Floats, Floats] | None) -> list[list[Drawn]]:
    """Records at evenly spaced ranks of their width: relative to the plain interval or, for curves, as it is."""

    def spaced(k: int, of: int, *keys: Floats) -> int:
        return int(np.lexsort(keys[::-1])[int((k + 0.5) / of * len(sets))])

    count, width = len(sets.targets), sets.width()
    if are_ordered(sets.targets):
        return [[Drawn.of(sets, test.y, spaced(k, 4, width.mean(1)), j) for j in range(count)] for k in range(4)]
    lower, upper = plain or sets.hull()
    relative, examples = width / (upper - lower + sets.spacing + 1e-300) if plain else 0 * width, []
    for k in range(6):
        j, each = k * min(count, 6) // 6, 6 // count if count <= 3 else 6
        row = spaced(k % each, each, relative[:, j].round(2), width[:, j])
        one = replace(Drawn.of(sets, test.y, row, j), plain=plain and (lower[row, j], upper[row, j]))
        examples.append([replace(one, density=Densities(model.predictor, test.table)(row, j, one))])
    return examples
