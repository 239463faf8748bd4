"""The temporal convolutional network: convolutions whose gaps double from block to block.

    conv(x)[t] = Σₖ Wₖ x[t - k·dilation]
    block(x)   = x + conv(ReLU(conv(norm(x))))

With a kernel of three, n blocks see 4·(2ⁿ - 1) positions back. Bai, Kolter and Koltun 2018, "An
Empirical Evaluation of Generic Convolutional and Recurrent Networks for Sequence Modeling"; the
paper normalises weights where this normalises activations.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.kernels.dropout import Dropout
from seqlab.models.base import Capabilities, Memory, State
from seqlab.models.gpt import Stack
from seqlab.models.padding import pad_for_convolution
from seqlab.plan import Shape

KERNEL_SIZE = 3
DOUBLINGS = 8  # then dilation starts again at 1, so that a deep stack's state stays small


class DilatedConv(nn.Module):
    """A convolution, written as one linear layer over three shifted copies of its input."""

    def __init__(self, shape: Shape, dilation: int) -> None:
        super().__init__()
        self.causal = shape.causal
        self.dilation = dilation
        self.linear = nn.Linear(KERNEL_SIZE * shape.width, shape.width)

    def forward(self, x: Tensor, state: State, mask: Tensor | None) -> tuple[Tensor, State]:
        time, reach = x.size(1), (KERNEL_SIZE - 1) * self.dilation
        x, state = pad_for_convolution(x, reach, self.causal, state, mask)
        shifted = [x[:, start : start + time] for start in range(0, reach + 1, self.dilation)]
        return self.linear(torch.cat(shifted, dim=-1)), state


class TemporalBlock(nn.Module):
    """Two convolutions of one dilation, on a residual path."""

    def __init__(self, shape: Shape, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.width)
        self.first = DilatedConv(shape, dilation)
        self.second = DilatedConv(shape, dilation)
        self.dropout = Dropout(shape.dropout)
        if shape.zero_init:
            nn.init.zeros_(self.second.linear.weight)

    def forward(
        self, x: Tensor, state: State, mask: Tensor | None, memory: Memory | None
    ) -> tuple[Tensor, State]:
        first, second = state or (None, None)
        h, first = self.first(self.norm(x), first, mask)
        h, second = self.second(self.dropout(F.relu(h)), second, mask)
        return x + self.dropout(h), (first, second)


class TCN(Stack):
    """Residual blocks of dilated causal convolutions: a long reach with no recurrence."""

    bounded = False
    capabilities = Capabilities("tcn", unused=("heads",))

    def __init__(self, shape: Shape) -> None:
        blocks = (TemporalBlock(shape, 2 ** (i % DOUBLINGS)) for i in range(shape.layers))
        super().__init__(shape, blocks, norm=nn.LayerNorm(shape.width))
