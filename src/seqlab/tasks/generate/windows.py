"""Encoded text, cut into windows for training and scoring."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.data.batches import PAD_ID, Rows, by_length, fitted, rounded
from seqlab.data.tokenizer import Tokenizer
from seqlab.tasks.generate.network import LanguageModel

TOKENS_AT_ONCE = 2048
UNBOUNDED_WINDOW = 512  # tokens, for models that can read any length


def encode(texts: list[str], tokenizer: Tokenizer, start: int, items: bool) -> Rows:
    """A row for each text, led by the `start` token. An item also ends with a boundary."""
    bare = Rows.of(tokenizer.encode_all(texts))
    tokens = np.append(np.insert(bare.tokens, bare.starts, start), np.int32(tokenizer.eos))
    # Items share boundaries: the one that ends an item starts the next.
    return Rows(tokens, bare.starts + np.arange(len(bare)), bare.lengths + 1 + items)


def usual_windows(network: LanguageModel) -> tuple[int, int]:
    """The size and overlap that give each token about the context that it has in sampling."""
    if network.backbone.bounded:
        return network.backbone.shape.context, network.backbone.shape.context // 2
    return UNBOUNDED_WINDOW, UNBOUNDED_WINDOW // 4


@dataclass(frozen=True)
class Windows:
    """Spans in which each token of the texts is a target exactly once."""

    rows: Rows
    warm_up: np.ndarray
    """How many of each row's first targets an earlier row has already scored."""

    @classmethod
    def over(cls, texts: Rows, size: int, overlap: int = 0) -> Self:
        """Windows of `size` targets, each repeating the last `overlap` of the one before."""
        stride, targets = size - overlap, texts.lengths - 1
        counts = np.maximum(targets > 0, -(-(targets - overlap) // stride))
        text = np.repeat(np.arange(len(texts)), counts)
        offsets = stride * (np.arange(counts.sum()) - (np.cumsum(counts) - counts)[text])
        lengths = np.minimum(size + 1, texts.lengths[text] - offsets)
        rows = Rows(texts.tokens, texts.starts[text] + offsets, lengths)
        return cls(rows, np.where(offsets > 0, overlap, 0))

    def spread(self, tokens: float) -> "Windows":
        """Evenly spaced windows that hold about this many tokens."""
        every = max(1, round(self.rows.lengths.sum() / tokens))
        return Windows(self.rows[::every], self.warm_up[::every])

    @torch.inference_mode()
    def score(self, network: LanguageModel) -> tuple[np.ndarray, np.ndarray]:
        """The loss of each target in nats, and the targets. Those of one text are in order."""
        # Filled in place: small arrays left among the logits would keep their memory from reuse.
        size = int((self.rows.lengths - 1 - self.warm_up).sum())
        nats, all_targets, done = np.empty(size), np.empty(size, np.int64), 0
        for logits, truth in self.logits(network):
            losses = F.cross_entropy(logits, truth, reduction="none")
            span = slice(done, done := done + len(truth))
            nats[span], all_targets[span] = losses.cpu().numpy(), truth.cpu().numpy()
        return nats, all_targets

    def logits(self, network: LanguageModel) -> Iterator[tuple[Tensor, Tensor]]:
        """Those of a few hundred targets at a time, with the targets."""
        device, longest = network.device, self.rows.lengths.max()
        for batch in by_length(self.rows.lengths - 1, TOKENS_AT_ONCE):
            tokens = self.rows[batch].padded()
            tokens = fitted(tokens, min(rounded(tokens.shape[1] - 1) + 1, longest))
            targets = tokens[:, 1:]
            is_fresh = np.arange(targets.shape[1]) >= self.warm_up[batch, None]
            counted = (targets != PAD_ID) & is_fresh
            x, _ = network.features(torch.from_numpy(tokens[:, :-1]).to(device))
            x, wanted = x[torch.from_numpy(counted)], torch.from_numpy(targets[counted])
            for part, truth in zip(x.split(512), wanted.split(512), strict=True):
                # Rounding the rows up keeps the shapes few.
                logits = network.logits(F.pad(part, (0, 0, 0, -len(part) % 64)))[: len(part)]
                yield logits.float(), truth.to(device)
