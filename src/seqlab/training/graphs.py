"""CUDA graphs: a step's kernels are recorded once, and then launched together.

A small network's step is hundreds of kernels, and Python takes far longer to launch each one than
a GPU takes to run it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Shapes = tuple[torch.Size, ...]


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Graphs:
    """Calls a function of tensors through a recording, with one for each shape of its arguments.

    A replay skips the function's Python. So the function must read nothing back from the GPU, and
    depend on nothing but tensors that are there. Random numbers follow the GPU's current seed.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.seen: set[Shapes] = set()
        self.recordings: dict[Shapes, Recording] = {}
        self.pool = torch.cuda.graph_pool_handle()  # they run in turn, so can share their memory
        self.stream, self.finished = torch.cuda.Stream(), torch.cuda.Event()

    def __call__(self, *tensors: Tensor) -> Tensor | None:
        """None the first time for each shape: a plain call must prepare its kernels."""
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.seen:
            self.seen.add(shapes)
            return None
        if shapes not in self.recordings:
            self.recordings[shapes] = self._record(tensors)
        graph, inputs, output = self.recordings[shapes]
        torch._foreach_copy_(inputs, tensors)
        self.finished.synchronize()  # or steps would queue up, ahead of the schedule's clock
        graph.replay()
        self.finished.record()
        return output.clone()

    def _record(self, tensors: tuple[Tensor, ...]) -> Recording:
        graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
        if not self.recordings:
            torch.cuda.empty_cache()  # what the plain call left, which a recording cannot use
        # `torch.cuda.graph` would also collect the garbage and empty the cache, for every shape.
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                output = self.function(*inputs)
            finally:
                graph.capture_end()
        return Recording(graph, inputs, output)
