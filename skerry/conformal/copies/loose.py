"""Guesses which columns differ among copies, as a running id does, or a column that a join has added."""

from collections.abc import Iterator

import numpy as np

from skerry.arrays import Ints
from skerry.conformal.copies.hashes import Cells, Keys, extended

PAIRS = 2000  # measure how often a column differs to within a point or two
OFTEN = 0.1  # a column that differs in fewer of the pairs is put down to pairs that met by chance


def loose_columns(cells: Cells, labels: Keys, targets: int) -> list[frozenset[int]]:
    """Each guess comes from the pairs of rows that agree in their labels and in one run of columns."""
    count = len(cells)
    most = min((count + targets) // 2, count - 1)  # rows that differ in most columns are different rows
    guesses = []
    for run in _runs(count):
        one, other = _pairs(extended(labels, cells[run.start : run.stop]))
        differs = cells[:, one] != cells[:, other]
        differs = differs[:, differs.any(0)]
        loose = np.flatnonzero(differs.sum(1) > OFTEN * differs.shape[1])
        # Pairs that met by chance agree in the run only. Two columns leave no third to show more.
        agree_beyond = len(loose) + len(run) < count or count == 2
        if agree_beyond and 0 < len(loose) <= most:
            guesses.append(frozenset(loose.tolist()))
    return sorted(set(guesses), key=lambda guess: (len(guess), sorted(guess)))


def _runs(count: int) -> Iterator[range]:
    """No column, and the halves and quarters of the table, so that some run is free of loose columns."""
    edges = [round(count * quarter / 4) for quarter in range(5)]
    spans = {(edges[start], edges[start + width]) for width in (1, 2) for start in range(5 - width)}
    yield range(0)
    yield from (range(start, stop) for start, stop in sorted(spans) if start < stop)


def _pairs(keys: Keys) -> tuple[Ints, Ints]:
    """An even sample of the pairs of rows with equal keys."""
    ordered = np.sort(keys)  # several times quicker than argsort, which a table without repeats never needs
    tied = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not len(tied):
        return tied, tied
    tied = tied[:: 1 + len(tied) // PAIRS]
    order = np.argsort(keys)
    return order[tied], order[tied + 1]
