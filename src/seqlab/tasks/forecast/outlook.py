"""The forecast from each series' newest row, at any level of confidence."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from seqlab.console import shorten
from seqlab.tasks.forecast.blend import Blend
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.intervals import LEVELS
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.predictors import Forecasts
from seqlab.tasks.forecast.scales import Scales
from seqlab.tasks.forecast.windows import Origins, Series


@dataclass(frozen=True)
class Outlook:
    """A run keeps this, and so can forecast with its data gone."""

    names: list[str]
    calendar: Calendar
    ticks: np.ndarray  # (series, horizon)
    middles: np.ndarray  # (series, horizon), scaled
    widths: np.ndarray  # (2, series, horizon), to be multiplied by one of the `factors`
    factors: np.ndarray
    scales: np.ndarray
    floors: np.ndarray

    @classmethod
    def of(cls, series: Series, origins: Origins, made: Forecasts, blend: Blend) -> Self:
        panel, rows = series.panel, origins.series
        return cls(
            [panel.names[row] for row in rows],
            panel.calendar,
            panel.ticks_with(series.horizon)[origins.times[:, None] + np.arange(series.horizon)],
            blend.middle(made),
            blend.widths(made),
            np.array(blend.factors[blend.name]),
            np.stack(series.scales.take(rows)),
            series.floors(origins),
        )

    def frame(self, level: float) -> pd.DataFrame:
        """The columns date, series, forecast, lower and upper, one series after another."""
        below, above = self.widths * np.interp(level / 100, LEVELS, self.factors)
        columns = {
            "date": self.calendar.dates(self.ticks.ravel()),
            "series": np.repeat(np.array(self.names, object), self.ticks.shape[1]),
        }
        for name, offset in (("forecast", 0), ("lower", -below), ("upper", above)):
            values = Scales(*self.scales).back(self.middles + offset, self.floors)
            is_total = self.floors > 0
            values[is_total] = np.maximum.accumulate(values[is_total], 1)
            columns[name] = values.ravel()
        return pd.DataFrame(columns)

    def take(self, rows: list[int]) -> "Outlook":
        """Of these series."""
        return Outlook(
            [self.names[row] for row in rows], self.calendar, self.ticks[rows], self.middles[rows],
            self.widths[:, rows], self.factors, self.scales[:, rows], self.floors[rows],
        )  # fmt: skip

    def saved(self) -> tuple[dict[str, np.ndarray], dict[str, object]]:
        arrays = {key: value for key, value in vars(self).items() if isinstance(value, np.ndarray)}
        return arrays, {"names": self.names, "calendar": asdict(self.calendar)}

    @classmethod
    def restored(cls, arrays: dict[str, Any], notes: dict[str, Any]) -> Self:
        return cls(notes["names"], Calendar(**notes["calendar"]), **arrays)


def left_out(panel: Panel, horizon: int) -> str | None:
    """A note of the series that get no forecast."""
    if not len(ended := np.flatnonzero(panel.has_ended(horizon))):
        return None
    listed = ", ".join(f"{panel.names[i]} (to {panel.date(panel.ends[i] - 1)})" for i in ended[:20])
    return f"No forecast for {len(ended):,} series that ended long ago: {shorten(listed)}."


def lacking_inputs(panel: Panel, horizon: int) -> str | None:
    """Which future value of a known input is missing, if any is."""
    if not panel.known_names:
        return None
    rows = np.flatnonzero(~panel.has_ended(horizon))
    ahead = panel.ends[rows, None] + np.arange(horizon)
    length = panel.known.shape[1]
    is_missing = (
        np.isnan(panel.known[rows[:, None], ahead.clip(max=length - 1)])
        | (ahead >= length)[..., None]
    )
    if not is_missing.any():
        return None
    row, step, column = np.unravel_index(is_missing.argmax(), is_missing.shape)
    name = panel.known_names[column]
    name = name if name in panel.columns["known"] else name.rpartition("=")[0]
    series = f" in series {panel.names[rows[row]]!r}" if panel.columns["id"] else ""
    return (
        f"The known input {name!r} has no value for {panel.date(ahead[row, step])}{series}. "
        f"The forecast needs {horizon} rows after the last value, with the target blank and each "
        "known input filled in."
    )
