"""When to retrain: from a night's signals and the models' ages to each alarm's action."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

MOST_SLACK_DAYS = 0.25
"""Nights are never exactly a day apart, and a model ends its training after its night began."""
CALM = 0.5  # of its threshold: below this a feature has come back, and may cause a retraining again
NAMED_CAUSES = 4  # more would not fit a line of `skerry models`


@dataclass(frozen=True)
class Signal:
    signal: str  # such as 'coverage', or 'feature:' and a name
    statistic: float
    threshold: float
    alarm: bool
    action: str = "none"


@dataclass(frozen=True)
class Policy:
    retrain_days: float
    cooldown_days: float

    def has_passed(self, days: float, limit: float) -> bool:
        return days + min(MOST_SLACK_DAYS, self.retrain_days / 4) >= limit


@dataclass(frozen=True)
class Situation:
    champion_days: float  # since the champion was trained
    attempt_days: float  # since the last training, whatever became of it
    pinned: bool
    new_labels: bool  # since that training
    answered: frozenset[str] = frozenset()  # features and targets that have caused a retraining, and still differ
    awaits_rows: bool = False  # whether too few labels have come since a break to judge a challenger by
    overdue: str | None = None  # why an earlier night asked for a retraining that has not been done


@dataclass(frozen=True)
class Decision:
    signals: tuple[Signal, ...]  # with the champion's age among them, and each alarm's action
    answered: frozenset[str]
    reason: str | None  # why, if a retraining is due


def decide(signals: Sequence[Signal], situation: Situation, policy: Policy) -> Decision:
    """Give each alarm its action. A retraining stays due until one has been done."""
    is_old = policy.has_passed(situation.champion_days, policy.retrain_days)
    if signals or is_old:
        signals = [*signals, Signal("age", situation.champion_days, policy.retrain_days, is_old)]
    calmed = {signal.signal for signal in signals if signal.statistic < CALM * signal.threshold}
    situation = replace(situation, answered=situation.answered - calmed)
    acted = tuple(replace(signal, action=_action(signal, situation, policy)) for signal in signals)

    causes = [signal.signal for signal in acted if signal.action == "retrain"]
    features = {cause for cause in causes if cause.startswith(("feature:", "target:"))}
    overdue = None if _obstacle(situation, policy) else situation.overdue
    return Decision(acted, situation.answered | features, ", ".join(causes[:NAMED_CAUSES]) or overdue)


def _action(signal: Signal, situation: Situation, policy: Policy) -> str:
    if not signal.alarm or signal.signal == "labels":  # no retraining brings those back
        return "none"
    if signal.signal in ("corrected", "forgotten") and not situation.pinned:  # each night with such a model costs
        return "retrain"
    # A season differs from the whole year however often the model is retrained, so a feature or target gets one go.
    if signal.signal in situation.answered:
        return "already retrained"
    if obstacle := _obstacle(situation, policy):
        return obstacle
    if situation.awaits_rows and not signal.signal.startswith("bound:"):  # which tracking cannot mend meanwhile
        return "too few labels"
    # A champion that beats its challengers stays old, and is challenged no more often than it ages.
    if signal.signal == "age" and not policy.has_passed(situation.attempt_days, policy.retrain_days):
        return "cooldown"
    return "retrain"


def _obstacle(situation: Situation, policy: Policy) -> str | None:
    """What stands in the way of any retraining."""
    if situation.pinned:
        return "pinned"
    if not situation.new_labels:
        return "no new labels"
    if not policy.has_passed(situation.attempt_days, policy.cooldown_days):
        return "cooldown"
    return None
