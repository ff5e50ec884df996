"""Brings the destinations up to the published tables."""

import logging
from collections.abc import Collection
from contextlib import suppress
from types import ModuleType

from skerry.addresses import POSTGRES
from skerry.errors import Refusal, Unreachable
from skerry.remote import to_bucket, to_database
from skerry.storage.store import Store

log = logging.getLogger(__name__)


def deliver(store: Store, but: Collection[str] = ()) -> dict[str, str]:
    """The destinations that stay behind, each with the reason. The run goes on without them."""
    behind = {}
    for url in (url for url in store.settings.publish_to if url not in but):
        log.info("Delivering to %s", url)
        try:
            with store.ledger.database.connection():
                _kind(url).deliver(url, store.outgoing)
        except (Refusal, OSError) as error:
            behind[url] = str(error).removeprefix(f"{url}: ").rstrip(".")
    return behind


def check_destinations(store: Store) -> None:
    """Refuse one that can never be delivered to, before any work is done. One that is down can catch up."""
    for url in store.settings.publish_to:
        with suppress(Unreachable):
            _kind(url).check(url, store.outgoing)


def _kind(url: str) -> ModuleType:
    return to_database if url.startswith(POSTGRES) else to_bucket
