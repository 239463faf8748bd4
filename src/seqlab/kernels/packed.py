"""x · Wᵀ on a CPU, for a W that no longer changes and so can be prepared once.

A plain product lays its matrix out again on every call. For the few rows of a step of sampling,
that and reading the matrix from memory take far longer than the arithmetic.
"""

from collections.abc import Callable

import torch
from torch import Tensor

CAN_PACK = torch.backends.mkldnn.is_available()
MAX_INT8_ROWS = 8  # with more, the arithmetic is what counts
Product = Callable[[Tensor], Tensor]


def packed(weight: Tensor, bias: Tensor | None) -> Product:
    """In oneDNN's own layout. The values are the same."""
    laid_out = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous())
    product = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: product(x, laid_out, bias, "none", [], "")


def suits_int8(weight: Tensor) -> bool:
    """Its kernel reads each row in blocks."""
    return weight.size(1) % 16 == 0


def in_int8(weight: Tensor, bias: Tensor | None) -> Product:
    """With each row rounded to 255 levels, so that less is read. The kernel is fast only for
    an x in bf16, even on a CPU that has no instructions for that."""
    scales = (weight.abs().amax(1) / 127).clamp(min=1e-12).bfloat16()
    parts = zip(weight.split(1024), scales[:, None].split(1024), strict=True)
    levels = torch.cat([(w.float() / s).round_().clamp_(-127, 127).char() for w, s in parts])
    levels, (rows, columns) = levels.contiguous(), weight.shape

    def product(x: Tensor) -> Tensor:
        flat = x.reshape(-1, columns).bfloat16().contiguous()
        y = torch._weight_int8pack_mm(flat, levels, scales).to(x.dtype)
        return (y if bias is None else y + bias).view(*x.shape[:-1], rows)

    return product
