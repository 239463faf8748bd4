"""A forecasting network: a normalised window, cut into patches, to the whole horizon at once.

Those three things matter more than the backbone (Kim et al. 2022, RevIN; Nie et al. 2023,
PatchTST). One network serves all series, and sees each on its own.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab import models
from seqlab.kernels.dropout import Dropout
from seqlab.plan import Plan

LINEAR = "linear"
MAX_PATCHES = 16
STRAIGHT_SHARE = 0.1  # beside a backbone the straight path must learn slowly, or it fits noise


class WindowForecaster(nn.Module):
    """Maps past values (batch, context) to future ones (batch, horizon)."""

    def __init__(self, plan: Plan, horizon: int) -> None:
        super().__init__()
        shape = plan.shape
        # The straight path carries trends and cycles beyond the range that training saw.
        self.straight = nn.Linear(shape.context, horizon, bias=False)
        nn.init.zeros_(self.straight.weight)
        self.backbone = None
        if shape.model != LINEAR:
            self.patch = -(-shape.context // MAX_PATCHES)
            self.patches = -(-shape.context // self.patch)
            self.embed = nn.Linear(self.patch, shape.width)
            self.backbone = models.build(shape)
            self.dropout = Dropout(shape.dropout)
            self.head = nn.Linear(self.patches * self.backbone.out_width, horizon)
            for parameter in self.head.parameters():
                nn.init.zeros_(parameter)

    def forward(self, past: Tensor) -> Tensor:
        level, spread = past[:, -1:], past.std(1, correction=0, keepdim=True) + 1e-5
        x = (past - level) / spread
        change = self.straight(x)
        if self.backbone is not None:
            patches = F.pad(x, (-x.size(1) % self.patch, 0)).unflatten(
                1, (self.patches, self.patch)
            )
            features, _ = self.backbone(self.embed(patches))  # (batch, patches, width)
            change = STRAIGHT_SHARE * change + self.head(self.dropout(features.flatten(1)))
        return level + spread * change.float()


def mixup(past: Tensor, future: Tensor, p: float) -> tuple[Tensor, Tensor]:
    """Add some of the next row to a row, and perhaps turn it upside down. Cycles and trends add
    up, so the result is a fair example, and one that cannot have been memorised."""
    chosen, flipped, share = torch.rand(3, len(past), 1, device=past.device)
    sign = 1 - 2 * ((chosen < p) & (flipped < 0.5))
    share = 0.7 * share * (chosen < p)
    # Where the other's future is unknown, it is taken to stay at its last value.
    other = torch.where(future.isnan(), past[:, -1:], future).roll(1, 0)
    return sign * (past + share * past.roll(1, 0)), sign * (future + share * other)
