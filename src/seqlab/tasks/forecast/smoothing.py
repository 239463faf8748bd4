"""ETS and Theta, fitted to one series at a time by statsmodels.

They work on what `adjustment` leaves of it. Once fitted, a model follows later values without being
fitted again, which gives a forecast from every origin for the price of one.
"""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqlab.tasks.forecast.adjustment import adjustment
from seqlab.tasks.forecast.windows import Origins, Series

ETS, THETA = "ETS", "Theta"
SMOOTHERS = (ETS, THETA)
MIN_DAMPED = 8  # values
SLOPE_DOUBT = 3  # times its variance in theory, since slopes also change
DOUBTS = {"none": 2, "straight": 0, "damped": 3}  # added to each trend's AICc
MAX_GROWTH = 5  # times the highest value so far
TEMPERATURE = 6  # of the weights; Akaike's 2 is surer of a trend than the future bears out
TOLERANCE = 1e11  # L-BFGS's `factr`: it stops at a gain of about 1e-5, in two thirds of the time
MIN_VALUES, MAX_VALUES, MAX_CYCLES = 4, 500, 8
MIN_CYCLES = 1.2
MAX_REFITS, MAX_FITS = 8, 32  # over one span: of a series, and of all where they are few
MIN_REVERTED, MIN_HORIZONS = 30, 3  # the values that `reversion` needs
SLOW_LEVEL = 0.3  # its memory, in horizons
Z = 1.2816  # standard deviations that hold 80% of a normal distribution


class Fit(NamedTuple):
    middle: np.ndarray  # (origins, horizon)
    errors: np.ndarray  # one step ahead, of every value
    growth: np.ndarray  # of the variance, by step
    alpha: float
    size: int
    """How many parameters it has."""

    def aicc(self, count: int) -> float:
        mean, size = np.mean(self.errors[:count] ** 2) + 1e-12, self.size + 1
        return count * np.log(mean) + 2 * size * count / max(1, count - size - 1)

    def variance(self, origins: np.ndarray) -> np.ndarray:
        """From the errors shortly before each origin."""
        count, sums = origins[0], np.append(0, np.cumsum(self.errors**2))
        recent = np.minimum(origins, max(30, count // 3))
        noise = (sums[origins] - sums[origins - recent]) / recent
        return noise[:, None] * self.growth * count / max(1, count - self.size)


def turns(count: int) -> np.ndarray:
    """The order in which series are taken. Those that there is time for are a fair sample."""
    return np.random.default_rng(0).permutation(count)


class Smoothed:
    """The forecasts from some origins, made one series at a time."""

    def __init__(
        self, series: Series, origins: Origins, seasons: Sequence[int], blind: bool = False
    ) -> None:
        """If `blind`, no known input is used."""
        self.series, self.origins, self.seasons, self.blind = series, origins, seasons, blind
        self.made = np.full((len(SMOOTHERS) + 1, origins.size, series.horizon), np.nan, np.float32)
        """Each of `SMOOTHERS`, then half the width of an 80% interval. NaN until it is made."""

    def add(self, rows: Iterable[int]) -> np.ndarray:
        for row in rows:
            own = slice(*np.searchsorted(self.origins.series, [row, row + 1]))
            if own.start < own.stop:
                self.made[:, own] = _forecast(
                    self.series, self.origins.take(own), self.seasons, self.blind
                )
        return self.made


def _forecast(series: Series, origins: Origins, seasons: Sequence[int], blind: bool) -> np.ndarray:
    row, times = origins.series[0], origins.times
    values = series.filled[row, series.lookback :].astype(float)
    inputs = np.hstack([series.known[row], series.days])[:, : 0 if blind else None]
    penalties = [series.known.shape[2]] * series.known.shape[2] + [1] * series.days.shape[1]
    made = np.full((len(SMOOTHERS) + 1, len(times), series.horizon), np.nan, np.float32)
    refits = int(np.clip(MAX_FITS // len(series.filled), 1, MAX_REFITS))
    period = max(series.horizon // 2, 1 + (times[-1] - times[0]) // refits)
    blocks = (times - times[0]) // period
    length = max(MAX_VALUES, MAX_CYCLES * max(seasons, default=1))
    for block in np.unique(blocks):
        own = times[blocks == block]
        first = max(series.panel.starts[row], own[0] - length)
        if own[0] - first >= MIN_VALUES:
            span = slice(first, own[-1] + series.horizon)
            made[:, blocks == block] = _adjusted_forecast(
                values[first : own[-1]],
                inputs[span],
                penalties,
                own - first,
                series.horizon,
                seasons,
            )
    return made


def _adjusted_forecast(
    values: np.ndarray,
    inputs: np.ndarray,
    penalties: Sequence[float],
    origins: np.ndarray,
    horizon: int,
    seasons: Sequence[int],
) -> np.ndarray:
    """All is fitted to the values before the first origin."""
    count = origins[0]
    seasons = [season for season in seasons if count >= max(MIN_CYCLES * season, season + 4)]
    root, effects = adjustment(values[:count], inputs, penalties, seasons)
    values = root.forward(values)
    ets, theta, variance = smoothed(values - effects[: len(values)], origins, horizon)
    middles = np.stack([ets, theta]) + effects[origins[:, None] + np.arange(horizon)]
    if root.degree > 1:  # a steep start would otherwise compound without end
        highest = np.maximum.accumulate(values)[origins - 1, None]
        middles = middles.clip(0, highest * MAX_GROWTH ** (1 / root.degree))
    # A season's shape was fitted to the same values, which hides some of their noise.
    variance = variance * count / max(count / 4, count - sum(seasons))
    return np.concatenate([root.back(middles), [Z * variance**0.5 * root.slope(middles[0])]])


def smoothed(values: np.ndarray, origins: np.ndarray, horizon: int) -> tuple[np.ndarray, ...]:
    """The ETS and Theta forecasts of a series with no season, and their variance."""
    count = origins[0]
    centre, unit = values[count - 1], np.abs(np.diff(values[:count])).mean()
    if not unit:
        last = np.repeat(values[origins - 1, None], horizon, 1)
        return last, last, np.zeros_like(last)
    values = (values - centre) / unit
    simple = fitted_ets(values, origins, horizon, has_trend=False)
    # Simple smoothing lags behind a trend. Add half the series' slope and it is Theta (Hyndman and
    # Billah 2003); add all of it, and it is ETS with a trend that never changes.
    lags = (1 - (1 - simple.alpha) ** np.arange(len(values) + 1)) / simple.alpha
    leads, lags = np.arange(horizon) + lags[origins, None], lags[:-1]
    slope, trended = np.polyfit(np.arange(count), values[:count], 1)[0], simple._replace(size=3)
    theta = simple.middle + slope / 2 * leads
    fits = {
        "none": simple,
        "straight": trended._replace(
            middle=simple.middle + slope * leads, errors=simple.errors - slope * lags
        ),
    }
    if count >= MIN_DAMPED:
        fits["damped"] = fitted_ets(values, origins, horizon, has_trend=True)
    # The trends are averaged by their evidence, which does better than choosing one (Kolassa 2011).
    aicc = np.array([fit.aicc(count) + DOUBTS[trend] for trend, fit in fits.items()])
    weights = np.exp((aicc.min() - aicc) / TEMPERATURE)
    ets = np.average([fit.middle for fit in fits.values()], 0, weights)
    variances = [fit.variance(origins) + (fit.middle - ets) ** 2 for fit in fits.values()]
    variance = np.average(variances, 0, weights)
    if count >= max(MIN_REVERTED, MIN_HORIZONS * horizon):
        shift, growth = reversion(values, simple, origins)
        ets, theta, variance = ets + shift, theta + shift, variance[:, :1] * growth
    return centre + unit * ets, centre + unit * theta, unit**2 * variance


def reversion(values: np.ndarray, simple: Fit, origins: np.ndarray) -> tuple[np.ndarray, ...]:
    """How far each forecast falls back to a slower level, and how its variance grows by step.

    ETS is fitted one step ahead, so it can take a passing swing for a new level. A series of
    several horizons shows by regression how much of a swing is left after each step.
    """
    from scipy.signal import lfilter

    count, horizon = origins[0], simple.middle.shape[1]
    alpha = min(1, 1 / (SLOW_LEVEL * horizon))
    slow = lfilter([alpha], [1, alpha - 1], values - values[0]) + values[0]
    levels = np.append((values - simple.errors)[1:], simple.middle[-1, 0])
    gaps, seen = slow - levels, count - horizon
    changes = sliding_window_view(values[1:count], horizon) - levels[:seen, None]
    sizes = np.abs(gaps[:seen]) + np.abs(changes).mean(1)
    weighted = gaps[:seen] / (np.maximum(sizes, np.median(sizes)) + 1e-9)  # so no spike decides
    pulls = (weighted @ changes / (weighted @ gaps[:seen] + 1e-9)).clip(0, 1)
    spreads = np.abs(changes - gaps[:seen, None] * pulls).mean(0) + 1e-9
    return gaps[origins - 1, None] * pulls, (spreads / spreads[0]) ** 2


def fitted_ets(values: np.ndarray, origins: np.ndarray, horizon: int, has_trend: bool) -> Fit:
    """With additive errors, and a damped trend or none."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    model_of = partial(ETSModel, trend="add" if has_trend else None, damped_trend=has_trend)
    with warnings.catch_warnings(action="ignore"):  # of convergence, which a backtest judges
        model = model_of(values[: origins[0]])
        start = [0.5, *model.start_params[1:]]
        found = model.fit(start, disp=False, return_params=True, factr=TOLERANCE)
        model = model_of(values) if len(values) > origins[0] else model
        predicted, states = model.smooth(found, return_raw=True)
    named = dict(zip(model.param_names, found, strict=True))
    alpha, beta = named["smoothing_level"], named.get("smoothing_trend", 0)
    reach = np.cumsum(named.get("damping_trend", 1) ** np.arange(1.0, horizon + 1))
    middle = states[origins - 1, :1] + (states[origins - 1, 1:2] if has_trend else 0) * reach
    growth = 1 + np.append(0, np.cumsum((alpha + beta * reach[:-1]) ** 2))
    # Any slope is an estimate too, whose error grows with each step.
    growth += SLOPE_DOUBT * (alpha * reach) ** 2 / origins[0]
    return Fit(middle, values - predicted, growth, alpha, len(found))
