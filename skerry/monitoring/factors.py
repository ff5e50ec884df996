"""By how much calibrated radii must grow or shrink to hold the level on some rows."""

import numpy as np

from skerry.arrays import Floats
from skerry.monitoring.recent import Aim, mostly_partial
from skerry.monitoring.tracking import radius_of

ROWS_BEYOND = 10  # a quantile with fewer rows beyond it is mostly noise, so a lower one is scaled up instead
DOUBT = 1.0  # standard errors within which the calibrated radius stands
DOUBT_OF_ONE = 3.0  # the same for one target of several, which the joint factor can serve as well
LEAST_FACTOR = 0.1  # labels that stop varying must not shrink sets to points
LEAST_SPREAD = 0.2  # in logarithms: that of the worst of a few hundred targets


def fit_factors(reach: Floats, weights: Floats, aim: Aim, effective: float) -> Floats:
    """(T,), from (n, T) labels' radii over their sets'. The rows are worth `effective` independent ones.

    Each target first gets a factor of its own, so that one that has grown noisy does not widen all the others.
    """
    targets = reach.shape[1]
    is_joint = aim.joint is not None and targets > 1 and not mostly_partial(reach)
    doubt = DOUBT_OF_ONE if is_joint else DOUBT
    own = np.ones(targets)
    for j in () if is_joint and aim.is_curve else range(targets):
        own[j] = _factor(reach[:, j], weights, aim.reach[:, j], aim.each[j], effective, doubt)
    if aim.joint is None or not is_joint:
        return own
    together = _factor((reach / own).max(1), weights, aim.reach.max(1), aim.joint, effective, DOUBT)
    return np.asarray(own * together)


def _factor(reach: Floats, weights: Floats, usual: Floats, miss: float, effective: float, doubt: float) -> float:
    """What all but the share `miss` of these stay within. `usual` is the same for the calibration rows."""
    known, usual = ~np.isnan(reach), usual[np.isfinite(usual)]
    if not known.any() or not len(usual):
        return 1.0
    seen_miss = max(miss, min(0.5, ROWS_BEYOND / known.sum()))
    seen = np.quantile(reach[known], 1 - seen_miss, weights=weights[known], method="inverted_cdf")
    found = np.log(max(seen * _growth(usual, seen_miss, miss), LEAST_FACTOR))
    variance = max(np.log(_growth(usual, 0.5, 0.1)), LEAST_SPREAD) ** 2 / (effective * known.mean())
    found += variance * _gaussian_radius(miss) ** 2 / 2  # as Student's interval is wider than Gauss's
    kept = max(0.0, 1 - doubt**2 * variance / (found**2 or 1))
    return float(np.exp(kept * found))


def _growth(usual: Floats, miss: float, rarer: float) -> float:
    """How much further out the calibration rows' rarer quantile lies, and never more than a Gaussian's."""
    near, far = np.quantile(usual, [1 - miss, 1 - rarer])
    gaussian = _gaussian_radius(rarer) / _gaussian_radius(miss)
    return float(min(far / near, gaussian)) if near > 0 else gaussian


def _gaussian_radius(miss: float) -> float:
    return float(radius_of(-np.log(miss)))
