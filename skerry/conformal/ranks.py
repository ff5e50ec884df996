"""Which order statistic keeps a level, in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.choices import Method, check_level
from skerry.conformal.rows import row_weights

ROUNDING = 1e-10  # far above the error of a sum of weights, and far below any one weight


def exact(level: float) -> Fraction:
    """The level as the decimal that was typed: in floating point, (9 + 1) × 0.9 is not 9."""
    return Fraction(str(check_level(level)))


def rank(n: int, level: Fraction) -> int:
    """Which of n sorted scores, counting from 1, is the threshold. Above n there is none."""
    return math.ceil((n + 1) * level)


def needed(level: Fraction) -> int:
    """The fewest calibration rows that give a finite threshold."""
    return math.ceil(level / (1 - level))


def needed_for(level: float, method: Method, targets: int, sides: int = 1) -> int:
    """The same for several targets: Bonferroni shares the error rate out among them."""
    shares = {"bonferroni": targets, "marginal": sides}.get(method, 1)
    return needed(1 - (1 - exact(level)) / shares)


def typical(weights: Floats | Ints) -> float:
    """The weight to expect of a new row, among rows that count by these weights."""
    return float(weights @ (weights / weights.sum()))


def conformal_quantile(
    scores: Floats,
    level: Fraction,
    entities: Ints | None = None,
    weights: Floats | None = None,
    new: float | None = None,
) -> float:
    """The threshold that a new score stays within with probability `level`; NaN if there are too few.

    Each entity weighs the same however many rows it has, and the promise is then about a new entity.
    With `weights`, the new row's own is counted as if it had missed. It is a typical one unless it is given as `new`.
    """
    if entities is None and weights is None:
        k = rank(len(scores), level)
        return float(np.partition(scores, k - 1)[k - 1]) if k <= len(scores) else math.nan
    if not len(scores):
        return math.nan
    entity = np.arange(len(scores)) if entities is None else np.unique(entities, return_inverse=True)[1]
    shares = row_weights(len(scores), entity, weights)
    total = shares.sum() + (typical(np.bincount(entity, shares)) if new is None else new)
    order = np.argsort(scores)
    reached = shares[order].cumsum() >= total * float(level) * (1 - ROUNDING)
    return float(scores[order[reached.argmax()]]) if reached.any() else math.nan
