"""Dropout that costs one multiplication.

On a CPU, drawing a random number for every value takes several times as long as the layer that
the dropout follows. So one long mask is drawn once, and each call uses a random slice of it.
"""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

OFFSETS = 1 << 19  # how many different masks a tensor can get


class Dropout(nn.Dropout):
    """A drop-in `nn.Dropout`."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu:
            return F.dropout(x, self.p)
        size = x.numel()
        mask = _long_mask(self.p, 1 << (size + OFFSETS).bit_length(), x.dtype)
        start = int(torch.randint(OFFSETS, ()))
        return x * mask[start : start + size].view(x.shape)


@lru_cache(maxsize=8)
def _long_mask(p: float, size: int, dtype: torch.dtype) -> Tensor:
    # Its own generator, so that a resumed run draws the same mask as the one that it continues.
    keep = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= p
    return keep.to(dtype).div_(1 - p)
