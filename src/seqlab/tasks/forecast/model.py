"""A trained forecaster."""

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqlab import console
from seqlab.data.sources import Data, ReadContext, Source, as_sources
from seqlab.errors import SeqlabError, as_later_file
from seqlab.files import refuse_existing, user_path
from seqlab.tasks.forecast import metrics
from seqlab.tasks.forecast.baseline import BASELINES, LAST, TREND
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.data import read_later
from seqlab.tasks.forecast.network import WindowForecaster
from seqlab.tasks.forecast.outlook import Outlook, look_ahead
from seqlab.tasks.forecast.panel import Conventions, Panel
from seqlab.tasks.forecast.predictors import NETWORK, Intervals, Predictors
from seqlab.tasks.forecast.windows import Origins, Scales, Series
from seqlab.tasks.model import Evaluation, Graph, Model, Scores


@dataclass(frozen=True, kw_only=True)
class Meta:
    columns: dict[str, Any]
    calendar: Calendar
    conventions: Conventions | None = None
    names: list[str]
    horizon: int
    season: int
    bounds: list[int]
    """Where the training, validation and test rows end."""
    fitted_until: int


class SeriesSplit(NamedTuple):
    series: Series
    origins: Origins


class Forecaster(Model[Meta, SeriesSplit]):
    """Continues series. Wherever it takes data, a pandas DataFrame will do."""

    meta_type = Meta
    headline = ("mase", "mae", "mse_scaled")
    module: WindowForecaster

    def forecast(
        self,
        data: Data = None,
        *,
        level: float = metrics.LEVEL,
        plot: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """What follows the newest row of `data`, or else of the training data: the columns date,
        series, forecast, lower and upper. `level` is a percentage."""
        level = 100 * level if isinstance(level, float) and level < 1 else level
        if not (isinstance(level, int | float) and 1 <= level <= 99.5):
            raise SeqlabError(f"--level must be a percentage from 1 to 99.5, not {level!r}.")
        picture = None if plot is None else user_path(plot)
        refuse_existing(picture)
        sources, ctx = as_sources(data), ReadContext(encoding, console.say)
        panel = self.read(sources, ctx) if sources else None
        frame = self.outlook(panel).frame(level)
        if picture:
            self._plot(frame, panel or self.data, level, picture)
        return frame

    def outlook(self, panel: Panel | None) -> Outlook:
        """From the panel's newest row, or else from that of the training data."""
        if panel is None and self.results:
            return Outlook.read(self.run)[0]
        return self._look_ahead(panel or self._training_data())

    def replay(self, panel: Panel, first: int, names: int) -> np.ndarray:
        """(series, periods): forecasts laid end to end from period `first` on, each made with
        only the values before it. They are NaN over the rows that the model was fitted on."""
        series, horizon = self._series(panel), self.meta.horizon
        start, made = max(first, self._unseen(panel)[0]), np.full_like(series.raw[:names], np.nan)
        origins = series.origins(start, len(panel), whole=False)
        origins = origins.take(((origins.times - start) % horizon == 0) & (origins.series < names))
        for chunk in origins.chunks():
            scaled = self.predictors(series.past(chunk), [self.predictor])[self.predictor]
            ahead = chunk.times[:, None] + np.arange(horizon)
            made[chunk.series[:, None], ahead] = series.unscaled(scaled, chunk)
        return made[:, first : len(panel)]

    @cached_property
    def predictor(self) -> str:
        """What the forecast comes from. An unfinished run has not chosen, and uses its network."""
        return self.results["held_out"]["predictor"] if self.results else NETWORK

    @cached_property
    def baseline(self) -> str:
        return self.results["held_out"]["baseline"]["name"] if self.results else LAST

    @property
    def chooses(self) -> bool:
        """Whether it takes the best predictor, and not the one that --model names."""
        return self.settings.model in (None, "best")

    def _look_ahead(self, panel: Panel) -> Outlook:
        if len(panel) < (context := self.plan.shape.context):
            console.say(f"The model reads {context} periods; with {len(panel)} it will do worse.")
        scales, name = self.scales(panel.names), self.predictor
        return look_ahead(panel, scales, self.newest_predictors, name, self.intervals[name])

    @cached_property
    def newest_predictors(self) -> Predictors:
        """With the linear model that has seen every row: for forecasts, and never for scores."""
        return self.predictors.with_linear(self.tables["refitted"].numpy())

    @cached_property
    def predictors(self) -> Predictors:
        saved = [name for name in (*BASELINES, TREND) if f"matrix.{name}" in self.tables]
        return Predictors(self.module, {n: self.tables[f"matrix.{n}"].numpy() for n in saved})

    @cached_property
    def intervals(self) -> dict[str, Intervals]:
        if self.results:
            return Outlook.read(self.run)[1]
        series = self._series(self._training_data())
        validation = series.origins(self.meta.bounds[0], self.meta.bounds[1])
        fit = partial(Intervals.fit, series=series, origins=validation, season=self.meta.season)
        return {name: fit(self.predictors, name) for name in (NETWORK, LAST)}

    def build(self) -> WindowForecaster:
        return WindowForecaster(self.plan, self.meta.horizon)

    def split(
        self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None
    ) -> SeriesSplit:
        """Every window after the rows that the model was fitted and chosen on."""
        panel = self.read(sources, ctx) if sources else self._training_data()
        series = self._series(panel)
        origins = series.origins(*self._unseen(panel))
        if not origins.count:
            raise SeqlabError(
                "There is nothing to score: that needs the run's series, after the rows "
                "it was fitted on."
            )
        return SeriesSplit(series, origins)

    def score(self, split: SeriesSplit) -> Evaluation:
        names = self.predictor, self.baseline
        return Evaluation(metrics.scores(self.predictors, *names, *split, self.intervals))

    def details(self, scores: Scores) -> str:
        return "\n".join(metrics.verdict(scores, self.meta.horizon, self.chooses))

    def export_obstacle(self, format: str) -> str | None:
        return None if format == "onnx" else super().export_obstacle(format)

    def graph(self) -> Graph:
        predictors, name = self.newest_predictors, self.predictor
        lookback = predictors.lookback

        def forecast(network: WindowForecaster, past: Tensor) -> Tensor:
            # The last `lookback` values; before a short series, its first value over again.
            window = past[:, (torch.arange(-lookback, 0) + past.size(1)).clamp(min=0)]
            return replace(predictors, network=network).forecasts(window, [name])[name]

        scales = pd.DataFrame(self.scales(self.meta.names)._asdict(), self.meta.names)
        series = scales[["is_log", "floor", "centre", "spread"]].to_dict("index")
        metadata = {"predictor": name, "horizon": self.meta.horizon, "lookback": lookback}
        inputs = {"past": (torch.zeros(3, lookback + 2), {0: "batch", 1: "time"})}
        return Graph(forecast, inputs, "future", metadata | {"series": series})

    def _unseen(self, panel: Panel) -> tuple[int, int]:
        """The span of periods after those that the model was fitted and chosen on."""
        if panel.fingerprint == self.manifest.fingerprint:
            return self.meta.bounds[1], self.meta.bounds[2]
        start = min(self.predictors.lookback, len(panel) // 2)
        if self.meta.columns["date"]:
            start = max(start, int(np.count_nonzero(panel.ticks <= self.meta.fitted_until)))
        return start, len(panel)

    def read(self, sources: tuple[Source, ...], ctx: ReadContext) -> Panel:
        found = self.meta.columns, self.meta.calendar, self.conventions
        with as_later_file():
            return read_later(sources, self.options, ctx, *found)

    @cached_property
    def conventions(self) -> Conventions:
        """Those of the training data, which is read again if the run does not have them."""
        if self.meta.conventions:
            return self.meta.conventions
        return panel.conventions if (panel := self.data) else Conventions()

    def _training_data(self) -> Panel:
        if (panel := self.data) is None:
            raise self._data_is_gone()
        return panel

    def scales(self, names: list[str]) -> Scales:
        """The training scales of these series, with NaN for a new series."""
        known = pd.DataFrame(self.tables["scales"].numpy(), columns=self.meta.names)
        scales = Scales(*known.reindex(columns=names).to_numpy())
        return scales._replace(is_log=scales.is_log == 1)

    def _series(self, panel: Panel) -> Series:
        return Series(
            panel.values, self.scales(panel.names), self.predictors.lookback, self.meta.horizon
        )

    @property
    def periods_shown(self) -> int:
        """How much history a picture of the forecast has."""
        return max(5 * self.meta.horizon, 60)

    def _plot(self, frame: pd.DataFrame, panel: Panel | None, level: float, path: Path) -> None:
        from seqlab.plots import forecasts

        history = pd.DataFrame()
        if panel is not None:
            recent = slice(-self.periods_shown, None)
            history = pd.DataFrame(
                panel.values[:, recent].T, panel.calendar.dates(panel.ticks[recent]), panel.names
            )
        forecasts(history, frame, f"{self.predictor}, with {level:g}% intervals", path)
