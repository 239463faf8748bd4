"""A language model: an embedding, a backbone, and a head that scores the next token."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab import models
from seqlab.data.batches import PAD_ID
from seqlab.models.base import State
from seqlab.models.embedding import Embedding, TokenHead, shrink_embeddings
from seqlab.plan import Plan

UNSEEN = 1e-7  # the chance given to each token that the network has no weights for


class LanguageModel(nn.Module):
    """Maps tokens (batch, time) to the logits of each next token (batch, time, vocabulary)."""

    temperature: Tensor
    """What the logits are divided by, except in training."""

    def __init__(self, plan: Plan, vocabulary: int) -> None:
        super().__init__()
        shape, rows = plan.shape, len(plan.only_tokens) or vocabulary
        capabilities = models.find(shape.model).capabilities
        is_table = capabilities.family == "table"
        self.vocabulary = vocabulary
        self.subset = Subset(plan.only_tokens, vocabulary) if plan.only_tokens else None
        self.members, self.is_scaled = shape.members, plan.calibrated or shape.members > 1
        self.register_buffer("temperature", torch.ones(1), persistent=plan.calibrated)
        width = rows if is_table else shape.width
        self.embedding = Embedding(rows, width, plan.token_dropout, shape.members)
        self.backbone = models.build(shape)
        self.head = None
        if not is_table:
            self.head = TokenHead(
                self.backbone.out_width, rows, capabilities.head_bias, plan.tied, shape.members
            )
        if shape.zero_init:
            nn.init.zeros_((self.head or self.embedding).weight)
            shrink_embeddings(self)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def forward(self, tokens: Tensor, state: State = None) -> tuple[Tensor, State]:
        x, state = self.features(tokens, state)
        return self.logits(x), state

    def features(self, tokens: Tensor, state: State = None) -> tuple[Tensor, State]:
        """The backbone's output, from which `logits` need be taken only where they are wanted."""
        return self.backbone(self.embedding(self._rows(tokens)), state)

    def logits(self, x: Tensor) -> Tensor:
        if self.head is not None:
            x = self.head(x, self.embedding)
        if self.is_scaled:
            x = x / (self.members * self.temperature)
        return x if self.subset is None else self.subset.widen(x)

    def loss(self, tokens: Tensor) -> Tensor:
        """The mean loss of predicting each token but the first from those before it."""
        x, targets = self.features(tokens[:, :-1])[0], self._rows(tokens[:, 1:])
        if self.head is None:
            return F.cross_entropy(x.flatten(0, 1), targets.flatten(), ignore_index=PAD_ID)
        return self.head.loss(x, self.embedding, targets)

    def _rows(self, tokens: Tensor) -> Tensor:
        return tokens if self.subset is None else self.subset.rows[tokens]


class Subset(nn.Module):
    """The tutorials' networks have a row for each character of the training text, and no other.
    This maps a tokenizer's ids to those rows and back, so that any text can still be scored."""

    rows: Tensor

    def __init__(self, tokens: tuple[int, ...], vocabulary: int) -> None:
        super().__init__()
        rows = torch.full((vocabulary + 1,), PAD_ID)  # the last is where padding itself looks
        rows[list(tokens)] = torch.arange(len(tokens))
        self.register_buffer("rows", rows, persistent=False)

    def widen(self, logits: Tensor) -> Tensor:
        log_probs = F.pad(logits.float().log_softmax(-1), (0, 1), value=math.log(UNSEEN))
        return log_probs[..., self.rows[:-1]]
