"""What a flow did."""

from dataclasses import dataclass, field
from pathlib import Path

from skerry.monitoring.verdict import ALARMING, Verdict
from skerry.tasks.frame import Framed
from skerry.tasks.monitor import Watch
from skerry.tasks.publish import Scored
from skerry.tasks.register import Registered
from skerry.tasks.replay import Replayed
from skerry.tasks.store import Stored


@dataclass
class Done:
    ingested: list[Stored] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # inbox files, with their reasons
    left: list[str] = field(default_factory=list)  # and those that are still being written
    sources: dict[str, bool] = field(default_factory=dict)  # that the command was given, and whether nights read them
    unread: dict[str, str] = field(default_factory=dict)  # databases whose new rows were refused, with the reasons
    behind: dict[str, str] = field(default_factory=dict)  # destinations, likewise
    lost: list[str] = field(default_factory=list)  # published files that are damaged or deleted
    framed: Framed | None = None
    watch: Watch | None = None
    not_retrained: str | None = None  # why a retraining that was due was refused
    trained: Registered | None = None
    scored: Scored | None = None
    policies: list[Replayed] = field(default_factory=list)
    verdict: Verdict | None = None
    report: Path | None = None
    summary: str = ""

    @property
    def alarms(self) -> list[str]:
        """What in it needs a person."""
        found = [self.verdict.verdict] if self.verdict and self.verdict.verdict in ALARMING else []
        return [
            *found,
            *["a file was set aside"] * bool(self.refused),
            *["a source's rows were refused"] * bool(self.unread),
            *["a destination is behind"] * bool(self.behind),
            *["a published file is damaged"] * bool(self.lost),
        ]
