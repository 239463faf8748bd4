"""A recurrent cell over a whole sequence.

PyTorch has fused kernels for all three cells on a GPU, but on a CPU only for the LSTM. For the
other two, autograd would record a dozen small operations at every position and form a weight
gradient at each. Backpropagation through time is therefore written by hand: a position costs one
matrix product each way, and all else is done once for the whole sequence.

Within those two, tensors are time-first, so that each position is contiguous. `inputs` is W x + b.
"""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

CellKind = Literal["RNN", "GRU", "LSTM"]
CellState = tuple[Tensor, ...]
"""(h,) or (h, c), each (batch, hidden)."""


def scan(
    kind: CellKind, x: Tensor, state: CellState, weights: Sequence[Tensor]
) -> tuple[Tensor, CellState]:
    """h at each position of (batch, time, width), and the last state."""
    if kind == "LSTM" or not x.is_cpu:
        return _fused(kind, x, state, weights)
    w, u, w_bias, u_bias = (weight.to(x.dtype) for weight in weights)
    inputs = F.linear(x.transpose(0, 1).contiguous(), w, w_bias)
    by_hand = GRUScan if kind == "GRU" else TanhScan
    h = by_hand.apply(inputs, state[0], u, u_bias).transpose(0, 1).contiguous()
    return h, (h[:, -1],)


def _fused(
    kind: CellKind, x: Tensor, state: CellState, weights: Sequence[Tensor]
) -> tuple[Tensor, CellState]:
    """The operators behind `nn.RNN`, `nn.GRU` and `nn.LSTM`."""
    operator: Any = {"RNN": torch.rnn_tanh, "GRU": torch.gru, "LSTM": torch.lstm}[kind]
    first = [part[None].contiguous() for part in state]
    # cuDNN warns that it has to copy the weights together, which for one small layer is nothing.
    with warnings.catch_warnings(action="ignore") if x.is_cuda else nullcontext():
        h, *last = operator(
            x, first if kind == "LSTM" else first[0], weights, has_biases=True, num_layers=1,
            dropout=0.0, train=torch.is_grad_enabled(), bidirectional=False, batch_first=True,
        )  # fmt: skip
    return h, tuple(part[0] for part in last)


class TanhScan(torch.autograd.Function):
    """h' = tanh(inputs + U h + bias)"""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, first: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        states = torch.cat([first[None], inputs + bias])  # (1 + time, batch, hidden)
        steps, transposed = states.unbind(), weight.T.contiguous()
        for t in range(len(inputs)):
            steps[t + 1].addmm_(steps[t], transposed).tanh_()
        ctx.save_for_backward(states, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, ...]:
        states, weight = ctx.saved_tensors
        grads = torch.cat([torch.zeros_like(states[:1]), grad_outputs[0]])
        steps, slopes = grads.unbind(), (1 - states.square()).unbind()
        for t in range(len(states) - 1, 0, -1):
            steps[t - 1].addmm_(steps[t].mul_(slopes[t]), weight)
        return grads[1:], grads[0], *_weight_gradients(grads[1:], states)


class GRUScan(torch.autograd.Function):
    """r, z = σ(inputs + U h + bias);  n = tanh(inputs + r (U h + bias));  h' = (1 - z) n + z h"""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, first: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        time, batch, hidden = len(inputs), *first.shape
        states = first.new_empty(1 + time, batch, hidden)
        states[0] = first
        gates = bias.expand_as(inputs).contiguous()  # becomes r, z and the U h + bias that r scales
        gates[..., : 2 * hidden] += inputs[..., : 2 * hidden]
        news = inputs[..., 2 * hidden :].clone(memory_format=torch.contiguous_format)
        h, transposed = states.unbind(), weight.T.contiguous()
        views = (gates, gates[..., : 2 * hidden], *gates.chunk(3, dim=-1), news)
        for t, (all_three, both, r, z, recalled, n) in enumerate(zip(*views, strict=True)):
            all_three.addmm_(h[t], transposed)
            both.sigmoid_()
            torch.lerp(n.addcmul_(r, recalled).tanh_(), h[t], z, out=h[t + 1])
        ctx.save_for_backward(states, weight, gates, news)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, ...]:
        states, weight, gates, n = ctx.saved_tensors
        r, z, recalled = gates.chunk(3, dim=-1)
        # The slope of h' with respect to each gate's input does not depend on later positions.
        slope_n = (1 - z) * (1 - n.square())
        slope_z = (states[:-1] - n) * z * (1 - z)
        slope_recalled = slope_n * r
        slope_r = slope_recalled * recalled * (1 - r)
        slopes = torch.stack([slope_r, slope_z, slope_recalled], dim=2)  # (time, batch, 3, hidden)
        grads = torch.cat([torch.zeros_like(states[:1]), grad_outputs[0]])
        steps, kept, by_gate = grads.unbind(), z.unbind(), slopes.unbind()
        for t in reversed(range(len(n))):
            through_gates = by_gate[t].mul_(steps[t + 1][:, None]).flatten(1)
            steps[t].addcmul_(steps[t + 1], kept[t]).addmm_(through_gates, weight)
        weight_gradients = _weight_gradients(slopes.flatten(2), states)
        slopes[:, :, 2] = grads[1:] * slope_n  # the input reaches n without passing through r
        return slopes.flatten(2), grads[0], *weight_gradients


def _weight_gradients(grads: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    grads = grads.flatten(0, 1)
    return grads.T @ states[:-1].flatten(0, 1), grads.sum(0)
