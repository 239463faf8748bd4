"""Recurrent networks: read one position at a time, and carry a summary h of all before it.

The three cells are the code that samples and translates. A whole sequence goes through
`kernels/scans.py`, which gives the same as calling the cell at each position.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.kernels.dropout import Dropout
from seqlab.kernels.scans import CellKind, CellState, scan
from seqlab.models.base import Backbone, Capabilities, Memory, State
from seqlab.models.gpt import CrossAttention
from seqlab.plan import Shape


class Cell(nn.Module):
    """One step, from x (batch, width) and the state to the next state, which begins with h.

    W and U hold the matrices of all the gates, one above another, as `torch.nn`'s do.
    """

    kind: ClassVar[CellKind]
    gates: ClassVar[int]
    state_size: ClassVar[int] = 1

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden, rows = hidden, self.gates * hidden
        self.weight_ih = nn.Parameter(torch.empty(rows, width))  # W
        self.weight_hh = nn.Parameter(torch.empty(rows, hidden))  # U
        self.bias_ih = nn.Parameter(torch.empty(rows))
        self.bias_hh = nn.Parameter(torch.empty(rows))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(hidden**-0.5), hidden**-0.5)

    def wx(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight_ih, self.bias_ih)  # (batch, gates · hidden)

    def uh(self, h: Tensor) -> Tensor:
        return F.linear(h, self.weight_hh, self.bias_hh)


class RNNCell(Cell):
    """h' = tanh(W x + U h)        Elman 1990"""

    kind, gates = "RNN", 1

    def forward(self, x: Tensor, state: CellState) -> CellState:
        (h,) = state
        h = torch.tanh(self.wx(x) + self.uh(h))
        return (h,)


class GRUCell(Cell):
    """A gate can keep h unchanged, so its gradient need not fade (Cho et al. 2014).

    r  = σ(Wᵣ x + Uᵣ h)             reset: how much of h to read
    z  = σ(W_z x + U_z h)           update: how much of h to keep
    n  = tanh(Wₙ x + r ⊙ Uₙ h)      what to write
    h' = (1 - z) ⊙ n + z ⊙ h
    """

    kind, gates = "GRU", 3

    def forward(self, x: Tensor, state: CellState) -> CellState:
        (h,) = state
        x_r, x_z, x_n = self.wx(x).chunk(3, dim=-1)  # each (batch, hidden)
        h_r, h_z, h_n = self.uh(h).chunk(3, dim=-1)
        r = torch.sigmoid(x_r + h_r)
        z = torch.sigmoid(x_z + h_z)
        n = torch.tanh(x_n + r * h_n)
        h = (1 - z) * n + z * h
        return (h,)


class LSTMCell(Cell):
    """A separate memory c, behind three gates (Hochreiter and Schmidhuber 1997).

    i, f, o = σ(W x + U h)          input, forget and output gates, each with its own W and U
    g       = tanh(W x + U h)       what to write
    c'      = f ⊙ c + i ⊙ g
    h'      = o ⊙ tanh(c')
    """

    kind, gates, state_size = "LSTM", 4, 2

    def forward(self, x: Tensor, state: CellState) -> CellState:
        h, c = state
        i, f, g, o = (self.wx(x) + self.uh(h)).chunk(4, dim=-1)  # each (batch, hidden)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * torch.tanh(c)
        return h, c


class RNNLayer(nn.Module):
    """A cell, read from left to right: (batch, time, width) -> (batch, time, hidden)."""

    def __init__(self, cell: type[Cell], width: int, hidden: int) -> None:
        super().__init__()
        self.cell = cell(width, hidden)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        cell = self.cell
        state = state or (x.new_zeros(x.size(0), cell.hidden),) * cell.state_size
        if x.size(1) > 1:
            return scan(cell.kind, x, state, list(cell.parameters()))
        state = cell(x[:, 0], state)
        return state[0][:, None], state


class Bidirectional(nn.Module):
    """Half the units read left to right and half right to left (Schuster and Paliwal 1997)."""

    def __init__(self, cell: type[Cell], width: int, hidden: int) -> None:
        super().__init__()
        self.left_to_right = RNNLayer(cell, width, hidden - hidden // 2)
        self.right_to_left = RNNLayer(cell, width, hidden // 2)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        backward = _reverse(self.right_to_left(_reverse(x, mask))[0], mask)
        return torch.cat([self.left_to_right(x)[0], backward], dim=-1)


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

    cell: ClassVar[type[Cell]]
    capabilities = Capabilities("recurrent", unused=("heads",), gated=True)

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.out_width = shape.hidden
        layer = RNNLayer if shape.causal else Bidirectional
        widths = [shape.width] + [shape.hidden] * (shape.layers - 1)
        self.layers = nn.ModuleList(layer(self.cell, width, shape.hidden) for width in widths)
        self.dropout = Dropout(shape.dropout)
        self.summary = nn.Linear(2 * shape.memory, shape.width) if shape.memory else None
        self.cross_attn = None
        if shape.memory and shape.attend:
            self.cross_attn = CrossAttention(shape.hidden, shape.memory, shape.heads)

    def forward(
        self,
        x: Tensor,
        state: State = None,
        *,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, State]:
        summary, cross_cache, *states = state or [None] * (2 + len(self.layers))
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
            if i == 0 and self.cross_attn is not None:
                read, cross_cache = self.cross_attn(x, cross_cache, memory)
                x = x + read
        return self.dropout(x), (summary, cross_cache, *states)


class RNN(Recurrent):
    """The plain recurrent network: one tanh layer fed its own last output."""

    cell = RNNCell
    capabilities = Capabilities("recurrent", unused=("heads",))


class GRU(Recurrent):
    """A recurrent network with two gates, which choose what to keep and what to rewrite."""

    cell = GRUCell


class LSTM(Recurrent):
    """A recurrent network with three gates around a separate memory cell."""

    cell = LSTMCell
