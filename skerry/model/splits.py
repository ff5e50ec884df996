"""Random partitions of rows that keep each group (an entity, a day) on one side."""

import numpy as np

from skerry.model import Bools, Ints
from skerry.model.training import FOLDS

CALIBRATION_SHARE = 2 / 9  # of the rows that `fit` is given: the slides' 70 to 20


def _order(n: int, groups: Ints | None, rng: np.random.Generator) -> tuple[Ints, int]:
    """Each row's group's place in a random order, and the number of groups."""
    group = np.arange(n) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = int(group.max(initial=-1)) + 1
    return rng.permutation(count)[group], count


def hold_out(n: int, groups: Ints | None, share: float, at_least: int, rng: np.random.Generator) -> Bools:
    """Rows of a share of the groups, raised to `at_least` groups where half of them would do."""
    place, count = _order(n, groups, rng)
    return place < max(round(share * count), min(at_least, count // 2))


def folds(n: int, groups: Ints | None, fold_rows: int, rng: np.random.Generator) -> Ints:
    """Each row's validation fold. Folds stop at about `fold_rows`; the other rows get FOLDS, which is none."""
    place, count = _order(n, groups, rng)
    if count < FOLDS:
        place, count = _order(n, None, rng)
    return np.minimum(place % max(FOLDS, min(n // fold_rows, count)), FOLDS)
