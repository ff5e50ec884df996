"""How good sets are: coverage with error bars, width, and the score that weighs one against the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from skerry.model import Bools, Floats, Ints
from skerry.model.sets import PredictionSets

FIFTHS = ("XS", "S", "M", "L", "XL")


@dataclass(frozen=True)
class Coverage:
    """PICP with its 95% interval, and MPIW, over one stratum."""

    scope: str
    target: str | None
    stratum: str | None
    n: int
    picp: float
    picp_low: float
    picp_high: float
    mpiw: float | None


def picp(covered: Bools, groups: Ints | None = None, equally: bool = False) -> tuple[float, float, float]:
    """The share covered, and its Clopper–Pearson 95% interval.

    Rows of one group miss together, so the interval counts the effective rows that the spread between
    groups implies. With `equally`, as for entities, each group weighs the same and counts once.
    """
    share, n = float(covered.mean()), float(len(covered))
    if groups is not None:
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        hits, count = np.bincount(group, covered), len(sizes)
        if equally:
            share, n = float((hits / sizes).mean()), count
        else:
            variance = ((hits - share * sizes) ** 2).sum() / n**2 * count / max(count - 1, 1)
            n = float(np.clip(share * (1 - share) / variance, count, n)) if variance else count
    low = betaincinv(share * n, (1 - share) * n + 1, 0.025) if share > 0 else 0
    high = betaincinv(share * n + 1, (1 - share) * n, 0.975) if share < 1 else 1
    return share, float(low), float(high)


def fifths(magnitude: Floats) -> Ints:
    """Which fifth each row is in. Equal predictions share one, so a fifth may be empty."""
    return np.searchsorted(np.quantile(magnitude, [0.2, 0.4, 0.6, 0.8]), magnitude)


def worst_fifth(covered: Bools, medians: Floats) -> float:
    """The slides' stratified coverage: the least over targets and fifths by predicted magnitude."""
    strata = [(hit, fifths(median)) for hit, median in zip(covered.T, medians.reshape(covered.shape).T, strict=True)]
    return min(float(hit[fifth == k].mean()) for hit, fifth in strata for k in np.unique(fifth))


def distance(sets: PredictionSets, y: Floats) -> Floats:
    """(n, T): from each label to the nearest point of its set."""
    actual = np.repeat(y.ravel(), sets.pieces.ravel())
    outside = np.maximum(sets.lower - actual, actual - sets.upper).clip(0)
    return np.minimum.reduceat(outside, sets.starts).reshape(y.shape)


def set_score(width: Floats, missed_by: Floats, level: float) -> Floats:
    """The interval score, for unions: width, plus 2/α for each unit by which the label is missed. Lower is better."""
    return width + 2 / (1 - level) * missed_by


def coverage(
    names: Sequence[str],
    covered: Floats,
    width: Floats,
    medians: Floats,
    *,
    segments: tuple[Ints, Sequence[str]] | None = None,
    groups: Ints | None = None,
    equally: bool = False,
) -> Iterator[Coverage]:
    """Coverage jointly, by target, by magnitude and by segment. `covered` (n, T) is 1, 0, or NaN for no label."""

    def over(rows: Bools, j: int | None, scope: str, stratum: str | None = None) -> Iterator[Coverage]:
        if rows.any():
            hit = np.asarray(covered[rows].all(1) if j is None else covered[rows, j] > 0)
            figures = picp(hit, None if groups is None else groups[rows], equally)
            name, mpiw = (None, None) if j is None else (names[j], float(width[rows, j].mean()))
            yield Coverage(scope, name, stratum, len(hit), *figures, mpiw)

    known = ~np.isnan(covered)
    complete = np.asarray(known.all(1))
    yield from over(complete, None, "joint")
    for j in np.flatnonzero(known.any(0)).tolist():
        yield from over(known[:, j], j, "target")
        fifth = np.full(len(covered), -1)
        fifth[known[:, j]] = fifths(medians[known[:, j], j])
        for k, label in enumerate(FIFTHS):
            yield from over(fifth == k, j, "magnitude", label)
    if segments:
        for k, label in enumerate(segments[1]):
            yield from over(complete & (segments[0] == k), 0 if len(names) == 1 else None, "segment", label)
