"""What the benchmarks of speed share."""

import time
from collections.abc import Callable

from benchmarks.data import Split
from skerry import DisjointRegressor


def timed(work: Callable[[], object], repeats: int = 3) -> tuple[float, object]:
    """The least seconds that the work took, and its result."""
    seconds = []
    for _ in range(repeats):
        start, result = time.perf_counter(), work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def fit(rows: Split, **params: object) -> DisjointRegressor:
    return DisjointRegressor(**params).fit(rows.train.X, rows.train.y, X_cal=rows.cal.X, y_cal=rows.cal.y)
