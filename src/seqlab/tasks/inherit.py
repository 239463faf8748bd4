"""--init: starting from another run's weights."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from seqlab.plan import Plan

# The usual learning rates would wipe out what the base has learned. Fitted on going from
# WikiText-2 to 100 KB of Shakespeare.
LR_SCALE = 0.3


def plan_from(base: Plan, plan: Plan, context_is_given: bool) -> Plan:
    """A new plan, for the base's network."""
    shape = plan.shape
    context = shape.context if context_is_given else max(shape.context, base.shape.context)
    return replace(
        plan,
        shape=replace(base.shape, context=context, dropout=shape.dropout),
        tied=base.tied,
        calibrated=base.calibrated,
        decoder_layers=base.decoder_layers,
        only_tokens=base.only_tokens,
    )


@torch.no_grad()
def take_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Copy each weight in. A table that has gained tokens or positions keeps its new rows."""
    for name, new in network.state_dict().items():
        common = tuple(map(slice, map(min, new.shape, weights[name].shape)))
        new[common] = weights[name][common]
