"""Which order statistic keeps a level, in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.choices import Method, check_level

ROUNDING = 1e-12  # far above the error of a sum of weights, and far below any one weight


def exact(level: float) -> Fraction:
    """The level as the decimal that was typed: in floating point, (9 + 1) × 0.9 is not 9."""
    return Fraction(str(check_level(level)))


def rank(n: int, level: Fraction) -> int:
    """Which of n sorted scores, counting from 1, is the threshold. Above n there is none."""
    return math.ceil((n + 1) * level)


def needed(level: Fraction) -> int:
    """The fewest calibration rows that give a finite threshold."""
    return math.ceil(level / (1 - level))


def needed_for(level: float, method: Method, targets: int) -> int:
    """The same for several targets: Bonferroni shares the error rate out among them."""
    shares = targets if method == "bonferroni" else 1
    return needed(1 - (1 - exact(level)) / shares)


def conformal_quantile(scores: Floats, level: Fraction, entities: Ints | None = None) -> float:
    """The threshold that a new score stays within with probability `level`; NaN if there are too few.

    Each entity weighs the same however many rows it has, and the promise is then about a new entity.
    """
    if entities is None:
        k = rank(len(scores), level)
        return float(np.partition(scores, k - 1)[k - 1]) if k <= len(scores) else math.nan
    _, entity, sizes = np.unique(entities, return_inverse=True, return_counts=True)
    if len(sizes) < needed(level):
        return math.nan
    order = np.argsort(scores)
    weight_so_far = np.cumsum(1 / sizes[entity[order]])
    reached = weight_so_far >= float((len(sizes) + 1) * level) * (1 - ROUNDING)
    return float(scores[order[reached.argmax() if reached.any() else -1]])
