"""The short chains of tasks that several flows share."""

from collections.abc import Sequence
from datetime import datetime

from skerry.density.planning import Trained
from skerry.estimator.model import ALL_ROWS, Model, Span
from skerry.flows import tasks, workers
from skerry.flows.done import Done
from skerry.monitoring.afresh import Afresh
from skerry.storage.store import Store
from skerry.tasks.frame import Framed
from skerry.tasks.gate import Ruling, spans
from skerry.tasks.plan import Planned
from skerry.tasks.progress import bar
from skerry.tasks.publish import Scored
from skerry.tasks.register import Registered
from skerry.tasks.resources import compute_for
from skerry.tasks.split import Roles


def framed(store: Store, now: datetime, after: object) -> Framed | None:
    """frame, in a forecasting workspace"""
    return tasks.frame(store, now, **tasks.after(after)) if store.schema.framing else None


def train_groups(store: Store, planned: Planned) -> list[Trained]:
    """train, once for each group, each on a core of its own"""
    calls = [{"planned": planned, "group": number + 1} for number in range(len(planned.groups))]
    members = sum(map(len, planned.groups))
    with bar(f"Training {members} networks", members * planned.plan.updates):
        return workers.side_by_side(store, tasks.train, calls, threads=compute_for(store.settings).threads)


def new_model(store: Store, roles: Roles, span: Span = ALL_ROWS) -> Model:
    """plan → train → head → calibrate"""
    planned = tasks.plan(store, roles, span)
    return tasks.calibrate(store, tasks.head(planned, train_groups(store, planned)))


def adopt(store: Store, model: Model, now: datetime, reason: str, trained_at: datetime | None = None) -> Registered:
    """evaluate → register"""
    return tasks.register(store, tasks.evaluate(store, model), Ruling(model, True, reason), now, trained_at)


def challenge(store: Store, now: datetime, reason: str, after: object = None) -> Registered:
    """split → a new model, or two after a break → gate → evaluate → register"""
    roles = tasks.split(store, now, **tasks.after(after))
    ruling = tasks.gate(store, [new_model(store, roles, span) for span in spans(store)], reason)
    return tasks.register(store, tasks.evaluate(store, ruling.model), ruling, now)


def score(
    store: Store,
    now: datetime,
    after: object,
    files: Sequence[int] = (),
    renew_from: int | None = None,
    found: Afresh | None = None,
) -> Scored:
    """select → score, once for each shard → publish"""
    batch = tasks.select(store, now, files, renew_from, found, **tasks.after(after))
    calls = [{"batch": batch, "shard": shard} for shard in batch.shards]
    with bar(f"Scoring {batch.records:,} records", batch.records):
        answered = workers.side_by_side(store, tasks.score, calls, threads=1)  # a shard uses every core
    return tasks.publish(store, batch, answered)


def deliver(store: Store, done: Done, after: object) -> None:
    """deliver, where there are destinations. One that has failed in this run is not waited for again."""
    if set(store.settings.publish_to) - done.behind.keys():
        done.behind |= tasks.deliver(store, list(done.behind), **tasks.after(after))
