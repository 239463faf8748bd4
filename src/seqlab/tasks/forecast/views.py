"""What a forecaster does, as HTML, for the report and the playground."""

import numpy as np
from markupsafe import Markup

from seqlab.errors import SeqlabError
from seqlab.pages.charts import Line, chart
from seqlab.pages.render import view
from seqlab.pages.sections import GONE, Section, Sections
from seqlab.tasks.forecast.metrics import LEVEL
from seqlab.tasks.forecast.model import Forecaster
from seqlab.tasks.forecast.panel import Panel

MAX_SERIES = 8


def sections(model: Forecaster, share: float) -> Sections:
    panel = model.data
    try:
        body = forecasts(model, panel, limit=max(2, round(MAX_SERIES * share)))
    except SeqlabError:  # an unfinished run has no forecast of its own
        body = GONE
    note = "The backtest is a chain of forecasts of held-out rows, each from the rows before it."
    return [Section("Forecast", note, body)], panel is not None


def forecasts(
    model: Forecaster, panel: Panel | None, level: float = LEVEL, limit: int = MAX_SERIES
) -> Markup:
    """From the panel's newest row; with none, from that of the training data if it is in place."""
    outlook, panel = model.outlook(panel), panel or model.data
    frame, horizon, charts = outlook.frame(level), len(outlook.ticks), []
    ticks, first = outlook.ticks, max(0, len(panel) - model.periods_shown) if panel else 0
    if panel:
        ticks, replayed = np.append(panel.ticks[first:], ticks), model.replay(panel, first, limit)
    past, ahead = np.split(np.arange(len(ticks)), [-horizon])
    places = np.unique(np.linspace(0, len(ticks) - 1, 3).astype(int))
    labels = list(zip(places, outlook.calendar.dates(ticks[places]).astype(str), strict=True))
    for i, name in enumerate(outlook.names[:limit]):
        middle, lower, upper = frame.iloc[i * horizon : (i + 1) * horizon, 2:].to_numpy(float).T
        lines = [Line(f"{level:g}% interval", ahead, lower, 1, upper)]
        if panel:
            lines.append(Line("history", past, panel.values[i, first:], 0))
            lines.append(Line("backtest", past, replayed[i], 2))
        charts.append(chart([*lines, Line("forecast", ahead, middle, 1)], name, labels))
    return view("forecasts", charts, len(outlook.names), panel is not None)
