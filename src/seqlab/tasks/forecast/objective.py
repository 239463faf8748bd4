"""Predicting a horizon from the window before it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqlab.tasks.base import Objective, Prepared
from seqlab.tasks.forecast.model import Forecaster, SeriesSplit
from seqlab.tasks.forecast.network import mixup
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.windows import Origins, Series
from seqlab.tasks.setup import Setup
from seqlab.training.device import Hardware
from seqlab.training.step import Batch

VERDICT_SLOWDOWN = 2.5  # backtesting a window, against validating on it: 1.5 to 2.7 on ETTh1, M4


@dataclass(frozen=True, kw_only=True)
class CutSeries(Prepared[Panel]):
    series: Series
    season: int
    bounds: list[int]
    context: int
    train: Origins
    probe: Origins
    """Those validation origins that are scored during training."""
    val: Origins
    test: Origins
    """As many as there is time for, of `test_count`."""
    test_count: int


class WindowObjective(Objective[Forecaster, CutSeries]):
    def __init__(
        self, model: Forecaster, prepared: CutSeries, setup: Setup[ForecastOptions]
    ) -> None:
        self.series = prepared.series
        super().__init__(model, prepared, setup)
        self.test = SeriesSplit(prepared.series, prepared.test)
        self.test_share = prepared.test.count / prepared.test_count

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.filled = torch.from_numpy(self.series.filled).to(hardware.device)
        self.scaled = torch.from_numpy(self.series.scaled).to(hardware.device)

    def _windows(self, origins: Origins) -> tuple[Tensor, Tensor]:
        """The past and the future of each origin, cut on the device as `Series` cuts them."""
        context, horizon = self.plan.shape.context, self.series.horizon
        series, times = self.tensor(np.stack([origins.series, origins.times]))
        past = self.filled.unfold(1, context, 1)[series, times + self.series.lookback - context]
        future = self.scaled.unfold(1, horizon, 1)[series, times]
        is_late = times[:, None] + torch.arange(horizon, device=times.device) >= origins.end
        return past, future.masked_fill(is_late, torch.nan)

    def batch(self, step: int) -> Batch:
        rng, train = np.random.default_rng([self.settings.seed, step, 1]), self.prepared.train
        past, future = self._windows(train.take(rng.integers(train.count, size=self.plan.batch)))
        if self.plan.mixup:
            past, future = mixup(past, future, self.plan.mixup)
        known = (~future.isnan()).sum(1)
        return Batch((past, future), known / known.sum())

    def loss(self, past: Tensor, future: Tensor) -> Tensor:
        """The absolute error, which outliers sway far less than the squared error."""
        errors, known = (self.network(past) - future.nan_to_num()).abs(), ~future.isnan()
        return (errors * known).sum() / known.sum()

    def val_loss(self) -> float:
        probe = self.prepared.probe
        losses = (self.loss(*self._windows(part)) * part.count for part in probe.chunks())
        return float(sum(losses)) / probe.count

    def reserve(self, validation_seconds: float) -> float:
        cut = self.prepared
        probes = 4 + (cut.val.count + cut.test.count) / cut.probe.count
        return VERDICT_SLOWDOWN * validation_seconds * probes + 0.2
