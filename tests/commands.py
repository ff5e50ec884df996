"""Commands in real processes, which can be killed or paused at a chosen moment.

Each is forked from a process that has done the imports, and trains for a moment only. Unless it is given Prefect's
`engine`, it calls the flows' and tasks' own functions, without Prefect's bookkeeping round them.
"""

import io
import multiprocessing
import os
import re
import resource
import signal
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from unittest import mock

import pytest

from tests.processes import DEADLINE

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["skerry.flows.pipeline", "skerry.cli", "great_expectations", "pytest"])


class Told(io.StringIO):
    """Output that reaches the test at once, and through no file."""

    def __init__(self, pipe):
        super().__init__()
        self.pipe = pipe

    def write(self, text):
        self.pipe.send("" + text)  # refuses bytes, as a text stream must
        return len(text)


def without_engine(change=setattr):
    from prefect import Flow, Task

    from skerry.flows import connection, ending, pipeline, tasks, workers
    from skerry.report.page import Report

    for module in (pipeline, tasks):
        for name, it in list(vars(module).items()):
            if isinstance(it, Flow | Task):
                change(module, name, it.fn)
    change(tasks, "after", lambda _: {})
    change(tasks, "report", lambda *_: Report(None, {}))
    change(workers, "side_by_side", lambda _, task, calls, threads: [task(**call) for call in calls])
    change(connection, "connected", lambda *_, **__: nullcontext())
    change(ending, "get_run_logger", mock.Mock())
    change(ending, "create_markdown_artifact", mock.Mock())


def train_briefly(patch):
    from skerry.density import head, presets

    recipe = replace(presets.RECIPES["fast"], members=1, hidden=(16, 16), updates=1)
    patch.setitem(presets.RECIPES, "fast", recipe)
    patch.setattr(presets, "MIN_UPDATES", 20)
    patch.setattr(head, "UPDATES", 2)


@contextmanager
def briefly():
    """In this process, flows run without Prefect's bookkeeping, train for a moment only, and wait for no file."""
    with pytest.MonkeyPatch.context() as patch:
        without_engine(patch.setattr)
        train_briefly(patch)
        patch.setattr("skerry.tasks.inbox.QUIET_SECONDS", 0)
        yield


def child(arguments, pipe, kill_at=None, pause_at=None, most_bytes=None, engine=None, merges=False, environment=()):
    """A moment is a pattern for 'EVENT PATH', just before Python does that to that path.

    'remote N' is the Nth call to a destination. `engine` is a server's URL.
    """
    from prefect.context import refresh_global_settings_context

    from skerry.cli import main
    from skerry.remote import postgres, s3
    from skerry.storage import batches, merging, tables

    os.environ.update(environment)
    if engine:
        os.environ["PREFECT_API_URL"] = engine
        refresh_global_settings_context()
    else:
        without_engine()
    train_briefly(pytest.MonkeyPatch())
    batches.CHUNK_CELLS = batches.CHUNKS_A_SHARD = 1  # shards of 1,000 records

    if merges:
        tables.UNMERGED, merging.SPARE_FILES = 1, 3
    calls = count(1)

    def counted(method):
        return lambda *given, **named: sys.audit("remote", next(calls)) or method(*given, **named)

    for owner, name in [(postgres.Session, "copy"), (postgres.Session, "run"), (s3.Prefix, "upload")]:
        setattr(owner, name, counted(getattr(owner, name)))

    def audit(event, values):
        nonlocal pause_at
        if event in ("os.rename", "os.mkdir", "open", "shutil.rmtree", "remote"):
            moment = f"{event} {values[event == 'os.rename']}"
            if kill_at and re.search(kill_at, moment):
                os.kill(os.getpid(), signal.SIGKILL)
            if pause_at and re.search(pause_at, moment):
                pause_at = None
                pipe.send("Paused")
                pipe.recv()

    sys.argv, sys.stdout, sys.stderr = ["skerry", *map(str, arguments)], io.StringIO(), Told(pipe)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    sys.addaudithook(audit)
    main()


class Command:
    def __init__(self, workspace, *arguments, **faults):
        self.pipe, theirs = FORKS.Pipe()
        arguments = [*arguments, "--workspace", workspace]
        # The process that these are forked from may be older than the servers.
        faults["environment"] = {name: value for name, value in os.environ.items() if name.startswith(("PG", "AWS_"))}
        self.process = FORKS.Process(target=child, args=[arguments, theirs], kwargs=faults, daemon=True)
        self.process.start()
        theirs.close()
        self.err = ""

    def says(self, words):
        while words not in self.err:
            assert self.pipe.poll(DEADLINE), self.err
            self.err += self.pipe.recv()
        return self

    def resume(self):
        self.pipe.send("")
        return self

    def ends(self, status=0):
        with pytest.raises(EOFError):
            self.says("words that never come")
        self.process.join(DEADLINE)
        assert self.process.exitcode == status, self.err
        return self
