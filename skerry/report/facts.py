"""All that a report says, as plain values."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from skerry.choices import share_units
from skerry.monitoring.verdict import Verdict
from skerry.report.evidence import Evidence
from skerry.report.recent import Recent
from skerry.series.framing import Framing
from skerry.sql import Row

Kind = Literal["training", "night", "backtest"]
WEAK = 1.5  # times the error rate: a stratum that surely misses this often is worth naming
FIGURES = ("picp", "picp_low", "picp_high")


def averaged(rows: list[Row]) -> Row:
    """Several targets' coverage as one. The mean of their intervals is wide enough however they are correlated."""
    return max(rows, key=lambda row: row["n"]) | {name: fmean(row[name] for row in rows) for name in FIGURES}


@dataclass(frozen=True)
class Facts:
    kind: Kind
    workspace: str  # its folder's name
    targets: tuple[str, ...]
    level: float
    shape: str
    promised: str  # the scope that the level is about
    verdict: Verdict
    decided: str | None  # the time of the run that the verdict is from

    models: list[Row]  # newest first
    champion: Row | None
    evidence: Evidence | None
    batch: Row | None  # the last

    strata: list[Row]  # coverage, from the best source for this kind of report
    history: list[Row]  # where targets differ in their units, its widths are shares of each one's usual
    policies: list[Row]  # of a backtest
    reliability: list[Row]  # of the piece probabilities that were issued lately
    frequencies: list[Row]  # of quantiles and chances: on the champion's test records, and live
    alarms: list[Row]  # the nights with a coverage alarm
    signals: list[Row]  # each one's last check

    files: list[Row]  # the latest
    totals: Row
    checks: list[Row]
    quarantine: list[Row]
    refused: list[str]

    framing: Framing | None  # where records are forecasts,
    recent: Recent | None
    bands: list[Row]  # of the series that are shown
    by_series: list[Row]

    def scope(self, name: str) -> list[Row]:
        return [row for row in self.strata if row["scope"] == name]

    @property
    def share_units(self) -> bool:
        return share_units(self.targets)

    @property
    def headline(self) -> Row | None:
        rows = self.scope(self.promised)
        if rows and self.policies:  # by the same measure as the frozen model's
            return averaged(rows) | {"picp": self.policies[0]["picp"]}
        return averaged(rows) if rows else None

    @property
    def weak(self) -> list[Row]:
        """The worst first."""
        named = (row for row in self.strata if row["stratum"] is not None)
        rows = (row for row in named if 1 - row["picp_high"] > WEAK * (1 - row["level"]))
        return sorted(rows, key=lambda row: row["picp"])

    @property
    def alarming(self) -> list[Row]:
        """The champion's alarms, and the last night's even if a new version has answered them."""
        version = self.champion and self.champion["model_version"]
        last = max((row["seq"] for row in self.signals), default=0)
        return [row for row in self.signals if row["alarm"] and (row["model_version"] == version or row["seq"] == last)]

    def named(self, prefix: str) -> list[Row]:
        """The alarms whose signals are a prefix and a name."""
        found = (row for row in self.alarming if row["signal"].startswith(prefix))
        return [row | {"name": row["signal"].removeprefix(prefix)} for row in found]

    @property
    def features(self) -> list[Row]:
        found = (row for row in self.signals if row["signal"].startswith("feature:"))
        return [row | {"name": row["signal"].removeprefix("feature:")} for row in found]
