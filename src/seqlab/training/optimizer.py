"""Muon for the backbone's matrices, and AdamW for everything else.

Muon replaces a matrix's momentum with the nearest orthogonal matrix, so that rare directions
learn as fast as common ones (Jordan et al. 2024). `torch.optim`'s classes are not used: creating
one takes a second of imports, and its Muon works one matrix at a time and always in bf16.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adamw import adamw

from seqlab.models.base import Backbone
from seqlab.models.ensemble import PackedLinear
from seqlab.plan import Optimization

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan's polynomial, as steep as possible at zero
NEWTON_SCHULZ_STEPS = 4
MIN_MATRIX_SIDE = 8  # a thinner one is a set of per-channel numbers, not a linear map
ROW_SQ_WEIGHT = 0.05  # of the newest step, in each row's moving average: NorMuon's 1 - β₂


class Rule(Protocol):
    """One way of updating some parameters."""

    state: dict[str, Tensor]
    """The live tensors that a checkpoint must hold, each named after its parameter."""

    def step(self, lr_multiplier: float) -> None: ...


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move every singular value of each matrix in (count, rows, columns) close to 1."""
    a, b, c = NEWTON_SCHULZ
    tall = matrices.size(1) > matrices.size(2)
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


def as_stack(matrix: Tensor, squares: bool) -> Tensor:
    """A view of it as (count, rows, columns): an ensemble's members, or the `squares` that it can
    be cut into. Those of a whole network are then of one shape, and take one call."""
    rows, columns = matrix.shape[-2:]
    if squares and matrix.ndim == 2 and rows % columns == 0:
        return matrix.view(-1, columns, columns)
    if squares and matrix.ndim == 2 and columns % rows == 0:
        return matrix.view(rows, -1, rows).transpose(0, 1)
    return matrix.view(-1, rows, columns)


class Muon:
    """Updates matrices whose stacks are of one shape, all at once."""

    def __init__(
        self, matrices: Mapping[str, Tensor], settings: Optimization, dtype: torch.dtype
    ) -> None:
        self.matrices, self.settings, self.dtype = list(matrices.values()), settings, dtype
        self.stacks = [as_stack(matrix.detach(), settings.squares) for matrix in self.matrices]
        self.counts = [*map(len, self.stacks)]
        self.momentum = torch.cat(self.stacks).zero_()
        self.row_sq = self.momentum.new_zeros(*self.momentum.shape[:2], 1)
        kinds = {"momentum": self.momentum} | ({"row_sq": self.row_sq} if settings.normuon else {})
        self.state = {
            f"{name}.{kind}": part.view(*matrices[name].shape[:-1], -1)
            for kind, whole in kinds.items()
            for name, part in zip(matrices, whole.split(self.counts), strict=True)
        }

    def step(self, lr_multiplier: float) -> None:
        grads = torch.cat([as_stack(_grad(m), self.settings.squares) for m in self.matrices])
        self.momentum.lerp_(grads, 1 - self.settings.momentum)
        nesterov = grads.lerp_(self.momentum, self.settings.momentum)
        updates = grads.copy_(orthogonalize(nesterov.to(self.dtype)))
        lr, (rows, columns) = lr_multiplier * self.settings.lr, grads.shape[1:]
        scale = lr * max(1, rows / columns) ** 0.5
        updates *= scale * self._row_scales(updates) if self.settings.normuon else scale
        torch._foreach_mul_(self.stacks, 1 - lr * self.settings.weight_decay)
        torch._foreach_sub_(self.stacks, updates.split(self.counts))

    def _row_scales(self, updates: Tensor) -> Tensor:
        """One over each row's recent norm, keeping the matrix's (NorMuon: Li et al. 2025)."""
        squares = torch.linalg.vector_norm(updates, dim=-1, keepdim=True).square()
        factors = 1 / (self.row_sq.lerp_(squares, ROW_SQ_WEIGHT) + 1e-12)
        total, scaled = (part.sum(-2, keepdim=True) for part in (squares, squares * factors))
        factors *= total / (scaled + 1e-12)
        return factors.sqrt()


class AdamW:
    """Updates parameters that share a learning rate, with PyTorch's fused kernel."""

    def __init__(self, parameters: Mapping[str, Tensor], settings: Optimization, lr: float) -> None:
        self.parameters, self.settings, self.lr = list(parameters.values()), settings, lr
        self.exp_avg = [torch.zeros_like(p) for p in self.parameters]
        self.exp_avg_sq = [torch.zeros_like(p) for p in self.parameters]
        self.steps = [p.new_zeros(()) for p in self.parameters]
        kinds = {"exp_avg": self.exp_avg, "exp_avg_sq": self.exp_avg_sq, "step": self.steps}
        self.state = {f"{n}.{k}": kinds[k][i] for i, n in enumerate(parameters) for k in kinds}

    def step(self, lr_multiplier: float) -> None:
        grads = [_grad(p) for p in self.parameters]
        beta1, beta2 = self.settings.betas
        adamw(
            self.parameters, grads, self.exp_avg, self.exp_avg_sq, [], self.steps, fused=True,
            lr=lr_multiplier * self.lr, beta1=beta1, beta2=beta2, eps=1e-8, amsgrad=False,
            weight_decay=self.settings.weight_decay, maximize=False,
        )  # fmt: skip


class SubwordSharing:
    """Moves a matrix's rows by groups, as if each row were its own vector plus one for each group
    that it is in. A rare token then learns from all that share its subwords, as in fastText
    (Bojanowski et al. 2017), while the network keeps a plain matrix."""

    def __init__(
        self, name: str, matrix: Tensor, groups: Tensor, settings: Optimization, lr: float
    ) -> None:
        self.matrix, self.groups = matrix, groups.to(matrix.device)  # (rows, traits)
        ids, sizes = groups.flatten(), groups.flatten().bincount()
        self.members = (ids.argsort(stable=True) // groups.size(1)).to(matrix.device)
        self.offsets = (sizes.cumsum(0) - sizes).to(matrix.device)
        self.deltas = matrix.new_zeros(len(sizes), matrix.size(1))
        self.adam = AdamW({f"{name}.shared": self.deltas}, settings, lr * settings.subword_lr)
        self.state = self.adam.state

    def step(self, lr_multiplier: float) -> None:
        grad = _grad(self.matrix)
        self.deltas.grad = F.embedding_bag(self.members, grad, self.offsets, mode="sum")
        self.deltas.zero_()
        self.adam.step(lr_multiplier)
        self.matrix.add_(F.embedding_bag(self.groups, self.deltas, mode="sum"))


class Optimizer:
    """Gives each of a network's parameters its rule and its learning rate."""

    def __init__(
        self,
        network: nn.Module,
        settings: Optimization,
        dtype: torch.dtype,
        subword_groups: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.network, self.settings = network, settings
        embeddings = set(_within(network, nn.Embedding))
        in_backbone, packed = (set(_within(network, kind)) for kind in (Backbone, PackedLinear))
        by_shape: dict[torch.Size, dict[str, Tensor]] = defaultdict(dict)
        by_lr: dict[float, dict[str, Tensor]] = defaultdict(dict)
        for name, p in network.named_parameters():
            if not p.requires_grad:
                continue
            is_matrix = (p.ndim == 2 and min(p.shape) >= MIN_MATRIX_SIDE) or p in packed
            if p in embeddings:
                by_lr[settings.embedding_lr][name] = p
            elif settings.muon and is_matrix and p in in_backbone:
                by_shape[as_stack(p, settings.squares).shape[1:]][name] = p
            else:
                by_lr[settings.other_lr][name] = p
        self.rules: list[Rule] = [
            *(Muon(matrices, settings, dtype) for matrices in by_shape.values()),
            *(AdamW(parameters, settings, lr) for lr, parameters in by_lr.items()),
        ]
        for name, groups in (subword_groups or {}).items():
            matrix = network.get_parameter(name)
            lr = settings.embedding_lr if matrix in embeddings else settings.other_lr
            self.rules.append(SubwordSharing(name, matrix, groups, settings, lr))

    @torch.no_grad()
    def step(self, lr_multiplier: float) -> None:
        """Apply and clear the gradients, at this share of the peak learning rates."""
        if self.settings.clip:
            nn.utils.clip_grad_norm_(trainable(self.network), self.settings.clip)
        for rule in self.rules:
            rule.step(lr_multiplier)
        self.network.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return {name: tensor for rule in self.rules for name, tensor in rule.state.items()}


def trainable(network: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def _within(network: nn.Module, kind: type[nn.Module]) -> Iterator[nn.Parameter]:
    return (
        p for module in network.modules() if isinstance(module, kind) for p in module.parameters()
    )


def _grad(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.contiguous()
