"""Whether labels have stopped coming."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from skerry.monitoring.findings import Silence

DAY = timedelta(days=1)
LEAST_DAYS = 7  # a holiday week stops many a feed
USUAL_GAPS = 3  # two deliveries have failed by then
FIRST_DAYS = 92  # before any label has shown its delay, which may be a quarter


@dataclass(frozen=True)
class Delivery:
    """A night that judged labels."""

    judged_at: datetime
    delay: float  # days from a set to its label: the mean,
    longest_delay: float


def longest_silence(
    deliveries: Mapping[str, Sequence[Delivery]], waiting_since: Mapping[str, datetime], now: datetime
) -> Silence | None:
    """From each target's. It names the target if others' labels still come."""
    found = {name: own for name in deliveries if (own := silence(deliveries[name], waiting_since.get(name), now))}
    if not found:
        return None
    name = max(found, key=lambda name: (found[name].is_stale, found[name].days))
    return found[name] if all(own.is_stale for own in found.values()) else replace(found[name], target=name)


def silence_of_series(advances: Sequence[datetime], step: timedelta, now: datetime) -> Silence | None:
    """From the latest times at which the series had a newer value. Those come long before a horizon is complete."""
    deliveries = [Delivery(min(time, now), 0, 0) for time in advances]
    found = silence(deliveries, deliveries[-1].judged_at, now) if deliveries else None
    return found and replace(found, limit=max(found.limit, USUAL_GAPS * step / DAY))


def silence(deliveries: Sequence[Delivery], waiting_since: datetime | None, now: datetime) -> Silence | None:
    """From the latest deliveries, oldest first, and the first batch after all that they judged."""
    if not deliveries:
        return Silence((now - waiting_since) / DAY, FIRST_DAYS, is_overdue=True) if waiting_since else None
    days = sorted({one.judged_at.date() for one in deliveries})
    gaps = [(later - earlier) / DAY for earlier, later in pairwise(days)]
    # One delivery cannot show the gaps, but they are no longer than its oldest label has waited.
    usual = USUAL_GAPS * median(gaps) if gaps else deliveries[-1].longest_delay + LEAST_DAYS
    waited = (now - waiting_since) / DAY if waiting_since else 0
    is_overdue = waited > median(one.delay for one in deliveries) + 1
    return Silence((now - deliveries[-1].judged_at) / DAY, max(LEAST_DAYS, usual), is_overdue)
