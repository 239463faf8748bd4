"""The original Transformer: sinusoidal positions, and a norm after each residual addition.

Vaswani et al. 2017, "Attention Is All You Need". It is an encoder, a decoder or a language model
according to `shape.causal` and `shape.memory`. Its layers are those of `gpt.py`.
"""

from torch import Tensor, nn

from seqlab.models.base import Capabilities, Memory, State
from seqlab.models.gpt import MLP, Block, MultiHeadAttention, Stack
from seqlab.models.positions import Sinusoidal
from seqlab.plan import Shape


class PostNormBlock(Block):
    def __init__(self, shape: Shape) -> None:
        attn = MultiHeadAttention(shape, qkv_bias=True, dropout=shape.dropout)
        super().__init__(shape, attn, MLP(shape, nn.GELU))

    def forward(
        self, x: Tensor, state: State, mask: Tensor | None, memory: Memory | None
    ) -> tuple[Tensor, State]:
        cache, cross_cache = state or (None, None)
        attended, cache = self.attn(x, cache, mask)
        x = self.norm1(x + self.dropout(attended))
        if memory is not None:
            attended, cross_cache = self.cross_attn(x, cross_cache, memory)
            x = self.cross_norm(x + self.dropout(attended))
        x = self.norm2(x + self.dropout(self.mlp(x)))
        return x, (cache, cross_cache)


class Transformer(Stack):
    """The original Transformer: sinusoidal positions and post-LayerNorm blocks."""

    capabilities = Capabilities("transformer")

    def __init__(self, shape: Shape) -> None:
        blocks = [PostNormBlock(shape) for _ in range(shape.layers)]
        positions = Sinusoidal(shape.context, shape.width)
        super().__init__(shape, blocks, positions, nn.LayerNorm(shape.width))
