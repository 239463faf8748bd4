"""Each series' size, which puts them all on one scale."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

FARTHEST = 1e7  # scaled; further would overflow when squared and summed in fp32
MAX_LEVEL = 1000  # scaled; a higher one would leave fp32 too few digits for the changes
CLEARLY = 4  # standard errors
YOUNG = 6, 24  # values
VALUES_AT_ONCE = 2_000_000
INTERMITTENT = 0.25  # the share of zeros from which the median says too little about the total


class Scales(NamedTuple):
    """For each series, measured on its training rows alone."""

    is_log: np.ndarray
    """Whether it is modelled in logarithms, none of them below that of its `floor`."""
    floor: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    deviation: np.ndarray
    """The standard deviation of the raw values."""
    naive_error: np.ndarray
    """The mean change over one season: the unit of MASE."""
    naive_squared: np.ndarray
    """The mean of its square, for RMSSE."""

    @classmethod
    def of(cls, values: np.ndarray, ends: np.ndarray, season: int) -> Self:
        """From the values before `ends`; or from the first two seasons of a younger series."""
        parts, count = [], max(1, VALUES_AT_ONCE // values.shape[1])
        for first in range(0, len(values), count):
            rows = slice(first, first + count)
            counts = (~np.isnan(values[rows])).cumsum(1, dtype=np.int32)
            is_used = (np.arange(values.shape[1]) < ends[rows, None]) | (
                counts <= np.clip(2 * season, *YOUNG)
            )
            parts.append(_measured(np.where(is_used, values[rows], np.nan), season))
        level, spread, deviation, naive_error, naive_squared = np.hstack(parts)
        # Zero stays at zero if it can, so that the network sees how relative the changes are.
        centre = level - level.clip(-MAX_LEVEL * spread, MAX_LEVEL * spread)
        zeros = np.zeros(len(values))
        return cls(zeros, zeros, centre, spread, deviation, naive_error, naive_squared)

    def take(self, series: np.ndarray | slice) -> "Scales":
        return Scales(*(part[series] for part in self))

    def forward(self, values: np.ndarray) -> np.ndarray:
        scaled = values - self.centre[:, None]
        logs = np.flatnonzero(self.is_log)
        scaled[logs] = np.log(np.maximum(values[logs], self.floor[logs, None]))
        scaled[logs] -= self.centre[logs, None]
        scaled /= self.spread[:, None]
        return scaled.clip(-FARTHEST, FARTHEST, out=scaled).astype(np.float32)

    def back(self, scaled: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """In the data's units, with no row below its one of `floors`."""
        values, logs = scaled * self.spread[:, None] + self.centre[:, None], self.is_log == 1
        values[logs] = np.exp(values[logs].clip(max=100))
        return np.maximum(values, floors[:, None])


def _measured(values: np.ndarray, season: int) -> np.ndarray:
    """Each series' mean, spread, standard deviation, and mean seasonal change and its square."""
    level = _mean(values)
    deviation = np.sqrt(_mean((values - level[:, None]) ** 2))
    unit = np.where(level == 0, 1, np.abs(level))  # for a series that never varies
    varies = deviation > 1e-12 * unit
    deviation = np.where(varies, deviation, unit)
    naive = np.stack([deviation, deviation**2])
    for lag in (1, season):  # a series may be too short, or too regular, for the season
        changes = np.abs(values[:, lag:] - values[:, :-lag])
        means = np.stack([_mean(changes), _mean(changes**2)])
        naive = np.where(means[0] > 1e-6 * deviation, means, naive)
    spread = np.where(varies | (level == 0), naive[0], unit / MAX_LEVEL)
    return np.vstack([level, spread, deviation, naive])


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, 1) / np.maximum(1, (~np.isnan(values)).sum(1))


def input_scales(known: np.ndarray) -> np.ndarray:
    """(2, series, inputs): the centre and spread of each series' known inputs."""
    if not known.shape[2]:
        return np.zeros((2, len(known), 0))
    rows = known.transpose(0, 2, 1).reshape(-1, known.shape[1])
    centre = _mean(rows)
    spread = np.sqrt(_mean((rows - centre[:, None].astype(np.float32)) ** 2))
    # A rare flag has a small deviation, and would stand too far out.
    spread = np.fmax(spread, (np.fmax.reduce(rows, 1) - np.fmin.reduce(rows, 1)) / 4)
    spreads = pd.DataFrame(spread.reshape(len(known), -1)).where(lambda table: table > 1e-9)
    spreads = spreads.fillna(spreads.median()).fillna(1)
    return np.stack([centre.reshape(len(known), -1), spreads.to_numpy()])


def orientations(values: np.ndarray, known: np.ndarray, ends: np.ndarray, lag: int) -> np.ndarray:
    """(series, inputs): -1 where an input clearly moves a series the other way than it moves most,
    before `ends`. Turned over there, it means the same in all, which one network can learn."""
    is_early = np.arange(lag, values.shape[1]) < ends[:, None]
    changes = np.where(is_early, values[:, lag:] - values[:, :-lag], np.nan)
    agreements = np.zeros((len(values), known.shape[2]))
    for i in range(known.shape[2]):
        inputs = known[:, : values.shape[1], i]
        signs = np.nan_to_num(np.sign(changes * (inputs[:, lag:] - inputs[:, :-lag])))
        agreements[:, i] = signs.sum(1) / np.sqrt(1 + np.abs(signs).sum(1))  # a sign test's z
    return np.where(agreements * np.where(agreements.sum(0) < 0, -1, 1) < -CLEARLY, -1, 1)
