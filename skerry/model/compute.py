"""Where the work runs: which device, and on how many threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, TypeVar

import torch

from skerry.errors import Refusal

Item = TypeVar("Item")
Result = TypeVar("Result")
CORES = torch.get_num_threads()  # follows OMP_NUM_THREADS
_worker = threading.local()


@dataclass(frozen=True)
class Compute:
    device: torch.device
    threads: int

    @classmethod
    def choose(cls, device: str = "auto", threads: int | None = None) -> Self:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        if device.split(":")[0] not in ("cpu", "cuda"):
            raise Refusal(f"There is no device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
        if device != "cpu" and not torch.cuda.is_available():
            raise Refusal(f"The device is {device!r}, but torch finds no GPU here. Use 'auto' or 'cpu'.")
        return cls(torch.device(device), 1 if device != "cpu" else threads if threads and threads > 0 else CORES)

    @property
    def cells(self) -> int:
        """How many cells to score at once: what fits a core's cache, or fills a GPU."""
        return 3072 if self.device.type == "cpu" else 262_144

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Work on items side by side, each on one core.

        torch's own threads wait for each other after every small operation, which is slower, and several
        times slower when another process wants a core. The caller's thread keeps its torch settings.
        """
        before, abandoned = torch.get_num_threads(), threading.Event()
        pool = ThreadPoolExecutor(self.threads, initializer=_one_core, initargs=(abandoned,))
        try:
            return list(pool.map(work, items))
        finally:
            abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)
            torch.set_num_threads(before)


def stop_if_abandoned() -> None:
    """Long work calls this, so that Ctrl-C or another item's failure does not wait for it."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


def _one_core(abandoned: threading.Event) -> None:
    _worker.abandoned = abandoned
    torch.get_num_threads()  # a new thread takes the process's count at first use, so use it first
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # glibc gives freed memory back to the system, to fault it in again for the next chunk, until it has seen
    # a block this large freed.
    torch.empty(30 * 2**20, dtype=torch.uint8)
