"""Runs a task once for each set of arguments, side by side: on threads, or on the workspace's Dask cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar, cast

from prefect.task_runners import ThreadPoolTaskRunner

from skerry.density.compute import waiting
from skerry.errors import Refusal
from skerry.storage.store import Store

R = TypeVar("R")
Workers = tuple[Any, Callable[[Any], object]]
"""A Prefect task runner, and how to wait for one of its futures."""


def side_by_side(
    store: Store, task: Callable[..., R], calls: Sequence[Mapping[str, object]], *, threads: int
) -> list[R]:
    """The calls' results, in order, for another task to take. On one machine, `threads` calls run at once.

    They are Prefect's futures, all done: passing those on is what joins the tasks in its graph.
    """
    if not calls:
        return []
    with _workers(store, threads) as (runner, wait), waiting():
        futures = [runner.submit(task, dict(call)) for call in calls]
        for future in futures:
            wait(future)
            future.result()  # raises what the task raised
    return cast("list[R]", futures)


def _workers(store: Store, threads: int) -> AbstractContextManager[Workers]:
    if store.settings.cluster is None:
        return _threads(threads)
    if not find_spec("prefect_dask"):
        raise Refusal("skerry.toml names a cluster, which needs Dask. Install Skerry with its [dask] extra.")
    from skerry.flows import cluster

    return cluster.joined(store.settings.cluster, store.new_scratch())


@contextmanager
def _threads(count: int) -> Iterator[Workers]:
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(max_workers=count)
    with runner:
        yield runner, lambda future: future.wait()
