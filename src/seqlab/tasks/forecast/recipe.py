"""A forecaster's horizon, split, window and network, from the data and budget.

The constants were fitted on the validation rows of ETTh1, and on a few short series.
"""

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.forecast.baseline import MAX_CYCLE, find_cycle
from seqlab.tasks.forecast.network import LINEAR
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.setup import Setup

BEST = "best"
DEFAULT_BACKBONE = "hybrid"
MIN_ROWS = 12
MAX_HORIZON = 5000
MAX_WINDOW = 720
MAX_EPOCHS = 6  # neighbouring windows are so alike that one pass shows each value many times
FEW_WINDOWS, MANY_WINDOWS = 5000, 200_000  # where the network gets wider, and deeper
MIXUP = 0.75


def backbone(settings: Settings) -> str:
    name = DEFAULT_BACKBONE if settings.model in (None, BEST) else str(settings.model)
    if name != LINEAR and models.find(name).capabilities.family == "table":
        raise SeqlabError("A bigram table cannot forecast. Try --model linear, or the default.")
    return name


def horizon_and_split(panel: Panel, options: ForecastOptions) -> tuple[int, list[int]]:
    """The horizon, and where the training, validation and test rows end."""
    rows, given = len(panel), len(panel) - panel.appended
    if given < MIN_ROWS:
        raise SeqlabError(f"There are {given} periods of data. The minimum is {MIN_ROWS}.")
    horizon = options.horizon or max(1, min(panel.calendar.usual_horizon, given // 6))
    if isinstance(options.split, tuple):
        ends = np.cumsum(options.split) * (rows if sum(options.split) < 1.001 else 1)
        bounds = [int(end) for end in ends.round()]
        if bounds[2] > 1.001 * rows or len({0, *bounds}) < 4:
            raise SeqlabError(f"--split does not fit the {rows:,} periods of data: {bounds}.")
        bounds[2] = min(bounds[2], rows)
    else:
        part = max(round(0.15 * given), min(horizon, given // 5))
        bounds = (
            [given - part, given, rows] if given < rows else [rows - 2 * part, rows - part, rows]
        )
    if horizon > (limit := min(bounds[0] - 4, MAX_HORIZON)):
        raise SeqlabError(
            f"--horizon {horizon} is too far for {bounds[0]:,} periods to train on. "
            f"The most is {max(limit, 0)}."
        )
    return horizon, bounds


def seasons(panel: Panel, options: ForecastOptions, rows: int) -> list[int]:
    """The cycles that the training rows hold more than once, shortest first."""
    if options.season:
        if options.season > (limit := min(rows // 2, 4 * MAX_CYCLE)):
            raise SeqlabError(
                f"--season {options.season} is too long for this data. The most is {limit}."
            )
        return [options.season] * (options.season > 1)
    found = panel.calendar.seasons or find_cycle(panel.values[:, :rows])
    return [season for season in found if season <= min(rows / 1.5, 2 * MAX_CYCLE)]


def trend_window(rows: int, horizon: int, season: int) -> int:
    """How far back the seasonal trend may look."""
    wanted = min(max(8 * season, 4 * horizon, 32), max(2000, 2 * season))
    return max(season, min(2 * rows // 3, wanted))


def window(rows: int, horizon: int, season: int) -> int:
    """Several horizons and seasons, while most training rows can still be origins."""
    wanted = min(max(4 * horizon, 4 * season, 32), max(MAX_WINDOW, season))
    return max(2, min(wanted, (rows - horizon) // 2))


def plan(setup: Setup[ForecastOptions], context: int, windows: int, work: float) -> Plan:
    model = backbone(setup.settings)
    width = 32 if windows < FEW_WINDOWS else 64 if work < 300 or windows < MANY_WINDOWS else 128
    # A short series has little to teach but its drift, which turning it over would hide.
    mixes = model != LINEAR and windows >= FEW_WINDOWS
    shape = Shape(
        model=model, width=width, hidden=2 * width, layers=1 if windows < MANY_WINDOWS else 2,
        heads=2, context=context, dropout=0.2 if mixes else 0.4, zero_init=True,
    )  # fmt: skip
    batch = setup.batch or int(np.clip(windows // 16, 16, 128))
    # With no backbone there is little to overfit, and all must be learned by the one layer.
    lr = min(0.004, 0.3 / context) * (3 if model == LINEAR else 1)
    optimization = Optimization(lr=0.002, other_lr=lr, betas=(0.9, 0.99), weight_decay=0.1)
    return Plan(
        shape=shape,
        optimization=optimization,
        batch=batch,
        steps=max(400, MAX_EPOCHS * windows // batch),
        mixup=MIXUP if mixes else 0.0,
    )
