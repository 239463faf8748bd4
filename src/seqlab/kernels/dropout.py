"""Dropout that costs one multiplication.

On a CPU, drawing a random number for every value takes several times as long as the layer that
the dropout follows. So one long mask is drawn once, and each call uses a random slice of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

OFFSETS = 1 << 19  # how many different masks a tensor can get
FARTHEST = 1 << 24  # into the mask, which bounds its size
_rows_before = ContextVar("rows_before", default=(0, 1))


class Dropout(nn.Dropout):
    """A drop-in `nn.Dropout`."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu:
            return F.dropout(x, self.p)
        cut = _opaque_slice if torch.compiler.is_compiling() else _slice
        return x * cut(torch.randint(OFFSETS, ()), x.numel(), self.p, x.dtype).view(x.shape)


def _slice(offset: Tensor, size: int, p: float, dtype: torch.dtype) -> Tensor:
    before, rows = _rows_before.get()
    skipped = size * before // rows % FARTHEST
    mask = _long_mask(p, 1 << (skipped + size + OFFSETS).bit_length(), dtype)
    return mask[int(offset) + skipped :][:size]


@torch.library.custom_op("seqlab::mask", mutates_args=())
def _opaque_slice(offset: Tensor, size: int, p: float, dtype: torch.dtype) -> Tensor:
    """The same, as an operator that the compiler calls without looking inside."""
    return _slice(offset, size, p, dtype).clone()


_opaque_slice.register_fake(lambda offset, size, p, dtype: offset.new_empty(size, dtype=dtype))


@contextmanager
def on_rows(span: slice) -> Iterator[None]:
    """Within this block, these rows of a batch get the masks that they would in the whole."""
    token = _rows_before.set((span.start, span.stop - span.start))
    try:
        yield
    finally:
        _rows_before.reset(token)


@lru_cache(maxsize=16)
def _long_mask(p: float, size: int, dtype: torch.dtype) -> Tensor:
    # Its own generator, so that a resumed run draws the same mask as the one that it continues.
    keep = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= p
    return keep.to(dtype).div_(1 - p)
