"""Series on a common scale, and the windows that are cut from them.

An origin is the first period of a forecast: the window is what lies before it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

LOG_EVIDENCE = 0.03  # nats a step, by which logarithms must make the changes more alike
WINDOWS_AT_ONCE = 512
FARTHEST = 1e6  # standard deviations; further would overflow when squared in fp32


class Scales(NamedTuple):
    """For each series, measured on the training rows alone."""

    is_log: np.ndarray
    """Whether it changes by percentages, and so is modelled in logarithms."""
    floor: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    deviation: np.ndarray
    """The standard deviation of the raw values."""
    naive_error: np.ndarray
    """The mean change over one season: the unit of MASE."""

    @classmethod
    def of(cls, values: np.ndarray, season: int) -> Self:
        raw = pd.DataFrame(values.T)
        logs = pd.DataFrame(np.log(np.where(raw > 0, raw, np.nan)))
        # Box and Cox's likelihood, for the two transforms that keep a meaning.
        with np.errstate(all="ignore"):
            gain = np.log(raw.diff().std() / logs.diff().std()) - logs.mean()
        is_log = (raw.min() > 0) & (raw.max() > 1.5 * raw.min()) & (gain > LOG_EVIDENCE)
        modelled = pd.DataFrame(np.where(is_log, logs, raw))
        level = raw.mean().abs().where(raw.mean() != 0, 1.0)  # a unit for series that never vary

        def positive(amounts: pd.Series) -> np.ndarray:
            return amounts.where(amounts > 1e-12 * level, level).to_numpy()

        spread = modelled.std(ddof=0)
        return cls(
            is_log.to_numpy(), (raw.min() / 100).to_numpy(), modelled.mean().to_numpy(),
            np.where(is_log, spread, positive(spread)), positive(raw.std(ddof=0)),
            positive(raw.diff(season).abs().mean()),
        )  # fmt: skip

    def patched(self, other: "Scales") -> "Scales":
        """These scales, with the other's for the series that have none."""
        lacking = np.isnan(self.centre)
        return Scales(
            *(np.where(lacking, theirs, ours) for ours, theirs in zip(self, other, strict=True))
        )

    def forward(self, values: np.ndarray) -> np.ndarray:
        logs = self.is_log.astype(bool)
        values = values.copy()
        values[logs] = np.log(np.maximum(values[logs], self.floor[logs, None]))
        return ((values - self.centre[:, None]) / self.spread[:, None]).clip(-FARTHEST, FARTHEST)

    def back(self, scaled: np.ndarray, series: np.ndarray) -> np.ndarray:
        values = scaled * self.spread[series, None] + self.centre[series, None]
        logs = self.is_log[series].astype(bool)
        values[logs] = np.exp(values[logs].clip(max=100))
        return values


@dataclass(frozen=True)
class Origins:
    series: np.ndarray
    times: np.ndarray
    end: int
    """The period from which the truth may not be looked at."""

    @property
    def count(self) -> int:
        return len(self.times)

    def take(self, rows: slice | np.ndarray) -> "Origins":
        return Origins(self.series[rows], self.times[rows], self.end)

    def spread(self, limit: float) -> "Origins":
        """At most this many, drawn evenly but not in step with any season."""
        if self.count <= limit:
            return self
        rows = np.random.default_rng(0).choice(self.count, int(limit), replace=False)
        return self.take(np.sort(rows))

    def chunks(self) -> list["Origins"]:
        starts = range(0, self.count, WINDOWS_AT_ONCE)
        return [self.take(slice(start, start + WINDOWS_AT_ONCE)) for start in starts]


class Series:
    """Cuts windows of up to `lookback` periods, and the `horizon` periods after them."""

    def __init__(self, values: np.ndarray, scales: Scales, lookback: int, horizon: int) -> None:
        self.scales, self.lookback, self.horizon = scales, lookback, horizon
        scaled = scales.forward(values).astype(np.float32)
        self.observed = ~np.isnan(scaled)
        # A gap takes the value before it. The time before a series starts takes its first value,
        # which no origin precedes.
        filled = pd.DataFrame(scaled.T).ffill().bfill().fillna(0).to_numpy(np.float32).T
        self.filled = np.pad(np.ascontiguousarray(filled), ((0, 0), (lookback, 0)), mode="edge")
        self.raw = np.pad(values, ((0, 0), (0, horizon)), constant_values=np.nan)
        self.scaled = np.pad(scaled, ((0, 0), (0, horizon)), constant_values=np.nan)
        self.never_negative = ~np.logical_or.accumulate(values < 0, axis=1)

    def origins(self, start: int, end: int, history: int = 1, whole: bool | None = None) -> Origins:
        """Those in [start, end) with `history` periods behind them and something to predict.

        Horizons that run past `end` are used too, unless `whole`, or there are plenty without.
        """
        whole = end - start >= 2 * self.horizon if whole is None else whole
        times = np.arange(start, end - (self.horizon - 1) * whole)
        seen = np.pad(np.cumsum(self.observed[:, :end], axis=1), ((0, 0), (1, 0)))
        usable = seen[:, np.minimum(times + self.horizon, end)] > seen[:, times]
        usable &= seen[:, np.maximum(times - history + 1, 0)] > 0
        at, series = np.nonzero(usable.T)
        return Origins(series, times[at], end)

    def past(self, origins: Origins, length: int | None = None) -> np.ndarray:
        length = length or self.lookback
        windows = sliding_window_view(self.filled, length, 1)
        return windows[origins.series, origins.times + self.lookback - length]

    def future(self, origins: Origins, raw: bool = False) -> np.ndarray:
        """What happened, with NaN where it is unknown or may not be looked at."""
        windows = sliding_window_view(self.raw if raw else self.scaled, self.horizon, 1)
        values = windows[origins.series, origins.times]
        values[origins.times[:, None] + np.arange(self.horizon) >= origins.end] = np.nan
        return values

    def unscaled(self, forecasts: np.ndarray, origins: Origins) -> np.ndarray:
        """In the data's own units. A series that has never been negative is not forecast so."""
        floor = np.where(self.never_negative[origins.series, origins.times - 1], 0, -np.inf)
        return np.maximum(self.scales.back(forecasts, origins.series), floor[:, None])
