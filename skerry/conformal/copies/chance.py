"""Which rows are too detailed to recur by chance.

Frequencies are counted among the distinct rows, so they are the same however often each row was copied.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.copies.hashes import Cells, Keys, extended, label_keys

UNLIKELY = 0.01  # a row with a smaller chance of a twin is detailed, so at most 1 in 100 is dropped wrongly
FEW_ROWS = 30  # fewer distinct rows may be a list of categories with their traits, and need twice the evidence
MINORITY = 0.2  # chance gives a share near 1 in each test that uses this, and copies give one near 0
MANY = 10  # "many more" is an order of magnitude, and "many" is ten
ROUNDING = 1e-3  # of a spacing between labels: far above the error of arithmetic, and seldom met by chance
LABELS_A_POINT = 3  # a list price, a discount and a fee; measurements at one point take more values
SLOWLY = 0.2  # three random gaps in a row are so alike about once in a hundred


@dataclass(frozen=True)
class Distinct:
    """A table's d distinct rows."""

    cells: Sequence[Cells]  # F columns, each (d,)
    y: Floats  # (d, T)
    sizes: Ints  # how often each is in the table
    point: Ints  # equal where the features are
    label: Ints  # equal where the labels are

    def are_many(self) -> bool:
        """A table of a few categories has few distinct rows, each of them many times."""
        return bool(len(self.sizes) > MANY * self.sizes.mean())


def too_detailed(rows: Distinct) -> Bools:
    """Where equal features come with other labels, features do recur, and only the labels can show a copy."""
    limit = UNLIKELY if len(rows.sizes) >= FEW_ROWS else UNLIKELY**2
    if _features_settle_labels(rows):
        return _chance_of_twin(rows) < limit
    ordinary = ~_piles(rows)
    if _labels_tie_by_chance(rows, ordinary):
        return np.zeros(len(rows.sizes), bool)
    has_rivals = _sharing(rows.point) > 1
    return ordinary & (has_rivals | (_chance_of_twin(rows) < limit))


def is_a_list(rows: Distinct) -> bool:
    """Whether the rows are draws from a list, as sales are from a price list, so that new ones will be on it too.

    A join copies every observation about as often. Here the features are all categories, each point has one or two
    labels, and those labels are met at other points too or, where one column names the point, far from equally common.
    """
    count = len(rows.sizes)
    points = rows.point.max() + 1
    combinations = math.prod(int(_codes(column).max()) + 1 for column in rows.cells)
    if combinations > MANY * points or count > LABELS_A_POINT * points:
        return False
    in_one_column = any(_codes(column).max() + 1 == points for column in rows.cells)
    labels_recur = np.mean(_sharing(rows.label) > 1) > 1 / 2
    uneven = rows.sizes.std() > rows.sizes.mean() / 2
    return bool(uneven and count > points if in_one_column else labels_recur)


def _features_settle_labels(rows: Distinct) -> bool:
    """Whether labels differ far less often between rows with equal features than between any two rows."""
    at_point = np.bincount(rows.point, rows.sizes)[rows.point]
    repeated = at_point > 1
    # For a row at each point, the chance that another row there has other labels. Each point counts once.
    differing = (at_point - rows.sizes)[repeated] / (at_point[repeated] - 1)
    within = np.average(differing, weights=(rows.sizes / at_point)[repeated])
    shares = np.bincount(rows.label, rows.sizes) / rows.sizes.sum()
    return bool(within <= MINORITY * (1 - (shares**2).sum()))


def _chance_of_twin(rows: Distinct) -> Floats:
    """The product of the frequencies of the values that a row has to spare.

    The most varied columns single a row out, and a twin would have to match the remaining ones too.
    A column that follows from others, as a shop's size does from its name, is so used up and adds nothing.
    """
    count, many = len(rows.sizes), rows.are_many()
    columns = sorted(map(_codes, rows.cells), key=lambda codes: -codes.max())
    if many:  # in a few categories, the labels may simply follow from the features
        columns.append(rows.label)
    chance = np.ones(count)
    alone = np.zeros(count, bool)
    so_far: Ints = np.zeros(count, np.int64)
    for codes in columns:
        sharing = _sharing(codes)
        spare = alone | (many & (sharing == 1))  # a value that no other of many rows has is detail in itself
        chance[spare] *= sharing[spare] / count
        if not alone.all():
            so_far = _codes(so_far * count + codes)
            alone = _sharing(so_far) == 1
    return chance


def _piles(rows: Distinct) -> Bools:
    """Rows whose label is far more common than other repeated ones, such as a zero or a cap."""
    totals = np.bincount(rows.label, rows.sizes)
    return np.asarray(totals[rows.label] > MANY * np.median(totals[totals > 1]))


def _labels_tie_by_chance(rows: Distinct, ordinary: Bools) -> bool:
    """Whether chance explains a fair share of the repeated rows, in one of two ways."""
    repeated = ordinary & (rows.sizes > 1)
    if len(np.unique(rows.label[repeated])) < MANY:  # so few labels may all be piles
        return True
    allowed = MINORITY * repeated.sum()
    # A label that recurs at other points would recur at its own too.
    ties = (_sharing(rows.point) - 1) * (_sharing(rows.label) - 1) / len(rows.sizes)
    # A label that can land on another lands beside it about twice as often.
    return bool(ties[ordinary].sum() / 2 > allowed or _near_misses(rows) / 2 > allowed)


def _near_misses(rows: Distinct) -> int:
    """How many pairs of rows are equal, but for one spacing in the most varied target."""
    target = int(np.argmax([len(pd.unique(labels)) for labels in rows.y.T]))
    labels = rows.y[:, target]
    rest = extended(label_keys(np.delete(rows.y, target, axis=1)), [rows.point.astype(np.uint64)])
    order = np.lexsort((labels, rest))
    gaps = np.where(np.diff(rest[order]) == 0, np.diff(labels[order]), np.nan)

    spacings = np.diff(np.unique(labels))
    noise = np.spacing(np.nanmax(np.abs(labels))) / ROUNDING  # 0.1 + 0.2 is not apart from 0.3
    finest = spacings[spacings > noise].min(initial=np.inf)
    near = gaps <= finest * (1 + ROUNDING)
    # A count times a price has a spacing of its own at each point, and is a whole number of those spacings.
    multiples = labels[order][1:] / np.where(gaps > noise, gaps, np.nan)
    near |= np.abs(multiples - multiples.round()) < ROUNDING
    # The spacings of a count's logarithm or root change slowly, and the gaps between measurements do not.
    even = np.isclose(gaps[1:], gaps[:-1], rtol=SLOWLY, atol=0)
    near[2:] |= even[1:] & even[:-1]
    return int(near.sum())


def _codes(values: Cells | Keys | Ints) -> Ints:
    codes: Ints = pd.factorize(values)[0]
    return codes


def _sharing(codes: Ints) -> Ints:
    """For each row, how many have its code, itself included."""
    return np.bincount(codes)[codes]
