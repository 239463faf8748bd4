"""A linear probe: logistic regression on a frozen encoder's vectors.

The constants were fitted with all-MiniLM-L6-v2, by validation accuracy on Banking77, SST-2, MR,
GoEmotions and surnames, whole and with a few texts for each class.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

SHRINKAGE = 3.0  # of the covariance, in mean variances
MIN_C, C_GROWTH, C_SEVERAL = 0.5, 3.0, 2.0  # C is MIN_C · exp(C_GROWTH · separation)
ITERATIONS = 50
MAX_NAME_RANK = 1 / 3


class Probe(NamedTuple):
    weight: Tensor  # (classes, width)
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


def fit_probe(x: Tensor, truth: Tensor, names: Tensor, is_multi_label: bool) -> Probe:
    """`truth` is (texts, classes) of 0 and 1, and `names` the vector of each class's name."""
    c = C_SEVERAL if is_multi_label else MIN_C * math.exp(C_GROWTH * _separation(x, truth))
    if _names_help(x, truth, names):  # each is then one more text of its class
        x, truth = torch.cat([x, names]), torch.cat([truth, torch.eye(len(names))])
    centre, whitening = x.mean(0), _whitening(x, truth)
    z = (x - centre) @ whitening
    weight = torch.zeros(truth.size(1), x.size(1), requires_grad=True)
    prior = ((truth.sum(0) + 0.5) / (len(truth) + 1)).logit()
    bias = prior.clone().requires_grad_()
    solver = torch.optim.LBFGS(
        [weight, bias], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )
    loss = F.binary_cross_entropy_with_logits if is_multi_label else F.cross_entropy

    def cost() -> Tensor:
        solver.zero_grad()
        penalty = (weight.square().sum() + 0.01 * (bias - prior).square().sum()) / (2 * c)
        total = (loss(F.linear(z, weight, bias), truth, reduction="sum") + penalty) / len(z)
        total.backward()
        return total

    solver.step(cost)
    folded = weight.detach() @ whitening.T
    return Probe(folded, bias.detach() - folded @ centre)


def _whitening(x: Tensor, truth: Tensor) -> Tensor:
    """Shrinks the directions in which texts of one class differ, as discriminant analysis does,
    and leaves a typical vector of length 1."""
    means = torch.linalg.solve(truth.T @ truth + 1e-3 * torch.eye(truth.size(1)), truth.T @ x)
    within = x - truth @ means
    variances, axes = torch.linalg.eigh(within.T @ within / len(x))
    matrix = axes / (variances.clamp(min=0) + SHRINKAGE * variances.mean() + 1e-9).sqrt()
    return matrix / (((x - x.mean(0)) @ matrix).square().sum(1).mean().sqrt() + 1e-9)


def _separation(x: Tensor, truth: Tensor) -> float:
    """How far above chance the nearest class mean is right, with each text left out of its own."""
    counts = truth.sum(0).clamp(min=1)
    distances = torch.cdist(x, truth.T @ x / counts[:, None])
    distances = torch.where(truth > 0, distances * counts / (counts - 1 + 1e-6), distances)
    right = truth.gather(1, distances.argmin(1, keepdim=True)).mean().item()
    return max(0.0, (right - 1 / len(counts)) / (1 - 1 / len(counts)))


def _names_help(x: Tensor, truth: Tensor, names: Tensor) -> bool:
    """Whether they resemble their own classes, as `lost card` does and `class 7` does not."""
    means = truth.T @ (x - x.mean(0)) / truth.sum(0).clamp(min=1)[:, None]
    likeness = (names - names.mean(0)) @ F.normalize(means, dim=1).T
    ranks = (likeness >= likeness.diag()[:, None]).sum(1) - 1
    return ranks.float().mean().item() < MAX_NAME_RANK * (len(names) - 1)
