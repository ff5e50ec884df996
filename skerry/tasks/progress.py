"""Progress bars on stderr, drawn only on a terminal."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

log = logging.getLogger(__name__)
_innermost: ContextVar[Callable[[float], None] | None] = ContextVar("bar", default=None)


@contextmanager
def bar(title: str, total: float | None = None) -> Iterator[Callable[[str], None]]:
    """Yields a way to change its title."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        token = _innermost.set(lambda amount: progress.advance(task, amount))
        try:
            yield lambda title: progress.update(task, description=title)
        finally:
            _innermost.reset(token)


def by_date(title: str, nights: Sequence[datetime]) -> Iterator[datetime]:
    """The nights, under a bar that shows each one's date. Each new month is logged too, for where there is no bar."""
    with bar(title, len(nights)) as rename:
        for number, night in enumerate(nights):
            rename(f"{title} {night:%Y-%m-%d}")
            if number == 0 or night.month != nights[number - 1].month:
                log.info("%s %s, night %d of %d", title, f"{night:%Y-%m-%d}", number + 1, len(nights))
            yield night
            advance(1)


def advance(amount: float) -> None:
    """Move the bar that this work was started under, also from another thread. On a cluster there is none."""
    if move := _innermost.get():
        move(amount)
