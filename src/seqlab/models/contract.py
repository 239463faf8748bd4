"""Checks that a backbone does what decoding relies on. One that does not would still train, and
then give a false score or the same answer to everything."""

import torch

from seqlab.errors import SeqlabError
from seqlab.models.base import Backbone, Memory

TOLERANCE = 1e-2  # far above rounding, and far below a difference in what was read


def check_decoder(backbone: Backbone) -> None:
    """Raise unless it is causal, continues from its state, and reads any encoder's output."""
    shape, generator = backbone.shape, torch.Generator().manual_seed(0)
    length = min(4, shape.context)
    x, other = torch.randn(2, 2, length, shape.width, generator=generator)
    values = torch.randn(2, length, shape.memory, generator=generator).requires_grad_()
    given = (
        {"memory": Memory(values, torch.ones(2, length, dtype=torch.bool))} if shape.memory else {}
    )
    backbone.eval()
    whole, _ = backbone(x, **given)

    # Through the gradient's existence, since a branch that starts at zero has no effect yet.
    if shape.memory and not (
        whole.requires_grad
        and torch.autograd.grad(whole.sum(), values, allow_unused=True)[0] is not None
    ):
        raise SeqlabError(
            f"{shape.model} cannot translate: it ignores `memory`, the encoder's output. "
            "Choose transformer, rnn, gru or lstm."
        )
    if length < 2:
        return
    with torch.no_grad():
        changed, _ = backbone(torch.cat([x[:, :-1], other[:, -1:]], dim=1), **given)
        if not torch.allclose(changed[:, :-1], whole[:, :-1], atol=TOLERANCE):
            raise SeqlabError(
                f"{shape.model} lets a position see those after it, so it would be shown the "
                "answers. Where `shape.causal` is set, it must see only those before."
            )
        continued, _ = backbone(x[:, -1:], backbone(x[:, :-1], **given)[1], **given)
        if not torch.allclose(continued, whole[:, -1:], atol=TOLERANCE):
            raise SeqlabError(
                f"{shape.model} gives another output when it goes on from its `state` than when "
                "it reads the whole sequence, so it cannot write one token at a time."
            )
