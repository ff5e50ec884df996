"""Reads a report's facts from the published tables and the champion's folder."""

from collections import defaultdict
from dataclasses import asdict

from skerry import sql
from skerry.choices import share_units
from skerry.conformal.metrics import Outcomes
from skerry.report.evidence import Evidence
from skerry.report.facts import Facts, Kind
from skerry.report.recent import Recent
from skerry.report.status import read_verdict
from skerry.series.grid import DAY
from skerry.sql import Row
from skerry.storage import published
from skerry.storage.description import read_settings
from skerry.storage.layout import Layout
from skerry.storage.schema import read_schema
from skerry.storage.tables import UNMERGED

# A report reads only the newest files of the tables that grow, so that its cost does not grow with them.
HISTORY_NIGHTS = 400  # over a year
RECENT_FILES = UNMERGED  # a month of nights
LATEST_FILES = 5  # of validations and quarantined rows: as many as the report lists
MOST_ROWS = 200_000  # from any one table, which takes about half a second
MOST_REPLAYED = 1_000_000  # outcomes, as for live coverage


def gather(layout: Layout, kind: Kind | None = None) -> Facts:
    """Without a kind, the facts are about whatever happened last."""
    with published.views(layout, "manifest models batches files backtest verdicts") as db:
        return _Tables(layout, db).facts(kind)


class _Tables:
    def __init__(self, layout: Layout, db: sql.Connection) -> None:
        self.layout, self.db = layout, db
        self.schema, self.settings = read_schema(layout).of_records(), read_settings(layout)
        self.level = self.settings.level[0]
        self.promised = self.settings.promised
        self.manifest: dict[str, list[Row]] = defaultdict(list)  # each table's files, newest first
        for file in self.rows("manifest"):
            self.manifest[file["table_name"]].append(file)

    def facts(self, kind: Kind | None) -> Facts:
        models = self.rows("models")
        champion = next((row for row in models if row["status"] == "champion"), None)
        signals = self.rows("signals", drift=self.newest("drift", RECENT_FILES))
        verdict, decided = read_verdict(self.layout)
        kind = kind or self.last_event(models)
        is_backtest = kind == "backtest"
        history = self.rows("replay_history") if is_backtest else self.live_history()
        recent = Recent.load(self.layout.recent) if self.schema.framing else None
        return Facts(
            framing=self.schema.framing,
            recent=recent,
            bands=self.bands(recent) if recent else [],
            by_series=self.by_series(None if is_backtest else RECENT_FILES),
            kind=kind,
            workspace=self.layout.root.name,
            targets=self.schema.target_names,
            level=self.level,
            shape=self.settings.shape,
            promised=self.promised,
            verdict=verdict,
            decided=decided,
            models=models,
            champion=champion,
            evidence=Evidence.load(self.layout.model_folder(champion["model_version"])) if champion else None,
            batch=next(iter(self.rows("batch")), None),
            # Figures for all targets together are left out where nothing is promised of them.
            strata=[row for row in self.strata(kind, champion) if row["target"] or self.promised == "joint"],
            history=history,
            policies=self.rows("policies") if is_backtest else [],
            reliability=self.reliability(),
            frequencies=self.frequencies(champion),
            alarms=self.alarms(history, None if is_backtest else HISTORY_NIGHTS),
            signals=signals,
            files=self.rows("files"),
            totals=self.rows("totals")[0],
            checks=self.rows("checks", validations=self.newest("validations", LATEST_FILES)),
            quarantine=self.rows("quarantine", quarantine=self.newest("quarantine", LATEST_FILES)),
            refused=[path.name for path in self.layout.refused()],
        )

    def rows(self, query: str, **values: object) -> list[Row]:
        values = {"level": self.level, "targets": self.schema.target_names, "most": MOST_ROWS} | values
        found: list[Row] = sql.select(self.db, f"report.{query}", **values).to_arrow_table().to_pylist()
        return found

    def newest(self, table: str, count: int | None) -> list[str]:
        return self._paths(self.manifest[table][:count])

    def first_of_step(self, table: str, seq: int) -> list[str]:
        """The first file with rows of a step, if there is one."""
        return self._paths([file for file in self.manifest[table] if file["first_seq"] <= seq <= file["last_seq"]][:1])

    def last_event(self, models: list[Row]) -> Kind:
        """By the verdicts or, before there are any, by what the last step wrote. Nights may be dated back."""
        for row in self.rows("last_run"):
            kind: Kind = row["run"]
            return kind
        if not models:
            return "training"
        last = {table: self.manifest[table][0]["last_seq"] for table in ("backtest", "drift", "coverage")}
        if last["backtest"] > max(last["drift"], last["coverage"]):
            return "backtest"
        return "night" if max(last["drift"], last["coverage"]) > models[0]["seq"] else "training"

    def strata(self, kind: Kind, champion: Row | None) -> list[Row]:
        """Coverage from the best source that there is: the replay, the last 30 live days, or test rows."""
        if kind == "backtest" and (replayed := self.replayed()):
            return replayed
        recent = self.newest("coverage", RECENT_FILES)
        if live := self.rows("strata", source="live", coverage=recent, seq=None):
            return live
        if champion and (files := self.first_of_step("coverage", champion["seq"])):
            return self.rows("strata", source="test", coverage=files, seq=champion["seq"])
        return []

    def replayed(self) -> list[Row]:
        schema, names = self.schema, self.schema.target_names
        with published.views(self.layout, "outcomes records backtest") as db:
            most = MOST_REPLAYED // len(names)
            whole = len(names) if self.promised == "joint" else 1
            seconds = 86_400 * (
                schema.framing.overlap * max(1, schema.framing.grid.step / DAY) if schema.framing else 1
            )
            table = sql.select(db, "report.replayed", level=self.level, least=whole, most=most, seconds=seconds).df()
        outcomes = Outcomes.of_table(table, names, segmented=bool(schema.segment), equally=False)
        return [
            asdict(row) | {"source": "replay", "level": self.level}
            for row in outcomes.coverage(marginal=self.promised == "target")
        ]

    def bands(self, recent: Recent) -> list[Row]:
        files = {name: self.newest(name, RECENT_FILES) for name in ("horizons", "intervals", "predictions")}
        names = [one.series or "" for one in recent.shown]
        return self.rows("bands", names=names, start=recent.times[0], **files)

    def by_series(self, nights: int | None) -> list[Row]:
        has_series = self.schema.framing and self.schema.framing.series
        return self.rows("by_series", outcomes=self.newest("outcomes", nights)) if has_series else []

    def live_history(self) -> list[Row]:
        files, alike = self.newest("coverage", HISTORY_NIGHTS), share_units(self.schema.target_names)
        return self.rows("live_history", coverage=files, promised=self.promised, alike=alike, nights=HISTORY_NIGHTS)

    def alarms(self, history: list[Row], files: int | None) -> list[Row]:
        return self.rows("alarms", drift=self.newest("drift", files), start=history[0]["day"] if history else None)

    def frequencies(self, champion: Row | None) -> list[Row]:
        if not champion or not (self.settings.quantile or self.settings.above) or not self.manifest["frequencies"]:
            return []
        files = {*self.newest("frequencies", RECENT_FILES), *self.first_of_step("frequencies", champion["seq"])}
        return self.rows("frequencies", frequencies=sorted(files), champion=champion["seq"])

    def reliability(self) -> list[Row]:
        outcomes = self.newest("outcomes", RECENT_FILES)
        batches = [row["batch_id"] for row in self.rows("judged_batches", outcomes=outcomes)]
        files = list(dict.fromkeys(path for batch in batches for path in self.first_of_step("intervals", batch)))
        return self.rows("reliability", outcomes=outcomes, intervals=files, batches=batches) if files else []

    def _paths(self, files: list[Row]) -> list[str]:
        return self.layout.patterns(file["path"] for file in files)
