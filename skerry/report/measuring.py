"""Gathers a model's evidence from a bounded sample of its calibration and test rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from skerry.errors import Refusal
from skerry.model import Floats, Ints
from skerry.model.calibration import Calibration
from skerry.model.cells import SLACK, Cells
from skerry.model.compute import Compute
from skerry.model.drawing import Drawn, are_ordered
from skerry.model.predictor import Model
from skerry.model.rows import Rows
from skerry.model.sets import PredictionSets
from skerry.model.tables import as_codes
from skerry.report.evidence import Comparison, Evidence, Point

CELLS = 100_000
LEVELS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99)


def _bounded(*parts: Any) -> list[Any]:
    """The same random rows of each part. The first is (n, T)."""
    n, count = parts[0].shape
    rows = np.random.default_rng(0).permutation(n)[: np.clip(CELLS // count, 1000, 20_000)]
    return [None if part is None else part.take(rows, axis=0) for part in parts]


def measure(model: Model, calibration: Rows, test: Rows, level: float, compute: Compute) -> Evidence:
    calibration, test = (Rows(*_bounded(*vars(rows).values())) for rows in (calibration, test))
    full, count = model.calibration, test.y.shape[1]
    seen, groups, segments = _bounded(full.depths, full.groups, full.segments)
    own, jointly = Calibration(full.method, seen, groups, segments, full.segment_names), full.method != "marginal"
    (sets,) = model.forecast(test.table, [level], compute, segments=test.segments).sets
    plain = None
    with suppress(Refusal):  # the sample can be too small for a very high level
        single = without_gaps(model, calibration, compute)
        plain = single.forecast(test.table, [level], compute, segments=test.segments).sets[0].hull()
    depths = model.predictor.depths(test.table, test.y, compute)

    def curve(by: Calibration, lines: Ints, levels: Iterable[float], jointly: bool) -> Iterator[Point]:
        for at in levels:
            with suppress(Refusal):
                if share := test.share(depths <= by.thresholds(at)[0][lines] + SLACK, jointly):
                    yield (at, *share)

    # The slides' curve: every target at its own 1 − β quantile of the calibration rows.
    betas = np.geomspace((1 - level) / count / 2, min(2 * (1 - level), 0.9), 16) if count > 1 and jointly else ()
    apart = Calibration("marginal", seen, groups)
    by_beta = curve(apart, np.zeros(len(depths), int), (1 - float(beta) for beta in betas), True)
    missed = seen > full.thresholds(level)[0][0 if segments is None else segments]
    return Evidence(
        level=level,
        rows=len(test.y),
        examples=_examples(model, test, sets, plain),
        comparison=plain and _compared(test, sets, plain, jointly),
        by_level=list(curve(own, own.lines(test.segments, len(depths)), sorted({*LEVELS, level}), jointly)),
        by_beta=[(1 - at, share, low, high) for at, share, low, high in by_beta],
        beta=missed.sum() / (~np.isnan(seen)).sum(),
        by_probability=list(_reliability(test, sets)),
    )


def without_gaps(model: Model, rows: Rows, compute: Compute) -> Model:
    """The same networks, calibrated afresh so that it is each set's hull that keeps the promise.

    Filling the published sets' gaps would cover more than the level asks, and so flatter them.
    """
    predictor = model.predictor

    def hull_scores(cells: Cells, at: slice, _: object) -> list[Tensor]:
        shape, y = cells.shape, cells.units.scale.new_tensor(rows.y[at].T)
        beyond = cells.units.standard(y).flatten() - shape.centre
        # The least threshold at which some interval reaches down to the label, and some other up to it.
        down, up = (
            ((side.clamp(min=0) / scale).square() / 2 - shape.height).amin(0)
            for side, scale in ((-beyond, shape.below), (beyond, shape.above))
        )
        return [down.maximum(up).view(cells.grid).T.minimum(cells.scores(y))]

    depths = predictor.tails.depth(predictor.map(rows.table, compute, hull_scores)[0])
    codes, names = (None, ()) if rows.segments is None else as_codes(rows.segments, len(depths), "segments")
    return Model(predictor, Calibration(model.calibration.method, depths, rows.entities, codes, names))


def _compared(test: Rows, sets: PredictionSets, plain: tuple[Floats, Floats], jointly: bool) -> Comparison:
    lower, upper = plain
    widths = zip(sets.width().mean(0), (upper - lower + sets.whole).mean(0), strict=True)
    own, other = (test.share(hit, jointly) for hit in (sets.contains(test.y), (lower <= test.y) & (test.y <= upper)))
    return Comparison(
        widths=dict(zip(sets.targets, widths, strict=True)), coverage=own and other and (own[0], other[0])
    )


def _reliability(test: Rows, sets: PredictionSets) -> Iterator[Point]:
    """For each tenth of probability: the pieces' mean, and how often they held the label."""
    cell = np.repeat(np.arange(sets.pieces.size), sets.pieces.ravel())
    tenth = np.where(np.isnan(test.y.ravel()[cell]), -1, np.minimum(sets.probability * 10, 9).astype(int))
    held = sets.holds(test.y)
    for chosen in (tenth == k for k in range(10)):
        if chosen.sum() >= 10:
            yield (sets.probability[chosen].mean(), *test.among(cell[chosen] // len(sets.targets), held[chosen]))


def _examples(model: Model, test: Rows, sets: PredictionSets, plain: tuple[Floats, Floats] | None) -> list[list[Drawn]]:
    """Records at evenly spaced ranks of their width: relative to the plain interval or, for curves, as it is."""

    def spaced(k: int, of: int, *keys: Floats) -> int:
        return int(np.lexsort(keys[::-1])[int((k + 0.5) / of * len(sets))])

    count, width = len(sets.targets), sets.width()
    if are_ordered(sets.targets):
        return [[Drawn.of(sets, test.y, spaced(k, 4, width.mean(1)), j) for j in range(count)] for k in range(4)]
    lower, upper = plain or sets.hull()
    relative, examples = width / (upper - lower + sets.whole + 1e-300), []
    for k in range(6):
        j, each = k * min(count, 6) // 6, 6 // count if count <= 3 else 6
        row = spaced(k % each, each, relative[:, j].round(2), width[:, j])
        one = replace(Drawn.of(sets, test.y, row, j), plain=plain and (lower[row, j], upper[row, j]))
        examples.append([replace(one, density=_density(model, test.table.iloc[[row]], j, one))])
    return examples


def _density(model: Model, row: pd.DataFrame, j: int, one: Drawn) -> tuple[list[float], list[float]]:
    """Averaged over bins, which are the whole numbers where those are few."""
    target = model.predictor.targets.each[j]
    shown = [one.pieces[0][0], one.pieces[-1][1], *(one.plain or ()), *([] if one.actual is None else [one.actual])]
    margin = 0.25 * np.ptp(shown) + one.whole or target.scale
    low, high = max(min(shown) - margin, target.lower), min(max(shown) + margin, target.upper)
    few = one.whole and high - low < 60
    edges = np.arange(round(low) - 0.5, round(high) + 1) if few else np.linspace(low, high, 241)
    within = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0.01, 0.99, 50 if few else 4)
    heights = model.predictor.density(row, j, within.ravel()).reshape(within.shape).mean(1)
    return edges.tolist(), np.round(heights / heights.max(initial=1e-300), 3).tolist()
