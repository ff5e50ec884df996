"""Which Prefect server a flow runs on: the user's, that of `serve`, or a new one."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import httpx

from skerry.flows import loading, proxies, server
from skerry.flows.greeting import greet
from skerry.flows.logs import quiet_console
from skerry.flows.served import served_at
from skerry.storage.layout import Layout

__all__ = ["connected", "quiet_console", "users_server"]
TRACING = "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"


@contextmanager
def connected(
    layout: Layout,
    meanwhile: Callable[[], object] = lambda: None,
    port: int = 0,
) -> Iterator[str]:
    """Yields the API address of the server for the flows that this thread calls.

    Args:
        layout: The workspace, whose own server is used if the user has none.
        meanwhile: Slow imports, which are done while that server starts.
        port: Where to start it with its UI and scheduler. With 0, it has neither.
    """

    def do_imports() -> None:
        with loading.LOCK:
            meanwhile()

    with ExitStack() as stack:
        stack.enter_context(proxies.bypassed())
        theirs = users_server() or served_at(layout, "external")
        serving = served_at(layout, "own")
        if url := theirs or serving:
            do_imports()
        else:
            secret = server.password(layout.prefect)
            started = server.running(layout.prefect, secret, do_imports, port)
            url = stack.enter_context(started)
        own = theirs in (None, serving)  # a profile may point at `serve`'s own server
        stack.enter_context(_talking_to(url, layout, own=own))
        try:
            yield url
        except Exception as error:
            if cause := _failed_request(error):
                reason = f"Prefect's server at {url} failed ({cause!r:.200})"
                raise server.failure(layout.root, reason) from error
            raise


def users_server() -> str | None:
    """The API address that the caller's own flow, or else Prefect's settings, name."""
    settings = loading.current_settings()
    from prefect.context import FlowRunContext, TaskRunContext

    # A run's client knows the address of an ephemeral server too. The settings do not.
    run = FlowRunContext.get() or TaskRunContext.get()
    url = str(run.client.api_url) if run else settings.api.url
    return url.rstrip("/") if url else None


@contextmanager
def _talking_to(url: str, layout: Layout, *, own: bool) -> Iterator[None]:
    with loading.LOCK:
        from skerry.flows import delivery

    # A Prefect that was imported before Skerry has not seen that telemetry is off.
    tracing = os.environ.get(TRACING, False)
    updates: dict[str, object] = {"api.url": url, TRACING: tracing}
    if own:
        updates.update(_own_settings(layout))
    with loading.changed_settings(updates) as settings, delivery.addressed_to(url):
        if own:  # as an update, {} would only be merged with the user's headers
            settings.client.custom_headers = {}
        greet(own=own)
        try:
            yield
        finally:
            if own:  # it may be about to stop
                delivery.flush()


def _own_settings(layout: Layout) -> Mapping[str, object]:
    """The workspace's password, in place of the user's settings for other servers."""
    return {
        "home": layout.prefect,
        "api.auth_string": server.password(layout.prefect),
        "api.key": "",  # served runs inherit an empty value, but not None
        "results.default_storage_block": None,
    }


def _failed_request(error: BaseException | None) -> BaseException | None:
    """The failed request behind an error, which Prefect may have wrapped."""
    if error is None or isinstance(error, httpx.HTTPError):
        return error
    if isinstance(error, ExceptionGroup):
        return _failed_request(error.exceptions[0])
    return _failed_request(error.__cause__)
