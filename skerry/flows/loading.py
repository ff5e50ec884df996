"""Imports Prefect and reads its settings, from any thread and any current folder."""

import errno
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skerry.errors import Refusal
from skerry.flows import logs

if TYPE_CHECKING:
    from prefect.settings import Settings

LOCK = threading.RLock()
"""Held to import. Two threads that enter Prefect's circular imports can fail."""

IN_CURRENT_FOLDER = (".env", "prefect.toml", "pyproject.toml")
IN_HOME = (".prefect", "profiles.toml", "logging.yml")
"""Where Prefect looks for its settings."""


def current_settings() -> "Settings":
    """What a flow of the caller's would use here, from any of Prefect's sources."""
    with LOCK:
        if "prefect.main" not in sys.modules:
            _import_prefect()
    from prefect.settings import get_current_settings

    return get_current_settings()


@contextmanager
def changed_settings(updates: Mapping[Any, object]) -> Iterator["Settings"]:
    """Other settings for this thread alone, until the block ends."""
    from prefect.settings import temporary_settings

    with ExitStack() as stack:
        with _reading_settings():
            settings = stack.enter_context(temporary_settings(updates))
        yield settings


def _import_prefect() -> None:
    with _reading_settings(), logs.callers_kept():
        import_module("prefect.main")  # the module that sets up Prefect's logging


@contextmanager
def _reading_settings() -> Iterator[None]:
    try:
        with LOCK, _unreadable_as_missing():
            yield
    except ValueError as error:  # what pydantic and the TOML parser raise
        reason = " ".join(str(error).split())
        raise Refusal(
            f"Prefect cannot read its settings ({reason:.300}). Correct that in the "
            "environment, .env, prefect.toml, pyproject.toml or profiles.toml."
        ) from None


@contextmanager
def _unreadable_as_missing() -> Iterator[None]:
    """Prefect passes over a missing settings file, but fails on a forbidden one.

    Working from another folder for a moment would not do: it moves every thread, and
    there is no way back into a folder that the user may not enter.
    """
    real_stat = Path.stat

    def stat(path: Path, **options: bool) -> os.stat_result:
        if path.name in IN_CURRENT_FOLDER + IN_HOME and not os.access(path, os.R_OK):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        return real_stat(path, **options)

    Path.stat = stat  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        Path.stat = real_stat  # type: ignore[method-assign]
