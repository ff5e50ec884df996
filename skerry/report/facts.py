"""All that a report says, as plain values."""

from dataclasses import dataclass
from typing import Literal

from skerry.monitoring.verdict import Standing, averaged, standing
from skerry.report.evidence import Evidence
from skerry.sql import Row

Kind = Literal["training", "night", "backtest"]
WEAK = 1.5  # times the error rate: a stratum that surely misses this often is worth naming


@dataclass(frozen=True)
class Facts:
    kind: Kind
    workspace: str  # its folder's name
    targets: tuple[str, ...]
    level: float
    promised: str  # the scope that the level is about
    tracking: bool
    has_time: bool

    models: list[Row]  # newest first
    champion: Row | None
    evidence: Evidence | None
    batch: Row | None  # the last

    strata: list[Row]  # coverage, from the best source for this kind of report
    history: list[Row]
    policies: list[Row]  # of a backtest
    reliability: list[Row]  # of the piece probabilities that were issued lately
    alarms: list[Row]  # the nights with a coverage alarm
    signals: list[Row]  # each one's last check

    files: list[Row]  # the latest
    totals: Row
    checks: list[Row]
    quarantine: list[Row]
    refused: list[str]

    def scope(self, name: str) -> list[Row]:
        return [row for row in self.strata if row["scope"] == name]

    @property
    def headline(self) -> Row | None:
        rows = self.scope(self.promised)
        return averaged(rows) if rows else None

    @property
    def standing(self) -> Standing:
        row = self.headline
        if row and self.champion and row["source"] == "test":
            return standing(row, self.champion["n_calibration"])
        return standing(row)

    @property
    def weak(self) -> list[Row]:
        """The worst first."""
        named = (row for row in self.strata if row["stratum"] is not None)
        rows = (row for row in named if 1 - row["picp_high"] > WEAK * (1 - row["level"]))
        return sorted(rows, key=lambda row: row["picp"])

    @property
    def passed_bounds(self) -> list[Row]:
        """The champion's alarms on labels that no set of its can hold."""
        version = self.champion and self.champion["model_version"]
        alarms = (row for row in self.signals if row["alarm"] and row["model_version"] == version)
        return [
            row | {"name": row["signal"].removeprefix("bound:")} for row in alarms if row["signal"].startswith("bound:")
        ]

    @property
    def features(self) -> list[Row]:
        found = (row for row in self.signals if row["signal"].startswith("feature:"))
        return [row | {"name": row["signal"].removeprefix("feature:")} for row in found]
