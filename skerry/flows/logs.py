"""Where log records go: Skerry's to Prefect's UI, and the caller's where they went."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from skerry.errors import Refusal

WEB_LOGGERS = ("uvicorn", "fastapi")  # Prefect configures them for its server's sake


def quiet_console(level: str = "CRITICAL") -> None:
    """Keep Prefect's messages below `level` off the terminal, for good.

    For the command line, which owns its process. Call it before Prefect is imported.
    """
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", level)
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    if logging.lastResort:  # it prints for Prefect's loggers that have no handler
        logging.lastResort.setLevel(level)
    logging.captureWarnings(True)  # libraries' warnings are for their programmers
    # Skerry keeps nothing there, so a read-only home is no fault.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home directory")


def send_to_prefect() -> None:
    """Show what Skerry logs during a flow or task on that run's page in the UI."""
    logging.getLogger("skerry").addHandler(_ToPrefect())


def shorten_refusals() -> None:
    """A refusal is no bug. Prefect would log its traceback for the task, for the flow and for the process."""
    for name in ("prefect.task_runs", "prefect.flow_runs"):
        logging.getLogger(name).addFilter(_is_no_repeated_refusal)


def _is_no_repeated_refusal(record: logging.LogRecord) -> bool:
    """The flow's last line, with its state, gives the message."""
    if not str(getattr(record, "flow_name", "")).startswith(("skerry", "<unknown>")):  # the latter is the process's
        return True
    if record.exc_info:
        return not isinstance(record.exc_info[1], Refusal)
    return not (record.name == "prefect.task_runs" and Refusal.__name__ in record.getMessage())


class _ToPrefect(logging.Handler):
    """Prefect's own setting for this, `extra_loggers`, is read only at import."""

    def emit(self, record: logging.LogRecord) -> None:
        if "prefect.context" not in sys.modules:
            return
        from prefect.context import FlowRunContext, TaskRunContext
        from prefect.logging.handlers import APILogHandler

        handlers = logging.getLogger("skerry").handlers
        if any(isinstance(handler, APILogHandler) for handler in handlers):
            return  # the user has that setting, and Prefect sends the record itself
        if FlowRunContext.get() or TaskRunContext.get():
            _api_handler().emit(record)


@cache
def _api_handler() -> logging.Handler:
    from prefect.logging.handlers import APILogHandler

    return APILogHandler()


@contextmanager
def callers_kept() -> Iterator[None]:
    """Undo what Prefect's import, inside, does to the logging that the caller has set up."""
    known = list(logging.root.manager.loggerDict)
    names = [name for name in known if name.startswith(WEB_LOGGERS)]
    loggers = [logging.root, *map(logging.getLogger, names)]
    before = [(each, each.level, each.handlers[:], each.propagate) for each in loggers]
    had_handlers = bool(logging.root.handlers)
    try:
        with _handlers_left_open(), _choices_for_prefect_kept():
            yield
        if not had_handlers:
            # Prefect's console leaves the root, but later flows still need it.
            for console in logging.root.handlers:
                logging.getLogger("prefect").addHandler(console)
                logging.getLogger("skerry").addHandler(console)
    finally:
        for logger, level, handlers, propagate in before:
            logger.setLevel(level)
            logger.handlers = handlers
            logger.propagate = propagate


@contextmanager
def warnings_kept() -> Iterator[None]:
    """Great Expectations' import, inside, sends all warnings to a logger that shows none. Undo that."""
    shown_by = warnings.showwarning
    try:
        yield
    finally:
        if warnings.showwarning is not shown_by:
            logging.captureWarnings(False)


@contextmanager
def _choices_for_prefect_kept() -> Iterator[None]:
    """Prefect sets up its own loggers, but a level or a handler that the caller gave one stays."""
    known = list(logging.root.manager.loggerDict)
    loggers = [logging.getLogger(name) for name in known if name.split(".")[0] == "prefect"]
    before = [(each, each.level, each.handlers[:]) for each in loggers]
    try:
        yield
    finally:
        for logger, level, handlers in before:
            if level != logging.NOTSET:
                logger.setLevel(level)
            for handler in handlers:
                logger.addHandler(handler)


@contextmanager
def _handlers_left_open() -> Iterator[None]:
    """`dictConfig` closes the handlers on this list, and a "w" file stays shut."""
    listed: list[object] = vars(logging)["_handlerList"]
    hidden = listed[:]
    listed.clear()
    try:
        yield
    finally:
        listed[:0] = hidden
