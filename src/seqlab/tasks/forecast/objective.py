"""Predicting the quantiles of a horizon from the window before it."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.tasks.base import Objective
from seqlab.tasks.forecast.features import NO_DATE
from seqlab.tasks.forecast.model import Forecaster
from seqlab.tasks.forecast.network import QUANTILES
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.prepare import CutSeries
from seqlab.tasks.forecast.windows import Origins, Windows, from_first_value
from seqlab.tasks.setup import Setup
from seqlab.training.device import Hardware
from seqlab.training.step import Batch

SAMPLED_STEPS, VALIDATED_STEPS = 8, 32  # of a horizon; neighbouring steps teach much the same
MAX_SHARE = 0.7  # of the second example in a mixture
OUTLIER = 50.0  # an error, in mean changes, that is no longer squared
DROWNING = 300.0  # the loss from which only its logarithm counts
WITHHELD = 0.1  # how often the known inputs are hidden, so that their worth can be measured
VERDICT_SLOWDOWN = 2.5  # backtesting a window, against validating on it
Example = tuple[Windows, Tensor]


class QuantileObjective(Objective[Forecaster, CutSeries]):
    has_outliers = True

    def __init__(
        self, model: Forecaster, prepared: CutSeries, setup: Setup[ForecastOptions]
    ) -> None:
        fits = prepared.series.reach == model.reach  # not so in a run that 0.2 began
        self.series = prepared.series if fits else model.series(prepared.data)
        self.sampler, self.test_share = prepared.train, prepared.test_share
        self.is_intermittent = self.series.is_intermittent(prepared.bounds[0])
        self.scored_weights: dict[str, Tensor] = {}
        super().__init__(model, prepared, setup)

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.series.place(hardware.device)
        self.levels = torch.tensor(QUANTILES, device=hardware.device)

    def start_refit(self, scored_weights: dict[str, Tensor]) -> None:
        self.scored_weights, self.sampler = scored_weights, self.prepared.everything
        self.is_intermittent = self.series.is_intermittent(self.series.panel.ends)

    def batch(self, step: int) -> Batch:
        rng, size = np.random.default_rng([self.settings.seed, step, 1]), self.plan.batch
        origins, horizon = self.sampler.draw(rng, size), self.series.horizon
        (windows, future), is_sparse = self._example(origins), self.is_intermittent[origins.series]
        if self.plan.mixup:
            is_mixed = (rng.random(size) < self.plan.mixup) & ~is_sparse
            signs = np.where(is_mixed & (rng.random(size) < 0.5), -1, 1)
            shares = MAX_SHARE * rng.random(size) * is_mixed
            sign, share = self.tensor(np.stack([signs, shares]).astype(np.float32))[..., None]
            other = self._example(self.sampler.draw(rng, size))
            windows, future = mixup((windows, future), other, sign, share)
        is_withheld = self.tensor(rng.random((2, size, 1)) < WITHHELD)
        known = windows.known.masked_fill(is_withheld[0, ..., None], torch.nan)
        dates = windows.dates.masked_fill(is_withheld[1], NO_DATE)

        count = min(SAMPLED_STEPS, horizon)
        places = (np.arange(count) + rng.random((size, count))) / count  # one in each stretch
        steps = self.tensor((places * horizon).astype(np.int64))
        future = future.gather(1, steps)
        counts = (~future.isnan()).sum(1)
        tensors = windows.past, known, dates, steps, future, self.tensor(is_sparse)
        return Batch(tensors, counts / counts.sum().clamp(min=1))

    def _example(self, origins: Origins) -> Example:
        return self.series.windows(origins), self.series.future(origins)

    def loss(
        self,
        past: Tensor,
        known: Tensor,
        dates: Tensor,
        steps: Tensor,
        future: Tensor,
        is_sparse: Tensor,
    ) -> Tensor:
        """The pinball loss. The median of intermittent demand is zero, and adds up to nothing, so
        there the middle is drawn to the mean."""
        quantiles, truth = self.network(past, known, dates, steps), future.nan_to_num()
        centre = quantiles[..., 1:2]
        pull = (centre - centre.detach()) * is_sparse[:, None, None]  # the tails', on the mean
        errors, levels = truth[..., None] - (quantiles - pull), self.levels
        lower, middle, upper = torch.maximum(levels * errors, (levels - 1) * errors).unbind(2)
        squared = F.huber_loss(quantiles[..., 1], truth, reduction="none", delta=OUTLIER) / 2
        losses = lower + upper + torch.where(is_sparse[:, None], squared, middle)
        # A series that has outgrown its scale a thousandfold must not drown out the others.
        losses, is_seen = DROWNING * torch.log1p(losses / DROWNING), ~future.isnan()
        return (losses * is_seen).sum() / is_seen.sum().clamp(min=1)

    def val_loss(self) -> float:
        total, horizon = 0.0, self.series.horizon
        steps = self.tensor(np.arange(horizon)[:: 1 + horizon // VALIDATED_STEPS].copy())
        for part in self.prepared.probe.chunks(1024):
            future, is_sparse = (
                self.series.future(part)[:, steps],
                self.tensor(self.is_intermittent[part.series]),
            )
            loss = self.loss(
                *self.series.windows(part), steps.expand(part.size, -1), future, is_sparse
            )
            total += float(loss) * part.size
        return total / self.prepared.probe.size

    def reserve(self, validation_seconds: float) -> float:
        cut, horizon = self.prepared, self.series.horizon
        parts = filter(None, (cut.val, cut.test, cut.blind_test, cut.newest))
        probes = (
            sum(part.origins.size for part in parts)
            / cut.probe.size
            * max(1, horizon / VALIDATED_STEPS)
        )
        return VERDICT_SLOWDOWN * validation_seconds * probes + 0.3


def mixup(first: Example, second: Example, sign: Tensor, share: Tensor) -> Example:
    """Add a share of the second example to the first, and perhaps turn it upside down. Cycles,
    trends and effects add up, so the result is a fair example, and one that cannot have been
    memorised."""
    (windows, future), (other, other_future) = first, second
    past = sign * (windows.past + share * from_first_value(other.past))
    known = sign[..., None] * (windows.known + share[..., None] * other.known)
    future = sign * torch.where(share > 0, future + share * other_future, future)
    return Windows(past, known, windows.dates.masked_fill(sign < 0, NO_DATE)), future
