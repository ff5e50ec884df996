"""The choices that the library and the pipeline's settings share."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, get_args

from skerry.errors import Refusal, did_you_mean

Preset = Literal["fast", "default", "best"]
Objective = Literal["adaptive", "narrowest"]
Method = Literal["beta-optim", "bonferroni", "marginal"]
SetShape = Literal["pieces", "interval", "upper", "lower"]
SIDES = {"upper": 1, "lower": -1}
"""The shapes with one bound, and the direction in which it lies."""
MAX_TARGETS = 1000


def check_level(level: Any) -> float:
    return check_share(level, "level")


def check_share(share: Any, noun: str) -> float:
    if isinstance(share, Real) and 0 < float(share) < 1:
        return float(share)
    percent = isinstance(share, Real) and 1 < float(share) < 100
    example = f"For {share:g}%, write {share / 100:g}." if percent else "For 90%, write 0.9."
    raise Refusal(f"A {noun} is a number strictly between 0 and 1, not {share!r}. {example}")


def check_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise Refusal(f"There is no {name} {value!r}. {did_you_mean(str(value), get_args(choices))}")


def are_ordered(names: Sequence[str]) -> bool:
    """Six or more names that differ only in their digits, such as demand_0000 and demand_0030."""
    return len(names) >= 6 and len({re.sub(r"\d+", "0", name) for name in names}) == 1


def share_units(targets: Sequence[str]) -> bool:
    """Whether their widths may be averaged, as those of a curve's points may."""
    is_one_forecast = len({re.sub(r"\+\d+$", "", name) for name in targets}) == 1
    return is_one_forecast or are_ordered(targets)
