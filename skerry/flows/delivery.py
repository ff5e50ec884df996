"""Gets a run's events and logs, which go out in the background, to the right server.

Prefect has one sender of events for a whole process, tied to the first self-hosted
server that it meets. Task runs are recorded through events, so a second workspace's
would go to the first one's server. Here each server gets a sender of its own.

This module imports Prefect, so import it after `loading.current_settings()`.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from prefect.events.clients import EventsClient, PrefectEventsClient
from prefect.events.worker import EventsWorker, emit_events_to_cloud
from prefect.logging.handlers import APILogWorker

FLUSH_SECONDS = 10  # ample for a server that lives; a dead one is retried for minutes

_server: ContextVar[str | None] = ContextVar("skerry_server", default=None)
_prefects_sender = EventsWorker.instance


@contextmanager
def addressed_to(url: str) -> Iterator[None]:
    """Events of this thread go to `url`. Those of the caller's other threads do not."""
    token = _server.set(url)
    try:
        yield
    finally:
        _server.reset(token)


def flush() -> None:
    """Send what waits for this thread's server, and close the connections to it."""
    for sender in (APILogWorker.instance(), EventsWorker.instance()):
        # In this thread, `drain` has no time limit, and does not wait in async code.
        draining = threading.Thread(target=sender.drain, daemon=True)
        draining.start()
        draining.join(FLUSH_SECONDS)


def _sender(client_type: type[EventsClient] | None = None) -> EventsWorker:
    url = _server.get()
    if url is None or client_type or emit_events_to_cloud():
        return _prefects_sender(client_type)
    # The base class keeps one sender for each set of arguments.
    options = (("api_url", url),)
    base: Any = super(EventsWorker, EventsWorker)
    sender: EventsWorker = base.instance(PrefectEventsClient, options)
    return sender


EventsWorker.instance = staticmethod(_sender)  # type: ignore[method-assign]
