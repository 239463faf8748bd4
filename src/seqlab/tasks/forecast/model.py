"""A trained forecaster."""

import os
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seqlab import console
from seqlab.config import Data, Settings, as_names, check_encoding
from seqlab.errors import SeqlabError, as_later_file
from seqlab.files import refuse_existing, user_path
from seqlab.tasks.forecast import backtest
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.network import WindowForecaster
from seqlab.tasks.forecast.outlook import Outlook, look_ahead
from seqlab.tasks.forecast.panel import Conventions, Panel
from seqlab.tasks.forecast.predictors import NETWORK, Intervals, Predictors
from seqlab.tasks.forecast.reading import read_all, read_later
from seqlab.tasks.forecast.simple import BASELINES, LAST, TREND
from seqlab.tasks.forecast.windows import Scales, Series
from seqlab.tasks.model import Model, Scores


class Forecaster(Model):
    """Continues series. Wherever it takes data, a pandas DataFrame will do."""

    task = "forecast"
    headline = ("mase", "mae", "mse_scaled")
    contenders = ("best", "linear", "rnn", "gru", "lstm", "tcn", "transformer", "hybrid")
    own_models = ("best", "linear")
    module: WindowForecaster

    def forecast(
        self,
        data: Data = None,
        *,
        level: float = backtest.LEVEL,
        plot: str | os.PathLike[str] | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """What follows the newest row of `data`, or else of the training data: the columns date,
        series, forecast, lower and upper. `level` is a percentage."""
        level = 100 * level if isinstance(level, float) and level < 1 else level
        if not (isinstance(level, int | float) and 1 <= level <= 99.5):
            raise SeqlabError(f"--level must be a percentage from 1 to 99.5, not {level!r}.")
        check_encoding(encoding)
        picture = None if plot is None else user_path(plot)
        refuse_existing(picture)
        sources = as_names(data)
        panel = self.read(sources, encoding) if sources else None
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
        series, horizon = self._series(panel), self.facts["horizon"]
        start, made = max(first, self._unseen(panel)[0]), np.full_like(series.raw[:names], np.nan)
        origins = series.origins(start, len(panel), whole=False)
        origins = origins.take(((origins.times - start) % horizon == 0) & (origins.series < names))
        for chunk in origins.chunks():
            scaled = self.predictors(series.past(chunk), [self.predictor])[self.predictor]
            ahead = chunk.times[:, None] + np.arange(horizon)
            made[chunk.series[:, None], ahead] = series.unscaled(scaled, chunk)
        return made[:, first : len(panel)]

    @property
    def predictor(self) -> str:
        """What the forecast comes from. An unfinished run has not chosen, and uses its network."""
        return self.results["held_out"]["predictor"] if self.results else NETWORK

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
        validation = series.origins(*self.facts["bounds"][:2])
        fit = partial(Intervals.fit, series=series, origins=validation, season=self.facts["season"])
        return {name: fit(self.predictors, name) for name in (NETWORK, LAST)}

    def build(self) -> WindowForecaster:
        return WindowForecaster(self.plan, self.facts["horizon"])

    def score(self, sources: tuple[str, ...], window: int | None, encoding: str | None) -> Scores:
        """Backtest on every window after the rows that the model was fitted and chosen on."""
        panel = self.read(sources, encoding) if sources else self._training_data()
        series = self._series(panel)
        origins = series.origins(*self._unseen(panel))
        if not origins.count:
            raise SeqlabError(
                "There is nothing to score: that needs the run's series, after the rows "
                "it was fitted on."
            )
        baseline = self.results["held_out"]["baseline"]["name"] if self.results else LAST
        return backtest.scores(
            self.predictors, self.predictor, baseline, series, origins, self.intervals
        )

    def details(self, scores: Scores) -> str:
        return "\n".join(
            backtest.verdict(scores, self.facts["horizon"], self.settings.model in (None, "best"))
        )

    def _unseen(self, panel: Panel) -> tuple[int, int]:
        """The span of periods after those that the model was fitted and chosen on."""
        if panel.fingerprint == self.manifest.fingerprint:
            return self.facts["bounds"][1], self.facts["bounds"][2]
        start = min(self.predictors.lookback, len(panel) // 2)
        if self.facts["columns"]["date"]:
            start = max(start, int(np.count_nonzero(panel.ticks <= self.facts["fitted_until"])))
        return start, len(panel)

    @staticmethod
    def read_data(sources: tuple[str, ...], settings: Settings, facts: dict[str, Any]) -> Panel:
        return read_all(sources, settings)

    def read(self, sources: tuple[str, ...], encoding: str | None) -> Panel:
        settings, like = replace(self.settings, encoding=encoding), self.facts["calendar"]
        with as_later_file():
            return read_later(
                sources, settings, self.facts["columns"], Calendar(**like), self.conventions
            )

    @cached_property
    def conventions(self) -> Conventions:
        """Those of the training data, which is read again for a run that did not save them."""
        if "conventions" in self.facts:
            return Conventions(**self.facts["conventions"])
        return panel.conventions if (panel := self.data) else Conventions()

    def _training_data(self) -> Panel:
        if (panel := self.data) is None:
            raise self._data_is_gone()
        return panel

    def scales(self, names: list[str]) -> Scales:
        """The training scales of these series, with NaN for a new series."""
        known = pd.DataFrame(self.tables["scales"].numpy(), columns=self.facts["names"])
        scales = Scales(*known.reindex(columns=names).to_numpy())
        return scales._replace(is_log=scales.is_log == 1)

    def _series(self, panel: Panel) -> Series:
        return Series(
            panel.values, self.scales(panel.names), self.predictors.lookback, self.facts["horizon"]
        )

    @property
    def periods_shown(self) -> int:
        """How much history a picture of the forecast has."""
        return max(5 * self.facts["horizon"], 60)

    def _plot(self, frame: pd.DataFrame, panel: Panel | None, level: float, path: Path) -> None:
        from seqlab.plots import forecasts

        history = pd.DataFrame()
        if panel is not None:
            recent = slice(-self.periods_shown, None)
            history = pd.DataFrame(
                panel.values[:, recent].T, panel.calendar.dates(panel.ticks[recent]), panel.names
            )
        forecasts(history, frame, f"{self.predictor}, with {level:g}% intervals", path)
