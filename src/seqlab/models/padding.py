"""What a convolution sees beyond the ends of its input."""

import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.models.base import State


def pad_for_convolution(
    x: Tensor, reach: int, causal: bool, state: State, mask: Tensor | None
) -> tuple[Tensor, State]:
    """Lengthen `x` by the `reach` positions that a convolution looks beyond its own.

    A causal one looks only back, at zeros or at the end of the previous call, which is its state.
    """
    if not causal:
        x = x if mask is None else x * mask[..., None]
        return F.pad(x, (0, 0, reach // 2, reach - reach // 2)), None
    past = x.new_zeros(x.size(0), reach, x.size(2)) if state is None else state
    x = torch.cat([past, x], dim=1)
    return x, x[:, -reach:]
