"""Tells people what needs them, through the Apprise URLs in SKERRY_NOTIFY. Those are secrets, and are never shown."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from skerry.errors import Refusal
from skerry.storage.layout import Layout

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)
VARIABLE = "SKERRY_NOTIFY"


def check() -> None:
    """Refuse URLs that could never be told, while someone is there to see it."""
    if os.environ.get(VARIABLE, "").strip():
        with _silenced():
            if not _services()[1]:
                raise Refusal(
                    f"{VARIABLE} holds something that is no Apprise URL. Write such as "
                    "'slack://TOKEN/CHANNEL mailto://USER:PASSWORD@HOST', with spaces between them."
                )


def tell(layout: Layout, what: str, body: str) -> None:
    """A notification that fails must not fail the run, or hide why that failed."""
    if not os.environ.get(VARIABLE, "").strip():
        return
    with _silenced():
        services, all_known = _services()
        sent = services.notify(body, f"Skerry, {layout.root.name}: {what}", "warning", body_format="text")
    if not (all_known and sent):
        log.warning("Not every URL in %s could be notified. Check them with `apprise -vv -b test URL`.", VARIABLE)


@contextmanager
def failure_told(layout: Layout) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tell(layout, "a run failed", str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}")
        raise


def _services() -> tuple["Apprise", bool]:
    """Those that Apprise knows, and whether that is all."""
    from apprise import Apprise

    services = Apprise()
    return services, bool(services.add(os.environ[VARIABLE]))


@contextmanager
def _silenced() -> Iterator[None]:
    """Apprise logs the URLs that it cannot use, and urllib3 the paths that it asks for."""
    loggers = [logging.getLogger(name) for name in ("apprise", "urllib3")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
