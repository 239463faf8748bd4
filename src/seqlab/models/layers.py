"""Small layers that several backbones share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.models.base import State
from seqlab.plan import Shape


class FeedForward(nn.Module):
    """Work on each position alone: widen, apply a non-linearity, narrow again."""

    def __init__(self, shape: Shape, activation: nn.Module) -> None:
        super().__init__()
        self.up = nn.Linear(shape.width, shape.hidden)
        self.activation = activation
        self.out = nn.Linear(shape.hidden, shape.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.activation(self.up(x)))


class SwiGLU(nn.Module):
    """A feed-forward layer in which one projection gates another (Shazeer 2020)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate = nn.Linear(shape.width, shape.hidden, bias=False)
        self.up = nn.Linear(shape.width, shape.hidden, bias=False)
        self.out = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(F.silu(self.gate(x)) * self.up(x))


def pad_for_convolution(
    x: Tensor, reach: int, causal: bool, state: State, mask: Tensor | None
) -> tuple[Tensor, State]:
    """Lengthen `x` by the `reach` positions that a convolution looks beyond its own.

    A causal one looks only back, at zeros or at the end of the previous call, which is its state.
    """
    if not causal:
        x = x if mask is None else x * mask[..., None]
        return F.pad(x, (0, 0, reach // 2, reach - reach // 2)), None
    past = x.new_zeros(x.size(0), reach, x.size(2)) if state is None else state
    x = torch.cat([past, x], dim=1)
    return x, x[:, -reach:]
