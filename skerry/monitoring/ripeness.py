"""Which nights' labels are fit to learn from.

Labels that come first may not be typical: a duration is known when it ends, so the short ones come first. Until a
night's records have the labels that they will get, those would make a sound model look too high and too wide.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NEARLY_ALL = 0.98  # of the labels that a night will get: the rest are a fifth of a 90% set's misses at most
UNRELATED = 0.15  # a correlation between a label and its delay that moves a mean by less than a fifth of σ


@dataclass(frozen=True)
class Ripeness:
    """Of one target's labels."""

    unripe: tuple[float, ...] = ()  # the turns of the nights whose labels are still coming
    is_early: bool = False  # whether no night has had time to show how late they come


def ripeness(arrivals: pd.DataFrame) -> Ripeness:
    """From a row for each night of records and delay in nights, or for a night with no label yet, one with none.

    The columns are the night's `turn`, `records` and `age`; the `delay`; and the `labels` with their `mean` and
    `squares` round it.
    """
    nights = arrivals.groupby("turn").agg(records=("records", "max"), age=("age", "max"), labels=("labels", "sum"))
    open_nights = nights[(nights["labels"] > 0) & (nights["labels"] < NEARLY_ALL * nights["records"])]
    arrivals = arrivals[arrivals["labels"] > 0]
    if open_nights.empty or _is_unrelated(arrivals):
        return Ripeness()
    age = _ripe_age(arrivals, nights)
    unripe = open_nights.index[open_nights["age"] < age]
    return Ripeness(tuple(unripe), is_early=len(unripe) == (nights["labels"] > 0).sum())


def _ripe_age(arrivals: pd.DataFrame, nights: pd.DataFrame) -> float:
    """By which labels have stopped coming; infinite if the oldest nights do not show that yet."""
    oldest = int(nights["age"].max())
    reached = np.bincount(nights["age"].clip(0), nights["records"] * (nights["age"] >= 0))[::-1].cumsum()[::-1]
    so_far = (np.bincount(arrivals["delay"], arrivals["labels"], oldest + 1) / reached).cumsum()
    age = int(np.searchsorted(so_far, NEARLY_ALL * so_far[-1]))
    quiet = 1 + (age - arrivals["delay"].min()) // 2  # the longer they took to come, the longer a pause may be
    return age if oldest - age >= quiet else np.inf


def _is_unrelated(arrivals: pd.DataFrame) -> bool:
    """Whether, within nights, labels have been shown not to depend on how late they come."""
    count = arrivals["labels"]

    def centred(values: pd.Series) -> pd.Series:
        by_night = pd.DataFrame({"sum": values * count, "count": count}).groupby(arrivals["turn"]).transform("sum")
        return values - by_night["sum"] / by_night["count"]

    label, delay = centred(arrivals["mean"]), centred(arrivals["delay"])
    spread = (count * delay**2).sum() * (count * label**2 + arrivals["squares"]).sum()
    telling = count[delay.abs() > 1e-9].sum()
    if not telling or not spread:
        return False
    return bool(abs((count * label * delay).sum()) / np.sqrt(spread) + 2 / np.sqrt(telling) < UNRELATED)
