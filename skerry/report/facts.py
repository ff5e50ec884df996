"""Reads all that a report says from the published tables and the champion's folder."""

import glob
import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np

from skerry import sql
from skerry.report.evidence import Evidence
from skerry.storage.workspace import Workspace

Kind = Literal["training", "night", "backtest"]
Row = dict[str, Any]
NIGHTS = 400
MOST_ROWS = 200_000
FIGURES = ("picp", "picp_low", "picp_high")


@dataclass
class Facts:
    """Each fact is read when it is first asked for."""

    workspace: Workspace
    db: sql.Connection
    asked: Kind | None

    def rows(self, query: str, **values: object) -> list[Row]:
        level, targets = self.workspace.settings.level[0], self.workspace.schema.target_names
        values = {"level": level, "targets": targets, "most": MOST_ROWS} | values
        found: list[Row] = sql.select(self.db, f"report.{query}", **values).to_arrow_table().to_pylist()
        return found

    def newest(self, table: str, count: int | None, seq: int | None = None) -> list[str]:
        """A table's last files, newest first; or one step's first."""
        pattern = "*.parquet" if seq is None else f"{seq:07d}-*.parquet"
        paths = sorted(map(str, (self.workspace.tables / table).glob(pattern)), reverse=seq is None)
        return [glob.escape(path) for path in paths[:count]]

    @cached_property
    def kind(self) -> Kind:
        if self.asked or not self.models:
            return self.asked or "training"
        replayed, *others = (Path(self.newest(table, 1)[0]).name for table in ("backtest", "drift", "coverage"))
        if replayed > max(others):  # files are named after their step
            return "backtest"
        return "night" if any(row["checked_at"] >= self.models[0]["created_at"] for row in self.signals) else "training"

    @cached_property
    def models(self) -> list[Row]:
        return self.rows("models")

    @cached_property
    def champion(self) -> Row | None:
        return next((row for row in self.models if row["status"] == "champion"), None)

    @cached_property
    def evidence(self) -> Evidence | None:
        return Evidence.load(self.workspace.model_folder(self.champion["model_version"])) if self.champion else None

    @property
    def promised(self) -> str:
        """The scope that the level is about."""
        return "target" if self.workspace.settings.calibration == "marginal" else "joint"

    @cached_property
    def strata(self) -> list[Row]:
        """Figures for all targets together are left out where nothing is promised of them."""
        return [row for row in self._measured() if row["target"] is not None or self.promised == "joint"]

    def _measured(self) -> list[Row]:
        """Coverage from the best source for this kind of report: the replay, the last 30 live days, or test rows."""
        if self.kind == "backtest" and (replayed := self._replayed()):
            return replayed
        if self.kind == "night" and (live := self.rows("strata", source="live", coverage=self.newest("coverage", 30))):
            return live
        files = self.champion and self.newest("coverage", 1, self.champion["seq"])
        return self.rows("strata", source="test", coverage=files) if files else []

    def scope(self, name: str) -> list[Row]:
        return [row for row in self.strata if row["scope"] == name]

    @cached_property
    def headline(self) -> Row | None:
        rows = self.scope(self.promised)
        return averaged(rows) if rows else None

    @property
    def standing(self) -> Literal["unknown", "unsure", "kept", "near", "broken"]:
        """Only what the 95% interval rules out counts against the promise."""
        if not (row := self.headline):
            return "unknown"
        level, above = row["level"], row["picp_high"] - row["picp"]
        if row["picp_high"] >= level:
            return "unsure" if row["picp_low"] < level - 0.2 else "kept"
        allowed = above + (1 - level) / 10
        if self.champion and row["source"] == "test":  # the calibration rows were a random draw too
            allowed = math.hypot(above, 1.96 * math.sqrt(level * (1 - level) / self.champion["n_calibration"]))
        return "near" if level - row["picp"] < allowed else "broken"

    @cached_property
    def weak(self) -> list[Row]:
        """Strata that surely miss half as often again as the level allows, the worst first."""
        rows = (
            row for row in self.strata if row["stratum"] is not None and 1 - row["picp_high"] > 1.5 * (1 - row["level"])
        )
        return sorted(rows, key=lambda row: row["picp"])

    @cached_property
    def history(self) -> list[Row]:
        if self.kind == "backtest":
            return self.rows("replay_history")
        return self.rows("live_history", coverage=self.newest("coverage", NIGHTS), promised=self.promised)

    @cached_property
    def alarms(self) -> list[Row]:
        return self.rows("alarms", drift=self.newest("drift", None if self.kind == "backtest" else NIGHTS))

    @cached_property
    def signals(self) -> list[Row]:
        return self.rows("signals", drift=self.newest("drift", 30))

    @cached_property
    def features(self) -> list[Row]:
        found = (row for row in self.signals if row["signal"].startswith("feature:"))
        return [row | {"name": row["signal"].removeprefix("feature:")} for row in found]

    @cached_property
    def reliability(self) -> list[Row]:
        """Of the piece probabilities that were issued lately."""
        outcomes = self.newest("outcomes", 30)
        batches = self.rows("judged_batches", outcomes=outcomes)
        intervals = [path for row in batches for path in self.newest("intervals", 1, row["batch_id"])]
        return self.rows("reliability", outcomes=outcomes, intervals=intervals) if intervals else []

    def _replayed(self) -> list[Row]:
        from skerry.model.metrics import coverage  # brings in torch, which no other report needs

        schema = self.workspace.schema
        with self.workspace.views(sql.queries("report")["replayed"]) as db:
            most = 5 * MOST_ROWS // len(schema.targets)
            rows = Facts(self.workspace, db, None).rows("replayed", most=most)
        if not rows:
            return []
        covered, width, median = (np.array([row[key] for row in rows], float) for key in ("covered", "width", "median"))
        (names, codes), (_, units) = (
            np.unique([row[key] for row in rows], return_inverse=True) for key in ("segment", "unit")
        )
        segments = (codes, names.tolist()) if schema.segment else None
        found = coverage(
            schema.target_names, covered, width, median, segments=segments, groups=units, equally=bool(schema.entity)
        )
        return [asdict(row) | {"source": "replay", "level": self.workspace.settings.level[0]} for row in found]


def averaged(rows: list[Row]) -> Row:
    """Several targets' coverage as one. The mean of their intervals is wide enough however they are correlated."""
    return max(rows, key=lambda row: row["n"]) | {name: fmean(row[name] for row in rows) for name in FIGURES}
