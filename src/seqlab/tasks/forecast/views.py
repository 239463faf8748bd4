"""What a forecaster does, as HTML, for the report and the playground."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from seqlab.console import say
from seqlab.data.sources import ReadContext
from seqlab.errors import SeqlabError
from seqlab.pages.charts import Axes, Line, chart, number
from seqlab.pages.downloads import download
from seqlab.pages.render import view
from seqlab.pages.sections import Measures, Metric, Section, Sections
from seqlab.tasks.forecast import metrics
from seqlab.tasks.forecast.baseline import LAST, MEAN
from seqlab.tasks.forecast.intervals import LEVEL
from seqlab.tasks.forecast.model import Forecaster
from seqlab.tasks.forecast.outlook import Outlook
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.unseen import Unseen
from seqlab.tasks.model import Scores

MAX_SERIES, MAX_INPUTS = 8, 6
MAX_REPORTED_ROWS = 20_000  # of the forecast, that a report holds as a file
BACKTEST = "The backtest is a chain of forecasts of held-out rows, each from the rows before it."


class Past(NamedTuple):
    """What a series' data adds to its forecast."""

    history: pd.Series = pd.Series()
    backtest: np.ndarray = np.zeros(0)
    inputs: Sequence[tuple[str, np.ndarray]] = ()
    """The values of each known one over the horizon."""


def measures(model: Forecaster) -> Measures:
    measure = model.results.get("held_out", {}).get("measure", "mase")

    def blocks() -> list[float]:
        split = model.split((), ReadContext(), None)
        return metrics.backtest(*split).over_time(split.blend.name).tolist()

    shown = {measure: Metric(measure.upper()), "mse_scaled": Metric("scaled MSE")}
    basis = {
        "horizon": model.meta.horizon,
        "season": model.meta.season,  # which is the unit of MASE
        "held-out rows": model.tables["bounds"].tolist(),
    }
    return Measures(shown, "on scaled values", basis, blocks)


def sections(model: Forecaster, share: float) -> Sections:
    panel, scores = model.data, model.results.get("held_out", {})
    worst = [*scores["by_series"]] if "measure" in scores else []  # 0.2 saved none
    try:
        outlook = model.outlook(None, ctx := ReadContext())
        rows = _first(outlook, worst, max(2, round(MAX_SERIES * share)))
        body = view("warnings", ctx.notes) + forecasts(model, outlook, rows, panel, LEVEL)
        if outlook.ticks.size <= MAX_REPORTED_ROWS * share:
            body += download("forecast.csv", model.rows(outlook.frame(LEVEL)))
    except SeqlabError as error:  # a run may have no forecast of its own
        body = view("note", str(error) if model.results else model.why_no_data)
    made = [Section("Forecast", "", body, leads=True)]
    if len(worst) > 1:
        note = "Lower is better."
        if len(worst) < scores["series"]:
            note += f" Of {scores['series']:,} series, these gain least on plain guesses."
        made.insert(0, Section("Scores by series", note, _by_series(scores, worst), leads=True))
    return made, panel is not None


def _first(outlook: Outlook, wanted: list[str], count: int) -> list[int]:
    """The places of so many series, with the `wanted` among them if they cannot be all."""
    places = {name: place for place, name in enumerate(outlook.names)}
    kept = dict.fromkeys(name for name in (*wanted, *outlook.names[:count]) if name in places)
    return sorted(places[name] for name in [*kept][:count])


def _by_series(scores: Scores, names: list[str]) -> Markup:
    measure, rows = scores["measure"], []
    for name in names:
        figures = scores["by_series"][name]
        outcome = "It beats the last value and the mean"
        outcome += "." if figures["has_skill"] else ", but that could be chance."
        if figures[measure] >= figures[rival := min((LAST, MEAN), key=figures.get)]:
            outcome = f"It does no better than the {rival.removeprefix('the ')}."
        rows.append([name, *(f"{figures[key]:.3f}" for key in (measure, LAST, MEAN)), outcome])
    lead = [f"The weakest series is “{names[0]}”.", rows[0][-1]]
    header = ["series", measure.upper(), LAST, MEAN, "outcome"]
    return view("lead", lead) + view("table", header, rows, "reasons")


def requested(model: Forecaster, panel: Panel | None, level: float, search: str | None) -> Markup:
    """From the panel's newest row, or else the training data's: for the series whose names have
    the text of `search`, and with a file of them all."""
    outlook = model.outlook(panel, ReadContext(listener=say))
    wanted = (search or "").casefold()
    rows = [row for row, name in enumerate(outlook.names) if wanted in name.casefold()]
    if not rows:
        raise SeqlabError(f"No series has {search!r} in its name.")
    shown = forecasts(model, outlook, rows[:MAX_SERIES], panel or model.data, level)
    return download("forecast.csv", model.rows(outlook.frame(level))) + shown


def forecasts(
    model: Forecaster, outlook: Outlook, rows: list[int], panel: Panel | None, level: float
) -> Markup:
    """Those of some series. `panel` has their history."""
    shown = outlook.take(rows)
    pasts = _pasts(model, panel, shown.names) if panel else [Past()] * len(rows)
    frames = (frame for _, frame in shown.frame(level).groupby("series", sort=False))
    parts = [
        _series(model, name, frame, past, level)
        for name, frame, past in zip(shown.names, frames, pasts, strict=True)
    ]
    notes = [BACKTEST if panel else f"{model.why_no_data} So there is no history to show."]
    if len(rows) < len(outlook.names):
        notes.append(f"These are {len(rows)} of {len(outlook.names):,} series.")
    return Markup().join(parts) + view("note", " ".join(notes))


def _pasts(model: Forecaster, panel: Panel, names: list[str]) -> Iterator[Past]:
    places = pd.Index(panel.names).get_indexer(names)
    replayed = Unseen(model, panel).replay(places, model.periods_shown)
    for name, place, backtest in zip(names, places, replayed, strict=True):
        history, end = panel.recent(name, model.periods_shown), panel.ends[place]
        ahead = panel.known[place, end : end + model.meta.horizon].T
        inputs = [*zip(panel.known_names, ahead, strict=True)][:MAX_INPUTS]
        yield Past(history, backtest[end - len(history) : end], inputs)


def _series(model: Forecaster, name: str, frame: pd.DataFrame, past: Past, level: float) -> Markup:
    """One forecast, as a sentence, a table and a chart."""
    dates = [*pd.Index([*past.history.index, *frame["date"]]).astype(str)]
    dates = [re.sub(r"( \d\d:\d\d):00", r"\1", date) for date in dates]
    before, ahead = np.split(np.arange(len(dates)), [len(past.history)])
    future, (middle, lower, upper) = dates[len(before) :], frame.iloc[:, 2:].to_numpy(float).T
    targets, calendar = model.meta.columns["target"], model.meta.calendar
    unit, interval = targets[0] if len(targets) == 1 else name, f"{level:g}% interval"
    lines = [
        Line(interval, ahead, lower, 1, upper),
        Line("history", before, past.history.to_numpy(float), 0),
        Line("backtest", before, past.backtest, 2),
        Line("forecast", ahead, middle, 1),
    ]
    axes = Axes("period" if calendar.unit == "count" else f"date, {calendar}", unit, dates)

    places = max(0, 3 - math.floor(math.log10(np.abs([lower, upper]).max() or 1)))
    show = f"{{:,.{places}f}}".format  # with four figures in the largest
    lead = [f"{name}: {show(middle[0])} for {future[0]}."]
    if len(future) > 1:
        span = f"from {show(middle.min())} to {show(middle.max())}"
        lead.append(f"Over {len(future):,} periods, to {future[-1]}, the forecast ranges {span}.")
    columns = {
        "date": future,
        "forecast": map(show, middle),
        interval: map("{} to {}".format, map(show, lower), map(show, upper)),
    } | {f"input: {known}": map(number, values) for known, values in past.inputs}
    table = view("table", [*columns], zip(*columns.values(), strict=True))
    return view("lead", lead) + view("beside", table, chart(lines, name, axes))
