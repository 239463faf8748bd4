"""A head and its loss in one, so that the logits never leave the CPU's cache."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.data.batches import PAD_ID, rounded

LOGITS_AT_ONCE = 1 << 22  # 8 MB in bf16, which stays in a CPU's last cache between passes


def working_precision(x: Tensor) -> Tensor:
    """`x` in autocast's precision, so that the layers between matrix products use it too."""
    kind = x.device.type
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x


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
        grad_x = torch.empty_like(x)
        grad_weight = torch.zeros_like(weight) if ctx.needs_input_grad[1] else None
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
            if grad_weight is not None:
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
