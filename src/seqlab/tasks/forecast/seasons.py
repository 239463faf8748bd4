"""The cycles that series have, and each one's shape."""

from collections.abc import Sequence

import numpy as np

MAX_CYCLE = 800  # periods, where there is no calendar
SAMPLED_SERIES, SAMPLED_PERIODS = 200, 20_000
MEMORIES = np.array([0.5, 0.72, 0.92])  # the weight of a cycle, beside the one after it
SHRINKAGE = 0.7  # of James and Stein's, whose noise would include a season's slow change
MIN_F = 1.5  # the ratio of variances below which a short season is dropped
LONG = 30  # periods, beyond which a cycle is mostly smooth
PEAK = 2.5  # standard errors


def find_cycle(values: np.ndarray) -> list[int]:
    """Where there is no calendar: the first lag at which the changes clearly repeat, if any."""
    changes = np.diff(values[:SAMPLED_SERIES, -SAMPLED_PERIODS:], axis=1)
    length, count = changes.shape[1], np.maximum(1, (~np.isnan(changes)).sum(1, keepdims=True))
    changes = np.nan_to_num(changes - np.nansum(changes, 1, keepdims=True) / count)
    changes /= changes.std(1, keepdims=True) + 1e-12
    power = np.abs(np.fft.rfft(changes, 2 * length)) ** 2
    autocorrelation = np.fft.irfft(power.mean(0))[: min(length // 3 + 2, MAX_CYCLE)] / length
    before, here, after = autocorrelation[1:-2], autocorrelation[2:-1], autocorrelation[3:]
    peaks = np.where((here > before) & (here >= after), here, 0)
    if peaks.max(initial=0) < max(0.2 / len(changes) ** 0.1, 3 / count.sum() ** 0.5):
        return []
    return [2 + int(np.argmax(peaks >= 0.9 * peaks.max()))]


def main_season(values: np.ndarray, seasons: Sequence[int], horizon: int) -> int:
    """The cycle whose repetition forecasts best. A longer one must be clearly better."""
    values = values[:: 1 + len(values) // SAMPLED_SERIES, -SAMPLED_PERIODS:]
    tried = [season for season in seasons if 2 * season <= values.shape[1]]
    if len(tried) < 2:
        return seasons[0] if seasons else 1
    errors, longest = [], max(tried)
    for season in tried:
        lag = min(longest // season, 1 + horizon // 2 // season) * season
        errors.append(np.nansum(np.abs(values[:, longest:] - values[:, longest - lag : -lag]), 1))
    relative = np.mean(errors / (np.mean(errors, 0) + 1e-300), 1)
    return tried[int(np.argmax(relative <= 1.03 * relative.min()))]


def profile(values: np.ndarray, season: int) -> np.ndarray:
    """How far each place in the cycle is from the trend, starting with that of the first value:
    a classical decomposition, in which recent cycles count for more, and noise is shrunk."""
    rest = values - _trend(values, season)
    if season <= LONG:
        # A random walk's wanderings also look like a cycle, so the evidence is whitened.
        means = _by_phase(rest, season)[0]
        left = rest - means[np.arange(len(rest)) % season]
        likeness = np.clip(left[1:] @ left[:-1] / (left @ left + 1e-300), 0, 1)
        white, noise = _by_phase(rest - likeness * np.append(rest[0], rest[:-1]), season)
        return means * (1 - min(1, MIN_F * noise.mean() / (white.var(ddof=1) + 1e-30)) ** 2)
    width = season // 12 | 1
    padded = np.pad(rest, width // 2, mode="reflect")
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(padded, width), 1)
    rough, noise = _by_phase(rest - smooth, season)
    # A holiday's peak stands out of the noise, even if it has been seen only once.
    is_peak = np.abs(rough) > PEAK * noise**0.5
    plain = np.where(is_peak, 0, rough)
    wave, doubt = _by_phase(smooth, season)
    return _shrunk(wave, 2 * doubt) + np.where(is_peak, rough, _shrunk(plain, noise))


def _trend(values: np.ndarray, season: int) -> np.ndarray:
    """The centred mean of one cycle, continued in a straight line to both ends."""
    kernel = np.convolve(np.ones(season), np.ones(2 - season % 2))
    means = np.convolve(values, kernel / kernel.sum(), "valid")
    reach, steps = min(season, len(means) - 1), np.arange(1, len(kernel) // 2 + 1)
    first, last = (means[reach] - means[0]), (means[-1] - means[-1 - reach])
    slopes = np.array([first, last]) / max(reach, season / 2)
    return np.concatenate(
        [means[0] - slopes[0] * steps[::-1], means, means[-1] + slopes[1] * steps]
    )


def _by_phase(values: np.ndarray, season: int) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean at each place in the cycle, and its variance."""
    phases = np.arange(len(values)) % season
    weights = _memory(values, season) ** (np.arange(len(values))[::-1] // season)
    totals = np.bincount(phases, weights)
    means = np.bincount(phases, weights * values) / totals
    shares = np.bincount(phases, weights**2) / totals**2  # one over the count, in effect
    freedom = (totals * (1 - shares)).sum()
    variance = (weights * (values - means[phases]) ** 2).sum() / freedom
    return means - means.mean(), variance * shares


def _memory(values: np.ndarray, season: int) -> float:
    """The one with which earlier cycles best predict each next one, if there are enough to tell."""
    if (count := min(len(values) // season, 40)) < 6:
        return MEMORIES[1]
    cycles = values[-count * season :].reshape(count, season)
    ages = np.arange(2, count)[:, None] - np.arange(count)
    weights = np.where(ages > 0, MEMORIES[:, None, None] ** ages.clip(min=0), 0)
    predicted = weights / weights.sum(2, keepdims=True) @ cycles
    return MEMORIES[np.abs(predicted - cycles[2:]).sum((1, 2)).argmin()]


def _shrunk(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """James and Stein's estimate."""
    return means * max(0, 1 - SHRINKAGE * variances.mean() / (means.var(ddof=1) + 1e-30))
