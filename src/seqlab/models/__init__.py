"""Backbones, by name."""

import re

from seqlab.errors import SeqlabError
from seqlab.models import gpt, hybrid, recurrent, tcn, transformer
from seqlab.models.base import Backbone
from seqlab.plan import Shape

BACKBONES: dict[str, type[Backbone]] = {
    "bigram": gpt.Bigram,
    "attention": gpt.OneHead,
    "multihead": gpt.MultiHead,
    "feedforward": gpt.WithFeedForward,
    "block": gpt.OneBlock,
    "gpt": gpt.GPT,
    "rnn": recurrent.RNN,
    "gru": recurrent.GRU,
    "lstm": recurrent.LSTM,
    "transformer": transformer.Transformer,
    "tcn": tcn.TCN,
    "hybrid": hybrid.Hybrid,
}
BUILT_IN = tuple(BACKBONES)


def register(name: str, backbone: type[Backbone]) -> None:
    """Make a subclass of `Backbone` available as `model=name`, to train, compare and load."""
    name = name.lower()
    if name in BUILT_IN:
        raise SeqlabError(f"{name!r} is one of seqlab's own models. Choose another name.")
    if not re.fullmatch(r"[\w-]+", name):
        raise SeqlabError(f"A model's name is made of letters, digits, - and _, unlike {name!r}.")
    if not (isinstance(backbone, type) and issubclass(backbone, Backbone)):
        raise SeqlabError(f"The model {name!r} must be a subclass of seqlab.Backbone.")
    BACKBONES[name] = backbone


def find(name: str) -> type[Backbone]:
    """The backbone with this name."""
    if name not in BACKBONES:
        raise SeqlabError(
            f"There is no model {name!r}. Choose from {', '.join(BACKBONES)}; "
            "or, for a model of your own, call seqlab.register first."
        )
    return BACKBONES[name]


def build(shape: Shape) -> Backbone:
    """A new backbone of this shape."""
    return find(shape.model)(shape)
