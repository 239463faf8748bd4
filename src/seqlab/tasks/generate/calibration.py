"""Temperature scaling (Guo et al. 2017): a model that has been through its text many times is too
sure of itself on any other, and one number mends most of that."""

import torch
from torch import Tensor

from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.windows import Windows

TOKENS, MAX_LOGITS = 1500, 10_000_000  # to fit one number on
MAX_TEMPERATURE, NEWTON_STEPS = 2.0, 3


@torch.inference_mode()
def calibrate(network: LanguageModel, windows: Windows) -> None:
    """Give the network the temperature with the lowest loss on some of these windows."""
    network.temperature.fill_(1)
    sample = windows.spread(min(TOKENS, MAX_LOGITS / network.vocabulary))
    logits, targets = map(torch.cat, zip(*sample.logits(network), strict=True))
    network.temperature.copy_(best_temperature(logits, targets))


def best_temperature(logits: Tensor, targets: Tensor) -> Tensor:
    """By Newton's method on its inverse, in which the loss is convex. It is never below 1."""
    logits = logits - logits.gather(1, targets[:, None])
    scale = logits.new_ones(())
    for _ in range(NEWTON_STEPS):
        weighted = (scale * logits).softmax(1) * logits
        slopes = weighted.sum(1)
        curvature = ((weighted * logits).sum(1) - slopes.square()).mean()
        scale = (scale - slopes.mean() / (curvature + 1e-6)).clamp(1 / MAX_TEMPERATURE, 1)
    return 1 / scale
