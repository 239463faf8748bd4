"""The original Transformer: sinusoidal positions, and a norm after each residual addition.

    x = norm(x + Attention(x))
    x = norm(x + FeedForward(x))

Vaswani et al. 2017, "Attention Is All You Need". It is an encoder, a decoder or a language model
according to `shape.causal` and `shape.memory`.
"""

from torch import nn

from seqlab.models.attention import SelfAttention
from seqlab.models.base import Capabilities
from seqlab.models.layers import FeedForward
from seqlab.models.positions import Sinusoidal
from seqlab.models.stack import Block, Stack
from seqlab.plan import Shape


class Transformer(Stack):
    """The original Transformer: sinusoidal positions and post-LayerNorm blocks."""

    capabilities = Capabilities("transformer")

    def __init__(self, shape: Shape) -> None:
        def block() -> Block:
            attention = SelfAttention(shape, bias=True, dropout=shape.dropout)
            return Block(shape, attention, FeedForward(shape, nn.GELU()), post_norm=True)

        blocks = (block() for _ in range(shape.layers))
        positions = Sinusoidal(shape.context, shape.width)
        super().__init__(shape, blocks, positions=positions, norm=nn.LayerNorm(shape.width))
