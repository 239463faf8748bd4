"""A text classifier: an embedding, a backbone that reads both ways, pooling, and a head."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab import models
from seqlab.data.batches import PAD_ID, Rows, by_length, fitted, rounded
from seqlab.data.tokenizer import EOS_ID, Tokenizer
from seqlab.kernels.dropout import Dropout
from seqlab.models.embedding import Embedding, shrink_embeddings
from seqlab.plan import Plan

MAX_TOKENS = 16_384  # of one text, to bound the memory of a step
TOKENS_AT_ONCE = 4096


class ClassifierNetwork(nn.Module):
    """Maps tokens (batch, time), padded with -1, to logits (batch, classes)."""

    def __init__(self, plan: Plan, vocabulary: int, classes: int) -> None:
        super().__init__()
        self.context = plan.shape.context
        self.embedding = Embedding(vocabulary, plan.shape.width, plan.token_dropout)
        self.backbone = models.build(plan.shape)
        self.dropout = Dropout(plan.shape.dropout)
        self.head = nn.Linear(2 * self.backbone.out_width, classes)
        nn.init.zeros_(self.head.weight)
        shrink_embeddings(self, 0.1)

    def forward(self, tokens: Tensor) -> Tensor:
        # A long text is read in passages of `context` tokens, side by side, and pooled as a whole.
        batch, time = tokens.shape
        size = torch.sym_min(time, self.context)
        tokens = F.pad(tokens, (0, (time + size - 1) // size * size - time), value=PAD_ID)
        passages = tokens.reshape(-1, size)
        mask = passages != PAD_ID
        mask[:, 0] = True  # a passage of nothing but padding is read too, and then ignored
        x, _ = self.backbone(self.embedding(passages), mask=mask)
        x, real = x.reshape(batch, -1, x.size(-1)), (tokens != PAD_ID)[..., None].to(x.dtype)
        mean = (real.mT @ x)[:, 0] / real.sum(1)
        peak = (x + (real - 1) * 1e4).max(1).values
        return self.head(self.dropout(torch.cat([mean, peak], dim=-1)))

    def scores(self, texts: Rows) -> np.ndarray:
        return in_batches(self, texts, self.head.weight.device)


@torch.inference_mode()
def in_batches(
    network: Callable[[Tensor], Tensor], texts: Rows, device: torch.device
) -> np.ndarray:
    """The network's vector for each text, in order."""
    outputs = np.empty((0, 0), np.float32)
    for batch in by_length(texts.lengths, TOKENS_AT_ONCE):
        padded = texts[batch].padded()
        found = network(torch.from_numpy(fitted(padded, rounded(padded.shape[1]))).to(device))
        if not len(outputs):
            outputs = np.empty((len(texts), found.size(1)), np.float32)
        outputs[batch] = found.float().cpu().numpy()
    return outputs


def plain(texts: Sequence[str], cased: bool) -> list[str]:
    """Single spaces and lower case, so that scarce examples are not split among spellings."""
    return [" " + " ".join((text if cased else text.lower()).split()) for text in texts]


def encode(texts: Sequence[str], tokenizer: Tokenizer, cased: bool) -> Rows:
    """Each text's first `MAX_TOKENS` tokens, with a boundary after them."""
    end, encoded = np.array([EOS_ID], np.int32), tokenizer.encode_all(plain(texts, cased))
    return Rows.of([np.concatenate([ids[:MAX_TOKENS], end]) for ids in encoded])
