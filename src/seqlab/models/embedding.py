"""The two ends of a text model: tokens to vectors, and vectors to the logits of a token."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.kernels.cross_entropy import linear_cross_entropy, working_precision
from seqlab.kernels.dropout import Dropout


class Embedding(nn.Embedding):
    """A vector for each token. In training, a share of the tokens can be zeroed: a different
    share for each member of an ensemble."""

    def __init__(self, vocabulary: int, width: int, dropout: float = 0.0, members: int = 1) -> None:
        super().__init__(vocabulary, width)
        self.token_dropout, self.members = Dropout(dropout), members

    def forward(self, tokens: Tensor) -> Tensor:
        x = working_precision(F.embedding(tokens.clamp(min=0), self.weight))
        if self.training and self.token_dropout.p:
            kept = self.token_dropout(x.new_ones(*tokens.shape, self.members, 1)) > 0
            x = (x.unflatten(-1, (self.members, -1)) * kept).flatten(-2)
        return x


class TokenHead(nn.Linear):
    """Scores each token. `tied` times a token's embedding is added to its row, so that a rare
    word's input and output can learn from each other (after Press and Wolf 2017)."""

    def __init__(
        self, width: int, vocabulary: int, bias: bool = True, tied: float = 0.0, members: int = 1
    ) -> None:
        super().__init__(width, vocabulary, bias)
        self.tied, self.members = tied, members

    def forward(self, x: Tensor, embedding: Embedding) -> Tensor:  # type: ignore[override]
        """Of an ensemble, the sum of its members' logits."""
        return F.linear(x, self._matrix(embedding), self.bias)

    def loss(
        self, x: Tensor, embedding: Embedding, targets: Tensor, smoothing: float = 0.0
    ) -> Tensor:
        """Each member has its own, or they would learn to lean on each other as one network."""
        matrix = self._matrix(embedding)
        if self.members == 1:
            return linear_cross_entropy(x, matrix, self.bias, targets, smoothing)
        shares = zip(x.chunk(self.members, -1), matrix.chunk(self.members, -1), strict=True)
        losses = [linear_cross_entropy(*share, self.bias, targets, smoothing) for share in shares]
        return torch.stack(losses).mean()

    def _matrix(self, embedding: Embedding) -> Tensor:
        return self.weight.add(embedding.weight, alpha=self.tied) if self.tied else self.weight


def shrink_embeddings(network: nn.Module, scale: float = 0.3) -> None:
    """Start embeddings small, so that a short run can outweigh their random beginnings."""
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            module.weight.data *= scale
