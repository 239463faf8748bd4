"""What to tune of a published model: adapters or whole matrices, and of how many layers."""

from typing import Any

import torch

from seqlab.plan import Tuning
from seqlab.pretrained.published import Published
from seqlab.training.cost import COST

SCHEDULE: dict[str, Any] = {"betas": (0.9, 0.99), "warmup": 5, "cooldown": 0.8}
# For each tuned parameter: itself, its gradient, Adam's two moments and the best so far, in fp32;
# and two copies of four of those while a checkpoint is written.
TUNED_BYTES = 52
ACTIVATIONS = 40  # values that are kept for each channel of each token, in each tuned layer
MIN_LAYER_SHARE = 2 / 3
MIN_TOKENS = 12_000  # with time for fewer, more steps of fewer layers do better
MATRIX_TOKENS = 0.2  # for each parameter, from which adapters have too little room


def reading_speed(published: Published) -> float:
    """Tokens a second, on hardware of speed 1."""
    return _rate(published) / _work(published, 0)


def training_speed(published: Published, tuning: Tuning | None = None) -> float:
    """The same, with the backward pass. By default, of adapters on every layer."""
    tuning = tuning or Tuning(published.sizes.layers, 1)
    passes = tuning.layers * (COST.adapter_passes if tuning.rank else COST.matrix_passes)
    return _rate(published) / (_work(published, passes) + _head(published))


def choose(
    published: Published, work: float, tokens: float, step_tokens: float, rank: int, base: Any
) -> Tuning:
    """The most that the budget (`work`), the data (`tokens`) and the memory allow."""
    if base and base.plan.tuning.layers:
        return base.plan.tuning
    sizes = published.sizes
    whole = Tuning(sizes.layers, 0)
    seen = min(tokens, work * training_speed(published, whole))
    if seen >= MATRIX_TOKENS * sizes.layers * sizes.per_layer and fits(
        published, whole, step_tokens
    ):
        return whole
    for layers in range(sizes.layers, 1, -1):
        tuning = Tuning(layers, rank)
        has_time = work * training_speed(published, tuning) >= min(tokens, MIN_TOKENS)
        if (has_time or layers <= MIN_LAYER_SHARE * sizes.layers) and fits(
            published, tuning, step_tokens
        ):
            return tuning
    return Tuning(1, rank)


def fits(published: Published, tuning: Tuning, step_tokens: float) -> bool:
    sizes = published.sizes
    tuned = tuning.rank * sizes.sides or sizes.per_layer
    activations = ACTIVATIONS * published.hardware.dtype.itemsize * sizes.width * step_tokens
    return tuning.layers * (TUNED_BYTES * tuned + activations) < published.spare_memory / 2


def _rate(published: Published) -> float:
    hardware = published.hardware
    is_slow = hardware.device.type == "cpu" and hardware.dtype == torch.float32
    return COST.pretrained_parameter_tokens * (COST.pretrained_fp32_share if is_slow else 1)


def _work(published: Published, further_passes: float) -> float:
    """In parameters that a token goes through."""
    sizes = published.sizes
    return (sizes.layers + further_passes) * sizes.per_layer + _head(published)


def _head(published: Published) -> int:
    return published.sizes.width * published.sizes.vocabulary * (published.kind == "causal")
