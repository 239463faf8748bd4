"""Backpropagation through time for the tanh and GRU cells, by hand.

PyTorch has a fused CPU kernel for the LSTM only. For the other two, autograd records a dozen
small operations at every position and forms a weight gradient at each. Here a position costs one
matrix product each way, and all else is done once for the whole sequence.

Tensors are time-first in this file, so that each position is contiguous. `inputs` is W x + b.
"""

from typing import Any

import torch
from torch import Tensor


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
