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
from contextlib import nullcontext
from dataclasses import replace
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


def child(arguments, pipe, kill_at=None, pause_at=None, most_bytes=None, engine=None):
    """A moment is a pattern for 'EVENT PATH', just before Python does that to that path. `engine` is a server's URL."""
    from prefect.context import refresh_global_settings_context

    from skerry.cli import main
    from skerry.density import head, presets
    from skerry.storage import batches

    if engine:
        os.environ["PREFECT_API_URL"] = engine
        refresh_global_settings_context()
    else:
        without_engine()
    presets.RECIPES["fast"] = replace(presets.RECIPES["fast"], members=1, hidden=(16, 16), updates=1)
    presets.MIN_UPDATES, head.UPDATES = 20, 2
    batches.CHUNK_CELLS = batches.CHUNKS_A_SHARD = 1  # shards of 1,000 records

    def audit(event, values):
        nonlocal pause_at
        if event in ("os.rename", "os.mkdir", "open", "shutil.rmtree"):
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
