"""Progress bars on stderr, drawn only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_innermost: ContextVar[Callable[[float], None] | None] = ContextVar("bar", default=None)


@contextmanager
def bar(title: str, total: float | None = None) -> Iterator[None]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        token = _innermost.set(lambda amount: progress.advance(task, amount))
        try:
            yield
        finally:
            _innermost.reset(token)


def advance(amount: float) -> None:
    """Move the bar that this work was started under, also from another thread. On a cluster there is none."""
    if move := _innermost.get():
        move(amount)
