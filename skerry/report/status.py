"""How a workspace stands, in a few figures. Quick to import."""

from dataclasses import dataclass
from pathlib import Path

from skerry.monitoring.verdict import Verdict, averaged, verdict
from skerry.sql import Row
from skerry.storage import published
from skerry.storage.description import read_settings
from skerry.storage.layout import Layout


@dataclass(frozen=True)
class Status:
    verdict: Verdict
    stored: Row  # how many files, stored rows and quarantined rows there are
    champion: Row | None  # with its test coverage
    live: list[Row]  # the latest live coverage, at each level
    batch: Row | None  # the last
    alarms: list[Row]
    has_ids: bool  # without which there is no live coverage
    waiting: list[Path]  # in the inbox
    refused: list[Path]


def read_status(layout: Layout) -> Status:
    def rows(name: str) -> list[Row]:
        return published.rows(layout, f"status.{name}")

    champion = next(iter(rows("champion")), None)
    alarms = rows("alarms")
    settings = read_settings(layout)
    promised = published.rows(layout, "status.promised", level=settings.level[0], scope=settings.promised)
    coverage_alarm = any(row["signal"] == "coverage" for row in alarms)
    return Status(
        verdict=verdict(averaged(promised) if promised else None, coverage_alarm=coverage_alarm),
        stored=rows("stored")[0],
        champion=champion,
        live=rows("live"),
        batch=next(iter(rows("batch")), None),
        alarms=alarms,
        has_ids=layout.description()["schema"]["keyed_by"] != "row",
        waiting=layout.waiting(),
        refused=layout.refused(),
    )
