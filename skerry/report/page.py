"""The coverage report: one HTML file that needs nothing else, and its sections as Markdown."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from uuid import uuid4

from skerry.report.facts import Kind
from skerry.report.gathering import gather
from skerry.storage.layout import Layout

ARTIFACTS = {
    "coverage": ["verdict", "forecasts", "history", "sets", "coverage", "answers"],
    "drift": ["drift"],
    "promotion": ["promotion"],
    "validation": ["validation"],
}
"""Each artifact's templates, in the order of the page."""
KEPT_REPORTS = 100  # three months of nights; the tables have all that older ones showed


@dataclass(frozen=True)
class Report:
    path: Path
    artifacts: dict[str, str]  # Markdown, by Prefect artifact key


def build(layout: Layout, kind: Kind | None = None) -> Report:
    """Write the next report. It takes no lock; without a kind, it is about whatever happened last."""
    from skerry.report.plots import pictures  # matplotlib is slow to import, and most commands draw nothing
    from skerry.report.wording import render

    facts = gather(layout, kind)
    values = {"facts": facts, "pictures": pictures(facts)}
    page = render("html", "page", sections=chain(*ARTIFACTS.values()), **values)
    artifacts = {
        key: "\n\n".join(render("markdown", section, **values) for section in sections).strip()
        for key, sections in ARTIFACTS.items()
    }
    return Report(_save(layout.reports, page, facts.kind), {key: text for key, text in artifacts.items() if text})


def _save(folder: Path, page: str, kind: Kind) -> Path:
    """Under the next number, and whole. The oldest make room."""
    folder.mkdir(exist_ok=True)
    partial = folder / f"{uuid4().hex}.partial"
    try:
        partial.write_text(page, "utf-8")
        earlier = sorted(folder.glob(f"{'[0-9]' * 6}-*.html"))
        for old in earlier[: 1 - KEPT_REPORTS]:
            old.unlink(missing_ok=True)
        last = int(earlier[-1].name[:6]) if earlier else 0
        return partial.replace(folder / f"{last + 1:06d}-{kind}.html")
    finally:
        partial.unlink(missing_ok=True)
