"""Sequence to sequence: one backbone reads the source, and another writes the target.

Sutskever, Vinyals and Le 2014; with attention, Bahdanau, Cho and Bengio 2015.
"""

from dataclasses import replace

from torch import Tensor, nn

from seqlab import models
from seqlab.data.batches import PAD_ID
from seqlab.models.base import Memory, State
from seqlab.models.embedding import Embedding, TokenHead, shrink_embeddings
from seqlab.plan import Plan


class Seq2Seq(nn.Module):
    """Maps a source and the target so far, both (batch, time), to each next token's logits."""

    def __init__(self, plan: Plan, vocabulary: int) -> None:
        super().__init__()
        shape = plan.shape
        self.embedding = Embedding(vocabulary, shape.width, plan.token_dropout)  # for both sides
        self.encoder = models.build(replace(shape, causal=False))
        layers = plan.decoder_layers or shape.layers
        self.decoder = models.build(replace(shape, layers=layers, memory=self.encoder.out_width))
        self.head = TokenHead(self.decoder.out_width, vocabulary, tied=plan.tied)
        nn.init.zeros_(self.head.weight)
        shrink_embeddings(self)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.decode(target, self.encode(source))[0]

    def encode(self, source: Tensor) -> Memory:
        mask = source != PAD_ID
        return Memory(self.encoder(self.embedding(source), mask=mask)[0], mask)

    def decode(self, target: Tensor, memory: Memory, state: State = None) -> tuple[Tensor, State]:
        x, state = self.decoder(self.embedding(target), state, memory=memory)
        return self.head(x, self.embedding), state

    def loss(self, source: Tensor, target: Tensor, smoothing: float = 0.0) -> Tensor:
        """The mean loss of each target token but the first, given the true ones before it."""
        x, _ = self.decoder(self.embedding(target[:, :-1]), memory=self.encode(source))
        return self.head.loss(x, self.embedding, target[:, 1:], smoothing)
