"""From a bigram to GPT in six steps. Read from the top: each step adds one idea.

A backbone is the middle of a language model: `logits = head(backbone(embedding(tokens)))`.
Shapes are B for the batch, T for time, C for the width, H for heads and D = C / H.

On a first reading, take every `state`, `cache`, `mask` and `memory` for None, as they are when a
language model trains. A state lets sampling go on where the last call ended; a mask marks
padding; and memory is an encoder's output, in translation.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from seqlab.kernels.attention import fused_attention, is_fusing_faster
from seqlab.kernels.dropout import Dropout
from seqlab.models.base import Backbone, Capabilities, Memory, State
from seqlab.models.kv_cache import KVCache
from seqlab.plan import Shape

# 1. A bigram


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


# 2. One attention head


class Attention(nn.Module):
    """Each position takes a weighted average of the values, by how well their keys match its query.

    Attention(Q, K, V) = softmax(Q Kᵀ / √D) V        Vaswani et al. 2017
    """

    def __init__(self, causal: bool, dropout: float = 0.0) -> None:
        super().__init__()
        self.causal = causal
        self.dropout = Dropout(dropout)

    def weights(self, q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
        scores = (q * q.size(-1) ** -0.5) @ k.mT  # (B, H, T, D) @ (B, H, D, T) -> (B, H, T, T)
        if (attn_mask := self.attn_mask(q, k, mask)) is not None:
            scores += attn_mask
        return scores.softmax(-1)  # each row sums to 1

    def forward(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        if not is_fusing_faster(q):
            return self.dropout(self.weights(q, k, mask)) @ v  # (B, H, T, D)
        is_causal = self.causal and q.size(2) == k.size(2)  # a mask that the kernel makes itself
        dropout = self.dropout.p if self.training else 0.0
        if is_causal:
            return fused_attention(q, k, v, None, dropout, is_causal=True)
        return fused_attention(q, k, v, self.attn_mask(q, k, mask), dropout, is_causal=False)

    def attn_mask(self, q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor | None:
        """Minus infinity wherever a query may not look: at the future, or at padding."""
        queries, keys = q.size(2), k.size(2)
        if self.causal:  # padding is on the right, so it is in the future of all real positions
            if queries == 1:
                return None
            return q.new_full((queries, keys), -torch.inf).triu(keys - queries + 1)
        if mask is None:
            return None
        return q.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)[:, None, None]


class Head(nn.Module):
    """Each position asks with a query, is found by its key, and passes on its value."""

    def __init__(self, width: int, head_width: int, causal: bool) -> None:
        super().__init__()
        self.query = nn.Linear(width, head_width, bias=False)
        self.key = nn.Linear(width, head_width, bias=False)
        self.value = nn.Linear(width, head_width, bias=False)
        self.attend = Attention(causal)

    def forward(
        self, x: Tensor, cache: KVCache | None, mask: Tensor | None
    ) -> tuple[Tensor, KVCache]:
        x = x[:, None]  # (B, 1, T, C): there is one head
        q, k, v = self.query(x), self.key(x), self.value(x)  # each (B, 1, T, D)
        cache = KVCache(k, v) if cache is None else cache.append(k, v)
        return self.attend(q, cache.keys, cache.values, mask)[:, 0], cache  # (B, T, D)


class LearnedPositions(nn.Embedding):
    """An average has no order, so a trained vector is added for each position."""

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        return x + self.weight[start : start + x.size(1)].to(x.dtype)  # (B, T, C) + (T, C)


class Stack(Backbone):
    """Positions, then blocks, then a norm. The state is the length so far, and each block's."""

    bounded = True

    def __init__(
        self,
        shape: Shape,
        blocks: Iterable[nn.Module],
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
        start, *caches = state or [0] + [None] * len(self.blocks)
        if self.positions is not None:
            x = self.positions(x, start)
        for i, block in enumerate(self.blocks):
            x, caches[i] = block(x, caches[i], mask, memory)
        return self.norm(x), (start + x.size(1), *caches)


class BareBlock(nn.Module):
    """Attention, and perhaps a layer after it. Each replaces its input."""

    def __init__(self, attn: nn.Module, mlp: nn.Module | None = None) -> None:
        super().__init__()
        self.attn, self.mlp = attn, mlp or nn.Identity()

    def forward(
        self, x: Tensor, cache: State, mask: Tensor | None, memory: Memory | None
    ) -> tuple[Tensor, State]:
        x, cache = self.attn(x, cache, mask)
        return self.mlp(x), cache


class OneHead(Stack):
    """One attention head: a token looks back at the others and chooses which matter."""

    capabilities = Capabilities("one_layer", unused=("layers", "heads", "dropout"))

    def __init__(self, shape: Shape) -> None:
        block = BareBlock(Head(shape.width, shape.width, shape.causal))
        super().__init__(shape, [block], LearnedPositions(shape.context, shape.width))


# 3. Several heads


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)  # (B, T, H · D) -> (B, H, T, D)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)  # (B, H, T, D) -> (B, T, H · D)


class MultiHeadAttention(nn.Module):
    """`out(cat([head(x) for head in heads]))`, with all their projections in one matrix."""

    def __init__(
        self,
        shape: Shape,
        qkv_bias: bool = False,
        dropout: float = 0.0,
        out: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width, bias=qkv_bias)
        self.attend = Attention(shape.causal, dropout)
        self.out = out or nn.Linear(shape.width, shape.width)

    def project(self, x: Tensor, start: int) -> tuple[Tensor, ...]:
        return split_heads(self.qkv(x), 3 * self.heads).chunk(3, dim=1)

    def forward(
        self, x: Tensor, cache: KVCache | None, mask: Tensor | None
    ) -> tuple[Tensor, KVCache]:
        q, k, v = self.project(x, 0 if cache is None else cache.length)  # each (B, H, T, D)
        cache = KVCache(k, v) if cache is None else cache.append(k, v)
        return self.out(join_heads(self.attend(q, cache.keys, cache.values, mask))), cache


class MultiHead(Stack):
    """Several narrower heads, so that a token can look for several things at once."""

    capabilities = Capabilities("one_layer", unused=("layers", "dropout"))

    def __init__(self, shape: Shape) -> None:
        block = BareBlock(MultiHeadAttention(shape))
        super().__init__(shape, [block], LearnedPositions(shape.context, shape.width))


# 4. A feed-forward layer


class MLP(nn.Module):
    """Works on each position alone: widen, apply a non-linearity, narrow again."""

    def __init__(self, shape: Shape, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__()
        self.up = nn.Linear(shape.width, shape.hidden)
        self.activation = activation()
        self.out = nn.Linear(shape.hidden, shape.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.activation(self.up(x)))  # (B, T, C) -> (B, T, hidden) -> (B, T, C)


class WithFeedForward(Stack):
    """The heads, then a feed-forward layer to compute with what they gathered."""

    capabilities = Capabilities("one_layer", unused=("layers", "dropout"))

    def __init__(self, shape: Shape) -> None:
        block = BareBlock(MultiHeadAttention(shape), MLP(shape))
        super().__init__(shape, [block], LearnedPositions(shape.context, shape.width))


# 5. A block


class Block(nn.Module):
    """Each layer adds to the running vector, so that gradients have a straight path back (He et
    al. 2015), and reads it through a norm."""

    def __init__(
        self,
        shape: Shape,
        attn: nn.Module,
        mlp: nn.Module,
        norm: Callable[[int], nn.Module] = nn.LayerNorm,
    ) -> None:
        super().__init__()
        self.attn, self.norm1 = attn, norm(shape.width)
        if shape.memory:
            self.cross_attn = CrossAttention(shape.width, shape.memory, shape.heads)
            self.cross_norm = norm(shape.width)
        self.mlp, self.norm2 = mlp, norm(shape.width)
        self.dropout = Dropout(shape.dropout)
        if shape.zero_init:  # so that the block begins as the identity
            for name, parameter in self.named_parameters():
                if ".out." in name:
                    nn.init.zeros_(parameter)

    def forward(
        self, x: Tensor, state: State, mask: Tensor | None, memory: Memory | None
    ) -> tuple[Tensor, State]:
        cache, cross_cache = state or (None, None)
        attended, cache = self.attn(self.norm1(x), cache, mask)
        x = x + self.dropout(attended)
        if memory is not None:
            attended, cross_cache = self.cross_attn(self.cross_norm(x), cross_cache, memory)
            x = x + self.dropout(attended)
        x = x + self.dropout(self.mlp(self.norm2(x)))
        return x, (cache, cross_cache)


def gpt_block(shape: Shape) -> Block:
    return Block(shape, MultiHeadAttention(shape, dropout=shape.dropout), MLP(shape))


class OneBlock(Stack):
    """The same two layers with residual paths and LayerNorm: one Transformer block."""

    capabilities = Capabilities("one_layer", unused=("layers",))

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, [gpt_block(shape)], LearnedPositions(shape.context, shape.width))


# 6. GPT


class GPT(Stack):
    """A stack of those blocks, with dropout and a final norm (Radford et al. 2019)."""

    capabilities = Capabilities("transformer")

    def __init__(self, shape: Shape) -> None:
        positions = LearnedPositions(shape.context, shape.width)
        blocks = [gpt_block(shape) for _ in range(shape.layers)]
        super().__init__(shape, blocks, positions, nn.LayerNorm(shape.width))


# Beyond GPT: translation


class CrossAttention(nn.Module):
    """A decoder's queries attend to an encoder's output, whose S positions never change."""

    def __init__(self, width: int, memory_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q = nn.Linear(width, width, bias=False)
        self.kv = nn.Linear(memory_width, 2 * width, bias=False)
        self.attend = Attention(causal=False)
        self.out = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: KVCache | None, memory: Memory) -> tuple[Tensor, KVCache]:
        if cache is None:  # each (B, H, S, D)
            cache = KVCache(*split_heads(self.kv(memory.values), 2 * self.heads).chunk(2, dim=1))
        q = split_heads(self.q(x), self.heads)  # (B, H, T, D)
        return self.out(join_heads(self.attend(q, cache.keys, cache.values, memory.mask))), cache
