"""A published network as a backbone. Its own weights never change, and are no part of a run:
what is tuned, and saved, is a difference for each matrix of its last layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from seqlab.kernels import packed
from seqlab.models.base import Backbone
from seqlab.plan import Shape, Tuning

TUNED = (".lora_a", ".lora_b", ".delta")


class Projection(nn.Module):
    """y = x · (W + Δ)ᵀ + b, where Δ is nothing, a whole matrix, or the product B · A of two thin
    ones (LoRA: Hu et al. 2021)."""

    def __init__(self, layer: Any, rank: int | None, may_prepare: bool, may_round: bool) -> None:
        """A `rank` of 0 is for a whole matrix, and None for nothing."""
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.is_transposed, self.rank = isinstance(layer, Conv1D), rank
        self.out_features, self.in_features = rows, columns = self.matrix.shape
        self.may_prepare, self.products = may_prepare, dict[bool, packed.Product]()
        self.int8_size = (
            packed.MAX_INT8_ROWS * columns * (may_round and packed.suits_int8(self.matrix))
        )
        if rank:
            self.lora_a = nn.Parameter(torch.randn(rank, columns) / columns**0.5)
            self.lora_b = nn.Parameter(torch.zeros(rows, rank))
        elif rank == 0:
            self.delta = nn.Parameter(torch.zeros(rows, columns))

    @property
    def matrix(self) -> Tensor:
        """W, as (out, in). GPT-2 keeps it the other way round."""
        return self.weight.T if self.is_transposed else self.weight

    def difference(self) -> Tensor:
        return self.lora_b @ self.lora_a if self.rank else self.delta

    def merged(self) -> Tensor:
        if self.rank is None:
            return self.matrix
        return (self.difference() + self.matrix).to(self.weight.dtype)

    def forward(self, x: Tensor) -> Tensor:
        if self.may_prepare and x.is_cpu and not torch.is_grad_enabled():
            is_step = x.numel() <= self.int8_size
            if is_step not in self.products:
                prepare = packed.in_int8 if is_step else packed.packed
                self.products[is_step] = prepare(self.merged(), self.bias)
            return self.products[is_step](x)
        if not self.rank:
            return F.linear(x, self.merged(), self.bias)
        low = F.linear(x, self.lora_a.to(x.dtype))
        return F.linear(x, self.matrix, self.bias) + F.linear(low, self.lora_b.to(x.dtype))

    def __getstate__(self) -> dict[str, Any]:
        """A copy prepares its own products."""
        return super().__getstate__() | {"products": {}}


class PretrainedBackbone(Backbone):
    bounded = True

    def __init__(
        self, model: Any, shape: Shape, tuning: Tuning, may_prepare: bool, may_round: bool
    ) -> None:
        super().__init__(shape)
        self.model, layers = model.requires_grad_(False).eval(), layers_of(model)
        tuned = {*nn.ModuleList(layers[len(layers) - tuning.layers :]).modules()}
        for parent in [*model.modules()]:
            for name, child in parent.named_children():
                if _is_projection(child):
                    rank = tuning.rank if child in tuned else None
                    new = Projection(child, rank, may_prepare and packed.CAN_PACK, may_round)
                    setattr(parent, name, new)
        self.register_state_dict_post_hook(_drop_published)
        self.register_load_state_dict_post_hook(_excuse_published)

    def train(self, mode: bool = True) -> Self:
        """Its dropout stays off. What was prepared is dropped, since Δ may have changed."""
        self.training = mode
        for layer in self._tuned().values():
            layer.products.clear()
        return self

    def differences(self) -> dict[str, Tensor]:
        """Each Δ, by the name and in the layout of its matrix in the published model."""
        return {
            f"{name}.weight": layer.difference().T if layer.is_transposed else layer.difference()
            for name, layer in self._tuned().items()
        }

    def reset(self) -> None:
        """Undo all tuning."""
        for layer in self._tuned().values():
            (layer.lora_b if layer.rank else layer.delta).data.zero_()
        self.eval()

    @contextmanager
    def untouched(self) -> Iterator[None]:
        """Within this block, it is the model as it was published."""
        tuned = {name: tensor.clone() for name, tensor in self.state_dict().items()}
        self.reset()
        yield
        self.load_state_dict(tuned)

    def _tuned(self) -> dict[str, Projection]:
        found = self.model.named_modules()
        return {n: m for n, m in found if isinstance(m, Projection) and m.rank is not None}


def matrices_of(layer: nn.Module) -> list[Any]:
    return [module.weight for module in layer.modules() if _is_projection(module)]


def _is_projection(module: nn.Module) -> bool:
    """Not a subclass, such as a router, whose `forward` does more."""
    return type(module) in (nn.Linear, Conv1D)


def layers_of(model: nn.Module) -> list[nn.Module]:
    """The list of modules that has the most weights."""
    lists = [module for module in model.modules() if isinstance(module, nn.ModuleList)]
    return [*max(lists, key=lambda found: sum(p.numel() for p in found.parameters()), default=[])]


def _drop_published(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
    for key in [key for key in state if key.startswith(prefix) and not key.endswith(TUNED)]:
        del state[key]


def _excuse_published(backbone: nn.Module, keys: Any) -> None:
    keys.missing_keys[:] = [k for k in keys.missing_keys if k.endswith(TUNED) or "model." not in k]
    backbone.train(backbone.training)
