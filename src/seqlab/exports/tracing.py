"""Tracing a network's own `forward` into an ONNX graph."""

import copy
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from seqlab.models.recurrent import Cell, RNNLayer

OPSET = 18
GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}  # PyTorch's, in ONNX's order


def trace(
    network: nn.Module,
    call: Callable[..., Any],
    inputs: Mapping[str, tuple[Tensor, Mapping[int, str]]],
    outputs: Sequence[str],
) -> Any:
    """The `onnx.ModelProto` of `call(network, *inputs)`.

    Each input is an example, with a name for each axis whose size may vary.
    """
    examples, axes = zip(*inputs.values(), strict=True)
    with _silence():
        program = torch.onnx.export(
            _Call(network, call).eval(), examples, dynamic_shapes=(axes,), opset_version=OPSET,
            input_names=list(inputs), output_names=list(outputs), dynamo=True, verbose=False,
        )  # fmt: skip
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths in them
    return proto


class _Call(nn.Module):
    def __init__(self, network: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.call = copy.deepcopy(network).cpu(), call
        for parent in list(self.network.modules()):
            for name, child in parent.named_children():
                if isinstance(child, RNNLayer):
                    setattr(parent, name, _RNNOperator(child.cell))

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.network, *inputs)


class _RNNOperator(nn.Module):
    """An `RNNLayer` as ONNX's own RNN, GRU or LSTM. Tracing its loop would fix the length."""

    def __init__(self, cell: Cell) -> None:
        super().__init__()
        self.operator, self.hidden = cell.kind, cell.hidden
        w, u, *biases = (
            weight.unflatten(0, (-1, self.hidden))[GATES[cell.kind]].flatten(0, 1)[None]
            for weight in cell.parameters()
        )
        self.w, self.u, self.bias = map(nn.Parameter, (w, u, torch.cat(biases, dim=1)))

    def forward(self, x: Tensor, state: None = None) -> tuple[Tensor, None]:
        """An exported graph reads each sequence whole, so it takes and gives no state."""
        batch, time, _ = x.shape
        options = {"linear_before_reset": 1} if self.operator == "GRU" else {}
        y = torch.onnx.ops.symbolic(
            self.operator, [x.transpose(0, 1), self.w, self.u, self.bias],
            {"hidden_size": self.hidden, **options}, dtype=x.dtype,
            shape=(time, 1, batch, self.hidden),
        )  # fmt: skip
        return y[:, 0].transpose(0, 1), None


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter warns of its own internals, and of libraries that seqlab does not use."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
