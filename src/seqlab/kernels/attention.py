"""softmax(Q Kᵀ / √head_width + mask) V in one kernel, which never stores the weights."""

import torch
import torch.nn.functional as F
from torch import Tensor


def is_fusing_faster(q: Tensor) -> bool:
    """Everywhere but in bf16 on a CPU, where PyTorch's kernel is five times slower."""
    return not (q.is_cpu and q.dtype == torch.bfloat16)


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, attn_mask: Tensor | None, dropout: float, is_causal: bool
) -> Tensor:
    if q.is_mps:  # before PyTorch 2.12 its kernel misreads permuted tensors (pytorch#181133)
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    return F.scaled_dot_product_attention(q, k, v, attn_mask, dropout, is_causal)
