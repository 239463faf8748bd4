"""A forecaster's horizon, split, window and network, from the data and budget.

The constants were fitted on the last origins of the training rows of M1, M3, M4 and the tourism
competition, of ETTh1, and of hourly bike hires and electricity prices.
"""

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.data.timeseries.dates import DAY
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.forecast.baseline import LINEAR
from seqlab.tasks.forecast.features import NEAR, Layout
from seqlab.tasks.forecast.network import MLP
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.seasons import MAX_CYCLE, find_cycle, main_season
from seqlab.tasks.forecast.smoothing import MIN_CYCLES
from seqlab.tasks.forecast.windows import last_values
from seqlab.tasks.setup import Setup

BEST = "best"
MIN_ROWS = 12
MAX_HORIZON = 5000
MIN_WINDOW, MAX_WINDOW = 16, 720
SHARING_SERIES = 10
MIN_CALENDAR_CYCLES = 3  # with fewer, a network would learn dates by heart
WINDOWS_PER_STEP = 12  # about twenty epochs, each on a sample of the horizon
MANY_WINDOWS, MUCH_WORK = 200_000, 60  # from which the network is deeper
EXAMPLES, MIXUP = (2500, 5000, 12_000), (0.75, 0.5, 0.2)  # the fewer, the more often they are mixed
DROPOUT = 0.3
YEAR = round(365.2425 * DAY)
REFIT = 0.4  # the share of the training that is on every row


def blends(settings: Settings) -> bool:
    """Whether a run averages its predictors, and does not use only the one that --model names."""
    return settings.model in (None, BEST)


def backbone(settings: Settings) -> str:
    if blends(settings):
        return MLP if settings.heads in (None, 1) else "hybrid"
    name = str(settings.model)
    if name not in (LINEAR, MLP) and models.find(name).capabilities.family == "table":
        raise SeqlabError("A bigram table cannot forecast. Try --model linear, or the default.")
    return name


def horizon_and_split(panel: Panel, options: ForecastOptions) -> tuple[int, np.ndarray]:
    """The horizon; and (3, series), where the training, validation and test rows of each end."""
    given = np.minimum(panel.ends, len(panel) - panel.appended)
    lengths = (given - panel.starts).clip(min=0)
    longest, typical = (
        int(lengths.max()),
        int(np.median(lengths[lengths >= min(MIN_ROWS, lengths.max())])),
    )
    if longest < MIN_ROWS:
        raise SeqlabError(f"There are {longest} periods of data. The minimum is {MIN_ROWS}.")
    horizon = options.horizon or int(np.median(panel.future_rows))
    horizon = horizon or max(1, min(panel.calendar.usual_horizon, typical // 6))
    part = max(round(0.15 * typical), min(horizon, typical // 5))
    if isinstance(options.split, tuple):
        bounds = np.tile(_given_split(options.split, len(panel)), (len(given), 1)).T
    elif panel.appended:
        bounds = np.tile(
            len(panel) - np.array([panel.appended + part, panel.appended, 0]), (len(given), 1)
        ).T
    else:  # series that run together are cut at the same dates, so none shows another's future
        ends = np.where(panel.has_ended(horizon), len(panel), panel.ends)
        bounds = (ends - np.array([[2 * part], [part], [0]])).clip(min=0)
    trained = int((np.minimum(bounds[0], panel.ends) - panel.starts).max())
    if horizon > (limit := min(max(trained - 4, min(trained, longest // 2)), MAX_HORIZON)):
        raise SeqlabError(
            f"--horizon {horizon} is too far for {trained:,} periods to train on. "
            f"The most is {max(limit, 0)}."
        )
    return horizon, bounds


def _given_split(split: tuple[float, ...], rows: int) -> list[int]:
    bounds = [int(end) for end in (np.cumsum(split) * (rows if sum(split) < 1.001 else 1)).round()]
    if bounds[2] > 1.001 * rows or len({0, *bounds}) < 4:
        raise SeqlabError(f"--split does not fit the {rows:,} periods of data: {bounds}.")
    return [*bounds[:2], min(bounds[2], rows)]


def seasons(
    panel: Panel, options: ForecastOptions, train_ends: np.ndarray, horizon: int
) -> tuple[int, list[int]]:
    """The main cycle, or 1; and all that the data holds more than once, shortest first."""
    limit = min(int((panel.ends - panel.starts).max() / MIN_CYCLES), 4 * MAX_CYCLE)
    usual = [season for season in panel.calendar.seasons if season <= min(limit, 2 * MAX_CYCLE)]
    if given := options.season:
        if given > limit:
            raise SeqlabError(f"--season {given} is too long for this data. The most is {limit}.")
        return given, usual if given in usual else [given] * (given > 1)
    sample = slice(None, None, 1 + len(train_ends) // 200)
    length = int((train_ends - panel.starts)[sample].max().clip(min=2))
    values = last_values(panel.values[sample], train_ends[sample], length)
    found = usual if panel.calendar.seasons else find_cycle(values)
    return main_season(values, found, horizon), found


def layout(panel: Panel, horizon: int, season: int, seasons: list[int], days: int) -> Layout:
    longer = [cycle for cycle in seasons if cycle > season]
    long_season = round(longer[-1] / season) * season if longer else season
    inputs, cycles = len(panel.known_names) + days, []
    # A lone series shows its place in the week by its own past. The date helps where series
    # share a pattern, or where an input's effect depends on the hour.
    if panel.calendar.unit != "count" and (inputs or len(panel.names) >= SHARING_SERIES):
        dates = panel.calendar.dates(panel.ticks[:2])
        step = (dates[1] - dates[0]).total_seconds()
        span = step * (panel.ends - panel.starts).max()
        cycles = [
            cycle
            for cycle in (DAY, 7 * DAY, YEAR)
            if 2 * step < cycle <= span / MIN_CALENDAR_CYCLES
        ]
    return Layout(horizon, season, long_season, inputs, cycles)


def window(rows: int, horizon: int, season: int) -> int:
    """Four horizons, and four seasons or a week of them, in whole seasons."""
    wanted = max(4 * horizon, season * (NEAR + 1 if season in (7, 24) else 4), MIN_WINDOW)
    wanted = min(wanted, max(MAX_WINDOW, season), max(rows, 4))
    return -(-wanted // season) * season if season <= wanted else wanted


def plan(setup: Setup[ForecastOptions], layout: Layout, context: int, windows: int) -> Plan:
    model, is_large = (
        backbone(setup.settings),
        windows > MANY_WINDOWS and setup.work(60) > MUCH_WORK,
    )
    if model == MLP:
        width, layers, heads = 192 if is_large else 96, 2 if is_large else 1, 1
    else:
        width, layers, heads = 64 if windows > 2000 else 32, 2 if is_large else 1, 2
    shape = Shape(
        model=model, width=width, hidden=2 * width, layers=layers, heads=heads, context=context,
        dropout=0.0 if model == LINEAR or is_large else DROPOUT, zero_init=True,
    )  # fmt: skip
    # Windows a few steps apart are much the same, unless their known inputs differ.
    examples = windows if layout.inputs else 4 * windows / layout.horizon
    steps = windows / (WINDOWS_PER_STEP if layout.inputs else max(WINDOWS_PER_STEP, layout.horizon))
    # With no backbone, all must be learned by the one matrix.
    other_lr = min(0.03, 2 / context) if model == LINEAR else 0.003
    return Plan(
        shape=shape,
        optimization=Optimization(lr=0.005, other_lr=other_lr, betas=(0.9, 0.99), clip=1.0),
        batch=setup.batch or int(np.clip(windows // 8, 32, 256)),
        steps=int(np.clip(steps, min(300, 100 + windows // 4), 50_000)),
        mixup=0.0 if model == LINEAR else float(np.interp(examples, EXAMPLES, MIXUP)),
        refit=0.0 if setup.options.split else REFIT,
    )
