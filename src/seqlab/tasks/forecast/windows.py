"""The windows that are cut from series.

An origin is the first period of a forecast: the window is what lies before it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.data.batcher import send
from seqlab.data.timeseries.dates import as_seconds
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.scales import INTERMITTENT, VALUES_AT_ONCE, Scales

MIN_RISES = 20  # with no fall, after which a series is taken for a running total
ENOUGH_WINDOWS = 60_000  # to train on; with more, only each series' newer ones are used
RECENT_HORIZONS = 10
RECENT = 200  # periods, that show whether a series is intermittent


class Origins(NamedTuple):
    """In order of series, then of time."""

    series: np.ndarray
    times: np.ndarray
    ends: np.ndarray
    """The period from which the truth may not be looked at."""

    @property
    def size(self) -> int:
        return len(self.times)

    def take(self, rows: slice | np.ndarray) -> "Origins":
        return Origins(*(part[rows] for part in self))

    def spread(self, limit: float) -> "Origins":
        """At most this many, drawn evenly but not in step with any season."""
        if self.size <= limit:
            return self
        rows = np.random.default_rng(0).choice(self.size, int(limit), replace=False)
        return self.take(np.sort(rows))

    def firsts(self, count: int, otherwise: int) -> np.ndarray:
        """The earliest of each of `count` series; `otherwise` is later than any."""
        times = np.full(count, otherwise)
        np.minimum.at(times, self.series, self.times)
        return times

    def chunks(self, size: int) -> Iterator["Origins"]:
        return (self.take(slice(start, start + size)) for start in range(0, self.size, size))


class Windows(NamedTuple):
    """What a network is given."""

    past: Tensor  # (batch, lookback), with NaN before the series' start
    known: Tensor  # (batch, context + horizon, inputs)
    dates: Tensor  # (batch, horizon), as seconds since 1970


class Reach(NamedTuple):
    """How many periods the parts of a window have."""

    lookback: int
    context: int
    horizon: int


class Series:
    """A panel, scaled and with its gaps filled, from which windows are cut on any device."""

    def __init__(
        self,
        panel: Panel,
        scales: Scales,
        input_scales: np.ndarray,
        days: np.ndarray,
        reach: Reach,
    ) -> None:
        """`days` has a row for each period, up to the horizon after the last."""
        self.panel, self.scales, self.reach = panel, scales, reach
        self.lookback, self.context, self.horizon = reach
        length, count = len(panel) + self.horizon, max(1, VALUES_AT_ONCE // len(panel))
        self.observed = np.pad(~np.isnan(panel.values), ((0, 0), (0, self.horizon)))
        self.filled = np.full((len(panel.names), self.lookback + length), np.nan, np.float32)
        self.first_negative, self.first_fall = np.zeros((2, len(panel.names)), int)
        for first in range(0, len(panel.names), count):
            rows = slice(first, first + count)
            values = carried(panel.values[rows])
            self.filled[rows, self.lookback : -self.horizon] = scales.take(rows).forward(values)
            self.first_negative[rows] = _first(values < 0)
            self.first_fall[rows] = 1 + _first(values[:, 1:] < values[:, :-1])

        centre, spread = input_scales[:, :, None].astype(np.float32)
        known = (panel.known[:, :length] - centre) / spread
        known = np.pad(
            known, ((0, 0), (0, length - known.shape[1]), (0, 0)), constant_values=np.nan
        )
        self.known = np.nan_to_num(carried(known), copy=False).clip(-100, 100)
        self.days = days.astype(np.float32)
        dates = panel.calendar.dates(panel.ticks_with(self.horizon))
        is_dated = panel.calendar.unit != "count"
        self.dates = as_seconds(dates.tz_localize(None)) if is_dated else np.zeros(length, np.int64)
        self.place(torch.device("cpu"))

    def place(self, device: torch.device) -> None:
        def padded(inputs: np.ndarray) -> Tensor:
            return F.pad(torch.from_numpy(inputs), (0, 0, self.context, 0))

        parts = map(torch.from_numpy, (self.filled, self.observed, np.array(self.dates)))
        tensors = *parts, padded(self.known), padded(self.days)
        self._filled, self._observed, self._dates, self._known, self._days = (
            tensor.to(device) for tensor in tensors
        )

    def origins(
        self, starts: np.ndarray | int, ends: np.ndarray, history: int, only_whole: bool = False
    ) -> Origins:
        """Those in each series' [start, end) with `history` periods behind them and something to
        predict. Horizons that run past the end are used too, unless there are plenty without."""
        starts = np.maximum(starts, self.panel.starts + history)
        stops = np.where(
            only_whole | (ends - starts >= 2 * self.horizon), ends - self.horizon + 1, ends
        )
        counts = (stops - starts).clip(min=0)
        series = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        times = np.arange(counts.sum()) + (starts + counts - counts.cumsum())[series]
        origins = Origins(series, times, ends[series])
        usable = self.observed[series, times]
        doubtful = origins.take(~usable)
        ahead = doubtful.times[:, None] + np.arange(0, self.horizon, 1 + self.horizon // 32)
        seen = self.observed[doubtful.series[:, None], ahead] & (ahead < doubtful.ends[:, None])
        usable[~usable] = seen.any(1)
        return origins.take(usable)

    def newest(self, series: np.ndarray) -> Origins:
        return Origins(series, self.panel.ends[series], self.panel.ends[series])

    def past(self, origins: Origins) -> Tensor:
        series, times, _ = send(np.stack(origins), self._filled.device)
        return self._filled.unfold(1, self.lookback, 1)[series, times]

    def windows(self, origins: Origins) -> Windows:
        series, times, _ = send(np.stack(origins), self._filled.device)
        length = self.context + self.horizon
        known = self._known.unfold(1, length, 1).mT[series, times]
        days = self._days.unfold(0, length, 1).mT[times]
        return Windows(
            self.past(origins),
            torch.cat([known, days], 2) if days.size(2) else known,
            self._dates.unfold(0, self.horizon, 1)[times],
        )

    def future(self, origins: Origins) -> Tensor:
        """What happened, scaled, with NaN where it is unknown or may not be looked at."""
        series, times, ends = send(np.stack(origins), self._filled.device)
        values = self._filled.unfold(1, self.horizon, 1)[series, times + self.lookback]
        is_seen = self._observed.unfold(1, self.horizon, 1)[series, times]
        is_seen &= torch.arange(self.horizon, device=times.device) < (ends - times)[:, None]
        return values.masked_fill(~is_seen, torch.nan)

    def truth(self, origins: Origins) -> np.ndarray:
        """The same, in the data's own units."""
        ahead = origins.times[:, None] + np.arange(self.horizon)
        values = self.panel.values[origins.series[:, None], ahead.clip(max=len(self.panel) - 1)]
        return np.where(ahead < origins.ends[:, None], values, np.nan)

    def floors(self, origins: Origins) -> np.ndarray:
        """What has never been negative is not forecast so, and a running total does not fall."""
        series, times, _ = origins
        floors = np.where(times <= self.first_negative[series], 0, -np.inf)
        rising = np.flatnonzero((times <= self.first_fall[series]) & (floors == 0))
        for row in np.unique(series[rising]):
            values, own = carried(self.panel.values[[row]])[0], rising[series[rising] == row]
            rises = np.append(0, np.cumsum(np.diff(values) > 0))[times[own] - 1]
            floors[own] = np.where(rises >= MIN_RISES, values[times[own] - 1], 0)
        return floors

    def is_intermittent(self, ends: np.ndarray) -> np.ndarray:
        """For each series: whether it was often zero, and never negative, in its recent past."""
        values = last_values(self.panel.values, ends, RECENT)
        is_often = (values == 0).sum(1) > INTERMITTENT * (~np.isnan(values)).sum(1)
        return is_often & (ends <= self.first_negative) & (ends > self.first_fall)


class OriginSampler:
    """Draws origins to train on: any series alike, then one of its newer periods."""

    def __init__(self, series: Series, ends: np.ndarray, season: int, cycle: int) -> None:
        """`cycle` is the longest season."""
        starts, stops = series.panel.starts, np.minimum(ends, series.panel.ends)
        history = np.clip((stops - starts) // 10, 1, series.context)
        recent = max(RECENT_HORIZONS * series.horizon, 2 * cycle, ENOUGH_WINDOWS // len(ends))
        self.firsts, self.ends = np.maximum(starts + history, stops - recent), ends
        self.counts = (stops - self.firsts).clip(min=0)
        self.size = int(self.counts.sum())
        self.seasoned = int((stops - np.maximum(self.firsts, starts + season)).clip(min=0).sum())
        """How many of them have a whole season behind them."""
        self.cumulative = np.minimum(self.counts, series.horizon).cumsum()

    def distinct(self, limit: int) -> Origins:
        """All of them, or a sample with none twice."""
        places = np.random.default_rng(0).choice(self.size, min(limit, self.size), replace=False)
        totals = self.counts.cumsum()
        series = np.searchsorted(totals, places, "right")
        times = self.firsts[series] + places - (totals - self.counts)[series]
        return Origins(series, times, self.ends[series])

    def draw(self, rng: np.random.Generator, count: int) -> Origins:
        series = np.searchsorted(
            self.cumulative, rng.integers(self.cumulative[-1], size=count), "right"
        )
        times = self.firsts[series] + rng.integers(self.counts[series])
        return Origins(series, times, self.ends[series])


def last_values(values: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    """(series, count): those before each series' end, with NaN before the first period."""
    periods = ends[:, None] + np.arange(-count, 0)
    return np.where(periods < 0, np.nan, np.take_along_axis(values, periods.clip(min=0), 1))


def carried(values: np.ndarray) -> np.ndarray:
    """With each NaN replaced by the last value before it on axis 1, if there is one."""
    if not (is_missing := np.isnan(values)).any():
        return values
    periods = np.arange(values.shape[1], dtype=np.int32).reshape(-1, *[1] * (values.ndim - 2))
    return np.take_along_axis(values, np.maximum.accumulate(periods * ~is_missing, 1), 1)


def from_first_value(past: Tensor) -> Tensor:
    """With a series' first value in place of the NaNs before it."""
    is_before = past.isnan()
    return torch.where(is_before, past.gather(1, is_before.sum(1, keepdim=True)), past)


def _first(mask: np.ndarray) -> np.ndarray:
    """The first True in each row, or else its length."""
    return np.pad(mask, ((0, 0), (0, 1)), constant_values=True).argmax(1)
