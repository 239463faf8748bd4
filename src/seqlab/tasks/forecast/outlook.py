"""The forecast from a panel's newest row, at any level of confidence."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from seqlab.run.folder import OUTLOOK, Run
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.predictors import LEVELS, Intervals, Predictors
from seqlab.tasks.forecast.windows import Origins, Scales, Series


@dataclass(frozen=True)
class Outlook:
    """A run keeps this, and so can forecast with its data gone."""

    names: list[str]
    calendar: Calendar
    ticks: np.ndarray
    scaled: np.ndarray  # (series, horizon)
    widths: np.ndarray  # (series, horizon), to be multiplied by `by_level`
    by_level: np.ndarray
    scales: np.ndarray
    floors: np.ndarray

    def frame(self, level: float) -> pd.DataFrame:
        """The columns date, series, forecast, lower and upper, one series after another."""
        half = self.widths * np.interp(level / 100, LEVELS, self.by_level)
        rows = np.arange(len(self.names))
        columns = {
            "date": self.calendar.dates(np.tile(self.ticks, len(rows))),
            "series": np.repeat(self.names, len(self.ticks)),
        }
        for name, sign in (("forecast", 0), ("lower", -1), ("upper", 1)):
            values = Scales(*self.scales).back(self.scaled + sign * half, rows)
            columns[name] = np.maximum(values, self.floors[:, None]).ravel()
        return pd.DataFrame(columns)

    def save(self, run: Run, intervals: dict[str, Intervals]) -> None:
        arrays = {key: value for key, value in vars(self).items() if isinstance(value, np.ndarray)}
        notes = {
            "names": self.names,
            "calendar": asdict(self.calendar),
            "intervals": {
                key: [part.tolist() for part in value] for key, value in intervals.items()
            },
        }
        run.write_tensors(
            OUTLOOK, {key: torch.tensor(array) for key, array in arrays.items()}, notes
        )

    @classmethod
    def read(cls, run: Run) -> tuple[Self, dict[str, Intervals]]:
        tensors, notes = run.read_tensors(OUTLOOK)
        arrays: dict[str, Any] = {key: tensor.numpy() for key, tensor in tensors.items()}
        intervals = {
            key: Intervals(*map(np.array, parts)) for key, parts in notes["intervals"].items()
        }
        return cls(notes["names"], Calendar(**notes["calendar"]), **arrays), intervals


def look_ahead(
    panel: Panel, scales: Scales, predictors: Predictors, name: str, intervals: Intervals
) -> Outlook:
    horizon, count = len(intervals.by_step), len(panel.names)
    scales = scales.patched(Scales.of(panel.values, 1))  # for series that training never saw
    series = Series(panel.values, scales, predictors.lookback, horizon)
    newest = Origins(np.arange(count), np.full(count, len(panel)), len(panel))
    pasts = [series.past(chunk) for chunk in newest.chunks()]
    return Outlook(
        panel.names,
        panel.calendar,
        panel.calendar.after(panel.ticks[-1], horizon),
        np.concatenate([predictors(past, [name])[name] for past in pasts]),
        np.concatenate([intervals.widths(past) for past in pasts]),
        intervals.by_level,
        np.stack(scales),
        np.where(series.never_negative[:, -1], 0, -np.inf),
    )
