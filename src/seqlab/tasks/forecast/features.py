"""What a network is told about a window. Nothing here is learned."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.tasks.forecast.windows import from_first_value

NO_DATE = -(2**62)
NEAR, FAR = 7, 2  # earlier seasons that are looked at: of the main cycle, and of a longer one
LEVELS, SLOPES = 5, 2  # how many a `Window` has
HARMONICS = 4  # of each cycle of the calendar
MIN_SCALE = 0.01  # of the series' mean seasonal change
LATELY = 0.7  # the weight of a value, beside the next one


class Layout(NamedTuple):
    """What a network must know of its data."""

    horizon: int
    season: int
    long_season: int
    """A longer cycle, in whole seasons; or the same."""
    inputs: int
    cycles: Sequence[int]
    """Those of the calendar, in seconds."""

    def distances(self) -> Tensor:
        """(horizon, NEAR + FAR): how far each step is from its like in earlier seasons."""
        steps = torch.arange(self.horizon)[:, None]
        cycles = (self.season, NEAR), (self.long_season, FAR)
        return torch.cat([m * (steps // m + 1 + torch.arange(count)) for m, count in cycles], 1)

    def lookback(self, context: int) -> int:
        return max(context, NEAR * self.season, FAR * self.long_season + self.season)


class Window(NamedTuple):
    """The last `context` values, and what they are measured by (Kim et al. 2022, RevIN)."""

    values: Tensor  # (batch, context), less the level
    changes: Tensor  # from a season earlier
    seen: Tensor  # 0 before the series' start
    level: Tensor  # (batch, 1): the mean of the last season
    scale: Tensor  # the mean absolute deviation
    noise: Tensor  # the mean size of the changes
    zeros: Tensor  # their share of the values
    levels: Tensor  # (batch, LEVELS): ways in which the level may be out of date
    slopes: Tensor  # (batch, SLOPES): the change in a season, lately and on the whole

    @classmethod
    def of(cls, past: Tensor, context: int, season: int) -> Self:
        seen, past = 1 - past.isnan().float(), from_first_value(past)
        level = _mean(past[:, -season:], seen[:, -season:])
        zeros = _mean((past[:, -context:] == 0).float(), seen[:, -context:])
        values, seen = (past[:, -context:] - level) * seen[:, -context:], seen[:, -context:]
        lag = season if season < context else 1
        has_change = F.pad(seen[:, :-lag], (lag, 0))
        changes = F.pad(values[:, lag:] - values[:, :-lag], (lag, 0)) * has_change
        mean = _mean(values, seen)
        scale = _mean((values - mean).abs(), seen) + MIN_SCALE
        noise = (changes.abs().sum(1, keepdim=True) + scale) / (has_change.sum(1, keepdim=True) + 1)

        ages = torch.arange(context - 1, -1, -1, device=past.device).clamp(max=150)
        lately, last_season = LATELY**ages, (1 - 1 / max(season, 4)) ** ages
        levels = [values[:, -1:], changes[:, -1:], mean]
        levels += [_mean(values, seen * lately), _mean(changes, has_change * lately)]
        slopes = [_mean(changes, has_change * last_season), _mean(changes, has_change)]
        return cls(
            values,
            changes,
            seen,
            level,
            scale,
            noise,
            zeros,
            torch.cat(levels, 1),
            torch.cat(slopes, 1),
        )

    def channels(self) -> Tensor:
        """(batch, context, 3)"""
        scaled = self.values / self.scale, self.changes / self.noise
        return torch.stack([*map(squash, scaled), 1 - self.seen], 2)

    def facts(self) -> Tensor:
        """(batch, 3 + LEVELS + SLOPES). The first says how relative the changes are."""
        sizes = [squash(self.level / self.scale), (self.noise / self.scale).log(), self.zeros]
        return torch.cat([*sizes, squash(torch.cat([self.levels, self.slopes], 1) / self.noise)], 1)


class Lags(NamedTuple):
    """What a series did at each step's place in earlier seasons: (batch, steps, NEAR + FAR)."""

    seen: Tensor
    values: Tensor
    """Less the present level."""
    shapes: Tensor
    """Less the level of their own season. With no season, they are the `values`."""

    @classmethod
    def of(cls, past: Tensor, level: Tensor, steps: Tensor, distances: Tensor, season: int) -> Self:
        places = (past.size(1) + steps[..., None] - distances).clamp(min=0)
        seen, past = 1 - _pick(past, places).isnan().float(), from_first_value(past) - level
        values = shapes = _pick(past, places)
        if season > 1:
            sums = past.cumsum(1)
            means = (sums - F.pad(sums, (season, 0))[:, :-season]) / season
            shapes = values - _pick(means, places + season - 1 - (steps % season)[..., None])
        return cls(seen, values, shapes)

    def scaled(self, window: Window) -> Tensor:
        scale, noise = window.scale[..., None], window.noise[..., None]
        parts = (
            self.values / scale,
            self.shapes / scale,
            (self.shapes - self.shapes[..., :1]) / noise,
        )
        return squash(torch.cat([part * self.seen for part in parts], 2))


class Inputs(NamedTuple):
    """Each step's known inputs."""

    unusual: Tensor
    """(batch, steps, 2 * inputs): less their mean at that place in earlier seasons; and how unusual
    the last season's were, which the level already shows."""
    unlike: Tensor  # (batch, steps, NEAR, inputs): how far from each of those
    views: Tensor  # (batch, steps, 4 * inputs + 1)

    @classmethod
    def of(cls, known: Tensor, context: int, steps: Tensor, distances: Tensor, season: int) -> Self:
        """NaN stands for inputs that are withheld."""
        is_given = (1 - known[:, :1, :1].isnan().float()).expand(-1, steps.size(1), 1)
        known, rows = known.nan_to_num(), torch.arange(known.size(0), device=known.device)[:, None]
        now = known[rows, context + steps]
        places = (context + steps[..., None] - distances[..., :NEAR]).clamp(min=0)
        differences = now[:, :, None] - known[rows[..., None], places]
        unusual, lately = differences.mean(2), known[:, :context][:, -season:].mean(1, keepdim=True)
        views = torch.cat([now, unusual, differences[:, :, 0], now - lately, is_given], 2)
        drift = lately - known[:, :context][:, -NEAR * season :].mean(1, keepdim=True)
        return cls(torch.cat([unusual, drift.expand_as(now)], 2), differences.abs(), views)


def waves(dates: Tensor, cycles: Sequence[int]) -> Tensor:
    """Where each date is in the day, the week and the year."""
    phases = torch.stack([(dates % cycle).float() / cycle for cycle in cycles], 2)
    rates = 2 * math.pi * (1 + torch.arange(HARMONICS, device=dates.device))
    angles = (phases[..., None] * rates).flatten(2)
    return torch.cat([angles.sin(), angles.cos()], 2) * (dates != NO_DATE)[..., None]


def squash(x: Tensor) -> Tensor:
    """Tames outliers as `asinh` does, which PyTorch computes one value at a time."""
    return x.sign() * x.abs().log1p()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1e-9)


def _pick(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(1, places.flatten(1)).view_as(places)
