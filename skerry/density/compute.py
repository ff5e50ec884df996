"""Where the work runs: which device, and on how many threads."""

import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Self, TypeVar

import torch

from skerry.errors import Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU = torch.device("cpu")
CORES = torch.get_num_threads()  # follows OMP_NUM_THREADS
CPU_SLOTS = 3072  # their mixtures fit in one core's cache
MOST_CPU_SLOTS = 16_384  # the longest that was measured to gain, on 16 cores
FEWEST_ROWS = 16  # with many targets, shorter chunks would spend their time in Python
GPU_SLOTS = 262_144  # enough to outweigh the cost of launching each operation
GPU_CELLS = 2**22  # rows × features, which then take no more memory than those slots
GPU_BYTES = 3 * 2**30  # for such a chunk, with a margin
GPU_THREADS = 8  # encode rows as quickly as a GPU scores them

_waiters: ContextVar[tuple[threading.Event, ...]] = ContextVar("waiters", default=())
"""One event for each caller that waits for this work. It is set when that caller has left."""
_setting_threads = threading.Lock()


@dataclass(frozen=True)
class Compute:
    device: torch.device
    threads: int
    room: float = 1.0  # the share of a whole chunk that a GPU has memory for

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None) -> Self:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if not (named := re.fullmatch(r"cpu|cuda(?::([0-9]+))?", device)):
            raise Refusal(f"There is no device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
        threads = threads or -1  # as in scikit-learn, -1 is all cores and -2 all but one
        threads = threads if threads > 0 else max(CORES + 1 + threads, 1)
        if device == "cpu":
            return cls(CPU, threads)
        if not torch.cuda.is_available():
            raise Refusal(f"The device is {device!r}, but torch finds no GPU here. Use 'auto' or 'cpu'.")
        number, count = int(named[1] or torch.cuda.current_device()), torch.cuda.device_count()
        if number >= count:
            raise Refusal(f"The device is {device!r}, but torch finds {count} GPU(s), numbered from 0. Use 'cuda'.")
        cached = torch.cuda.memory_reserved(number) - torch.cuda.memory_allocated(number)
        chunks = (torch.cuda.mem_get_info(number)[0] + cached) / GPU_BYTES
        return cls(torch.device("cuda", number), max(1, min(threads, GPU_THREADS, int(chunks))), min(chunks, 1))

    def chunk(self, rows: int, targets: int, features: int) -> int:
        """How many of a table's rows a thread scores at once."""
        if self.device.type != "cpu":
            return max(FEWEST_ROWS, int(self.room * min(GPU_SLOTS / targets, GPU_CELLS / max(features, 1))))
        # Threads queue for the interpreter's lock after each operation, so the more they are, the longer those must be.
        longest = min(CPU_SLOTS * (self.threads // 2), MOST_CPU_SLOTS) // targets
        return max(FEWEST_ROWS, CPU_SLOTS // targets, min(longest, math.ceil(rows / self.threads)))

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Work on items side by side, each on one core.

        torch's own threads wait for each other after every small operation, which is slower,
        and several times slower when another process wants a core.
        """
        pool = ThreadPoolExecutor(self.threads, initializer=_one_core)
        try:
            with waiting():
                futures = [pool.submit(copy_context().run, work, item) for item in items]
                return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def waiting() -> Iterator[None]:
    """Work that is started inside, on threads that copy the context, is abandoned on the way out."""
    left = threading.Event()
    token = _waiters.set((*_waiters.get(), left))
    try:
        yield
    finally:
        left.set()
        _waiters.reset(token)


def stop_if_abandoned() -> None:
    """Long work calls this, so that Ctrl-C or another item's failure does not wait for it."""
    if any(left.is_set() for left in _waiters.get()):
        raise CancelledError


def _one_core() -> None:
    """Set up a new worker thread, and leave every other thread's torch as it was."""
    with _setting_threads:
        # A thread takes the process's count at first use, so use it first.
        shared = torch.get_num_threads()
        torch.set_num_threads(1)
        # That has also set the count that later threads start with. Only another thread can put it back.
        restorer = threading.Thread(target=torch.set_num_threads, args=[shared])
        restorer.start()
        restorer.join()
    torch.set_flush_denormal(True)
    # glibc gives freed memory back to the system, to fault it in again for the next chunk,
    # until it has seen a block this large freed.
    torch.empty(30 * 2**20, dtype=torch.uint8)
