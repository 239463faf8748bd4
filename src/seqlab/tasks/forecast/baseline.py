"""Forecasters that are each a matrix: forecast = recent values @ matrix."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from seqlab.tasks.forecast.windows import Origins, Series, from_first_value

LAST, MEAN, NAIVE, LINEAR = "last value", "mean", "seasonal naive", "linear"
RIDGES = (1e-6, 1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0)  # times the inputs' variance
FLOPS = 1.5e10  # what one fit may spend
WILD = 1.5  # times the usual window's spread, beyond which a window would sway the fit


def apply(matrix: Tensor, past: Tensor) -> Tensor:
    # With PyTorch, because NumPy's own threads would go on spinning and slow the network.
    return from_first_value(past[:, -len(matrix) :]) @ matrix


def naive(season: int, horizon: int) -> Tensor:
    """Repeat the last `season` values."""
    return (torch.arange(season)[:, None] == torch.arange(horizon) % season).float()


def error(matrix: Tensor, series: Series, origins: Origins) -> float:
    forecasts = apply(matrix, series.past(origins))
    return float((forecasts - series.future(origins)).abs().nanmean())


def affordable_windows(series: Series) -> int:
    return int(np.clip(FLOPS / (series.context * (series.context + series.horizon)), 2000, 50_000))


def ridge(series: Series, origins: Origins, strengths: Sequence[float]) -> list[Tensor]:
    """Ridge regression from a window, less its mean, to the horizon: a matrix for each strength."""
    length = series.context
    is_padded = origins.times - length < series.panel.starts[origins.series]
    origins = origins.take(~is_padded) if is_padded.mean() < 0.25 else origins
    past = from_first_value(series.past(origins)[:, -length:])
    level, spread = past.mean(1, keepdim=True), past.std(1, correction=0, keepdim=True)
    weights = 1 / (spread / (WILD * spread.median() + 1e-9)).clamp(min=1)
    # A missing outcome is given the window's mean, which pulls the fit only towards caution.
    inputs, outcomes = (past - level) * weights, (series.future(origins) - level) * weights
    is_whole = ~outcomes[:, -1].isnan()
    if is_whole.float().mean() > 0.25:
        inputs, outcomes = inputs[is_whole], outcomes[is_whole]
    variances, axes = torch.linalg.eigh((inputs.T @ inputs).double())
    moments = axes.T @ (inputs.T @ outcomes.nan_to_num()).double()
    matrices = []
    for strength in strengths:
        damped = variances.clamp(min=0) + strength * variances.mean() + 1e-9
        slopes = axes @ (moments / damped[:, None])
        matrices.append((slopes - slopes.mean(0) + 1 / length).float())
    return matrices
