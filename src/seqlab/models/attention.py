"""Attention: each position takes a weighted average of the others, and chooses the weights.

    Attention(Q, K, V) = softmax(Q Kᵀ / √head_width) V

Vaswani et al. 2017, "Attention Is All You Need".
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.models.base import Memory, State
from seqlab.models.dropout import Dropout
from seqlab.models.positions import Rotary
from seqlab.plan import Shape

LARGE_CACHE = 100_000  # values


class Attend(nn.Module):
    """The equation itself, on (batch, heads, time, head_width). It has no weights."""

    def __init__(self, causal: bool, dropout: float = 0.0) -> None:
        super().__init__()
        self.causal = causal
        self.dropout = Dropout(dropout)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        # PyTorch's fused kernel wins everywhere but in bf16 on a CPU, where it is 5× slower.
        if q.is_cpu and q.dtype == torch.bfloat16:
            return self.dropout(self.weights(q, k, mask)) @ v
        if q.is_mps:  # before PyTorch 2.12 its kernel misreads permuted tensors (pytorch#181133)
            q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        dropout = self.dropout.p if self.training else 0.0
        if self.causal and q.size(2) == k.size(2):
            return F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
        return F.scaled_dot_product_attention(q, k, v, self._barrier(q, k, mask), dropout)

    def weights(self, q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor:
        """How much each query looks at each key: (batch, heads, queries, keys)."""
        scores = (q * q.size(-1) ** -0.5) @ k.mT
        if (barrier := self._barrier(q, k, mask)) is not None:
            scores += barrier
        return scores.softmax(-1)

    def _barrier(self, q: Tensor, k: Tensor, mask: Tensor | None) -> Tensor | None:
        """Minus infinity wherever a query may not look: at the future, or at padding."""
        queries, keys = q.size(2), k.size(2)
        if self.causal:  # padding is on the right, so it is in the future of all real positions
            if queries == 1:
                return None
            return q.new_full((queries, keys), -torch.inf).triu(keys - queries + 1)
        if mask is None:
            return None
        return q.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)[:, None, None]


class SelfAttention(nn.Module):
    """A sequence attends to itself. The state is the keys and values so far."""

    def __init__(
        self,
        shape: Shape,
        *,
        bias: bool = False,
        out: nn.Module | None = None,
        rotary: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width, bias=bias)
        self.rotary = Rotary(shape.width // shape.heads, shape.context) if rotary else None
        self.attend = Attend(shape.causal, dropout)
        self.out = out or nn.Linear(shape.width, shape.width)

    def forward(self, x: Tensor, state: State, mask: Tensor | None) -> tuple[Tensor, State]:
        qk, v = split_heads(self.qkv(x), 3 * self.heads).split([2 * self.heads, self.heads], dim=1)
        if self.rotary is not None:
            # Normalised queries and keys bound the scores, which allows a high learning rate.
            start = 0 if state is None else state[0].size(2)
            qk = self.rotary(F.layer_norm(qk, qk.shape[-1:]), start)
        q, k = qk.chunk(2, dim=1)
        if state is not None:
            k, v = appended(state[0], k), appended(state[1], v)
        return self.out(join_heads(self.attend(q, k, v, mask))), (k, v)


class CrossAttention(nn.Module):
    """A decoder attends to an encoder's output. The state is that output's keys and values."""

    def __init__(self, width: int, memory_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q = nn.Linear(width, width, bias=False)
        self.kv = nn.Linear(memory_width, 2 * width, bias=False)
        self.attend = Attend(causal=False)
        self.out = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, state: State, memory: Memory) -> tuple[Tensor, State]:
        k, v = state or split_heads(self.kv(memory.values), 2 * self.heads).chunk(2, dim=1)
        q = split_heads(self.q(x), self.heads)
        return self.out(join_heads(self.attend(q, k, v, memory.mask))), (k, v)


def appended(past: Tensor, new: Tensor) -> Tensor:
    """`torch.cat` along time. For a large cache, that copy would cost as much as attending, so the
    result keeps spare room behind it, which the first call to extend it may use."""
    if torch.compiler.is_compiling() or torch.is_grad_enabled() or past.numel() < LARGE_CACHE:
        return torch.cat([past, new], dim=2)
    (batch, heads, start, width), end = past.shape, past.size(2) + new.size(2)
    room = vars(past).pop("room", None)
    if room is None or room.size(2) < end:
        room = past.new_empty(batch, heads, 2 * end, width)
        room[:, :, :start] = past
    room[:, :, start:end] = new
    vars(whole := room[:, :, :end])["room"] = room
    return whole


def attention_maps(within: nn.Module, run: Callable[[], object]) -> list[Tensor]:
    """The weights of each attention that `run` uses in a module: (heads, queries, keys)."""
    calls: list[tuple[Any, Any]] = []
    with ExitStack() as hooks:
        for layer in within.modules():
            if isinstance(layer, Attend):
                hooks.enter_context(layer.register_forward_pre_hook(lambda *c: calls.append(c)))
        run()
    return [layer.weights(q, k, mask)[0].float().cpu() for layer, (q, k, _, mask) in calls]


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(batch, time, width) -> (batch, heads, time, width / heads)"""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """(batch, heads, time, width / heads) -> (batch, time, width)"""
    return x.transpose(1, 2).flatten(2)
