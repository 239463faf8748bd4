"""What a model does with one input, as HTML. The report and the playground both show these."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from markupsafe import Markup

from seqlab.errors import SeqlabError
from seqlab.web.charts import Line, chart
from seqlab.web.pages import view

ATTENDED_TOKENS = 48
MOST_WEIGHTS = 50_000  # in all the attention maps of one model
UNITS, UNIT_TOKENS = 6, 100
FULL_SURPRISE = 6  # bits a character
MOST_ALIGNED = 60  # tokens a side
MOST_SERIES = 8
LEVEL = 80
PULLS = "Blue words pull towards the answer, and orange ones away from it."


def marked(text: str, marks: np.ndarray) -> Markup:
    runs = groupby(zip(text, marks, strict=True), key=lambda pair: pair[1])
    return view("marked", [("".join(letter for letter, _ in run), mark) for mark, run in runs])


def surprise(reading: Any) -> Markup:
    widths = np.array([max(1, len(token.encode())) for token in reading.tokens])
    shades = np.minimum(reading.surprise / widths**0.5 / FULL_SURPRISE, 1) ** 1.5
    notes = [f"{bits:.1f} bits" for bits in reading.surprise]
    return view("shaded", reading.tokens, -shades, notes)


def workings(reading: Any) -> Markup:
    """Attention by layer and head, or else the hidden units that follow the text most slowly."""
    if reading.attention:
        heads = sum(map(len, reading.attention.values()))
        count = min(len(reading.units), ATTENDED_TOKENS, int((MOST_WEIGHTS / heads) ** 0.5))
        maps = {
            layer: (100 * weights[:, :count, : count + 1]).round().astype(int).tolist()
            for layer, weights in reading.attention.items()
        }
        return view("attention", reading.tokens[:count], maps) if count else Markup()
    units = reading.units[:UNIT_TOKENS]
    if len(units) < 2:
        return Markup()
    units = units - units.mean(0)
    persistence = (units[1:] * units[:-1]).sum(0) / (units.std(0) + 1e-6)
    shown = {
        i + 1: units[:, i] / (np.abs(units[:, i]).max() + 1e-9)
        for i in np.argsort(-persistence)[:UNITS]
    }
    return view("units", reading.tokens[: len(units)], shown)


def explanation(found: Any, truth: str | None = None) -> Markup:
    pulls = np.array(found.pulls)
    shades = pulls / max(1.0, np.abs(pulls).max(initial=0))
    return view("explanation", found, shades, [f"{pull:+.2f}" for pull in pulls], truth)


def translation(model: Any, source: str, target: str, references: Sequence[str] = ()) -> Markup:
    """With its alignment, if the model attends and the texts are short enough to have one."""
    try:
        alignment = model.align(source, target)
    except SeqlabError:
        alignment = None
    if alignment and max(alignment.weights.shape) > MOST_ALIGNED:
        alignment = None
    return view("translation", source, target, references, alignment)


def forecasts(model: Any, panel: Any, level: float = LEVEL, most: int = MOST_SERIES) -> Markup:
    """From the panel's newest row; with none, from that of the training data if it is in place."""
    outlook, panel = model.outlook(panel), panel or model.data
    frame, horizon, charts = outlook.frame(level), len(outlook.ticks), []
    ticks, first = outlook.ticks, max(0, len(panel) - model.periods_shown) if panel else 0
    if panel:
        ticks, replayed = np.append(panel.ticks[first:], ticks), model.replay(panel, first, most)
    past, ahead = np.split(np.arange(len(ticks)), [-horizon])
    places = np.unique(np.linspace(0, len(ticks) - 1, 3).astype(int))
    labels = list(zip(places, outlook.calendar.dates(ticks[places]).astype(str), strict=True))
    for i, name in enumerate(outlook.names[:most]):
        middle, lower, upper = frame.iloc[i * horizon : (i + 1) * horizon, 2:].to_numpy(float).T
        lines = [Line(f"{level:g}% interval", ahead, lower, 1, upper)]
        if panel:
            lines.append(Line("history", past, panel.values[i, first:], 0))
            lines.append(Line("backtest", past, replayed[i], 2))
        charts.append(chart([*lines, Line("forecast", ahead, middle, 1)], name, labels))
    return view("forecasts", charts, len(outlook.names), panel is not None)
