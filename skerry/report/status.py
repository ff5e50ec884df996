"""How a workspace stands, in a few figures. Quick to import."""

from dataclasses import dataclass
from pathlib import Path

from skerry.monitoring.verdict import Verdict, Word
from skerry.sql import Row
from skerry.storage import published
from skerry.storage.layout import Layout


@dataclass(frozen=True)
class Status:
    verdict: Word
    reasons: tuple[str, ...]
    advice: tuple[str, ...]
    decided: str | None  # when that was
    stored: Row  # how many files, stored rows and quarantined rows there are
    champion: Row | None  # with its test coverage
    live: list[Row]  # the latest live coverage, at each level
    batch: Row | None  # the last
    alarms: list[Row]
    waiting: list[Path]  # in the inbox
    refused: list[Path]


def read_status(layout: Layout) -> Status:
    def rows(name: str) -> list[Row]:
        return published.rows(layout, f"status.{name}")

    found, decided = read_verdict(layout)
    return Status(
        **vars(found),
        decided=decided,
        stored=rows("stored")[0],
        champion=next(iter(rows("champion")), None),
        live=rows("live"),
        batch=next(iter(rows("batch")), None),
        alarms=rows("alarms"),
        waiting=layout.waiting(),
        refused=layout.refused(),
    )


def read_verdict(layout: Layout) -> tuple[Verdict, str | None]:
    """The last that was published, with its time."""
    for row in published.rows(layout, "status.verdict"):
        return Verdict(row["verdict"], tuple(row["reasons"]), tuple(row["advice"])), row["decided"]
    if not published.rows(layout, "status.champion"):
        return Verdict("untested", ("There is no model yet.",), ("Run `skerry train`.",)), None
    word: Word = "inconclusive" if published.rows(layout, "status.live") else "untested"
    return Verdict(word, ("No run has worked a verdict out yet.",), ("Run `skerry nightly`.",)), None
