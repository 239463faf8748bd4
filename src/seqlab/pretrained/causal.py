"""A published language model, as the scorer, the sampler and the training loop see one."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.data.batches import PAD_ID
from seqlab.kernels.cross_entropy import linear_cross_entropy
from seqlab.pretrained.backbone import PretrainedBackbone, Projection
from seqlab.pretrained.tokenizer import PublishedTokenizer

NEVER = -1e4  # the logit of a token that the model has no row for


@dataclass
class Past:
    tokens: Tensor  # (batch, time)
    cache: Any
    """transformers' own, which each step changes in place. A model with none reads all again."""

    def select(self, rows: Tensor) -> "Past":
        if self.cache is not None:
            self.cache.reorder_cache(rows)
        return Past(self.tokens[rows], self.cache)


class CausalNetwork(nn.Module):
    """Maps tokens (batch, time) to the logits of each next token (batch, time, vocabulary)."""

    def __init__(
        self, backbone: PretrainedBackbone, tokenizer: PublishedTokenizer, items: bool
    ) -> None:
        super().__init__()
        self.backbone, self.vocabulary = backbone, tokenizer.size
        self.eos, self.bos = tokenizer.eos, tokenizer.bos
        self.prefix = [] if items else tokenizer.prefix  # an item has its boundary
        self.has_plain_head = self._has_plain_head()

    @property
    def device(self) -> torch.device:
        return self.backbone.model.device

    def forward(self, tokens: Tensor, state: Past | None = None) -> tuple[Tensor, Past]:
        x, state = self.features(tokens, state)
        return self.logits(x), state

    def features(self, tokens: Tensor, state: Past | None = None) -> tuple[Tensor, Past]:
        """What the head reads; or, where there is more to a head than a matrix, its output."""
        count, model = tokens.size(1), self.backbone.model
        # One token both ends an item and starts the next, where a model may expect two.
        tokens = tokens.clamp(min=0).masked_fill(tokens == self.eos, self.bos)
        if state is None:
            state = Past(tokens.new_tensor(self.prefix).expand(len(tokens), -1), None)
        seen, uses_cache = torch.cat([state.tokens, tokens], 1), not torch.is_grad_enabled()
        inputs = {"input_ids": seen} if state.cache is None else {"input_ids": tokens}
        inputs |= {} if state.cache is None else {"cache": state.cache}
        with torch.autocast(tokens.device.type, enabled=False):
            found = (model.base_model if self.has_plain_head else model)(
                **inputs, use_cache=uses_cache
            )
        cache = found.get("cache")
        return found[0][:, -count:], Past(seen, cache if hasattr(cache, "reorder_cache") else None)

    def logits(self, x: Tensor) -> Tensor:
        x = self._head(x) if self.has_plain_head else x
        spare = self.vocabulary - x.size(-1)
        return F.pad(x, (0, spare), value=NEVER) if spare else x

    def loss(self, tokens: Tensor) -> Tensor:
        """The mean loss of predicting each token but the first from those before it."""
        x, targets = self.features(tokens[:, :-1])[0], tokens[:, 1:]
        if self.has_plain_head:
            return linear_cross_entropy(x, self._head.matrix, self._head.bias, targets)
        return F.cross_entropy(x.flatten(0, 1).float(), targets.flatten(), ignore_index=PAD_ID)

    @property
    def _head(self) -> Projection:
        return self.backbone.model.get_output_embeddings()

    def _has_plain_head(self) -> bool:
        """Some models scale or cap their logits. Only trying it tells."""
        model, tokens = self.backbone.model, torch.tensor([[1, 2]])
        if not isinstance(self._head, Projection) or model.base_model is model:
            return False
        with torch.enable_grad():  # so that nothing is prepared for sampling
            x, logits = (part(input_ids=tokens)[0] for part in (model.base_model, model))
            return x.size(-1) == self._head.matrix.size(1) and torch.equal(self._head(x), logits)
