"""The slow term: a capped factor that brings the sets that were issued to the level in the long run.

Recent rows cannot show what only a forecast suffers, such as being further ahead of the history than they are.
"""

import math
from dataclasses import dataclass

MOST_GAIN = 0.08  # the share of one night's error that is mended: a fortnight's memory
DELAYED_GAIN = 0.5  # over the delay in nights. At three times this, the loop would swing for ever.
MEMORY = (20, 40)  # expected misses: what a term of 0 weighs at first, and the most, which give the radius to 4%
CAP = math.log(1.5)
PROMPT = 3  # nights of delay. Past that it may narrow ever less, since a mistake is seen ever later.
KEPT_NIGHTS = 60  # a break that takes longer to find has wound the term up very little


@dataclass(frozen=True)
class Slow:
    """One level's term, as a logarithm, after each of the latest nights. The workspace's state keeps it."""

    history: tuple[tuple[float, float], ...] = ()  # the turn of a night's labels, and the term after them
    weight: float = MEMORY[0]  # of the labels that it has learned from

    @property
    def term(self) -> float:
        return self.history[-1][1] if self.history else 0.0

    def after(self, turn: float, misses: float, labels: float, *, aim: float, radius: float, delay: float) -> "Slow":
        """One more night, for sets of this `radius` that `aim` at a miss rate."""
        weight = min(self.weight + labels * aim, MEMORY[1])
        gain = min(labels * aim / weight, MOST_GAIN, DELAYED_GAIN / max(delay, 1))
        slope = aim * (radius**2 + 0.7)  # by which a Gaussian's miss rate falls with the logarithm of the radius
        least = -CAP * PROMPT / max(delay, PROMPT)
        term = min(max(self.term + gain * (misses / labels - aim) / slope, least), CAP)
        return Slow((*self.history, (turn, term))[-KEPT_NIGHTS:], weight)

    def before(self, turn: float) -> "Slow":
        """Without what it learned from the labels after a break, whose misses are mended afresh."""
        return Slow(tuple(night for night in self.history if night[0] < turn), self.weight)
