"""Reads a file in a process of its own, which is stopped if it takes far more than a file of that size should.

A few kilobytes of a packed format can ask for any amount of memory, and some libraries then abort the process.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from skerry.errors import Refusal

R = TypeVar("R")
MB = 2**20
MEMORY = (768, 50)  # MB for any file, and more for each of its own: a sheet takes about 30 times its packed size
SECONDS = (15, 10)  # likewise, of processor time, which a busy machine or a slow disk does not add to
GLANCE = 0.02  # seconds, in which a process can fill some tens of MB
STARTED = b"started"


def confined(read: Callable[..., R], path: Path, *arguments: object) -> R:
    """`read(path, *arguments)`, with its result or its exception."""
    size = size_of(path) / MB
    memory, seconds = (least + more * size for least, more in (MEMORY, SECONDS))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-P", "-m", __name__]
        with psutil.Popen(command, stdin=subprocess.PIPE, stdout=answer, stderr=errors, env=environment) as child:
            try:
                pickle.dump((read, (path, *arguments)), child.stdin)
                child.stdin.flush()
                excess = _watch(child, memory, seconds)
            finally:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        answer.seek(0)
        if answer.read(len(STARTED)) != STARTED:
            errors.seek(0)
            raise OSError(f"Cannot start Python to read {path.name}: {errors.read().decode(errors='replace')[-300:]}")
        if excess or child.returncode:
            raise Refusal(
                f"Cannot read {path.name}: it takes more than {excess or f'{memory:,.0f} MB of memory'}, which is the "
                "limit for a file of its size. In a workbook, delete any stray cell far from the table. Or save the "
                "table as plain CSV."
            )
        result, error = pickle.load(answer)
    if error:
        raise error
    found: R = result
    return found


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def _watch(child: psutil.Popen, memory: float, seconds: float) -> str | None:
    """Until it ends, or else until it passes a limit, which is then named."""
    while child.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            if child.memory_info().rss > memory * MB:
                return f"{memory:,.0f} MB of memory"
            if sum(child.cpu_times()[:2]) > seconds:
                return f"{seconds:,.0f} seconds"
            child.wait(GLANCE)
    return None


def _serve() -> None:
    read, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    out = sys.stdout.buffer
    out.write(STARTED)
    out.flush()
    answer: tuple[Any, Exception | None]
    try:
        answer = read(*arguments), None
    except Exception as error:
        answer = None, error
    pickle.dump(answer, out)
    out.flush()
    os._exit(0)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns once the other end is closed, also by `kill -9`
    os._exit(1)


if __name__ == "__main__":
    _serve()
