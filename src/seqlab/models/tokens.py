"""The two ends of a text model: tokens to vectors, and vectors to the odds of a token."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.data.batches import PAD_ID, rounded
from seqlab.models.dropout import Dropout

LOGITS_AT_ONCE = 1 << 22  # 8 MB in bf16, which stays in a CPU's last cache between passes


def working_precision(x: Tensor) -> Tensor:
    """`x` in autocast's precision, so that the layers between matrix products use it too."""
    kind = x.device.type
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x


class Embedding(nn.Embedding):
    """A vector for each token. In training, a share of the tokens can be blanked."""

    def __init__(self, vocabulary: int, width: int, blank: float = 0.0) -> None:
        super().__init__(vocabulary, width)
        self.blank = Dropout(blank)

    def forward(self, tokens: Tensor) -> Tensor:
        x = working_precision(F.embedding(tokens.clamp(min=0), self.weight))
        if self.training and self.blank.p:
            x = x * (self.blank(x.new_ones(*tokens.shape, 1)) > 0)
        return x


class TokenHead(nn.Linear):
    """Scores each token. `tied` times a token's embedding is added to its row, so that a rare
    word's input and output can learn from each other (after Press and Wolf 2017)."""

    def __init__(self, width: int, vocabulary: int, bias: bool = True, tied: float = 0.0) -> None:
        super().__init__(width, vocabulary, bias)
        self.tied = tied

    def forward(self, x: Tensor, embedding: Embedding) -> Tensor:  # type: ignore[override]
        return F.linear(x, self._matrix(embedding), self.bias)

    def loss(
        self, x: Tensor, embedding: Embedding, targets: Tensor, smoothing: float = 0.0
    ) -> Tensor:
        return linear_cross_entropy(x, self._matrix(embedding), self.bias, targets, smoothing)

    def _matrix(self, embedding: Embedding) -> Tensor:
        return self.weight.add(embedding.weight, alpha=self.tied) if self.tied else self.weight


def shrink_embeddings(network: nn.Module, scale: float = 0.3) -> None:
    """Start embeddings small, so that a short run can outweigh their random beginnings."""
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            module.weight.data *= scale


def linear_cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float = 0.0
) -> Tensor:
    """The mean of `cross_entropy(linear(x))` over targets that are not `PAD_ID`, for training.

    The logits are the largest tensor in a small model. This makes them a slice at a time, and
    turns each slice into its gradient at once. `smoothing` changes that gradient as label
    smoothing would; the value returned stays the plain loss.
    """
    x, targets = x.flatten(0, -2), targets.flatten()
    padding = targets == PAD_ID
    can_skip = x.is_cpu and not torch.compiler.is_compiling()
    if can_skip and (needed := int(rounded(len(x) - int(padding.sum())))) < len(x):
        kept = padding.argsort(stable=True)[:needed]
        x, targets = x.index_select(0, kept), targets[kept]
    return _LinearCrossEntropy.apply(working_precision(x), weight, bias, targets, smoothing)


class _LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float
    ) -> Tensor:
        vocabulary, cast = len(weight), weight.to(x.dtype)
        real, targets = (targets != PAD_ID)[:, None], targets.clamp(min=0)
        shares = real[:, 0] / real.sum()  # of each row in the mean
        grad_x, grad_weight = torch.empty_like(x), torch.zeros_like(weight)
        grad_bias = None if bias is None else torch.zeros_like(bias)
        target_probs = torch.empty_like(shares)
        rows = max(512, LOGITS_AT_ONCE // vocabulary) if x.is_cpu else len(x)
        for start in range(0, len(x), rows):
            span = slice(start, start + rows)
            grad = F.linear(x[span], cast, bias).softmax(-1).to(x.dtype)
            truth = torch.arange(len(grad), device=x.device), targets[span]
            target_probs[span] = grad[truth]
            # The gradient of the logits is the predicted distribution minus the true one.
            grad[truth] -= 1 - smoothing
            if smoothing:
                grad -= smoothing / vocabulary
            grad_x[span] = grad @ cast
            grad_weight += grad.T @ (x[span] * real[span])
            if grad_bias is not None:
                grad_bias += real[span, 0].to(x.dtype) @ grad
        ctx.gradients = grad_x * real, grad_weight, grad_bias
        ctx.count = real.sum()
        return -(target_probs.clamp(min=1e-30).log() * shares).sum()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scale = grad_outputs[0] / ctx.count
        return *(None if grad is None else grad * scale for grad in ctx.gradients), None, None
