"""The keys and values of the positions so far, so that decoding computes each only once."""

from dataclasses import dataclass

import torch
from torch import Tensor

MIN_BUFFERED = 100_000  # values; copying a smaller cache costs less than managing a buffer


@dataclass
class KVCache:
    keys: Tensor  # (batch, heads, time, head_width)
    values: Tensor
    buffer: Tensor | None = None
    """(2, batch, heads, capacity, head_width), whose first positions are the keys and values."""

    @property
    def length(self) -> int:
        return self.keys.size(2)

    def append(self, k: Tensor, v: Tensor) -> "KVCache":
        """A cache with these positions after the others. This one still holds what it did."""
        if self.keys.numel() < MIN_BUFFERED or torch.is_grad_enabled():
            return KVCache(torch.cat([self.keys, k], dim=2), torch.cat([self.values, v], dim=2))
        start, end = self.length, self.length + k.size(2)
        buffer, self.buffer = self.buffer, None  # only one continuation may write in it
        if buffer is None or buffer.size(3) < end:
            buffer = k.new_empty(2, k.size(0), k.size(1), 2 * end, k.size(3))
            buffer[0, :, :, :start], buffer[1, :, :, :start] = self.keys, self.values
        buffer[0, :, :, start:end], buffer[1, :, :, start:end] = k, v
        return KVCache(buffer[0, :, :, :end], buffer[1, :, :, :end], buffer)

    def select(self, rows: Tensor) -> "KVCache":
        return KVCache(self.keys.index_select(0, rows), self.values.index_select(0, rows))
