"""Race a backbone of your own against seqlab's:  python examples/own_backbone.py [FILE]"""

import sys
from typing import Any

import torch
from torch import Tensor, nn

import seqlab


class Leaky(seqlab.Backbone):
    """Each channel keeps a running average of its input, and forgets at its own learned rate."""

    def __init__(self, shape: seqlab.Shape) -> None:
        super().__init__(shape)
        self.keep = nn.Parameter(torch.linspace(-2, 3, shape.width))
        self.mix = nn.Sequential(
            nn.Linear(2 * shape.width, shape.hidden),
            nn.GELU(),
            nn.Dropout(shape.dropout),
            nn.Linear(shape.hidden, shape.width),
        )

    def forward(
        self, x: Tensor, state: Any = None, *, mask: Any = None, memory: Any = None
    ) -> tuple[Tensor, Tensor]:
        average = torch.zeros_like(x[:, 0]) if state is None else state
        keep, before = self.keep.sigmoid().to(x.dtype), []
        for now in x.unbind(1):
            before.append(average)
            average = torch.lerp(now, average, keep)
        return x + self.mix(torch.cat([x, torch.stack(before, 1)], -1)), average


seqlab.register("leaky", Leaky)


def race(data: Any, **options: Any) -> list[dict[str, Any]]:
    return seqlab.compare(data, models=["leaky", "gru", "hybrid"], **options)


if __name__ == "__main__":
    print(race(sys.argv[1:], time="10s"))
