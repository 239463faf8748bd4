"""Training a forecaster."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import console
from seqlab.errors import SeqlabError
from seqlab.run import OUTLOOK, TABLES, Run
from seqlab.tasks.forecast import backtest, recipes, simple
from seqlab.tasks.forecast.network import WindowForecaster
from seqlab.tasks.forecast.outlook import look_ahead
from seqlab.tasks.forecast.panel import read_all
from seqlab.tasks.forecast.predictors import (
    BASELINES,
    BLENDS,
    LAST,
    LINEAR,
    NAIVE,
    NETWORK,
    TREND,
    Intervals,
    Predictors,
)  # fmt: skip
from seqlab.tasks.forecast.windows import Origins, Scales, Series
from seqlab.tasks.job import Job, Request, how_it_ended
from seqlab.training.loop import History

MOST_ORIGINS = 5_000_000
# Nominal costs of a backtest on hardware of speed 1, which keep it within its allowance.
SECONDS_A_WINDOW, SECONDS_A_VALUE = 5e-5, 6e-8


class ForecastJob(Job):
    network: WindowForecaster

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        settings = self.settings
        recipes.backbone(settings)
        self.panel = panel = read_all(request.sources, settings)
        self.fingerprint = panel.fingerprint
        saved = request.saved_plan(self.fingerprint)
        horizon, (train, val, test) = recipes.horizon_and_split(panel, settings)

        training = panel.values[:, :train]
        seasons = recipes.seasons(panel, settings, train)
        longest = recipes.trend_window(train, horizon, max(seasons, default=4))
        if (settings.context or 0) > train:
            raise SeqlabError(
                f"--context {settings.context} is longer than the {train} periods to train on."
            )
        lookback = max(
            longest, settings.context or recipes.window(train, horizon, max(seasons, default=1))
        )
        self.series = series = Series(panel.values, Scales.of(training, 1), lookback, horizon)
        season = simple.choose_season(
            series, series.origins(max(seasons, default=1), train), seasons
        )
        series.scales = Scales.of(training, season)

        context = settings.context or recipes.window(train, horizon, season)
        self.origins = self._training_origins(train, context)
        self.validation, self.test = series.origins(train, val), series.origins(val, test)
        if not all(len(part.times) for part in (self.origins, self.validation, self.test)):
            raise SeqlabError(
                "No series has values in each of the training, validation and test periods."
            )
        windows = len(self.origins.times)
        work = request.work(seconds_a_pass=windows / 15_000)
        self.plan = saved or request.finish(
            recipes.plan(settings, context, windows, work),
            lambda plan: max(1, windows // plan.batch),
        )
        self.network = WindowForecaster(self.plan, horizon).to(self.hardware.device)
        self.affordable = (
            request.allowance * self.hardware.speed / (SECONDS_A_WINDOW + horizon * SECONDS_A_VALUE)
        )
        self.probe = self.validation.spread(np.clip(self.affordable / 12, 256, 4096))
        self._fit_simple(seasons, season, longest, val)
        self.facts = {
            "columns": panel.columns, "calendar": asdict(panel.calendar), "names": panel.names,
            "horizon": horizon, "season": season, "bounds": [train, val, test],
            "fitted_until": int(panel.ticks[val - 1]),
        }  # fmt: skip

    def _training_origins(self, end: int, context: int) -> Origins:
        """Those with a full window behind them, if there are any."""
        origins = self.series.origins(1, end, history=context, whole=True)
        if len(origins.times) < len(self.panel.names):
            origins = self.series.origins(1, end, whole=False)
        return origins.spread(MOST_ORIGINS)

    def _fit_simple(self, seasons: list[int], season: int, longest: int, val: int) -> None:
        series, context = self.series, self.plan.shape.context
        ridges = simple.ridge(series, self.origins, context, simple.RIDGES)
        past, future = series.past(self.probe), series.future(self.probe)
        best = int(np.argmin([simple.error(matrix, past, future) for matrix in ridges]))
        # The seasonal trend fits nothing, so every earlier origin helps to choose its form.
        earlier = series.origins(1, val, history=longest, whole=False)
        matrices = {LAST: simple.naive(1, series.horizon)}
        if season > 1:
            matrices[NAIVE] = simple.naive(season, series.horizon)
        matrices[LINEAR] = ridges[best]
        matrices[TREND] = simple.seasonal_trend(
            series, earlier if len(earlier.times) else self.validation, seasons, longest
        )
        self.predictors = Predictors(self.network, matrices)
        # The forecast itself uses a linear model that has seen every row. No score comes from it.
        self.refitted = matrices[LINEAR]
        if not self.settings.split:
            everything = self._training_origins(len(self.panel), context)
            [self.refitted] = simple.ridge(series, everything, context, [simple.RIDGES[best]])

    def describe(self) -> str:
        panel, facts = self.panel, self.facts
        train, val, test = facts["bounds"]
        first, last = panel.calendar.dates(panel.ticks[[0, -1]]).astype(str)
        dates = f", from column {' + '.join(map(repr, panel.columns['date']))}" * bool(
            panel.columns["date"]
        )
        by = f" by {panel.columns['id']!r}" * bool(panel.columns["id"])
        season = facts["season"] if facts["season"] > 1 else "none"
        return (
            f"Data: {len(panel.names):,} series{by} "
            f"({console.shorten(', '.join(panel.names), 60)}), "
            f"{len(panel):,} periods, {panel.calendar}{dates}: {first} to {last}.\n"
            f"Horizon {facts['horizon']}; season {season}. In time order: {train:,} periods to "
            f"train on, {val - train:,} to choose with, {test - val:,} held "
            f"out.\n{super().describe()}"
        )

    def next_command(self, run: str) -> str:
        return f"seqlab forecast {run} --plot forecast.png"

    def save(self, run: Run) -> None:
        arrays = {f"matrix.{name}": matrix for name, matrix in self.predictors.matrices.items()}
        arrays |= {"refitted": self.refitted, "scales": np.stack(self.series.scales)}
        run.write_tensors(TABLES, {name: torch.tensor(array) for name, array in arrays.items()})

    def _loss(self, origins: Origins) -> Tensor:
        """The absolute error, which outliers sway far less than the squared error."""
        past, future = (
            self.series.past(origins, self.plan.shape.context),
            self.series.future(origins),
        )
        known = self.tensor(~np.isnan(future))
        errors = (self.network(self.tensor(past)) - self.tensor(np.nan_to_num(future))).abs()
        return (errors * known).sum() / known.sum()

    def loss(self, step: int) -> Tensor:
        return self._loss(
            self.origins.take(
                self.rng(step).integers(len(self.origins.times), size=self.plan.batch)
            )
        )

    def validate(self) -> float:
        chunks = self.probe.chunks(512)
        return sum(self._loss(chunk).item() * len(chunk.times) for chunk in chunks) / len(
            self.probe.times
        )

    def reserve(self, validation_seconds: float) -> float:
        windows = min(len(self.validation.times), self.affordable / 2) + min(
            len(self.test.times), 2 * self.affordable
        )
        return (
            windows + 4 * len(self.probe.times)
        ) / self.affordable * self.request.allowance + 0.2

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        series, predictors, chooses = (
            self.series,
            self.predictors,
            self.settings.model in (None, recipes.BEST),
        )
        singles = [*predictors.matrices, NETWORK]
        validation = self.validation.spread(max(256, self.affordable / 2))
        tried = backtest.backtest(predictors, [*singles, *BLENDS * chooses], series, validation, {})
        predictor = backtest.winner(tried) if chooses else NETWORK
        baseline = min((name for name in BASELINES if name in singles), key=tried.loss)
        intervals = {
            name: Intervals.fit(predictors, name, series, validation)
            for name in (predictor, baseline)
        }
        test = self.test.spread(max(256, 2 * self.affordable))
        names = list(dict.fromkeys([*singles, predictor]))
        scores = backtest.scores(
            backtest.backtest(predictors, names, series, test, intervals), predictor, baseline
        )
        if len(test.times) < len(self.test.times):
            scores["subsample"] = len(test.times) / len(self.test.times)

        newest = Predictors(self.network, {**predictors.matrices, LINEAR: self.refitted})
        scales = series.scales.patched(Scales.of(self.panel.values, 1))
        outlook = look_ahead(self.panel, scales, newest, predictor, intervals[predictor])
        outlook.save(run, OUTLOOK, intervals)
        lines = [*how_it_ended(history), *backtest.verdict(scores, series.horizon, chooses)]
        examples = (
            outlook.frame(backtest.LEVEL)
            .head(5)
            .to_string(index=False, float_format="{:.5g}".format)
        )
        return {"held_out": scores, "verdict": "\n".join(lines), "examples": examples}
