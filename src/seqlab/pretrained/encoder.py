"""A published text encoder: from texts to its tokens, and from those to one vector each."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.data.batches import PAD_ID, Rows
from seqlab.pretrained.backbone import PretrainedBackbone
from seqlab.pretrained.pooling import Pooling
from seqlab.pretrained.tokenizer import PublishedTokenizer

MAX_TOKEN_CHARACTERS = 50  # on average; so a long text need not be tokenized to its end


def encode(
    texts: Sequence[str], tokenizer: PublishedTokenizer, pooling: Pooling, limit: int
) -> Rows:
    """Each text's first tokens, between the model's markers: `limit` in all, at most."""
    prefix, suffix = (np.array(ids, np.int32) for ids in (tokenizer.prefix, tokenizer.suffix))
    room = limit - len(prefix) - len(suffix)
    texts = [pooling.prompt + text.strip()[: MAX_TOKEN_CHARACTERS * room] for text in texts]
    encoded = tokenizer.encode_all([*map(str.lower, texts)] if pooling.lowercase else texts)
    rows = [np.concatenate([prefix, ids[:room], suffix]) for ids in encoded]
    return Rows.of([row if len(row) else np.array([tokenizer.eos], np.int32) for row in rows])


def embed(backbone: PretrainedBackbone, pooling: Pooling, tokens: Tensor) -> Tensor:
    """From (batch, time), padded with -1, to vectors of length 1."""
    tokens = tokens[:, : backbone.shape.context]  # past which there is only padding
    mask, padding = tokens != PAD_ID, getattr(backbone.model.config, "pad_token_id", None) or 0
    with torch.autocast(tokens.device.type, enabled=False):
        x = backbone.model(input_ids=tokens.masked_fill(~mask, padding), attention_mask=mask.long())
        return F.normalize(pooling(x[0], mask), dim=-1)
