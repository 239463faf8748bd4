"""The residual block, and a backbone made of a stack of them.

A block lets positions exchange information (its mixer), then works on each alone (its
feed-forward layer). Each step adds to the running vector, so gradients have a straight path back
(He et al. 2015):

    pre-norm    x = x + step(norm(x))
    post-norm   x = norm(x + step(x))
"""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from seqlab.models.attention import CrossAttention
from seqlab.models.base import Backbone, Memory, State
from seqlab.models.dropout import Dropout
from seqlab.plan import Shape


class Residual(nn.Module):
    """The norm, dropout and addition around one step."""

    def __init__(self, norm: nn.Module, dropout: float, post_norm: bool) -> None:
        super().__init__()
        self.norm = norm
        self.dropout = Dropout(dropout)
        self.post_norm = post_norm

    def read(self, x: Tensor) -> Tensor:
        return x if self.post_norm else self.norm(x)

    def add(self, x: Tensor, update: Tensor) -> Tensor:
        x = x + (self.dropout(update) if self.training else update)
        return self.norm(x) if self.post_norm else x


class Block(nn.Module):
    """A mixer, attention to an encoder if there is one, and a feed-forward layer."""

    def __init__(
        self,
        shape: Shape,
        mixer: nn.Module,
        feedforward: nn.Module,
        *,
        norm: Callable[[int], nn.Module] = nn.LayerNorm,
        post_norm: bool = False,
    ) -> None:
        super().__init__()

        def residual() -> Residual:
            return Residual(norm(shape.width), shape.dropout, post_norm)

        self.mixer, self.around_mixer = mixer, residual()
        self.cross = None
        if shape.memory:
            self.cross = CrossAttention(shape.width, shape.memory, shape.heads)
            self.around_cross = residual()
        self.feedforward, self.around_feedforward = feedforward, residual()
        if shape.zero_init:
            for name, parameter in self.named_parameters():
                if ".out." in name:
                    nn.init.zeros_(parameter)

    def forward(
        self, x: Tensor, state: State, mask: Tensor | None, memory: Memory | None
    ) -> tuple[Tensor, State]:
        mixer_state, cross_state = state or (None, None)
        update, mixer_state = self.mixer(self.around_mixer.read(x), mixer_state, mask)
        x = self.around_mixer.add(x, update)
        if self.cross is not None:
            update, cross_state = self.cross(self.around_cross.read(x), cross_state, memory)
            x = self.around_cross.add(x, update)
        update = self.feedforward(self.around_feedforward.read(x))
        return self.around_feedforward.add(x, update), (mixer_state, cross_state)


class Stack(Backbone):
    """Positions, blocks, a final norm. The state is the length so far and each block's state."""

    bounded = True

    def __init__(
        self,
        shape: Shape,
        blocks: Iterable[nn.Module],
        *,
        positions: nn.Module | None = None,
        norm: nn.Module | None = None,
    ) -> None:
        super().__init__(shape)
        self.positions = positions
        self.blocks = nn.ModuleList(blocks)
        self.norm = norm or nn.Identity()

    def forward(
        self,
        x: Tensor,
        state: State = None,
        *,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, State]:
        start, before = state or (0, [None] * len(self.blocks))
        if self.positions is not None:
            x = self.positions(x, start)
        after = []
        for block, block_state in zip(self.blocks, before, strict=True):
            x, block_state = block(x, block_state, mask, memory)
            after.append(block_state)
        return self.norm(x), (start + x.size(1), after)
