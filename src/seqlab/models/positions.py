"""Two ways to tell attention where each token stands, with nothing to learn."""

import torch
from torch import Tensor, nn

from seqlab.errors import SeqlabError

BASE = 10_000


def angles(context: int, width: int) -> Tensor:
    """(context, width / 2): clock hands that turn with position, each slower than the last."""
    speeds = BASE ** -(torch.arange(0, width, 2) / width)
    return torch.arange(context)[:, None] * speeds


class Sinusoidal(nn.Module):
    """Add the sine and cosine of each hand's angle (Vaswani et al. 2017)."""

    table: Tensor

    def __init__(self, context: int, width: int, amplitude: float = 1.0) -> None:
        super().__init__()
        turn = angles(context, width)
        table = torch.stack([turn.sin(), turn.cos()], dim=-1).flatten(1)[:, :width]
        self.register_buffer("table", amplitude * table, persistent=False)

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        return x + self.table[start : start + x.size(1)].to(x.dtype)


class Rotary(nn.Module):
    """Turn pairs of channels by those angles, so that q·k depends on distance (Su et al. 2021)."""

    cos: Tensor
    sin: Tensor

    def __init__(self, head_width: int, context: int) -> None:
        super().__init__()
        if head_width % 2:
            raise SeqlabError(
                f"The width of each head must be even for this model, not {head_width}."
            )
        turn = angles(context, head_width)
        self.register_buffer("cos", torch.cat([turn.cos(), turn.cos()], -1), persistent=False)
        self.register_buffer("sin", torch.cat([-turn.sin(), turn.sin()], -1), persistent=False)

    def forward(self, x: Tensor, start: int) -> Tensor:
        span = slice(start, start + x.size(2))
        partner = x.roll(x.size(-1) // 2, dims=-1)
        return torch.addcmul(x * self.cos[span].to(x.dtype), partner, self.sin[span].to(x.dtype))
