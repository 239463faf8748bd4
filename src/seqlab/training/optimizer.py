"""Muon for the backbone's matrices, and AdamW for everything else.

Muon replaces a matrix's momentum with the nearest orthogonal matrix, so that rare directions
learn as fast as common ones (Jordan et al. 2024). `torch.optim`'s classes are not used: creating
one takes a second of imports, and its Muon works one matrix at a time and always in bf16.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adamw import adamw

from seqlab.models.base import Backbone
from seqlab.plan import Optimization

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan's polynomial, as steep as possible at zero
NEWTON_SCHULZ_STEPS = 4
SMALLEST_MATRIX = 8  # a thinner one is a set of per-channel numbers, not a linear map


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


class Muon:
    """Updates matrices of one shape, as one stack."""

    def __init__(
        self, matrices: list[nn.Parameter], settings: Optimization, dtype: torch.dtype
    ) -> None:
        self.matrices, self.settings, self.dtype = matrices, settings, dtype
        self.momentum = matrices[0].new_zeros(len(matrices), *matrices[0].shape)
        self.sizes = matrices[0].new_zeros(len(matrices), len(matrices[0]), 1)
        self.state = [self.momentum, self.sizes] if settings.balanced else [self.momentum]

    def step(self, rate: float) -> None:
        grads = torch.stack([_grad(matrix) for matrix in self.matrices])
        self.momentum.lerp_(grads, 1 - self.settings.momentum)
        nesterov = grads.lerp_(self.momentum, self.settings.momentum)
        updates = orthogonalize(nesterov.to(self.dtype)).to(grads.dtype)
        if self.settings.balanced:
            self._balance(updates)
        lr, (rows, columns) = rate * self.settings.lr, grads.shape[1:]
        for matrix, update in zip(self.matrices, updates, strict=True):
            matrix.mul_(1 - lr * self.settings.weight_decay)
            matrix.sub_(update, alpha=lr * max(1, rows / columns) ** 0.5)

    def _balance(self, updates: Tensor) -> None:
        """Divide each row by its recent size, keeping the matrix's (NorMuon: Li et al. 2025)."""
        squares = torch.linalg.vector_norm(updates, dim=2, keepdim=True).square()
        factors = 1 / (self.sizes.lerp_(squares, 0.05) + 1e-12)
        factors *= squares.sum(1, keepdim=True) / ((squares * factors).sum(1, keepdim=True) + 1e-12)
        updates *= factors.sqrt()


class AdamW:
    """Updates parameters that share a rate, with PyTorch's fused kernel."""

    def __init__(self, parameters: list[nn.Parameter], settings: Optimization, lr: float) -> None:
        self.parameters: list[Tensor] = [*parameters]
        self.settings, self.lr = settings, lr
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]
        self.steps = [p.new_zeros(()) for p in parameters]
        self.state = [*self.means, *self.squares, *self.steps]

    def step(self, rate: float) -> None:
        grads = [_grad(p) for p in self.parameters]
        beta1, beta2 = self.settings.betas
        adamw(
            self.parameters, grads, self.means, self.squares, [], self.steps, fused=True,
            lr=rate * self.lr, beta1=beta1, beta2=beta2, weight_decay=self.settings.weight_decay,
            eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip


class Families:
    """Moves a matrix's rows by families, as if each row were its own vector plus one for each
    family that it is in. A rare token then learns from all that are spelt like it, as in fastText
    (Bojanowski et al. 2017), while the network keeps a plain matrix."""

    def __init__(
        self, matrix: nn.Parameter, of_rows: Tensor, settings: Optimization, lr: float
    ) -> None:
        self.matrix, self.of_rows = matrix, of_rows.to(matrix.device)  # (rows, traits)
        numbers, sizes = of_rows.flatten(), of_rows.flatten().bincount()
        self.members = (numbers.argsort(stable=True) // of_rows.size(1)).to(matrix.device)
        self.firsts = (sizes.cumsum(0) - sizes).to(matrix.device)
        self.moves = nn.Parameter(matrix.new_zeros(len(sizes), matrix.size(1)), requires_grad=False)
        self.adam = AdamW([self.moves], settings, lr * settings.families)
        self.state = self.adam.state

    def step(self, rate: float) -> None:
        self.moves.grad = F.embedding_bag(self.members, _grad(self.matrix), self.firsts, mode="sum")
        self.moves.zero_()
        self.adam.step(rate)
        self.matrix.add_(F.embedding_bag(self.of_rows, self.moves, mode="sum"))


class Optimizer:
    """Gives each of a network's parameters its rule and its rate."""

    def __init__(
        self,
        network: nn.Module,
        settings: Optimization,
        dtype: torch.dtype,
        families: Mapping[nn.Parameter, Tensor] | None = None,
    ) -> None:
        self.network, self.settings = network, settings
        embeddings, in_backbone = (
            set(_within(network, nn.Embedding)),
            set(_within(network, Backbone)),
        )
        by_shape, by_rate = defaultdict(list), defaultdict(list)
        for p in network.parameters():
            if p in embeddings:
                by_rate[settings.embedding_lr].append(p)
            elif (
                settings.muon
                and p in in_backbone
                and p.ndim == 2
                and min(p.shape) >= SMALLEST_MATRIX
            ):
                by_shape[p.shape].append(p)
            else:
                by_rate[settings.other_lr].append(p)
        self.groups: list[Muon | AdamW | Families] = [
            *(Muon(matrices, settings, dtype) for matrices in by_shape.values()),
            *(AdamW(parameters, settings, lr) for lr, parameters in by_rate.items()),
        ]
        for matrix, of_rows in (families or {}).items():
            lr = settings.embedding_lr if matrix in embeddings else settings.other_lr
            self.groups.append(Families(matrix, of_rows, settings, lr))

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply and clear the gradients, at `rate` times the peak learning rates."""
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip)
        for group in self.groups:
            group.step(rate)
        self.network.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint must hold."""
        tensors = (tensor for group in self.groups for tensor in group.state)
        return {str(i): tensor for i, tensor in enumerate(tensors)}


def _within(network: nn.Module, kind: type[nn.Module]) -> Iterator[nn.Parameter]:
    return (
        p for module in network.modules() if isinstance(module, kind) for p in module.parameters()
    )


def _grad(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.contiguous()
