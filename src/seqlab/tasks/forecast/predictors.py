"""All the ways that a run can forecast, and the intervals around the one that it uses."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from seqlab.tasks.forecast import simple
from seqlab.tasks.forecast.network import WindowForecaster
from seqlab.tasks.forecast.windows import Origins, Series

NETWORK, LAST, NAIVE, LINEAR, TREND = (
    "network",
    "last value",
    "seasonal naive",
    "linear",
    "seasonal trend",
)
BASELINES = (LAST, NAIVE, LINEAR)
BLENDS = (f"{NETWORK} + {LINEAR}", f"{NETWORK} + {TREND}", f"{NETWORK} + {LINEAR} + {TREND}")
"""Plain averages: weights fitted on a short validation span mostly fit its noise."""
WINDOWS_AT_ONCE = 512
LEVELS = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Predictors:
    network: WindowForecaster
    matrices: Mapping[str, np.ndarray]

    @property
    def lookback(self) -> int:
        return max(self.network.straight.in_features, *map(len, self.matrices.values()))

    @torch.inference_mode()
    def __call__(self, past: np.ndarray, names: Collection[str]) -> dict[str, np.ndarray]:
        """The scaled forecasts of the named predictors or blends."""
        parts = {part for name in names for part in name.split(" + ")}
        made = {part: simple.apply(self.matrices[part], past) for part in parts - {NETWORK}}
        if NETWORK in parts:
            recent = torch.from_numpy(past[:, -self.network.straight.in_features :])
            made[NETWORK] = (
                self.network(recent.to(self.network.straight.weight.device)).cpu().numpy()
            )
        return {name: np.mean([made[part] for part in name.split(" + ")], axis=0) for name in names}


class Intervals(NamedTuple):
    """Conformal intervals: the errors made on the validation rows, relative to how restless each
    series had lately been and to how far ahead the step is."""

    by_step: np.ndarray
    by_level: np.ndarray

    @classmethod
    def fit(cls, predictors: Predictors, name: str, series: Series, origins: Origins) -> Self:
        errors = []
        for chunk in (
            origins.spread(max(200, 500_000 / series.horizon)).spread(4000).chunks(WINDOWS_AT_ONCE)
        ):
            past = series.past(chunk)
            error = predictors(past, [name])[name] - series.future(chunk)
            errors.append(error / restlessness(past))
        signed = np.concatenate(errors)
        table = pd.DataFrame(np.abs(signed))
        # Neighbouring steps share their evidence, and a later step is never surer than an earlier.
        typical = table.quantile(0.7).where(table.count() >= table.count().max() / 4)
        reached = int(typical.notna().to_numpy().nonzero()[0][-1]) + 1
        typical = (
            typical.rolling(1 + series.horizon // 6, center=True, min_periods=1).mean().cummax()
        )
        beyond = (
            np.maximum(1, np.arange(1, series.horizon + 1) / reached) ** 0.5
        )  # as a random walk
        by_step = typical.ffill().bfill().to_numpy() * beyond + 1e-9
        ratios = (table.to_numpy() / by_step).ravel()
        # Few independent errors understate the next ones, as Student's t is wider than a normal.
        span = (origins.end - origins.times.min()) * len(np.unique(origins.series)) ** 0.5
        return cls(by_step, np.nanquantile(ratios, LEVELS) * (1 + 1.5 / _independent(signed, span)))

    def half_width(self, past: np.ndarray, level: float) -> np.ndarray:
        return restlessness(past) * self.by_step * np.interp(level / 100, LEVELS, self.by_level)


def _independent(errors: np.ndarray, span: float) -> float:
    """How many independent errors a span holds, given how alike each is to the next step's."""
    likeness = np.nansum(errors[:, 1:] * errors[:, :-1]) / (np.nansum(errors[:, 1:] ** 2) + 1e-12)
    return max(1.0, span / errors.shape[1], span * (1 - likeness) / (1 + abs(likeness)))


def restlessness(past: np.ndarray) -> np.ndarray:
    """(windows, 1): the mean step, with a floor for a series that has been flat."""
    return np.abs(np.diff(past[:, -500:], axis=1)).mean(1, keepdims=True) + 1e-3
