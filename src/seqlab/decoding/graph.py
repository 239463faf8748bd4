"""One step of sampling as an ONNX graph, traced from the network's own `forward` and cached.

On a single token, PyTorch spends longer starting its operations than doing them.
"""

import hashlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import models
from seqlab.console import say
from seqlab.data import cache
from seqlab.decoding.sampling import Step
from seqlab.errors import SeqlabError
from seqlab.models.base import State
from seqlab.models.tracing import trace

# The characters in all that are worth the moment it takes to load a graph, and those in a sample
# that are worth the seconds it takes to trace one.
WORTH_LOADING, WORTH_TRACING = 1000, 20_000


class Shortcuts:
    """Gives a network's graph where that is quicker, and None where it is not, or cannot be had."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.loaded: dict[str, Step] = {}
        self.may_trace = True

    def for_samples(self, count: int, length: int) -> Step | None:
        shape = self.network.backbone.shape
        is_traceable = shape.model in models.BUILT_IN and shape.context > 4
        if count * length < WORTH_LOADING or self.network.device.type != "cpu" or not is_traceable:
            return None
        if (key := self._key()) not in self.loaded:
            is_worth_it = self.may_trace and length >= WORTH_TRACING
            is_worth_it = is_worth_it or cache.has("graphs", key, "step.onnx")
            if not (is_worth_it and find_spec("onnxruntime") and find_spec("onnxscript")):
                return None
            try:
                self.loaded = {key: _Graph(cache.cached("graphs", key, "step.onnx", self._write))}
            except SeqlabError:  # there is nowhere to keep it
                return None
        return self.loaded[key]

    def _key(self) -> str:
        """Of the weights as they are now, since a user may change them."""
        digest = hashlib.sha256(f"{self.network.backbone.shape} {self.network}".encode())
        for tensor in (*self.network.parameters(), *self.network.buffers()):
            digest.update(tensor.detach().contiguous().numpy().data)
        return digest.hexdigest()[:32]

    @torch.no_grad()
    def _write(self, path: Path) -> None:
        say("Preparing a faster sampler for this model, which takes a few seconds once.")
        tokens = torch.ones(2, 4, dtype=torch.int64)
        state, longer = self.network(tokens[:, :3])[1], self.network(tokens)[1]
        inputs: dict[str, Any] = {"token": (tokens[:, :1], {0: "batch"})}
        for i, (now, later) in enumerate(zip(_tensors(state), _tensors(longer), strict=True)):
            growing = {
                axis: "past" for axis in range(now.ndim) if now.size(axis) < later.size(axis)
            }
            inputs[f"state{i}"] = now.contiguous(), {0: "batch"} | growing
        lengths = [
            (i, axis) for i, (_, axes) in enumerate(inputs.values()) for axis in axes if axis
        ]

        def step(network: Any, *given: Tensor) -> list[Tensor]:
            length = given[lengths[0][0]].size(lengths[0][1]) if lengths else 0
            logits, after = network(given[0], _rebuilt(state, iter(given[1:]), length))
            return [logits[:, 0], *_tensors(after)]

        outputs = [f"after_{name}" for name in inputs]
        path.write_bytes(trace(self.network, step, inputs, outputs).SerializeToString())


class _Graph:
    """Takes and gives a state as the network does, or as its arrays in order."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        def session(threads: int) -> Any:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.add_session_config_entry("session.force_spinning_stop", "1")
            return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

        # For a few rows, the matrices are too small to share out.
        self.few, self.many = session(1), session(torch.get_num_threads())
        self.inputs = [value.name for value in self.few.get_inputs()]
        self.outputs = [value.name for value in self.few.get_outputs()]

    def __call__(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        if not (state and isinstance(state[0], np.ndarray)):
            state = [tensor.contiguous().numpy() for tensor in _tensors(state)]
        given = dict(zip(self.inputs, [tokens, *state], strict=True))
        logits, *after = (self.few if len(tokens) < 8 else self.many).run(self.outputs, given)
        return logits, after


def _tensors(state: State) -> list[Tensor]:
    if isinstance(state, list | tuple):
        return [tensor for part in state for tensor in _tensors(part)]
    return [state] if isinstance(state, Tensor) else []


def _rebuilt(like: State, tensors: Any, length: int) -> State:
    """A state of the same form from these tensors. Its one number is the length so far."""
    if isinstance(like, list | tuple):
        return [_rebuilt(part, tensors, length) for part in like]
    return next(tensors) if isinstance(like, Tensor) else None if like is None else length
