"""The default generator: gated short convolutions, with attention in every other block.

Most of what predicts a token is in the two or three before it. A convolution reads those for
almost nothing, and leaves attention to look far back:

    ShortConv(x) = out(C ⊙ conv(B ⊙ h)),   where B, C, h are projections of x

This is the shape of Liquid AI's LFM2, with LayerNorm where that has RMSNorm, because PyTorch has
a fused CPU kernel only for the first. The two are the same function of a vector whose mean is
zero, so centring the weights that feed each norm gives an exact LFM2 (Jiang et al. 2023,
"Pre-RMSNorm and Pre-CRMSNorm Transformers").
"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab.kernels.convolution import depthwise_conv
from seqlab.models.base import Capabilities, State
from seqlab.models.ensemble import pack
from seqlab.models.gpt import Block, MultiHeadAttention, Stack, split_heads
from seqlab.models.padding import pad_for_convolution
from seqlab.models.positions import Rotary, Sinusoidal
from seqlab.plan import Shape

KERNEL_SIZE = 3


class ShortConv(nn.Module):
    """A gated convolution over three positions, each channel on its own."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.causal = shape.causal
        self.project = nn.Linear(shape.width, 3 * shape.width, bias=False)
        kernel = torch.empty(shape.width, KERNEL_SIZE).uniform_(-1, 1) * KERNEL_SIZE**-0.5
        self.kernel = nn.Parameter(kernel)
        self.out = nn.Linear(shape.width, shape.width, bias=False)

    def forward(self, x: Tensor, state: State, mask: Tensor | None) -> tuple[Tensor, State]:
        b, c, h = self.project(x).chunk(3, dim=-1)  # each (batch, time, width)
        h, state = pad_for_convolution(b * h, KERNEL_SIZE - 1, self.causal, state, mask)
        if x.size(1) == 1:  # at one position, the convolution is a weighted sum of three
            return self.out(c * (h * self.kernel.T).sum(1, keepdim=True)), state
        return self.out(c * depthwise_conv(h, self.kernel)), state


class RotaryAttention(MultiHeadAttention):
    """Queries and keys are normalised, which bounds the scores and so allows a high learning rate,
    and are then rotated by their position."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, out=nn.Linear(shape.width, shape.width, bias=False))
        self.rotary = Rotary(shape.width // shape.heads, shape.context)

    def project(self, x: Tensor, start: int) -> tuple[Tensor, ...]:
        qk, v = split_heads(self.qkv(x), 3 * self.heads).split([2 * self.heads, self.heads], dim=1)
        return *self.rotary(F.layer_norm(qk, qk.shape[-1:]), start).chunk(2, dim=1), v


class SwiGLU(nn.Module):
    """A feed-forward layer in which one projection gates another (Shazeer 2020)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate = nn.Linear(shape.width, shape.hidden, bias=False)
        self.up = nn.Linear(shape.width, shape.hidden, bias=False)
        self.out = nn.Linear(shape.hidden, shape.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(F.silu(self.gate(x)) * self.up(x))


class Hybrid(Stack):
    """Gated short convolutions alternating with attention: the fastest to a good model."""

    capabilities = Capabilities("hybrid", head_bias=False)  # as in LFM2

    def __init__(self, shape: Shape) -> None:
        norm = partial(nn.LayerNorm, elementwise_affine=False)
        mixers = (
            RotaryAttention(shape) if i % 2 else ShortConv(shape) for i in range(shape.layers)
        )
        blocks = [Block(shape, mixer, SwiGLU(shape), norm) for mixer in mixers]
        # Rotary positions stay within a sequence, so they cannot align a target with its source.
        positions = (
            Sinusoidal(shape.context, shape.width, shape.positions) if shape.positions else None
        )
        super().__init__(shape, blocks, positions, norm(shape.width))
        if shape.members > 1:
            pack(self, shape.members, parts={"project": 3, "qkv": 3})
