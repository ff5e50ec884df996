"""Makes pieces' probabilities come true. A density's own are often too timid, and sometimes too bold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.ranks import typical
from skerry.conformal.sets import Sets

SUREST = 1e-6  # float32 cannot tell a mass nearer to 0 or 1 from them
PRIOR = np.array([1 / 2.0**2, 1 / 0.3**2])
"""Precisions of the shift and the gain. With a few dozen rows the density's own figures count most."""
LEAST_GAIN = 0.1  # a set that holds more mass must never get a lower probability
POWERS = np.geomspace(0.5, 2, 15)
POWER_PRIOR = 1 / 0.3**2  # the precision of the power's logarithm
NEWTON_ROUNDS = 12  # the problem is convex and has two unknowns


@dataclass(frozen=True)
class Odds:
    """For sets at one threshold: logit(probability) = shift + gain · logit(mass).

    The pieces share that in proportion to a power of their masses.
    """

    shift: Floats  # (T,)
    gain: Floats  # (T,)
    power: float

    @classmethod
    def fit(cls, sets: Sets, y: Floats, weight: Floats | None) -> Self:
        """From calibration rows' sets, labels and weights."""
        holds = sets.holds(y)
        covered = np.logical_or.reduceat(holds, sets.starts).reshape(y.shape)
        counted = ~np.isnan(y) * (1.0 if weight is None else weight[:, None] / typical(weight))
        shift, gain = _logistic(_logit(totals(sets)).astype(np.float64), covered, counted)
        return cls(shift, gain, _power(sets, holds))


def totals(sets: Sets) -> Floats:
    """(n, T): each set's probabilities, added up."""
    return np.add.reduceat(sets.probability, sets.starts).reshape(sets.pieces.shape)


def recalibrated(sets: Sets, odds: list[Odds], which: Ints) -> Sets:
    """The sets with true probabilities. Each row takes the odds at its position in `which`."""
    has_gaps = len(sets.probability) > sets.pieces.size
    mass = totals(sets) if has_gaps else sets.probability
    rows = which if len(odds) > 1 else 0
    shift, gain = (np.array([getattr(one, name) for one in odds], np.float32)[rows] for name in ("shift", "gain"))
    total = 1 / (1 + np.exp(-shift - gain * _logit(mass.reshape(sets.pieces.shape))))
    if not has_gaps:
        return replace(sets, probability=total.ravel().astype(np.float64))
    powers = np.array([one.power for one in odds], np.float32)
    power = np.repeat(powers[which], sets.pieces.sum(1)) if len(odds) > 1 else powers[0]
    return replace(sets, probability=_shared(total.ravel(), sets, power).astype(np.float64))


def _logit(mass: Floats) -> Any:
    """In single precision, as the masses were: NumPy's logarithm is then several times quicker."""
    single = mass.astype(np.float32).clip(SUREST, 1 - SUREST)
    return np.log(single / (1 - single))


def _shared(total: Any, sets: Sets, power: Any) -> Any:
    """Each set's total, shared out among its pieces."""
    weights = np.exp(power * np.log(sets.probability.astype(np.float32) + 1e-12))
    return weights * np.repeat(total / np.add.reduceat(weights, sets.starts), sets.pieces.ravel())


def _logistic(x: Floats, covered: Bools, known: Floats) -> tuple[Floats, Floats]:
    """Each target's logistic regression on (n, T) values, drawn towards leaving them as they are."""
    middle = (x * known).sum(0) / known.sum(0).clip(1)
    design = np.stack([np.ones_like(x), x - middle], axis=-1)  # (n, T, 2)
    change = np.zeros((x.shape[1], 2))  # to the intercept at the middle, and to the slope
    for _ in range(NEWTON_ROUNDS):
        p = expit(x + (design * change).sum(-1))
        gradient = np.einsum("nt,nta->ta", known * (covered - p), design) - PRIOR * change
        curvature = np.einsum("nt,nta,ntb->tab", known * p * (1 - p), design, design) + np.diag(PRIOR)
        change += np.linalg.solve(curvature, gradient[..., None])[..., 0].clip(-1, 1)  # a full stride can overshoot
        at_limit = change[:, 1] < LEAST_GAIN - 1
        change[at_limit, 1] = LEAST_GAIN - 1
    return change[:, 0] - change[:, 1] * middle, 1 + change[:, 1]


def _power(sets: Sets, holds: Bools) -> float:
    """The power under which the pieces that held their labels were likeliest."""
    fits = [np.log(_shared(1, sets, power)[holds]).sum() - POWER_PRIOR * np.log(power) ** 2 / 2 for power in POWERS]
    return float(POWERS[np.argmax(fits)])
