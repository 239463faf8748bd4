"""A hybrid generator's weights, as those of an LFM2.

LFM2 has RMSNorm where the hybrid has LayerNorm. The two agree on a vector whose mean is zero, so
every matrix that writes to a normalised vector is centred.
"""

import torch
from torch import Tensor

from seqlab.models.ensemble import matrix
from seqlab.models.hybrid import ShortConv
from seqlab.tasks.generate.network import LanguageModel

EPSILON = 1e-5  # nn.LayerNorm's


def attends(network: LanguageModel) -> list[bool]:
    """For each layer, whether its mixer is attention."""
    return [not isinstance(block.attn, ShortConv) for block in network.backbone.blocks]  # type: ignore[union-attr]


@torch.no_grad()
def weights(network: LanguageModel) -> dict[str, Tensor]:
    """By the names that transformers gives them."""
    shape = network.backbone.shape
    ones, head_ones = torch.ones(shape.width), torch.ones(shape.width // shape.heads)
    named = {
        "model.embed_tokens": _centred(network.embedding(torch.arange(network.vocabulary)), 1),
        "model.embedding_norm": ones,
        "lm_head": network.logits(torch.eye(shape.width)).T,
    }
    for i, block in enumerate(network.backbone.blocks):  # type: ignore[arg-type]
        mixer, mlp = block.attn, block.mlp
        layer = {
            "operator_norm": ones,
            "ffn_norm": ones,
            "feed_forward.w1": matrix(mlp.gate),
            "feed_forward.w3": matrix(mlp.up),
            "feed_forward.w2": _centred(matrix(mlp.out), 0),
        }
        if isinstance(mixer, ShortConv):
            layer["conv.in_proj"] = matrix(mixer.project)
            layer["conv.conv"] = mixer.kernel[:, None]
            layer["conv.out_proj"] = _centred(matrix(mixer.out), 0)
        else:
            q, k, v = matrix(mixer.qkv).unflatten(0, (3, shape.heads, -1))
            layer["self_attn.q_proj"] = _centred(q, 1).flatten(0, 1)
            layer["self_attn.k_proj"] = _centred(k, 1).flatten(0, 1)
            layer["self_attn.v_proj"] = v.flatten(0, 1)
            layer["self_attn.q_layernorm"] = layer["self_attn.k_layernorm"] = head_ones
            layer["self_attn.out_proj"] = _centred(matrix(mixer.out), 0)
        named |= {f"model.layers.{i}.{name}": weight for name, weight in layer.items()}
    return {
        f"{name}.weight": weight.detach().contiguous().clone() for name, weight in named.items()
    }


def _centred(weight: Tensor, dim: int) -> Tensor:
    return weight - weight.mean(dim, keepdim=True)
