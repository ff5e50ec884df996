"""How measured coverage stands against the level."""

import math
from statistics import fmean
from typing import Any, Literal

Standing = Literal["unknown", "unsure", "kept", "near", "broken"]
Verdict = Literal["broken", "inconclusive", "untested", "kept"]
Figures = dict[str, Any]
"""A row of the table `coverage`."""

FIGURES = ("picp", "picp_low", "picp_high")
VAGUE = 0.2  # an interval that reaches this far below the level says nothing
TOLERATED = 0.1  # of the error rate: a shortfall that no user would act on
NORMAL_95 = 1.96  # half of a 95% interval, in standard errors


def standing(row: Figures | None, calibration_rows: int | None = None) -> Standing:
    """Only what the 95% interval rules out counts against the promise.

    Test coverage is judged with its number of `calibration_rows`, which were a random draw too.
    """
    if not row:
        return "unknown"
    level = row["level"]
    if row["picp_high"] >= level:
        return "unsure" if row["picp_low"] < level - VAGUE else "kept"
    chance = row["picp_high"] - row["picp"]
    if calibration_rows:
        allowed = math.hypot(chance, NORMAL_95 * math.sqrt(level * (1 - level) / calibration_rows))
    else:
        allowed = chance + TOLERATED * (1 - level)
    return "near" if level - row["picp"] < allowed else "broken"


def verdict(live: Figures | None, *, coverage_alarm: bool) -> Verdict:
    """One word for a workspace, from its latest live coverage."""
    found = standing(live)
    if coverage_alarm or found == "broken":
        return "broken"
    if found == "unknown":
        return "untested"
    return "inconclusive" if found == "unsure" else "kept"


def averaged(rows: list[Figures]) -> Figures:
    """Several targets' coverage as one. The mean of their intervals is wide enough however they are correlated."""
    return max(rows, key=lambda row: row["n"]) | {name: fmean(row[name] for row in rows) for name in FIGURES}
