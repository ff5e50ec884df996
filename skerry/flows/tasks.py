"""The functions of `skerry.tasks` as Prefect tasks."""

import errno
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from skerry.errors import Unreachable
from skerry.tasks import calibrate as _calibrate
from skerry.tasks import conclude as _conclude
from skerry.tasks import deliver as _deliver
from skerry.tasks import evaluate as _evaluate
from skerry.tasks import fetch as _fetch
from skerry.tasks import frame as _frame
from skerry.tasks import gate as _gate
from skerry.tasks import head as _head
from skerry.tasks import ingest as _ingest
from skerry.tasks import monitor as _monitor
from skerry.tasks import plan as _plan
from skerry.tasks import publish as _publish
from skerry.tasks import register as _register
from skerry.tasks import report as _report
from skerry.tasks import score as _score
from skerry.tasks import select as _select
from skerry.tasks import split as _split
from skerry.tasks import store as _store
from skerry.tasks import tidy as _tidy
from skerry.tasks import train as _train
from skerry.tasks import validate as _validate

P = ParamSpec("P")
R = TypeVar("R")

PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EBUSY, errno.ETIMEDOUT, errno.ECONNRESET)
"""What a network file system gives for a moment. A full disk or a bad file would only fail again."""
RETRY_SECONDS = [1.0, 10.0]  # a hiccup, and then a server's failover


def _may_pass(_task: object, _run: object, state: State[Any]) -> bool:
    """The readers report a fault as a refusal, so its cause counts too."""
    error = state.data
    while isinstance(error, BaseException):
        if isinstance(error, Unreachable) or (isinstance(error, OSError) and error.errno in PASSING_FAULTS):
            return True
        error = error.__cause__
    return False


def _task(name: str, function: Callable[P, R], of: str = "", *, commits: bool = False) -> Callable[P, R]:
    """A task whose runs are named for what they are `of`, a template over its arguments.

    It is never cached or persisted: a file can change under the same path, and the store knows what is done.
    One that `commits` a step is not retried, since it may fail after its commit. The next command finishes that.
    """
    made = task(
        name=name,
        task_run_name=f"{name} {of}".strip(),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=0 if commits else len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(function)
    return cast("Callable[P, R]", made)


def after(result: object) -> dict[str, Any]:
    """Keywords that join a task, in Prefect's graph, to one whose work reaches it through the store."""
    return {"wait_for": [result]}


fetch = _task("fetch", _fetch.fetch, "{source}")
ingest = _task("ingest", _ingest.ingest, "{path.name}")
validate = _task("validate", _validate.validate, "{staged.name}")
store = _task("store", _store.store_file, "{validated.staged.name}", commits=True)
remember = _task("remember", _fetch.remember, "{fetched.source}", commits=True)
frame = _task("frame", _frame.frame, commits=True)
split = _task("split", _split.split, commits=True)
plan = _task("plan", _plan.plan)
train = _task("train", _train.train, "group {group}")
head = _task("head", _head.head)
calibrate = _task("calibrate", _calibrate.calibrate)
evaluate = _task("evaluate", _evaluate.evaluate)
gate = _task("gate", _gate.gate)
register = _task("register", _register.register, commits=True)
monitor = _task("monitor", _monitor.monitor, commits=True)
select = _task("select", _select.select)
score = _task("score", _score.score, "shard {shard.number}")
publish = _task("publish", _publish.publish, commits=True)
deliver = _task("deliver", _deliver.deliver)
tidy = _task("tidy", _tidy.tidy, commits=True)
conclude = _task("conclude", _conclude.conclude, commits=True)
report = _task("report", _report.report)
