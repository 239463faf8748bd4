"""Several narrow networks side by side in one wide one: a packed ensemble (Laurent et al. 2023).

On little data, each network overfits in its own way, and their average does better than any. Each
member has its own share of the channels. Embeddings, attention heads, gates and depthwise
convolutions already keep channels apart, so only the matrices change: they become block-diagonal.
The members share nothing but the mean and deviation of each norm.
"""

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    """A block-diagonal `nn.Linear`, or several `parts` of one size, as for q, k and v."""

    def __init__(self, wide: nn.Linear, members: int, parts: int = 1) -> None:
        """It starts as a narrow layer would, given that `wide` starts as a wide one does."""
        super().__init__()
        self.members, self.parts = members, parts
        blocks = wide.weight.detach()[:, : wide.in_features // members] * members**0.5
        self.weight = nn.Parameter(blocks.unflatten(0, (members, -1)))  # (M, out / M, in / M)

    def forward(self, x: Tensor) -> Tensor:
        by_member = x.reshape(-1, self.members, self.weight.size(2)).transpose(0, 1)
        y = torch.bmm(by_member, self.weight.mT)  # (M, B · T, out / M)
        return y.unflatten(2, (self.parts, -1)).permute(1, 2, 0, 3).reshape(*x.shape[:-1], -1)


def pack(network: nn.Module, members: int, parts: dict[str, int]) -> None:
    """Divide each of its matrices among the members. `parts` is by a layer's name."""
    for parent in [*network.modules()]:
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear):
                setattr(parent, name, PackedLinear(layer, members, parts.get(name, 1)))


def matrix(layer: nn.Module) -> Tensor:
    """(out, in), with any zeros written out."""
    if not isinstance(layer, PackedLinear):
        return layer.get_parameter("weight")
    return layer(torch.eye(layer.members * layer.weight.size(2), device=layer.weight.device)).T
