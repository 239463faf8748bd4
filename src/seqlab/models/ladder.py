"""From a bigram to GPT in six steps. Each class adds one idea to the one before it."""

from dataclasses import replace

from torch import Tensor, nn

from seqlab.models.attention import SelfAttention
from seqlab.models.base import Backbone, Capabilities, Memory, State
from seqlab.models.layers import FeedForward
from seqlab.models.positions import Learned
from seqlab.models.stack import Block, Stack
from seqlab.plan import Shape


class Bigram(Backbone):
    """A table: each token's row holds the logits of the next. No context at all."""

    capabilities = Capabilities("table", unused=("width", "layers", "heads", "dropout"))

    def forward(
        self,
        x: Tensor,
        state: State = None,
        *,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, State]:
        return x, None  # the embedding is the table


class Chain(nn.Module):
    """Attention and then another layer, with no residual path and no norm."""

    def __init__(self, attention: SelfAttention, then: nn.Module | None = None) -> None:
        super().__init__()
        self.attention = attention
        self.then = then or nn.Identity()

    def forward(
        self, x: Tensor, state: State, mask: Tensor | None, memory: Memory | None
    ) -> tuple[Tensor, State]:
        x, state = self.attention(x, state, mask)
        return self.then(x), state


class OneHead(Stack):
    """One attention head: a token looks back at the others and chooses which matter."""

    capabilities = Capabilities("one_layer", unused=("layers", "heads", "dropout"))

    def __init__(self, shape: Shape) -> None:
        head = SelfAttention(replace(shape, heads=1), out=nn.Identity())
        super().__init__(shape, [Chain(head)], positions=Learned(shape.context, shape.width))


class MultiHead(Stack):
    """Several narrower heads, so that a token can look for several things at once."""

    capabilities = Capabilities("one_layer", unused=("layers", "dropout"))

    def __init__(self, shape: Shape) -> None:
        heads = SelfAttention(shape)
        super().__init__(shape, [Chain(heads)], positions=Learned(shape.context, shape.width))


class WithFeedForward(Stack):
    """The heads, then a feed-forward layer to compute with what they gathered."""

    capabilities = Capabilities("one_layer", unused=("layers", "dropout"))

    def __init__(self, shape: Shape) -> None:
        chain = Chain(SelfAttention(shape), FeedForward(shape, nn.ReLU()))
        super().__init__(shape, [chain], positions=Learned(shape.context, shape.width))


def gpt_block(shape: Shape) -> Block:
    attention = SelfAttention(shape, dropout=shape.dropout)
    return Block(shape, attention, FeedForward(shape, nn.ReLU()))


class OneBlock(Stack):
    """The same two layers with residual paths and LayerNorm: one Transformer block."""

    capabilities = Capabilities("one_layer", unused=("layers",))

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, [gpt_block(shape)], positions=Learned(shape.context, shape.width))


class GPT(Stack):
    """A stack of those blocks, with dropout and a final norm (Radford et al. 2019)."""

    capabilities = Capabilities("transformer")

    def __init__(self, shape: Shape) -> None:
        blocks = (gpt_block(shape) for _ in range(shape.layers))
        positions = Learned(shape.context, shape.width)
        super().__init__(shape, blocks, positions=positions, norm=nn.LayerNorm(shape.width))
