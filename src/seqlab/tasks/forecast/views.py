"""What a forecaster does, as HTML, for the report and the playground."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from seqlab.errors import SeqlabError
from seqlab.pages.charts import Line, chart
from seqlab.pages.render import view
from seqlab.pages.sections import GONE, Section, Sections
from seqlab.tasks.forecast.intervals import LEVEL
from seqlab.tasks.forecast.model import Forecaster
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.unseen import Unseen

MAX_SERIES = 8


def sections(model: Forecaster, share: float) -> Sections:
    panel = model.data
    try:
        body = forecasts(model, panel, limit=max(2, round(MAX_SERIES * share)))
    except SeqlabError as error:  # a run may have no forecast of its own
        body = view("note", str(error)) if model.results else GONE
    note = "The backtest is a chain of forecasts of held-out rows, each from the rows before it."
    return [Section("Forecast", note, body)], panel is not None


def forecasts(
    model: Forecaster, panel: Panel | None, level: float = LEVEL, limit: int = MAX_SERIES
) -> Markup:
    """From the panel's newest row; with none, from that of the training data if it is in place."""
    outlook, panel = model.outlook(panel), panel or model.data
    shown, charts = outlook.head(limit), []
    frames = shown.frame(level).groupby("series", sort=False)
    if panel:
        rows = pd.Index(panel.names).get_indexer(shown.names)
        replayed = Unseen(model, panel).replay(rows, model.periods_shown)
    for i, (name, frame) in enumerate(frames):
        history = panel.recent(name, model.periods_shown) if panel else pd.Series()
        dates = [*history.index.astype(str), *frame["date"].astype(str)]
        past, ahead = np.split(np.arange(len(dates)), [len(history)])
        middle, lower, upper = frame.iloc[:, 2:].to_numpy(float).T
        lines = [Line(f"{level:g}% interval", ahead, lower, 1, upper)]
        if panel:
            lines.append(Line("history", past, history.to_numpy(), 0))
            lines.append(
                Line("backtest", past, replayed[i, past + panel.ends[rows[i]] - len(past)], 2)
            )
        labels = [
            (at, dates[at]) for at in np.unique(np.linspace(0, len(dates) - 1, 3).astype(int))
        ]
        charts.append(chart([*lines, Line("forecast", ahead, middle, 1)], name, labels))
    return view("forecasts", charts, len(outlook.names), panel is not None)
