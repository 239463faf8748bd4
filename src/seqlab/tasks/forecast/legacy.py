"""The network of the forecasters that 0.2 saved, with the intervals that it was given."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab import models
from seqlab.plan import Shape
from seqlab.tasks.forecast.baseline import LINEAR
from seqlab.tasks.forecast.windows import from_first_value

MAX_PATCHES, STRAIGHT_SHARE, RECENT = 16, 0.1, 500


@dataclass(frozen=True)
class Widths:
    """Each step's, in units of a window's mean change over the lag that repeats best."""

    by_step: list[float]
    lags: list[int]


class PointForecaster(nn.Module):
    """It is called as a `QuantileForecaster` is, but reads only the past."""

    by_step: Tensor

    def __init__(self, shape: Shape, widths: Widths) -> None:
        super().__init__()
        self.widths, self.lookback, horizon = widths, shape.context, len(widths.by_step)
        self.register_buffer("by_step", torch.tensor(widths.by_step), persistent=False)
        self.straight = nn.Linear(shape.context, horizon, bias=False)
        self.backbone = None
        if shape.model != LINEAR:
            self.patch = -(-shape.context // MAX_PATCHES)
            self.patches = -(-shape.context // self.patch)
            self.embed = nn.Linear(self.patch, shape.width)
            self.backbone = models.build(shape)
            self.head = nn.Linear(self.patches * self.backbone.out_width, horizon)

    def forward(
        self, past: Tensor, known: Tensor, dates: Tensor, steps: Tensor | None = None
    ) -> Tensor:
        past = from_first_value(past)
        window = past[:, -self.lookback :]
        level, spread = window[:, -1:], window.std(1, correction=0, keepdim=True) + 1e-5
        x = (window - level) / spread
        change = self.straight(x)
        if self.backbone is not None:
            patches = F.pad(x, (-x.size(1) % self.patch, 0)).unflatten(
                1, (self.patches, self.patch)
            )
            features, _ = self.backbone(self.embed(patches))
            change = STRAIGHT_SHARE * change + self.head(features.flatten(1))
        middle = level + spread * change.float()

        recent = past[:, -(RECENT + max(self.widths.lags)) :]
        changes = [(recent[:, lag:] - recent[:, :-lag]).abs().mean(1) for lag in self.widths.lags]
        half = (torch.stack(changes).amin(0)[:, None] + 1e-3) * self.by_step
        quantiles = torch.stack([middle - half, middle, middle + half], 2)
        return quantiles if steps is None else quantiles.take_along_dim(steps[..., None], 1)
