"""Training a forecaster."""

from typing import Any

import numpy as np
import torch

from seqlab.data.sources import Inputs, ReadContext
from seqlab.errors import SeqlabError
from seqlab.plan import Plan
from seqlab.tasks.base import Task, Verdict
from seqlab.tasks.forecast import baseline, metrics, recipe
from seqlab.tasks.forecast.baseline import BASELINES, LINEAR
from seqlab.tasks.forecast.data import read_all
from seqlab.tasks.forecast.model import Forecaster, Meta
from seqlab.tasks.forecast.objective import CutSeries, WindowObjective
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.outlook import Outlook, look_ahead
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.predictors import BLENDS, NETWORK, Intervals
from seqlab.tasks.forecast.windows import Origins, Scales, Series
from seqlab.tasks.model import Evaluation
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.history import History

MAX_ORIGINS = 5_000_000
MIN_BACKTESTED, MAX_PROBED = 256, 4096  # windows


class Forecast(Task[ForecastOptions, Panel, CutSeries, WindowObjective]):
    options, model, objective = ForecastOptions, Forecaster, WindowObjective
    contenders = (recipe.BEST, LINEAR, "rnn", "gru", "lstm", "tcn", "transformer", "hybrid")
    own_models = (recipe.BEST, LINEAR)

    def fixed_by(self, base: Forecaster) -> dict[str, object]:
        return {"context": base.plan.shape.context, "horizon": base.meta.horizon}

    def read(
        self, inputs: Inputs, setup: Setup[ForecastOptions], ctx: ReadContext, meta: Meta | None
    ) -> Panel:
        return read_all(inputs, setup.options, ctx)

    def prepare(self, data: Panel, setup: Setup[ForecastOptions]) -> CutSeries:
        """The season, the scales and the baselines all come from the training rows alone."""
        recipe.backbone(setup.settings)
        horizon, bounds = recipe.horizon_and_split(data, setup.options)
        (train_end, val_end, test_end), given = bounds, setup.settings.context
        seasons = recipe.seasons(data, setup.options, train_end)
        cycle, known = max(seasons, default=1), data.values[:, :train_end]
        if (widest := given or recipe.window(train_end, horizon, cycle)) > train_end:
            raise SeqlabError(
                f"--context {widest} is more than the {train_end} periods to train on."
            )
        trend_window = recipe.trend_window(train_end, horizon, cycle)
        series = Series(data.values, Scales.of(known, 1), max(widest, trend_window), horizon)
        season = baseline.choose_season(series, series.origins(cycle, train_end), seasons)
        series.scales = Scales.of(known, season)  # only MASE's unit changes

        context = given or recipe.window(train_end, horizon, season)
        train = _training_origins(series, train_end, context)
        val, test = series.origins(train_end, val_end), series.origins(val_end, test_end)
        if not all(part.count for part in (train, val, test)):
            raise SeqlabError("No series has values to train on, to validate on and to test on.")
        window_seconds = 1 / COST.backtested_windows + horizon / COST.backtested_values
        affordable = setup.allowance * setup.speed / window_seconds
        probe = val.spread(np.clip(affordable / 12, MIN_BACKTESTED, MAX_PROBED))

        matrices = {baseline.LAST: baseline.naive(1, horizon)}
        if season > 1:
            matrices[baseline.NAIVE] = baseline.naive(season, horizon)
        ridges = baseline.ridge(series, train, context, baseline.RIDGES)
        past, future = series.past(probe), series.future(probe)
        best = int(np.argmin([baseline.error(matrix, past, future) for matrix in ridges]))
        matrices[LINEAR] = refitted = ridges[best]
        # The seasonal trend fits nothing, so every earlier origin helps to choose its form.
        earlier = series.origins(1, val_end, history=trend_window, whole=False)
        earlier = earlier if earlier.count else val
        matrices[baseline.TREND] = baseline.seasonal_trend(series, earlier, seasons, trend_window)
        # The forecast itself uses a linear model that has seen every row. No score comes from it.
        if not setup.options.split:
            everything = _training_origins(series, len(data), context)
            [refitted] = baseline.ridge(series, everything, context, [baseline.RIDGES[best]])
        arrays = {f"matrix.{name}": matrix for name, matrix in matrices.items()}
        arrays |= {"refitted": refitted, "scales": np.stack(series.scales)}

        split = (
            f"Horizon {horizon}; season {season if season > 1 else 'none'}. In time order: "
            f"{train_end:,} periods to train on, {val_end - train_end:,} to choose with, "
            f"{test_end - val_end:,} held out."
        )
        return CutSeries(
            data=data, tables={name: torch.tensor(array) for name, array in arrays.items()},
            notes=(split,), series=series, season=season, bounds=bounds, context=context,
            train=train, probe=probe, val=val.spread(max(MIN_BACKTESTED, affordable / 2)),
            test=test.spread(max(MIN_BACKTESTED, 2 * affordable)), test_count=test.count,
        )  # fmt: skip

    def plan(self, prepared: CutSeries, setup: Setup[ForecastOptions]) -> tuple[Plan, Meta]:
        panel, windows = prepared.data, prepared.train.count
        plan = recipe.plan(setup, prepared.context, windows, setup.work(windows / COST.windows))
        used = [] if setup.settings.model == LINEAR else ["dropout"]
        return setup.override(plan, lambda plan: max(1, windows // plan.batch), used), Meta(
            columns=panel.columns, calendar=panel.calendar, conventions=panel.conventions,
            names=panel.names, horizon=prepared.series.horizon, season=prepared.season,
            bounds=prepared.bounds, fitted_until=int(panel.ticks[prepared.bounds[1] - 1]),
        )  # fmt: skip

    def finalize(self, objective: WindowObjective) -> None:
        """Choose the predictor and the baseline, fit their intervals, and forecast."""
        model, cut = objective.model, objective.prepared
        candidates = [*model.predictors.names, *(BLENDS if model.chooses else ())]
        val = metrics.backtest(model.predictors, candidates, cut.series, cut.val, {})
        model.predictor = name = metrics.winner(val) if model.chooses else NETWORK
        model.baseline = min((name for name in BASELINES if name in candidates), key=val.loss)
        model.intervals = {
            key: Intervals.fit(model.predictors, key, cut.series, cut.val, cut.season)
            for key in (name, model.baseline)
        }
        newest = model.newest_predictors
        outlook = look_ahead(cut.data, cut.series.scales, newest, name, model.intervals[name])
        outlook.save(model.run, model.intervals)

    def verdict(self, objective: WindowObjective, found: Evaluation, history: History) -> Verdict:
        rows = Outlook.read(objective.model.run)[0].frame(metrics.LEVEL).head(5)
        shown = rows.to_string(index=False, float_format="{:.5g}".format)
        return Verdict([objective.model.details(found.scores)], shown)

    def next_command(self, model: Any, run: str) -> str:
        return f"seqlab forecast {run} --plot forecast.png"


def _training_origins(series: Series, end: int, context: int) -> Origins:
    """Those with a full window behind them, if there are any."""
    origins = series.origins(1, end, history=context, whole=True)
    if origins.count < len(series.raw):
        origins = series.origins(1, end, whole=False)
    return origins.spread(MAX_ORIGINS)


TASK = Forecast()
