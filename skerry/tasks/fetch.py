"""Fetches what is new in a source, and remembers how far it has been read."""

from datetime import datetime

from skerry.errors import Refusal, WorkspaceFault
from skerry.remote import fetching
from skerry.settings import Source
from skerry.storage.fetched import Fetched
from skerry.storage.store import Store


def fetch(store: Store, source: Source) -> Fetched:
    if not can_follow(store, source):
        raise WorkspaceFault(f"Rows here have no ids, so nights cannot read {source}. Take it out of skerry.toml.")
    try:
        return fetching.fetch(source, store.settings, store.new_scratch(), store.memory_of(source))
    except Refusal as refusal:
        raise WorkspaceFault(f"{refusal} It is among the `sources` in skerry.toml.") from None


def can_follow(store: Store, source: Source) -> bool:
    """Without an id, a row that has changed cannot be told from a new one."""
    return not source.is_database or store.table.keyed_by != "row"


def remember(store: Store, fetched: Fetched, now: datetime) -> None:
    """After its files are stored. A run that is killed before this reads them again, which changes nothing."""
    with store.step("fetch", now) as step:
        store.memory_of(fetched.source).save(step, fetched)
