"""Linear fits that show what time does to the labels, once the other features have had their say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.density.encoding import calendar
from skerry.density.features import YEAR, Feature
from skerry.density.reading import Reading

MOST_CONTROLS = 300  # keeps the regression under a second
MOST_SERIES = 200  # categories that may each have a slope
FEWEST_ROWS = 5  # of a category, for a slope and its error
ROWS_A_CONTROL = 10  # with fewer, the controls would fit the noise
MIXED = 15  # hinges for each plain control, so that a narrow table does not pay for hundreds
RIDGE = 1.0  # one row's worth, which only settles collinear controls


def controls(features: Sequence[Feature], reading: Reading, time: int, *, with_year: bool) -> Floats:
    """(n, controls): what else a linear model can explain the labels by."""
    own, days = features[time], reading.values[time]
    columns = calendar(days, replace(own, cycles=tuple(period for period in own.cycles if period < YEAR)))[1:]
    for feature, values in zip(features, reading.values, strict=True):
        if feature.kind == "number":
            columns.append(np.nan_to_num((values - feature.centre) / feature.scale, posinf=0, neginf=0).clip(-3, 3))
        elif feature.kind == "text" and len(columns) + len(feature.categories) <= MOST_CONTROLS:
            columns += [values == code + 1 for code in range(len(feature.categories))]
    plain = np.array(columns, float).reshape(-1, len(reading)).T
    year = calendar(days, replace(own, cycles=(YEAR,)))[1:] if with_year else []
    most = min(MOST_CONTROLS, len(reading) // ROWS_A_CONTROL)
    return np.column_stack([*year, plain, _mixed(plain, min(most - plain.shape[1], MIXED * plain.shape[1]))])[:, :most]


def _mixed(plain: Floats, count: int) -> Floats:
    """Random hinges of a few controls each, which let a linear model follow curves and interactions."""
    rng, shape = np.random.default_rng(0), (plain.shape[1], max(count, 0))
    weights = rng.normal(size=shape) * (rng.random(shape) < 3 / max(shape[0], 1))
    return np.maximum(plain @ weights + rng.normal(size=shape[1]), 0)


def regressed(bent: Floats, days: Floats, degree: int, others: Floats) -> tuple[Floats, Floats]:
    """(n, T) each: what a polynomial in time explains beside the other features, and the residuals."""
    in_time = np.polynomial.legendre.legvander(2 * (days - days.min()) / (np.ptp(days) or 1) - 1, degree)
    design = np.column_stack([in_time, others])
    penalty = np.diag([1e-9] * (degree + 1) + [RIDGE] * others.shape[1])
    known = ~np.isnan(bent)
    weights = np.zeros((design.shape[1], bent.shape[1]))
    patterns, pattern = np.unique(known, axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):  # targets that are labelled on the same rows are solved together
        used, targets = design[rows], pattern == number
        weights[:, targets] = np.linalg.solve(used.T @ used + penalty, used.T @ bent[rows][:, targets])
    return in_time @ weights[: degree + 1], bent - design @ weights


def own_slopes(
    features: Sequence[Feature], reading: Reading, days: Floats, rest: Floats
) -> tuple[int | None, Floats | None, Floats]:
    """The text feature whose categories' slopes differ most, those slopes, and the (T,) doubt that is left.

    A category's slope is kept as far as the two halves of the history agree, over all categories.
    """
    best: tuple[int | None, Floats | None, Floats] = None, None, np.zeros(rest.shape[1])
    most = 0.0
    early = days <= np.median(days)
    for j, feature in enumerate(features):
        if feature.kind != "text" or not 1 < len(feature.categories) <= MOST_SERIES:
            continue
        count, codes = len(feature.categories) + 1, reading.values[j]
        whole, _ = _slopes_by(codes, count, days, rest)
        (first, first_noise), (second, second_noise) = (
            _slopes_by(codes[half], count, days[half], rest[half]) for half in (early, ~early)
        )
        weight = np.bincount(codes, minlength=count)[:, None] / len(codes)
        shared = (weight * first * second).sum(0).clip(0)
        seen = (weight * (first**2 + second**2)).sum(0) / 2
        noise = (weight * (first_noise + second_noise)).sum(0) / 2
        real = seen > 2 * noise  # where the slopes differ by clearly more than chance
        reach = (real * seen / (np.nan_to_num(rest).var(0) + 1e-300)).sum()
        if reach > most:
            most = reach
            best = j, whole * real * shared / (seen + 1e-300), real * (seen - noise - shared).clip(0)
    return best


def _slopes_by(codes: Ints, count: int, days: Floats, rest: Floats) -> tuple[Floats, Floats]:
    """(categories, T) each: every category's slope, and the variance that chance gives it."""
    known = ~np.isnan(rest)

    def summed(values: Floats) -> Floats:
        return np.column_stack([np.bincount(codes, column, count) for column in np.where(known, values, 0).T])

    rows = summed(np.ones_like(rest))
    centred = days[:, None] - (summed(days[:, None]) / rows.clip(1))[codes]
    deviation = rest - (summed(rest) / rows.clip(1))[codes]
    spread = np.where(rows >= FEWEST_ROWS, summed(centred**2), 0)
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    slopes = summed(centred * deviation) * inverse
    unexplained = summed((deviation - slopes[codes] * centred) ** 2) / (rows - 2).clip(1)
    return slopes, unexplained * inverse
