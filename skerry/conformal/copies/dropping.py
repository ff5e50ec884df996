"""Keeps one row of each observation, for rows that are in memory."""

import logging

import numpy as np
import pandas as pd

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.copies.finding import find_copies
from skerry.conformal.copies.hashes import Cells, cells_of
from skerry.conformal.rows import Rows

log = logging.getLogger(__name__)


def without_copies(rows: Rows) -> Rows:
    kept = _kept(cells_of(rows), rows.y, np.zeros(len(rows), bool))
    return rows if kept.all() else rows[kept]


def apart(training: Rows, calibration: Rows) -> tuple[Rows, Rows]:
    """Both without copies, and with no observation in common."""
    # Each side numbers its entities in its own way, so only the features are compared.
    cells = np.hstack([cells_of(Rows(rows.y, rows.table)) for rows in (training, calibration)])
    held_out = np.repeat([False, True], [len(training), len(calibration)])
    kept = _kept(cells, np.vstack([training.y, calibration.y]), held_out)
    if kept.all():
        return training, calibration
    return training[kept[~held_out]], calibration[kept[held_out]]


def distinct_predictions(rows: Rows, *predictions: Floats) -> Ints:
    """The rows to keep, where another model's predictions stand in for the features."""
    table = pd.DataFrame(np.hstack(predictions))
    cells = cells_of(Rows(rows.y, table, rows.segments, entities=rows.entities))
    return np.flatnonzero(_kept(cells, rows.y, np.zeros(len(rows), bool)))


def _kept(cells: Cells, y: Floats, held_out: Bools) -> Bools:
    """An observation that is on both sides stays in training, unless that would leave calibration too few."""
    kept = np.ones(len(y), bool)
    labelled = slice(None) if not np.isnan(y).any() else np.flatnonzero(~np.isnan(y).all(1))
    copies = find_copies(cells[:, labelled], y[labelled])
    if copies is None:
        return kept
    held_out = held_out[labelled]
    at_random = np.random.default_rng(0).permutation(len(held_out))
    rank = at_random if copies.spoil(~held_out, held_out) else held_out
    kept[labelled] = copies.kept(copies.originals(rank))
    log.warning("%s of %s rows are copies of others, and are left out.", f"{copies.count():,}", f"{len(y):,}")
    return kept
