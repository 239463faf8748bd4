"""Recurrent networks: read one position at a time, and carry a summary h of all before it.

    RNN    h' = tanh(W x + U h)                       Elman 1990
    GRU    h' = (1 - z) ⊙ new + z ⊙ h                 Cho et al. 2014
    LSTM   c' = f ⊙ c + i ⊙ new;  h' = o ⊙ tanh(c')   Hochreiter and Schmidhuber 1997

The gates z, f, i and o are sigmoids of x and h. They let a cell keep a value unchanged, so that
its gradient does not fade with distance.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.models.attention import CrossAttention
from seqlab.models.base import Backbone, Capabilities, Memory, State
from seqlab.models.dropout import Dropout
from seqlab.models.scans import GRUScan, TanhScan
from seqlab.plan import Shape

SCANS = {"RNN_TANH": TanhScan, "GRU": GRUScan}


class Cells(nn.Module):
    """One layer reading left to right, with a batch-first state."""

    def __init__(self, kind: type[nn.RNNBase], width: int, hidden: int) -> None:
        super().__init__()
        self.rnn = kind(width, hidden, batch_first=True)  # type: ignore[arg-type, call-arg]

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        rnn = self.rnn
        zeros = x.new_zeros(x.size(0), rnn.hidden_size)
        if rnn.mode == "LSTM":
            x, (h, c) = rnn(x, tuple(part[None] for part in state or (zeros, zeros)))
            return x, (h[0], c[0])
        h = zeros if state is None else state
        if x.is_cpu and x.size(1) > 1:
            w, u, w_bias, u_bias = (weight.to(x.dtype) for weight in rnn.parameters())
            inputs = F.linear(x.transpose(0, 1).contiguous(), w, w_bias)
            x = SCANS[rnn.mode].apply(inputs, h, u, u_bias).transpose(0, 1).contiguous()
        else:
            x, _ = rnn(x, h[None].contiguous())
        return x, x[:, -1]


class BothWays(nn.Module):
    """Half the cells read left to right and half right to left (Schuster and Paliwal 1997)."""

    def __init__(self, kind: type[nn.RNNBase], width: int, hidden: int) -> None:
        super().__init__()
        self.onward = Cells(kind, width, hidden - hidden // 2)
        self.backward = Cells(kind, width, hidden // 2)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        backward = _reverse(self.backward(_reverse(x, mask))[0], mask)
        return torch.cat([self.onward(x)[0], backward], dim=-1)


def _reverse(x: Tensor, mask: Tensor | None) -> Tensor:
    """Reverse the real positions of each row, leaving its padding on the right."""
    if mask is None:
        return x.flip(1)
    batch, time = mask.shape
    places = torch.arange(time, device=x.device)
    source = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
    source = source + time * torch.arange(batch, device=x.device)[:, None]
    return x.flatten(0, 1).index_select(0, source.flatten()).view(x.shape)


class Recurrent(Backbone):
    """Layers of cells. As a decoder it is given both ends of the encoder's output at every step,
    and may also attend to that output after its first layer (Luong et al. 2015)."""

    kind: ClassVar[type[nn.RNNBase]]
    capabilities = Capabilities("recurrent", unused=("heads",), gated=True)

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.out_width = shape.hidden
        layer = Cells if shape.causal else BothWays
        widths = [shape.width] + [shape.hidden] * (shape.layers - 1)
        self.layers = nn.ModuleList(layer(self.kind, width, shape.hidden) for width in widths)
        self.dropout = Dropout(shape.dropout)
        self.summary = nn.Linear(2 * shape.memory, shape.width) if shape.memory else None
        self.cross = None
        if shape.memory and shape.attend:
            self.cross = CrossAttention(shape.hidden, shape.memory, shape.heads)

    def forward(
        self,
        x: Tensor,
        state: State = None,
        *,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, State]:
        summary, cross_state, *states = state or [None] * (2 + len(self.layers))
        if self.summary is not None and memory is not None:
            if summary is None:
                last = memory.values[torch.arange(x.size(0)), memory.mask.sum(1) - 1]
                summary = self.summary(torch.cat([memory.values[:, 0], last], dim=-1))[:, None]
            x = x + summary
        for i, layer in enumerate(self.layers):
            if self.shape.causal:
                h, states[i] = layer(self.dropout(x), states[i])
            else:
                h = layer(self.dropout(x), mask)
            x = x + h if i else h
            if i == 0 and self.cross is not None:
                read, cross_state = self.cross(x, cross_state, memory)
                x = x + read
        return self.dropout(x), (summary, cross_state, *states)


class RNN(Recurrent):
    """The plain recurrent network: one tanh layer fed its own last output."""

    kind = nn.RNN
    capabilities = Capabilities("recurrent", unused=("heads",))


class GRU(Recurrent):
    """A recurrent network with two gates, which choose what to keep and what to rewrite."""

    kind = nn.GRU


class LSTM(Recurrent):
    """A recurrent network with three gates around a separate memory cell."""

    kind = nn.LSTM
