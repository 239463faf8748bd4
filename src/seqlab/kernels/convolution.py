"""A convolution along time, of each channel on its own."""

import torch.nn.functional as F
from torch import Tensor


def depthwise_conv(x: Tensor, kernel: Tensor) -> Tensor:
    """(batch, time + size - 1, width) and (width, size) -> (batch, time, width)"""
    # As an image one pixel high, `x` is already channels-last: the layout that CPUs convolve best.
    image = x[:, None].permute(0, 3, 1, 2)  # (batch, width, 1, time)
    return F.conv2d(image, kernel[:, None, None], groups=x.size(-1))[:, :, 0].mT
