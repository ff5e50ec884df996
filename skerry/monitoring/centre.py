"""How far each target's labels have moved away from the density."""

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.monitoring.nights import numbered
from skerry.monitoring.recent import Recent

FEWEST_LABELS = 3  # two say nothing of their own spread
MOST_LABELS = 4000  # over all targets, but for
FEWEST_ROWS = 500  # which place a centre to within a twentieth of the spread
TRIMMED = 0.05  # of the errors at each end, so that typing mistakes move nothing
CLEAR = 3  # standard errors
LEAST_GAIN = 0.02  # of the mean radius, which is what a shift of a fifth of σ costs
SEARCH = (np.linspace(-CLEAR, CLEAR, 13), np.linspace(-0.4, 0.4, 5))
"""In standard errors, round the best shift so far. Narrow modes need a finer aim than the mean error gives."""
HALF_LIFE = 2  # nights, of an error that passes: the newest says most, and a few steady it
LASTS = 0.5  # of that error. It gains most of what there is to gain, and costs a few percent where nothing lasts.
LEAST_SHARED = 0.03  # of the variance: less may be chance, and is not worth following


def fit_shift(recent: Recent, rows: Ints, effective: float, *, after_break: bool) -> Floats:
    """(T,): the shifts that bring these rows' labels clearly nearer, and 0 for the other targets.

    The rows are worth `effective` independent ones.
    """
    targets = recent.errors.shape[1]
    rows = rows[:: max(1, len(rows) // max(FEWEST_ROWS, MOST_LABELS // targets))]
    known = ~np.isnan(recent.errors[rows])
    counted = np.minimum(known.sum(0), effective).clip(1)
    columns = zip(recent.errors[rows].T, recent.spreads[rows].T, strict=True)
    shift, spread = np.array([_mean_and_spread(*column, recent.weights[rows]) for column in columns]).T
    error = spread / np.sqrt(counted)
    clear = np.sqrt(CLEAR**2 + 2 * np.log(targets))  # as one of many targets stands out by chance
    hopeful = (known.sum(0) >= FEWEST_LABELS) & (after_break | (np.abs(shift) > clear * error))
    if not hopeful.any():
        return np.zeros(targets)

    def radii_at(shifts: Floats) -> Floats:
        """(shifts, rows, T), with 0 for no label."""
        radii = [(recent.centred or recent.radii)(rows, np.tile(one, (len(rows), 1))) for one in shifts]
        return np.asarray(np.nan_to_num(radii) * known)

    for steps in SEARCH:
        tried = shift + steps[:, None] * error
        shift = tried[radii_at(tried).sum(1).argmin(0), np.arange(targets)]
    before, after = radii_at(np.array([0 * shift, shift]))
    labels = known.sum(0).clip(2)
    gain = (before - after).sum(0) / labels
    variance = (known * (before - after - gain) ** 2).sum(0) / (labels - 1)
    # A small shift's gain is half as many standard errors as the shift itself.
    is_clear = gain > clear / 2 * np.sqrt(variance / counted)
    return np.where(hopeful & is_clear & (gain > LEAST_GAIN * before.sum(0) / labels), shift, 0.0)


def passing_shift(recent: Recent, rows: Ints, shift: Floats, shared: Floats) -> Floats:
    """(T,): what will be left tonight of the newest nights' error. A night's rows have a `shared` variance."""
    night = numbered(recent.turns[rows])
    ages = night[-1] - night
    rows, fading = rows[ages < 4 * HALF_LIFE], 0.5 ** (ages[ages < 4 * HALF_LIFE] / HALF_LIFE)
    columns = zip(recent.errors[rows].T, recent.spreads[rows].T, strict=True)
    newest = np.array([_mean_and_spread(*column, fading)[0] for column in columns])
    shared = np.where(shared > LEAST_SHARED, shared, 0)
    chance = (fading**2).sum() / fading.sum() ** 2
    return np.asarray(LASTS * shared / (shared + chance) * (newest - shift))


def _mean_and_spread(errors: Floats, spreads: Floats, weights: Floats) -> tuple[float, float]:
    """Rows that the density is sure of count most."""
    errors, spreads, weights = (part[~np.isnan(errors)] for part in (errors, spreads, weights))
    if not len(errors):
        return 0.0, 0.0
    errors = errors.clip(*np.quantile(errors, [TRIMMED, 1 - TRIMMED]))
    weights = weights / np.maximum(spreads, np.median(spreads)) ** 2
    mean = np.average(errors, weights=weights)
    return float(mean), float(np.sqrt(np.average((errors - mean) ** 2, weights=weights)))
