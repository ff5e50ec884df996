"""Replays a training step as a CUDA graph. Launching its hundreds of small operations takes longer than they do."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

Step = Callable[..., None]
"""Takes tensors, and changes others in place. It never reads a value back from the GPU, or sends one there."""

_one_training = threading.Lock()  # graphs that were recorded on one stream share its scratch memory


@contextmanager
def replaying(step: Step, device: torch.device) -> Iterator[Step]:
    """The same step, to be called inside. On a CPU it is left as it is."""
    if device.type == "cpu":
        yield step
        return
    stream = _stream(device)
    with _one_training:
        stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):
            graphs = _Graphs(step)
            try:
                yield graphs
            finally:
                stream.synchronize()
                graphs.recorded.clear()


class _Graphs:
    """One graph for each shape of the step's inputs."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def __call__(self, *inputs: Tensor) -> None:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self.recorded:
            self.step(*inputs)  # which sets up the libraries; recording runs nothing
            self.recorded[shapes] = self._record([tensor.clone() for tensor in inputs])
            return
        graph, places = self.recorded[shapes]
        for place, tensor in zip(places, inputs, strict=True):
            place.copy_(tensor)
        graph.replay()

    def _record(self, places: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")  # other threads may be scoring
        try:
            self.step(*places)
        finally:
            graph.capture_end()
        return graph, places


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be recorded."""
    return torch.cuda.Stream(device)
