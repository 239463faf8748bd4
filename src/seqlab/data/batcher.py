"""Token ids that stay on the device, and the batches that are cut from them there."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from seqlab.data.batches import PAD_ID, Rows
from seqlab.data.tokenizer import Tokenizer


def send(array: np.ndarray, device: torch.device) -> Tensor:
    """A small array, on the device. The CPU does not wait for it to get there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class Batcher:
    def __init__(self, tokens: np.ndarray, tokenizer: Tokenizer, device: torch.device) -> None:
        self.tokens = torch.from_numpy(tokens).to(device)
        self.tokenizer = tokenizer

    @cached_property
    def halves(self) -> Tensor:
        return torch.from_numpy(self.tokenizer.halves).to(self.tokens.device)

    def batch(self, rows: Rows, length: int, p: float = 0.0) -> Tensor:
        """(rows, length), padded on the right. `p` is the chance of splitting each token."""
        starts, lengths = send(np.stack([rows.starts, rows.lengths]), self.tokens.device)
        columns = torch.arange(length, device=self.tokens.device)
        places = (starts[:, None] + columns).clamp(max=len(self.tokens) - 1)
        tokens = self.tokens[places].long().masked_fill(columns >= lengths[:, None], PAD_ID)
        return bpe_dropout(tokens, self.halves, p) if p else tokens


def bpe_dropout(tokens: Tensor, halves: Tensor, p: float) -> Tensor:
    """Undo some BPE merges, as long as the row has padding to make room.

    The model then learns what its tokens are made of. This is BPE dropout (Provilkov et al.
    2020), but on ids that are already encoded.
    """
    (rows, length), real = tokens.shape, tokens != PAD_ID
    left, right = halves[tokens].unbind(-1)
    split = (torch.rand(rows, length, device=tokens.device) < p) & real & (right != PAD_ID)
    split &= split.cumsum(1) <= length - real.sum(1, keepdim=True)
    ends = torch.arange(length, device=tokens.device) + split.cumsum(1)
    result = tokens.new_full((rows, 2 * length), PAD_ID)
    result.scatter_(1, ends, torch.where(split, right, tokens))
    return result.scatter_(1, ends - split.long(), torch.where(split, left, tokens))[:, :length]
