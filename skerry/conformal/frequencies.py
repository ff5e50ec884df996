"""How often quantiles and chances have come true."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.conformal.metrics import picp

BANDS = 5  # of chances, each a fifth of the way from 0 to 1
FEWEST_IN_BAND = 10  # fewer would have an interval from next to nothing to next to all
FEWEST_CLUSTERS = 5  # the spread between fewer says nothing
TOLERATED = 0.2  # times p (1 − p): 5 points at the median, and 1.8 at the 90% quantile


@dataclass(frozen=True)
class Frequency:
    target: str
    question: str  # "quantile" or "above"
    asked: float
    band: int | None  # from 1, or None for all records
    n: int
    expected: float
    observed: float
    observed_low: float
    observed_high: float

    @property
    def excess(self) -> float:
        """Above 0 if it is off by more than both chance and what is tolerated."""
        beyond = max(self.observed_low - self.expected, self.expected - self.observed_high)
        return beyond - TOLERATED * self.expected * (1 - self.expected)

    def __str__(self) -> str:
        seen = f"{self.observed:.1%} of {self.n:,} labels"
        if self.question == "quantile":
            return f"The {self.asked:g} quantile of {self.target} held {seen}"
        return f"{self.target} was above {self.asked:g} for {seen}, with a mean chance of {self.expected:.1%}"


def frequencies(trials: pd.DataFrame) -> list[Frequency]:
    """From a row for each label and question.

    It has `target`, `question`, `asked`, the `answer`, the `actual` value, and a `cluster` and a `weight`.
    """
    return [found for _, own in trials.groupby(["target", "question", "asked"]) for found in _of_question(own)]


def _of_question(trials: pd.DataFrame) -> Iterator[Frequency]:
    if trials["question"].iloc[0] == "quantile":
        answer, actual = trials["answer"], trials["actual"]
        yield _frequency(
            trials.assign(expected=trials["asked"], surely=actual < answer, perhaps=actual <= answer), None
        )
        return
    is_above = trials["actual"] > trials["asked"]
    trials = trials.assign(expected=trials["answer"], surely=is_above, perhaps=is_above)
    yield _frequency(trials, None)
    for band, own in trials.groupby(np.minimum(trials["answer"] * BANDS, BANDS - 1).astype(int) + 1):
        if len(own) >= FEWEST_IN_BAND:
            yield _frequency(own, int(band))


def _frequency(trials: pd.DataFrame, band: int | None) -> Frequency:
    """A label that equals its quantile may count on either side of it."""
    weight, cluster = trials["weight"].to_numpy(float), trials["cluster"]
    clusters = pd.factorize(cluster, use_na_sentinel=False)[0] if cluster.nunique() >= FEWEST_CLUSTERS else None
    (least, low, _), (most, _, high) = (
        picp(trials[name].to_numpy(bool), clusters, weight=weight) for name in ("surely", "perhaps")
    )
    expected, first = float(np.average(trials["expected"], weights=weight)), trials.iloc[0]
    names = str(first["target"]), str(first["question"]), float(first["asked"])
    return Frequency(*names, band, len(trials), expected, float(np.clip(expected, least, most)), low, high)
