"""Training a forecaster."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab.errors import SeqlabError
from seqlab.run.folder import TABLES, Run
from seqlab.tasks.forecast import backtest, recipes, simple
from seqlab.tasks.forecast.network import WindowForecaster, mixed
from seqlab.tasks.forecast.outlook import look_ahead
from seqlab.tasks.forecast.predictors import BLENDS, NETWORK, Intervals, Predictors
from seqlab.tasks.forecast.reading import read_all
from seqlab.tasks.forecast.simple import BASELINES, LINEAR
from seqlab.tasks.forecast.windows import Origins, Scales, Series
from seqlab.tasks.job import Job, Request
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.step import Batch

MOST_ORIGINS = 5_000_000
WINDOWS_A_SECOND = 15_000  # in training, on hardware of speed 1
# Nominal costs of a backtest on hardware of speed 1, which keep it within its allowance.
SECONDS_A_WINDOW, SECONDS_A_VALUE = 5e-5, 6e-8
VERDICT_SLOWDOWN = 2.5  # backtesting a window, against validating on it: 1.5 to 2.7 on ETTh1 and M4


class ForecastJob(Job):
    network: WindowForecaster

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        settings = self.settings
        recipes.backbone(settings)
        self.panel = panel = read_all(request.sources, settings)
        self.fingerprint = panel.fingerprint
        saved = request.saved_plan(self.fingerprint)
        horizon, self.bounds = recipes.horizon_and_split(panel, settings)
        train, val, test = self.bounds
        self._prepare_series(horizon)

        context = settings.context or recipes.window(train, horizon, self.season)
        self.origins = self._training_origins(train, context)
        self.validation, self.test = self.series.origins(train, val), self.series.origins(val, test)
        if not all(part.count for part in (self.origins, self.validation, self.test)):
            raise SeqlabError("No series has values to train on, to validate on and to test on.")
        windows = self.origins.count
        work = request.work(seconds_a_pass=windows / WINDOWS_A_SECOND)
        self.plan = saved or request.finish(
            recipes.plan(settings, context, windows, work),
            lambda plan: max(1, windows // plan.batch),
            used=[] if settings.model == LINEAR else ["dropout"],
        )
        self.network = WindowForecaster(self.plan, horizon)
        self.place(self.hardware)

        window_seconds = (SECONDS_A_WINDOW + horizon * SECONDS_A_VALUE) / self.hardware.speed
        affordable = request.allowance / window_seconds
        self.probe = self.validation.spread(np.clip(affordable / 12, 256, 4096))
        self.tried = self.validation.spread(max(256, affordable / 2))
        self.scored = self.test.spread(max(256, 2 * affordable))
        self._fit_simple()
        self.facts = {
            "columns": panel.columns, "calendar": asdict(panel.calendar), "names": panel.names,
            "horizon": horizon, "season": self.season, "bounds": self.bounds,
            "fitted_until": int(panel.ticks[val - 1]), "conventions": asdict(panel.conventions),
        }  # fmt: skip

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.filled, self.scaled = (
            torch.from_numpy(values).to(hardware.device)
            for values in (self.series.filled, self.series.scaled)
        )

    def _prepare_series(self, horizon: int) -> None:
        """Settle the season and the scales, from the training rows alone."""
        train, values = self.bounds[0], self.panel.values
        self.seasons = recipes.seasons(self.panel, self.settings, train)
        cycle = max(self.seasons, default=1)
        context = self.settings.context or recipes.window(train, horizon, cycle)
        if context > train:
            raise SeqlabError(f"--context {context} is more than the {train} periods to train on.")
        self.trend_window = recipes.trend_window(train, horizon, cycle)
        lookback = max(context, self.trend_window)
        self.series = series = Series(values, Scales.of(values[:, :train], 1), lookback, horizon)
        self.season = simple.choose_season(series, series.origins(cycle, train), self.seasons)
        series.scales = Scales.of(values[:, :train], self.season)  # only MASE's unit changes

    def _training_origins(self, end: int, context: int) -> Origins:
        """Those with a full window behind them, if there are any."""
        origins = self.series.origins(1, end, history=context, whole=True)
        if origins.count < len(self.panel.names):
            origins = self.series.origins(1, end, whole=False)
        return origins.spread(MOST_ORIGINS)

    def _fit_simple(self) -> None:
        series, context = self.series, self.plan.shape.context
        matrices = {simple.LAST: simple.naive(1, series.horizon)}
        if self.season > 1:
            matrices[simple.NAIVE] = simple.naive(self.season, series.horizon)
        ridges = simple.ridge(series, self.origins, context, simple.RIDGES)
        past, future = series.past(self.probe), series.future(self.probe)
        best = int(np.argmin([simple.error(matrix, past, future) for matrix in ridges]))
        matrices[LINEAR] = self.refitted = ridges[best]
        # The seasonal trend fits nothing, so every earlier origin helps to choose its form.
        earlier = series.origins(1, self.bounds[1], history=self.trend_window, whole=False)
        earlier = earlier if earlier.count else self.validation
        matrices[simple.TREND] = simple.seasonal_trend(
            series, earlier, self.seasons, self.trend_window
        )
        self.predictors = Predictors(self.network, matrices)
        # The forecast itself uses a linear model that has seen every row. No score comes from it.
        if not self.settings.split:
            everything = self._training_origins(len(self.panel), context)
            [self.refitted] = simple.ridge(series, everything, context, [simple.RIDGES[best]])

    def describe(self) -> str:
        train, val, test = self.bounds
        season = self.season if self.season > 1 else "none"
        plan = (
            f"Horizon {self.series.horizon}; season {season}. In time order: {train:,} periods to "
            f"train on, {val - train:,} to choose with, {test - val:,} held out."
        )
        return "\n".join([self.panel.describe(), plan, super().describe()])

    def next_command(self, run: str) -> str:
        return f"seqlab forecast {run} --plot forecast.png"

    def save(self, run: Run) -> None:
        arrays = {f"matrix.{name}": matrix for name, matrix in self.predictors.matrices.items()}
        arrays |= {"refitted": self.refitted, "scales": np.stack(self.series.scales)}
        run.write_tensors(TABLES, {name: torch.tensor(array) for name, array in arrays.items()})

    def _windows(self, origins: Origins) -> tuple[Tensor, Tensor]:
        """The past and the future of each origin, cut on the device as `Series` cuts them."""
        context, horizon = self.plan.shape.context, self.series.horizon
        series, times = self.tensor(np.stack([origins.series, origins.times]))
        past = self.filled.unfold(1, context, 1)[series, times + self.series.lookback - context]
        future = self.scaled.unfold(1, horizon, 1)[series, times]
        is_late = times[:, None] + torch.arange(horizon, device=times.device) >= origins.end
        return past, future.masked_fill(is_late, torch.nan)

    def batch(self, step: int) -> Batch:
        rng = np.random.default_rng([self.settings.seed, step, 1])
        past, future = self._windows(
            self.origins.take(rng.integers(self.origins.count, size=self.plan.batch))
        )
        if self.plan.mixing:
            past, future = mixed(past, future, self.plan.mixing)
        known = (~future.isnan()).sum(1)
        return Batch((past, future), known / known.sum())

    def loss(self, past: Tensor, future: Tensor) -> Tensor:
        """The absolute error, which outliers sway far less than the squared error."""
        errors, known = (self.network(past) - future.nan_to_num()).abs(), ~future.isnan()
        return (errors * known).sum() / known.sum()

    def validate(self) -> float:
        losses = (self.loss(*self._windows(part)) * part.count for part in self.probe.chunks())
        return float(sum(losses)) / self.probe.count

    def reserve(self, validation_seconds: float) -> float:
        windows = self.tried.count + self.scored.count + 4 * self.probe.count
        return VERDICT_SLOWDOWN * validation_seconds * windows / self.probe.count + 0.2

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        series, predictors = self.series, self.predictors
        chooses = self.settings.model in (None, recipes.BEST)
        candidates = [*predictors.names, *(BLENDS if chooses else ())]
        tried = backtest.backtest(predictors, candidates, series, self.tried, {})
        predictor = backtest.winner(tried) if chooses else NETWORK
        baseline = min((name for name in BASELINES if name in candidates), key=tried.loss)
        intervals = {
            name: Intervals.fit(predictors, name, series, self.tried, self.season)
            for name in (predictor, baseline)
        }
        scores = backtest.scores(predictors, predictor, baseline, series, self.scored, intervals)
        if self.scored.count < self.test.count:
            scores["subsample"] = self.scored.count / self.test.count

        newest = predictors.with_linear(self.refitted)
        outlook = look_ahead(self.panel, series.scales, newest, predictor, intervals[predictor])
        outlook.save(run, intervals)
        lines = [*history.notes(), *backtest.verdict(scores, series.horizon, chooses)]
        first_rows = outlook.frame(backtest.LEVEL).head(5)
        examples = first_rows.to_string(index=False, float_format="{:.5g}".format)
        return {"held_out": scores, "verdict": "\n".join(lines), "examples": examples}
