"""Random partitions of rows that keep each cluster (an entity, a day) on one side."""

import numpy as np

from skerry.arrays import Bools, Ints

CALIBRATION_SHARE = 2 / 9  # of the rows that `fit` is given: the slides' 70 to 20
FOLDS = 10  # so a member gives up a tenth of the rows, at most, to know when to stop


def _order(n: int, clusters: Ints | None, rng: np.random.Generator) -> tuple[Ints, int]:
    """The place of each row's cluster in a random order, and the number of clusters."""
    cluster = np.arange(n) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    count = int(cluster.max(initial=-1)) + 1
    return rng.permutation(count)[cluster], count


def hold_out(n: int, clusters: Ints | None, share: float, at_least: int, rng: np.random.Generator) -> Bools:
    """Rows of a share of the clusters, raised to `at_least` clusters where half of them would do."""
    place, count = _order(n, clusters, rng)
    return place < max(round(share * count), min(at_least, count // 2))


def folds(n: int, clusters: Ints | None, fold_rows: int, rng: np.random.Generator) -> Ints:
    """Each row's validation fold. Folds stop at about `fold_rows`; the other rows get FOLDS, which is none."""
    place, count = _order(n, clusters, rng)
    if count < FOLDS:
        place, count = _order(n, None, rng)
    parts = max(FOLDS, min(n // fold_rows, count))
    return np.minimum(place % parts, FOLDS)
