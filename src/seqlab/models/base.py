"""The interface that every backbone has."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor, nn

from seqlab.plan import Shape

State = Any
"""What a backbone remembers between calls: batch-first tensors or a `KVCache`, in any nest of
lists and tuples."""


class Memory(NamedTuple):
    """An encoder's output, for a decoder to read."""

    values: Tensor  # (batch, source time, width)
    mask: Tensor  # (batch, source time), False on padding


@dataclass(frozen=True)
class Capabilities:
    """What the recipes need to know of a backbone, so that none has to know its name."""

    family: Literal["table", "one_layer", "transformer", "recurrent", "tcn", "hybrid"] = "hybrid"
    """Which sizes suit it. A table has no head: its embedding is the logits."""
    unused: tuple[str, ...] = ()
    """The sizes in `Shape` that change nothing in it."""
    gated: bool = False
    """Whether a recurrent cell has gates, which let it bear higher learning rates."""
    head_bias: bool = True
    """Whether a language model's head over it may have a bias."""


class Backbone(nn.Module):
    """Turns a sequence of vectors into another, knowing nothing of tokens or tasks.

    The same `forward` trains and decodes: given the state that an earlier call returned, it
    continues that sequence. Padding is on the right, and `mask` is False there.
    """

    bounded: ClassVar[bool] = False
    """Whether a sequence is limited to `shape.context` positions, as with attention."""
    capabilities: ClassVar[Capabilities] = Capabilities()

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.out_width = shape.width

    def forward(
        self,
        x: Tensor,
        state: State = None,
        *,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, State]:
        """Map (batch, time, width) to (batch, time, out_width), and return the new state."""
        raise NotImplementedError


def select(state: State, rows: Tensor) -> State:
    """The state of the given batch rows, to reorder beams or drop finished samples."""
    if isinstance(state, Tensor):
        return state.index_select(0, rows)
    if hasattr(state, "select"):  # as a `KVCache` has
        return state.select(rows)
    if isinstance(state, list | tuple):
        return tuple(select(part, rows) for part in state)
    return state
