"""The coverage report: one HTML file that needs nothing else, and its sections as Markdown."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from uuid import uuid4

from skerry.report.facts import Facts, Kind
from skerry.storage.workspace import Workspace

__all__ = ["Kind", "Report", "build"]
ARTIFACTS = {
    "coverage": ["verdict", "history", "sets", "coverage"],
    "drift": ["drift"],
    "promotion": ["promotion"],
    "validation": ["validation"],
}
"""Each artifact's templates, in the order of the page."""


@dataclass(frozen=True)
class Report:
    path: Path
    artifacts: dict[str, str]  # Markdown, by Prefect artifact key


def build(workspace: Workspace, kind: Kind | None = None) -> Report:
    """Write the next report. It takes no lock; without a kind, it is about whatever happened last."""
    from skerry.report.plots import pictures  # matplotlib is slow to import, and most commands draw nothing
    from skerry.report.wording import render

    with workspace.views("models batches files backtest") as db:
        facts = Facts(workspace, db, kind)
        values = {"facts": facts, "pictures": pictures(facts), "now": datetime.now(UTC)}
        page = render("html", "page", sections=chain(*ARTIFACTS.values()), **values)
        artifacts = {
            key: "\n\n".join(render("markdown", section, **values) for section in sections).strip()
            for key, sections in ARTIFACTS.items()
        }
        name = facts.kind
    workspace.reports.mkdir(exist_ok=True)
    partial = workspace.reports / f"{uuid4().hex}.partial"
    try:
        partial.write_text(page, "utf-8")
        last = max((int(path.name[:6]) for path in workspace.reports.glob(f"{'[0-9]' * 6}-*.html")), default=0)
        path = partial.replace(workspace.reports / f"{last + 1:06d}-{name}.html")
    finally:
        partial.unlink(missing_ok=True)
    return Report(path, {key: text for key, text in artifacts.items() if text})
