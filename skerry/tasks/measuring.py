"""Gathers a model's evidence from a bounded sample of its calibration and test rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints
from skerry.choices import are_ordered
from skerry.conformal.calibration import Calibration
from skerry.conformal.metrics import Share, picp
from skerry.conformal.pieces import SLACK
from skerry.conformal.predictor import Interval
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density.compute import Compute
from skerry.errors import Refusal
from skerry.estimator.model import Model
from skerry.plots.sets import Drawn
from skerry.report.evidence import Comparison, Evidence, Point

MOST_LABELS = 100_000  # about half a second for each pass through the networks
ROWS = (1000, 20_000)  # the sample's least and most: error bars from 2 points down to 0.4
LEVELS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)
BETAS = 16  # points on the curve of joint coverage against β
FEWEST_PIECES = 10  # in a tenth of probability; fewer would draw an error bar across the whole picture


def measure(model: Model, calibration_rows: Rows, test: Rows, level: float, compute: Compute) -> Evidence:
    test = test[_sample(test.y)]
    calibration = model.calibration.among(_sample(model.calibration.depths))
    jointly = calibration.method != "marginal"
    (sets,) = model.sets(test.table, [level], compute, segments=test.segments)
    plain = None
    with suppress(Refusal):  # the sample can be too small for a very high level
        plain = plain_interval(model, calibration_rows[_sample(calibration_rows.y)], test, level, compute)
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
    )


def plain_interval(model: Model, calibration_rows: Rows, test: Rows, level: float, compute: Compute) -> Sets:
    """One interval from the same networks, calibrated for itself.

    Filling the published sets' gaps would cover more than the level asks, and so flatter them.
    """
    predictor = model.predictor
    answer = Interval(predictor, predictor.density.read(calibration_rows.table), compute)
    calibration = Calibration.of(answer, calibration_rows, predictor.tails, model.calibration.method)
    cuts = calibration.cuts([level], test.segments, len(test))
    return Interval(predictor, predictor.density.read(test.table), compute).sets(cuts)[0]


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
    return picp(covered, rows if test.clusters is None else test.clusters[rows], test.entities is not None)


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
    relative, examples = width / (upper - lower + sets.spacing + 1e-300), []
    for k in range(6):
        j, each = k * min(count, 6) // 6, 6 // count if count <= 3 else 6
        row = spaced(k % each, each, relative[:, j].round(2), width[:, j])
        one = replace(Drawn.of(sets, test.y, row, j), plain=plain and (lower[row, j], upper[row, j]))
        examples.append([replace(one, density=_density(model, test.table.iloc[[row]], j, one))])
    return examples


def _density(model: Model, row: pd.DataFrame, j: int, one: Drawn) -> tuple[list[float], list[float]]:
    """Averaged over bins, which are the whole numbers where those are few."""
    least, most = model.targets.limits()[:, j]
    shown = [one.pieces[0][0], one.pieces[-1][1], *(one.plain or ()), *([] if one.actual is None else [one.actual])]
    margin = 0.25 * np.ptp(shown) + one.whole or 0.1 * abs(shown[0]) or 1
    low, high = max(min(shown) - margin, least), min(max(shown) + margin, most)
    if low == high:  # a constant
        low, high = low - margin, high + margin
    few = one.whole and high - low < 60
    edges = np.arange(round(low) - 0.5, round(high) + 1) if few else np.linspace(low, high, 241)
    within = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0.01, 0.99, 50 if few else 4)
    heights = model.predictor.density_at(row, j, within.ravel()).reshape(within.shape).mean(1)
    return edges.tolist(), np.round(heights / heights.max(initial=1e-300), 3).tolist()
