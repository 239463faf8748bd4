"""Where a network's attention looked."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from seqlab.models.gpt import Attention


def attention_maps(within: nn.Module, run: Callable[[], object]) -> list[Tensor]:
    """The weights of each attention that `run` uses in a module: (heads, queries, keys)."""
    calls: list[tuple[Any, Any]] = []
    with ExitStack() as hooks:
        for layer in within.modules():
            if isinstance(layer, Attention):
                hooks.enter_context(layer.register_forward_pre_hook(lambda *c: calls.append(c)))
        run()
    return [layer.weights(q, k, mask)[0].float().cpu() for layer, (q, k, _, mask) in calls]
