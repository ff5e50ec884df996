"""How every run ends: with its verdict, its report and its summary, in the log and as artifacts."""

import re
from datetime import datetime

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from skerry.flows import chains, tasks
from skerry.flows.done import Done
from skerry.flows.served import workspace_id
from skerry.flows.summary import summary
from skerry.monitoring.findings import Standings
from skerry.report.facts import Kind
from skerry.report.lines import printable
from skerry.storage.store import Store

DESCRIPTIONS = {
    "summary": "What the run did, and the verdict",
    "coverage": "The verdict, and how well the sets cover",
    "drift": "How far new records and labels have moved",
    "promotion": "Why each model version took over or did not",
    "validation": "The latest files, failed checks and quarantined rows",
}
LONGEST_NAME = 40  # of a workspace in an artifact's key, which has to fit a column of the UI


def reported(store: Store, done: Done, kind: Kind, now: datetime, replay: Standings | None = None) -> Done:
    """conclude → report, with its sections as artifacts"""
    concluded(store, done, kind, now, replay)
    built = tasks.report(store, kind, **tasks.after(done.verdict))
    done.report = built.path
    for section, markdown in built.artifacts.items():
        _leave(store, section, markdown)
    return summed_up(store, done)


def concluded(store: Store, done: Done, run: str, now: datetime, replay: Standings | None = None) -> None:
    """deliver → conclude → deliver: the verdict names the destinations that are behind, and the others get it."""
    after: object = [done.trained, done.scored]
    chains.deliver(store, done, after)
    told = None
    while told != done.behind:
        told = dict(done.behind)
        after = done.verdict = tasks.conclude(store, now, run, replay, told, done.unread, **tasks.after(after))
        chains.deliver(store, done, after)


def summed_up(store: Store, done: Done) -> Done:
    done.lost = store.lost()
    done.summary = printable("\n".join(summary(done, store)))
    logger = get_run_logger()
    (logger.warning if done.alarms else logger.info)("%s", done.summary)
    # Four spaces make a block in which Markdown acts on nothing.
    _leave(store, "summary", "\n".join(f"    {line}" for line in done.summary.splitlines()))
    return done


def _leave(store: Store, section: str, markdown: str) -> None:
    """Under a key of this workspace's own, so that several can share a server."""
    name = "-".join(re.findall("[a-z0-9]+", store.layout.root.name.lower()))[:LONGEST_NAME]
    key = f"{section}-{name}-{workspace_id(store.layout)}"
    create_markdown_artifact(markdown, key=key, description=DESCRIPTIONS[section])
