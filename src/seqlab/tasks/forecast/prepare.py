"""All that is fitted before the network: scales, seasons, the linear model, ETS and Theta."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from seqlab.errors import SeqlabError
from seqlab.tasks.base import Prepared
from seqlab.tasks.forecast import baseline, recipe
from seqlab.tasks.forecast.baseline import LAST, LINEAR, NAIVE, RIDGES
from seqlab.tasks.forecast.days import day_inputs, holiday_names, month_day_names
from seqlab.tasks.forecast.features import Layout
from seqlab.tasks.forecast.options import NONE, ForecastOptions
from seqlab.tasks.forecast.outlook import lacking_inputs, left_out
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.scales import Scales, input_scales, orientations
from seqlab.tasks.forecast.smoothing import MIN_VALUES, Smoothed, turns
from seqlab.tasks.forecast.windows import Origins, OriginSampler, Reach, Series
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST

MIN_BACKTESTED, MAX_PROBED = 256, 4096  # windows
MAX_BACKTESTED_VALUES = 4_000_000
LENGTHS, SMOOTHING_SHARES = (150, 500), (0.45, 0.12)
"""The most of the budget that ETS and Theta get. They add little where series are long."""
BACKTEST_SHARE = 0.2  # of that
MIN_SMOOTHED, MAX_SMOOTHED_BACKTESTS = (30, 8), 500  # series; a long one tells more


@dataclass(frozen=True, kw_only=True)
class CutSeries(Prepared[Panel]):
    series: Series
    layout: Layout
    days: list[str]
    bounds: np.ndarray
    train: OriginSampler
    everything: OriginSampler
    probe: Origins
    """Those validation origins that are scored during training."""
    val: Smoothed
    test: Smoothed
    """As many origins as there is time for: `test_share` of them."""
    test_share: float
    blind_test: Smoothed | None
    newest: Smoothed
    smoothed: tuple[int, int]
    """How many series ETS and Theta were backtested on, and how many they forecast."""


def prepare(panel: Panel, setup: Setup[ForecastOptions]) -> CutSeries:
    """Whatever is scored comes from the training rows alone."""
    options = setup.options
    horizon, bounds = recipe.horizon_and_split(panel, options)
    if panel.future_rows.any() and (lacking := lacking_inputs(panel, horizon)):
        raise SeqlabError(lacking)
    season, seasons = recipe.seasons(panel, options, bounds[0], horizon)
    longest, given = int((bounds[0] - panel.starts).max()), setup.settings.context
    if given and given > longest and not setup.base:
        raise SeqlabError(f"--context {given} is more than the {longest} periods to train on.")
    context, ticks = given or recipe.window(longest, horizon, season), panel.ticks_with(horizon)

    month_days = [] if options.known == (NONE,) else month_day_names(panel, bounds[0])
    days = [*holiday_names(options.holidays, panel.calendar, ticks), *month_days]
    layout = recipe.layout(panel, horizon, season, seasons, len(days))
    scales, known_scales = Scales.of(panel.values, bounds[0], season), input_scales(panel.known)
    if panel.known_names:
        lag = min(season, longest // 2)
        known_scales[1] *= orientations(panel.values, panel.known, bounds[0], lag)
    special = day_inputs(options.holidays, days, panel.calendar, ticks)
    reach = Reach(layout.lookback(context), context, horizon)
    series = Series(panel, scales, known_scales, special, reach)

    train = everything = OriginSampler(series, bounds[0], season, max(seasons, default=1))
    if not options.split:
        everything = OriginSampler(series, panel.ends, season, max(seasons, default=1))
    val, all_tests = (series.origins(bounds[i], bounds[i + 1], MIN_VALUES) for i in (0, 1))
    if not all(part.size for part in (train, val, all_tests)):
        raise SeqlabError("No series has values to train on, to validate on and to test on.")
    probe, val, test = _affordable(val, all_tests, horizon, setup)

    tables = {f"matrix.{LAST}": baseline.naive(1, horizon)}
    if season > 1:
        tables[f"matrix.{NAIVE}"] = baseline.naive(season, horizon)
    if recipe.backbone(setup.settings) != LINEAR:  # or the network itself is the linear model
        tables |= _ridges(series, train, everything, probe)
    fitted_until = ticks[np.stack([bounds[1], bounds[1] if options.split else bounds[2]]) - 1]
    arrays = {
        "scales": np.stack(scales), "input_scales": known_scales, "bounds": bounds,
        "fitted_until": fitted_until, "seasons": np.array(seasons, int),
    }  # fmt: skip
    tables |= {name: torch.tensor(array) for name, array in arrays.items()}

    backtests = [Smoothed(series, origins, seasons) for origins in (val, test)]
    backtests += [Smoothed(series, test, seasons, blind=True)] if layout.inputs else []
    newest = Smoothed(series, series.newest(np.flatnonzero(~panel.has_ended(horizon))), seasons)
    smoothed = _smooth(backtests, newest if recipe.blends(setup.settings) else None, setup)

    to_choose, held_out = np.diff(bounds[:, np.argmax(bounds[0] - panel.starts)])
    notes = [
        f"Horizon {horizon}; season {' and '.join(map(str, seasons)) or 'none'}. In time order: "
        f"{longest:,} periods to train on, {to_choose:,} to choose with, {held_out:,} held out.",
        f"Known inputs, since they stand out: {', '.join(month_days)}." if month_days else None,
        left_out(panel, horizon),
    ]
    return CutSeries(
        data=panel, tables=tables, notes=tuple(filter(None, notes)), series=series, layout=layout,
        days=days, bounds=bounds, train=train, everything=everything, probe=probe,
        val=backtests[0], test=backtests[1], test_share=test.size / all_tests.size,
        blind_test=backtests[2] if layout.inputs else None, newest=newest, smoothed=smoothed,
    )  # fmt: skip


def _affordable(
    val: Origins, test: Origins, horizon: int, setup: Setup[ForecastOptions]
) -> tuple[Origins, Origins, Origins]:
    """As many as there is time for: to check on while training, to blend on, and to score."""
    window_seconds = 1 / COST.backtested_windows + horizon / COST.backtested_values
    count = min(setup.allowance * setup.speed / window_seconds, MAX_BACKTESTED_VALUES / 2 / horizon)
    return (
        val.spread(np.clip(count / 8, MIN_BACKTESTED, MAX_PROBED)),
        val.spread(max(MIN_BACKTESTED, count / 2)),
        test.spread(max(MIN_BACKTESTED, 2 * count)),
    )


def _ridges(
    series: Series, train: OriginSampler, everything: OriginSampler, probe: Origins
) -> dict[str, torch.Tensor]:
    """The linear model that does best on the probe; and the same, fitted to every row."""
    count = baseline.affordable_windows(series)
    matrices = baseline.ridge(series, train.distinct(count), RIDGES)
    best = int(np.argmin([baseline.error(matrix, series, probe) for matrix in matrices]))
    tables = {f"matrix.{LINEAR}": matrices[best]}
    if everything is not train:
        [tables["refitted"]] = baseline.ridge(series, everything.distinct(count), [RIDGES[best]])
    return tables


def _smooth(
    backtests: Sequence[Smoothed], newest: Smoothed | None, setup: Setup[ForecastOptions]
) -> tuple[int, int]:
    """Run ETS and Theta on as many series as the budget allows. A sample is enough to find their
    weight, so most of the time goes to the forecast itself."""
    panel, seconds = backtests[0].series.panel, setup.settings.seconds
    order, started = turns(len(panel.names)).tolist(), time.perf_counter()
    length = np.median(panel.ends - panel.starts)
    share, fewest = (float(np.interp(length, LENGTHS, y)) for y in (SMOOTHING_SHARES, MIN_SMOOTHED))
    allowed = share * seconds if seconds else math.inf
    most = len(order) if seconds else int(setup.allowance * COST.smoothed_series)

    def run(parts: Sequence[Smoothed], least: int, limit: int, until: float) -> int:
        for count, row in enumerate(order[:limit]):
            if count >= least and time.perf_counter() - started > until:
                return count
            for part in parts:
                part.add([row])
        return len(order[:limit])

    backtested = run(
        backtests, round(fewest), min(most, MAX_SMOOTHED_BACKTESTS), BACKTEST_SHARE * allowed
    )
    return backtested, run([newest], backtested, most, allowed) if newest else 0
