"""Forecasters that need no network. Each is a matrix: forecast = recent values @ matrix."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch

from seqlab.tasks.forecast.windows import Origins, Series

LAST, NAIVE, LINEAR, TREND = "last value", "seasonal naive", "linear", "seasonal trend"
BASELINES = (LAST, NAIVE, LINEAR)
MAX_CYCLE = 800  # periods; the matrices grow with it
MAX_HARMONICS = 12
RIDGES = (1e-6, 1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0)  # times the inputs' variance
FLOPS = 1e10  # what one search or fit may spend


def apply(matrix: np.ndarray, past: torch.Tensor) -> torch.Tensor:
    # With PyTorch, because NumPy's own threads would go on spinning and slow the network.
    return past[:, -len(matrix) :] @ torch.from_numpy(matrix)


def naive(season: int, horizon: int) -> np.ndarray:
    """Repeat the last `season` values."""
    return (np.arange(season)[:, None] == np.arange(horizon) % season).astype(np.float32)


def error(matrix: np.ndarray, past: np.ndarray, future: np.ndarray) -> float:
    return float(np.nanmean(np.abs(apply(matrix, torch.from_numpy(past)).numpy() - future)))


def choose_season(series: Series, origins: Origins, seasons: Sequence[int]) -> int:
    """The cycle whose repetition forecasts best. A longer one must be clearly better."""
    origins = origins.spread(500)
    if len(seasons) < 2 or not origins.count:
        return seasons[0] if seasons else 1
    past, future = series.past(origins, max(seasons)), series.future(origins)
    errors = [error(naive(season, series.horizon), past, future) for season in seasons]
    return next(
        season for season, e in zip(seasons, errors, strict=True) if e <= 1.03 * min(errors)
    )


def find_cycle(values: np.ndarray) -> list[int]:
    """Where there is no calendar: the first lag at which the changes clearly repeat, if any."""
    changes = np.nan_to_num(np.diff(values[:200, -20_000:], axis=1))
    changes -= changes.mean(1, keepdims=True)
    changes /= changes.std(1, keepdims=True) + 1e-12
    length = changes.shape[1]
    power = np.abs(np.fft.rfft(changes, 2 * length)) ** 2
    autocorrelation = np.fft.irfft(power.mean(0))[: min(length // 3 + 2, MAX_CYCLE)] / length
    before, here, after = autocorrelation[1:-2], autocorrelation[2:-1], autocorrelation[3:]
    peaks = np.where((here > before) & (here >= after), here, 0)
    if peaks.max(initial=0) < max(0.2, 3 / length**0.5):
        return []
    return [2 + int(np.argmax(peaks >= 0.9 * peaks.max()))]


def seasonal_trend(
    series: Series, origins: Origins, seasons: Sequence[int], longest: int
) -> np.ndarray:
    """The best, on these origins, of a few ways to continue a level, a slope and cycles."""
    origins = origins.spread(np.clip(FLOPS / (60 * longest * series.horizon), 50, 2000))
    past, future = series.past(origins, longest), series.future(origins)
    matrices = []
    for count in range(bool(seasons), len(seasons) + 1):
        cycle = seasons[count - 1] if count else max(4, series.horizon)
        length = min(longest, max(8 * cycle, 4 * series.horizon))
        for slope, half_life in product((False, True), (0.7 * cycle, 2 * cycle, 8 * cycle)):
            fitted, surprise = _curve(length, series.horizon, seasons[:count], slope, half_life)
            for fading in (0.0, 0.7, 0.97):  # how the latest surprise carries into the forecast
                carried = surprise[:, None] * fading ** np.arange(1, series.horizon + 1)
                matrices.append((fitted + carried).astype(np.float32))
    return min(matrices, key=lambda matrix: error(matrix, past, future))


def _curve(
    length: int, horizon: int, seasons: Sequence[int], slope: bool, half_life: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares, as a matrix that extends the curve and a vector that gives the last
    value's distance from it."""
    time = np.arange(-length, horizon) + 1.0
    harmonics = {s: min(s // 2, MAX_HARMONICS if s < 100 else 4) for s in seasons}
    rates = {k / season for season, limit in harmonics.items() for k in range(1, limit + 1)}
    waves = [wave(2 * np.pi * rate * time) for rate in sorted(rates) for wave in (np.sin, np.cos)]
    basis = np.stack([np.ones_like(time), *[time / length] * slope, *waves], axis=1)
    weighted = basis[:length].T * 0.5 ** (-time[:length] / half_life)
    fit = np.linalg.solve(weighted @ basis[:length] + 1e-8 * np.eye(len(weighted)), weighted)
    return (basis[length:] @ fit).T, (np.arange(length) == length - 1) - basis[length - 1] @ fit


def ridge(
    series: Series, origins: Origins, length: int, strengths: Sequence[float]
) -> list[np.ndarray]:
    """Ridge regression from a window, less its mean, to the horizon: a matrix for each strength."""
    affordable = 2 * FLOPS / (length * (length + series.horizon))
    origins = origins.spread(np.clip(affordable, 2000, 50_000))
    past = torch.from_numpy(series.past(origins, length))
    future = torch.from_numpy(series.future(origins))
    level = past.mean(1, keepdim=True)
    # A missing outcome is given the window's mean, which pulls the fit only towards caution.
    inputs, outcomes = past - level, (future - level).nan_to_num()
    variances, axes = torch.linalg.eigh((inputs.T @ inputs).double())
    moments = axes.T @ (inputs.T @ outcomes).double()
    matrices = []
    for strength in strengths:
        damped = variances.clamp(min=0) + strength * variances.mean() + 1e-9
        weights = axes @ (moments / damped[:, None])
        matrices.append((weights - weights.mean(0) + 1 / length).float().numpy())
    return matrices
