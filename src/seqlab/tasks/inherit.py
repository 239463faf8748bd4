"""--init: starting from another run's weights."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from seqlab.config import Settings, flag
from seqlab.errors import SeqlabError
from seqlab.plan import Plan
from seqlab.tasks.model import Model

GENTLENESS = 0.3  # of the usual learning rates, which would wipe out what the base has learned


def settings_from(base: Model, settings: Settings) -> Settings:
    """The settings, with those that the base's weights fix."""
    shape = base.plan.shape
    fixed: dict[str, Any] = {"width": shape.width, "layers": shape.layers, "heads": shape.heads}
    fixed |= {"task": base.task, "vocab": None, "attention": shape.attend}
    if base.task == "forecast":
        fixed |= {"context": shape.context, "horizon": base.facts["horizon"]}
    else:
        fixed |= {"tokenizer": base.tokenizer.kind}
    # A blend, or a forecaster that chooses, is not named after its backbone.
    is_named = base.task in ("generate", "translate")
    fixed["model"] = shape.model if is_named else base.settings.model or base.own_models[0]
    for name, value in fixed.items():
        if name in settings.given and getattr(settings, name) != value:
            was = f", {value}" if value else ""
            raise SeqlabError(
                f"With --init, {flag(name)} stays as in {base.path}{was}. Leave it out."
            )
    return replace(settings, **fixed)


def plan_from(base: Model, plan: Plan, context_is_given: bool) -> Plan:
    """A new plan, for the base's network."""
    old, shape = base.plan, plan.shape
    context = shape.context if context_is_given else max(shape.context, old.shape.context)
    return replace(
        plan,
        shape=replace(old.shape, context=context, dropout=shape.dropout),
        tied=old.tied,
        decoder_layers=old.decoder_layers,
        only_tokens=old.only_tokens,
    )


@torch.no_grad()
def take_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Copy each weight in. A table that has gained tokens or positions keeps its new rows."""
    for name, new in network.state_dict().items():
        common = tuple(map(slice, map(min, new.shape, weights[name].shape)))
        new[common] = weights[name][common]
