"""The second seam: all that calibration needs of a shape of answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.sets import Sets


@dataclass(frozen=True)
class Cut:
    """The scores at which some rows' sets are cut, at one level."""

    level: float
    scores: Floats  # (S + 1, T): each segment's threshold and, last, the pooled one
    segment: Ints  # (n,), which of those each row takes
    pooled: Bools  # (n,), rows whose segment was unseen or too small for a threshold of its own


class Answer(Protocol):
    """A shape of answer for some rows. A label is in its set whenever its score is within the cut."""

    def calibration_scores(self, y: Floats) -> Floats:
        """(n, T) labels → (n, T) scores: NaN for no label, and inf for one that no set can hold.

        A score may be above the cut from which its label is in the set, but never below.
        """
        ...

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        """The sets at each cut."""
        ...
