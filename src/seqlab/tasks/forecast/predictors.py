"""All the ways that a run can forecast, and the intervals around the one that it uses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqlab.tasks.forecast import baseline
from seqlab.tasks.forecast.baseline import LINEAR, TREND
from seqlab.tasks.forecast.network import WindowForecaster
from seqlab.tasks.forecast.windows import Origins, Series

NETWORK = "network"
BLENDS = tuple(
    " + ".join(parts) for n in (2, 3) for parts in combinations((NETWORK, LINEAR, TREND), n)
)
"""Plain averages: weights fitted on a short validation span mostly fit its noise."""
LEVELS = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Predictors:
    network: WindowForecaster
    matrices: Mapping[str, np.ndarray]

    @property
    def names(self) -> list[str]:
        return [*self.matrices, NETWORK]

    def with_linear(self, matrix: np.ndarray) -> "Predictors":
        return Predictors(self.network, {**self.matrices, LINEAR: matrix})

    @property
    def lookback(self) -> int:
        return max(self.network.straight.in_features, *map(len, self.matrices.values()))

    @torch.inference_mode()
    @torch.autocast("cpu", enabled=False)  # a caller's bf16 would keep only three digits
    def __call__(self, past: np.ndarray, names: Collection[str]) -> dict[str, np.ndarray]:
        """The scaled forecasts of the named predictors or blends."""
        made = self.forecasts(torch.from_numpy(past), names)
        return {name: forecast.numpy() for name, forecast in made.items()}

    def forecasts(self, past: Tensor, names: Collection[str]) -> dict[str, Tensor]:
        parts = {part for name in names for part in name.split(" + ")}
        made = {part: baseline.apply(self.matrices[part], past) for part in parts - {NETWORK}}
        if NETWORK in parts:
            straight = self.network.straight
            recent = past[:, -straight.in_features :].to(straight.weight.device)
            made[NETWORK] = self.network(recent).cpu()
        return {name: torch.stack([made[p] for p in name.split(" + ")]).mean(0) for name in names}


class Intervals(NamedTuple):
    """Conformal intervals: the errors made on the validation rows, relative to how restless each
    series had lately been and to how far ahead the step is."""

    by_step: np.ndarray
    by_level: np.ndarray
    lags: np.ndarray

    @classmethod
    def fit(
        cls, predictors: Predictors, name: str, series: Series, origins: Origins, season: int
    ) -> Self:
        # About half a horizon, and the same in whole seasons; both short beside the window.
        lag = max(1, min((series.horizon + 1) // 2, series.lookback // 4))
        lags = np.array([lag, min(season * -(-lag // season), max(1, series.lookback // 2))])
        parts = []
        for chunk in origins.spread(np.clip(500_000 / series.horizon, 200, 4000)).chunks():
            past = series.past(chunk)
            error = predictors(past, [name])[name] - series.future(chunk)
            parts.append(error / restlessness(past, lags))
        errors = np.concatenate(parts)
        by_step = _typical_by_step(pd.DataFrame(np.abs(errors)))
        # Few independent errors understate the next ones, as Student's t is wider than a normal.
        span = (origins.end - origins.times.min()) * len(np.unique(origins.series)) ** 0.5
        widening = 1 + 1.5 / _independent(errors, span)
        return cls(by_step, widening * np.nanquantile(np.abs(errors) / by_step, LEVELS), lags)

    def widths(self, past: np.ndarray) -> np.ndarray:
        return restlessness(past, self.lags) * self.by_step

    def half_width(self, past: np.ndarray, level: float) -> np.ndarray:
        return self.widths(past) * np.interp(level / 100, LEVELS, self.by_level)


def _typical_by_step(sizes: pd.DataFrame) -> np.ndarray:
    """Neighbouring steps share their evidence, and a later step is never surer than an earlier."""
    horizon, counts = sizes.shape[1], sizes.count()
    typical = sizes.quantile(0.7).where(counts >= counts.max() / 4)
    reached = 1 + np.flatnonzero(typical.notna())[-1]
    smooth = typical.rolling(1 + horizon // 6, center=True, min_periods=1).mean().cummax()
    beyond = np.maximum(1, np.arange(1, horizon + 1) / reached) ** 0.5  # as in a random walk
    return smooth.ffill().bfill().to_numpy() * beyond + 1e-9


def _independent(errors: np.ndarray, span: float) -> float:
    """How many independent errors a span holds, given how alike each is to the next step's."""
    likeness = np.nansum(errors[:, 1:] * errors[:, :-1]) / (np.nansum(errors[:, 1:] ** 2) + 1e-12)
    return max(1.0, span / errors.shape[1], span * (1 - likeness) / (1 + abs(likeness)))


def restlessness(past: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """(windows, 1): the mean change over the lag that repeats best, so that a steady cycle does
    not count as unrest. The floor is for a series that has been flat."""
    past = past[:, -(500 + lags.max()) :]
    changes = [np.abs(past[:, lag:] - past[:, :-lag]).mean(1, keepdims=True) for lag in lags]
    return np.min(changes, axis=0) + 1e-3
