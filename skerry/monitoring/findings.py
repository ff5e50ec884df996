"""What a night finds, as plain values. The workspace's state keeps them, so the field names are part of its format."""

from dataclasses import dataclass, replace

LEAST_MARGIN = 0.03  # below a high level, where twice the error rate would take thousands of labels to rule out


def least_kept(level: float) -> float:
    """The coverage that `kept` has ruled out, and that no luck excuses: twice the error rate."""
    return level - max(1 - level, LEAST_MARGIN)


@dataclass(frozen=True)
class Measured:
    """The share of some live labels that their sets held, with its 95% interval."""

    share: float
    low: float
    high: float
    records: int
    nights: int  # the newest, among those with labels
    target: str | None = None  # None for all together
    segment: str | None = None
    is_mended: bool = False  # whether the newest night by itself is in order
    is_current: bool = True  # whether its newest labels are the window's


@dataclass(frozen=True)
class Standing:
    """How the live labels of a window stand against the level."""

    level: float
    newest: Measured
    window: Measured
    short: tuple[Measured, ...]  # clearly less than the level
    doubtful: tuple[Measured, ...]  # less, but chance or a bad night may explain it
    over: Measured | None  # clearly more than the sets were calibrated to
    is_whole: bool  # whether the promise itself was measured, and not only its targets one by one
    evidence: float  # of a shortfall: 1 at the alarm
    excess: float  # the same for too few misses
    correlation: float  # between the misses of one night
    is_early: bool = False  # whether labels are still coming for every night that has any

    def while_early(self) -> "Standing":
        """The labels that come first may be the easy ones, so too few misses say nothing."""
        return replace(self, over=None, excess=0.0, is_early=True)


@dataclass(frozen=True)
class Silence:
    """How long labels have stayed away."""

    days: float
    limit: float
    is_overdue: bool  # whether answered records have waited for theirs longer than usual
    target: str | None = None  # None for all

    @property
    def is_stale(self) -> bool:
        return self.is_overdue and self.days > self.limit


@dataclass(frozen=True)
class Widening:
    """The target whose sets in the last batch were widest against the usual."""

    target: str
    ratio: float
    limit: float

    @property
    def is_clear(self) -> bool:
        return self.ratio > self.limit


Standings = tuple[Standing, dict[str, Standing]]
"""That of the records and, if they are forecasts, those of their totals and their peaks."""
