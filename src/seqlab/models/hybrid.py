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

from seqlab.models.attention import SelfAttention
from seqlab.models.base import Capabilities, State
from seqlab.models.layers import SwiGLU, pad_for_convolution
from seqlab.models.stack import Block, Stack
from seqlab.plan import Shape

TAPS = 3


class ShortConv(nn.Module):
    """A gated convolution over three positions, each channel on its own."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.causal = shape.causal
        self.project = nn.Linear(shape.width, 3 * shape.width, bias=False)
        self.kernel = nn.Parameter(torch.empty(shape.width, TAPS).uniform_(-1, 1) * TAPS**-0.5)
        self.out = nn.Linear(shape.width, shape.width, bias=False)

    def forward(self, x: Tensor, state: State, mask: Tensor | None) -> tuple[Tensor, State]:
        b, c, h = self.project(x).chunk(3, dim=-1)
        h, state = pad_for_convolution(b * h, TAPS - 1, self.causal, state, mask)
        if x.size(1) == 1:  # when decoding, the convolution is a single dot product
            return self.out(c * (h * self.kernel.T).sum(1, keepdim=True)), state
        # As an image one pixel high, `h` is already channels-last: the layout CPUs convolve best.
        image = h[:, None].permute(0, 3, 1, 2)  # (batch, width, 1, time)
        image = F.conv2d(image, self.kernel[:, None, None], groups=h.size(-1))
        return self.out(c * image[:, :, 0].mT), state


class Hybrid(Stack):
    """Gated short convolutions alternating with attention: the fastest to a good model."""

    capabilities = Capabilities("hybrid", head_bias=False)  # as in LFM2

    def __init__(self, shape: Shape) -> None:
        norm = partial(nn.LayerNorm, elementwise_affine=False)

        def mixer(layer: int) -> nn.Module:
            if layer % 2 == 0:
                return ShortConv(shape)
            out = nn.Linear(shape.width, shape.width, bias=False)
            return SelfAttention(shape, out=out, rotary=True)

        blocks = (Block(shape, mixer(i), SwiGLU(shape), norm=norm) for i in range(shape.layers))
        super().__init__(shape, blocks, norm=norm(shape.width))
