"""Finds the copies in a table, and chooses the rows that stand for them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.copies.chance import FEW_ROWS, MANY, Distinct, is_a_list, too_detailed
from skerry.conformal.copies.hashes import Cells, Keys, extended, label_keys
from skerry.conformal.copies.loose import loose_columns

FEWEST_LOOSE = 0.01  # of the rows. Tables have a few near twins, and so few move coverage by under a point.
MOST_LOST = 0.5  # of the held-out rows, before it is better to deal all rows out afresh


@dataclass(frozen=True)
class Copies:
    """Which of n rows are one observation."""

    observation: Ints  # equal among copies
    surplus: Bools  # plain rows that go too, as they were copied like the others but cannot be told apart
    lot: Keys  # a hash of the whole row, so that the copy that stays is no more often the first than the last

    def count(self) -> int:
        """How many rows go."""
        return len(self.observation) - len(pd.unique(self.observation)) + int(self.surplus.sum())

    def originals(self, *ranks: Ints | Bools) -> Ints:
        """For each row, the one that stands for it: of its copies, the lowest in the first rank that differs."""
        order = np.lexsort((self.lot, *reversed(ranks)))
        _, first, observation = np.unique(self.observation[order], return_index=True, return_inverse=True)
        originals = np.empty(len(order), np.int64)
        originals[order] = order[first][observation]
        return originals

    def kept(self, originals: Ints) -> Bools:
        return np.asarray((originals == np.arange(len(originals))) & ~self.surplus)

    def spoil(self, trained: Bools, held_out: Bools) -> bool:
        """Whether most of the held-out observations are among the training rows too."""
        observations = np.unique(self.observation[held_out])
        return bool(np.isin(observations, self.observation[trained]).sum() > MOST_LOST * len(observations))


@dataclass(frozen=True)
class _Match:
    """The rows that are equal in all but the loose columns."""

    loose: frozenset[int]
    kind: Ints  # (n,), equal where the rows are
    detailed: Bools  # for each kind
    merged: int = 0  # how many rows it shows to be copies, beyond those that a stricter match has
    listed: bool = False  # the rows are draws from a list, and fewer columns of it show no copies either


def find_copies(cells: Cells, y: Floats, firm: int | None = None) -> Copies | None:
    """Copies agree in their labels, in column `firm`, and in all or most others. None if there are none."""
    labels = label_keys(y)
    if not _has_repeats(labels):
        return None
    best = _match(cells, y, labels, frozenset(), np.arange(len(y)))
    for loose in [] if best.listed else loose_columns(cells, labels, y.shape[1]):
        if loose > best.loose and firm not in loose:
            # Rows that are equal already are no evidence for a looser match, so each kind counts once.
            witnesses = _examples(best.kind)
            looser = _match(cells, y, labels, loose, witnesses)
            if looser.listed:
                break
            if looser.merged >= max(MANY, FEWEST_LOOSE * len(witnesses)):
                best = looser
    return _copies(best, cells, labels)


def _match(cells: Cells, y: Floats, labels: Keys, loose: frozenset[int], witnesses: Ints) -> _Match:
    compared = [column for j, column in enumerate(cells) if j not in loose]
    points = extended(np.zeros_like(labels), compared)
    keys = extended(points, [labels])
    kind = pd.factorize(keys)[0] if _has_repeats(keys) else np.arange(len(keys))
    sizes = np.bincount(kind[witnesses])
    if len(sizes) == len(witnesses):
        return _Match(loose, kind, np.zeros(len(sizes), bool))
    example = _examples(kind)
    point, label = pd.factorize(points[example])[0], pd.factorize(labels[example])[0]
    rows = Distinct([column[example] for column in compared], y[example], sizes, point, label)
    if is_a_list(rows):
        return _Match(loose, kind, np.zeros(len(sizes), bool), listed=True)
    detailed = too_detailed(rows)
    return _Match(loose, kind, detailed, merged=int((sizes[detailed] - 1).sum()))


def _copies(match: _Match, cells: Cells, labels: Keys) -> Copies | None:
    kind, sizes = match.kind, np.bincount(match.kind)
    fan_out = _fan_out(sizes, match.detailed)
    if fan_out == 1 and not match.merged:
        return None
    plain = ~match.detailed[kind]
    observation = np.where(plain, len(sizes) + np.arange(len(kind)), kind)
    return Copies(observation, plain & _thinned(kind, fan_out), lot=extended(labels, cells))


def _examples(kind: Ints) -> Ints:
    """One row of each kind."""
    examples = np.empty(kind.max() + 1, np.int64)
    examples[kind] = np.arange(len(kind))
    return examples


def _fan_out(sizes: Ints, detailed: Bools) -> float:
    """How often each observation is in the table, on average."""
    if detailed.mean() > 1 / 2:  # most rows show it
        return float(sizes[detailed].mean())
    # Chance does not make the count of each of many distinct rows a multiple of one number.
    divisor = int(np.gcd.reduce(sizes))
    return divisor if len(sizes) >= max(FEW_ROWS, MANY * divisor) else 1


def _thinned(kind: Ints, fan_out: float) -> Bools:
    """All but one in every `fan_out` rows of each kind, or else plain rows would outweigh the detailed ones."""
    nth = pd.Series(kind).groupby(kind).cumcount().to_numpy()
    kept_before, kept_after = np.round(nth / fan_out), np.round((nth + 1) / fan_out)
    return np.asarray(np.maximum(kept_after, 1) == np.maximum(kept_before, nth > 0))


def _has_repeats(keys: Keys) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())
