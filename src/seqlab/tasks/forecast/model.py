"""A trained forecaster."""

import os
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from seqlab import console
from seqlab.config import Data, as_names, check_encoding
from seqlab.errors import SeqlabError, refuse_existing
from seqlab.tasks.forecast import backtest
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.network import WindowForecaster
from seqlab.tasks.forecast.outlook import Outlook, look_ahead
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.predictors import NETWORK, Intervals, Predictors
from seqlab.tasks.forecast.reading import read_all, read_panel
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
        picture = None if plot is None else Path(plot)
        refuse_existing(picture)
        sources = as_names(data)
        panel = self._read(sources, encoding) if sources else None
        if panel is None and self.results:
            outlook = Outlook.read(self.run)[0]
        else:
            panel = panel or self._training_data()
            outlook = self._look_ahead(panel)
        frame = outlook.frame(level)
        if picture:
            self._plot(frame, panel or self._reread(read_all), level, picture)
        return frame

    @property
    def predictor(self) -> str:
        """What the forecast comes from. An unfinished run has not chosen, and uses its network."""
        return self.results["held_out"]["predictor"] if self.results else NETWORK

    def _look_ahead(self, panel: Panel) -> Outlook:
        if len(panel) < (context := self.plan.shape.context):
            console.say(f"The model reads {context} periods; with {len(panel)} it will do worse.")
        newest, name = self.predictors.with_linear(self.tables["refitted"].numpy()), self.predictor
        return look_ahead(panel, self._scales(panel), newest, name, self.intervals[name])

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
        panel = self._read(sources, encoding) if sources else self._training_data()
        _, start, end = self.facts["bounds"]
        if panel.fingerprint != self.manifest["fingerprint"]:
            start, end = min(self.predictors.lookback, len(panel) // 2), len(panel)
            if self.facts["columns"]["date"]:
                fitted = int(np.count_nonzero(panel.ticks <= self.facts["fitted_until"]))
                start = max(start, fitted)
        series = self._series(panel)
        origins = series.origins(start, end)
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

    def _read(self, sources: tuple[str, ...], encoding: str | None) -> Panel:
        settings = replace(self.settings, encoding=encoding, **self.facts["columns"])
        return read_panel(sources, settings, Calendar(**self.facts["calendar"]))

    def _training_data(self) -> Panel:
        if (panel := self._reread(read_all)) is None:
            raise self._data_is_gone()
        return panel

    def _scales(self, panel: Panel) -> Scales:
        """The training scales of the panel's series, with NaN for a new series."""
        known = pd.DataFrame(self.tables["scales"].numpy(), columns=self.facts["names"])
        scales = Scales(*known.reindex(columns=panel.names).to_numpy())
        return scales._replace(is_log=scales.is_log == 1)

    def _series(self, panel: Panel) -> Series:
        return Series(
            panel.values, self._scales(panel), self.predictors.lookback, self.facts["horizon"]
        )

    def _plot(self, frame: pd.DataFrame, panel: Panel | None, level: float, path: Path) -> None:
        from seqlab.plots import forecasts

        history = pd.DataFrame()
        if panel is not None:
            recent = slice(-max(5 * self.facts["horizon"], 60), None)
            history = pd.DataFrame(
                panel.values[:, recent].T, panel.calendar.dates(panel.ticks[recent]), panel.names
            )
        forecasts(history, frame, f"{self.predictor}, with {level:g}% intervals", path)
