"""The store: all that tasks may ask of a workspace. They see no SQL, and no file of it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from skerry.settings import Settings, Source
from skerry.storage import damage, merging, migrations
from skerry.storage.batches import Batches
from skerry.storage.database import Database
from skerry.storage.description import read_settings
from skerry.storage.fetched import Memory
from skerry.storage.forecasts import Forecasts
from skerry.storage.forgetting import Forgetting
from skerry.storage.intake import Intake
from skerry.storage.labelled import Labelled
from skerry.storage.layout import Layout
from skerry.storage.ledger import Ledger, Step
from skerry.storage.lock import exclusive
from skerry.storage.observations import Observations
from skerry.storage.outcomes import Judgements
from skerry.storage.outgoing import Outgoing
from skerry.storage.registry import Registry
from skerry.storage.schema import read_schema
from skerry.storage.state import State

R = TypeVar("R")


class Store:
    """Get one from `opened`. It belongs to the thread that holds the lock."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.table = read_schema(layout)  # of the user's files,
        self.schema = self.table.of_records()  # which differs from the records' where those are forecasts
        self.ledger = Ledger(Database(layout))
        self.intake = Intake(self.ledger, self.table)
        self.observations = Observations(self.ledger, self.table)
        self.forecasts = Forecasts(self.ledger, self.schema, self.observations)
        self.labelled = self.forecasts if self.schema.framing else Labelled(self.ledger, self.schema)
        self.batches = Batches(self.ledger, self.schema, self.observations)
        self.outcomes = Judgements(self.ledger, self.schema)
        self.forgetting = Forgetting(self.ledger, self.schema, self.observations)
        self.outgoing = Outgoing(self.ledger, self.schema)
        self.models = Registry(self.ledger, forecasts=bool(self.schema.framing))

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.layout)

    @property
    def state(self) -> State:
        """To change it, use a step's own."""
        return self.ledger.state()

    def step(self, kind: str, now: datetime) -> AbstractContextManager[Step]:
        return self.ledger.step(kind, now)

    def memory_of(self, source: Source) -> Memory:
        return Memory(self.layout, self.table, source)

    def new_scratch(self) -> Path:
        """A folder for files that pass between tasks. It lasts until the lock is released."""
        self.layout.scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.layout.scratch))

    def kept_warm(self) -> AbstractContextManager[object]:
        """For thousands of small steps: while one connection stays open, others open at no cost."""
        return self.ledger.database.connect()

    def make_ready(self) -> None:
        """Create the store if it is new, finish what an interrupted run had committed, and upgrade an older one."""
        shutil.rmtree(self.layout.scratch, ignore_errors=True)
        if not self.layout.store_file.exists():
            migrations.create(self.layout, self.schema)
        self.layout.inbox.mkdir(exist_ok=True)
        with self.kept_warm():
            self.ledger.recover()
            migrations.upgrade(self.ledger)
            damage.mend(self.ledger, self.schema)

    def despite_damage(self, work: Callable[[], R]) -> R:
        return damage.despite_damage(self.ledger, self.schema, work)

    def merge(self, now: datetime) -> int | None:
        return self.despite_damage(lambda: merging.merge(self.ledger, self.schema, now))

    def lost(self) -> list[str]:
        return damage.lost(self.layout)


@contextmanager
def opened(root: Path | str) -> Iterator[Store]:
    """Be the workspace's only writer."""
    layout = Layout(root)
    layout.description()
    with exclusive(layout) as outermost:
        store = Store(layout)
        try:
            if outermost:
                store.make_ready()
            yield store
        finally:
            if outermost:
                shutil.rmtree(layout.scratch, ignore_errors=True)
