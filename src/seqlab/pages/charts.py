"""Line charts as SVG that stretches to any width, with their labels as ordinary text."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from seqlab.pages.render import view

MAX_POINTS = 600  # of one line; a longer one keeps the extremes of each stretch


class Line(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    """Broken wherever it is NaN."""
    colour: int
    upper: np.ndarray | None = None
    """If given, this is a band from `y` to here."""


class Axes(NamedTuple):
    x: str
    y: str
    """Each says what is measured, and in which unit."""
    x_labels: Sequence[str] | None = None
    """Where x counts periods from 0: the date of each."""


def number(value: float) -> str:
    """About four significant figures, and no exponent for a large one."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def chart(lines: Sequence[Line], caption: str, axes: Axes) -> Markup:
    lines = [line for line in lines if np.isfinite(line.y).any()]
    ys = [y for line in lines for y in (line.y, line.upper) if y is not None]
    (left, right), (low, high) = _limits([line.x for line in lines], 0), _limits(ys, 0.06)

    def points(x: np.ndarray, y: np.ndarray) -> list[str]:
        x, y = 100 * (x - left) / (right - left), 100 * (high - y) / (high - low)
        return [f"{a:.2f},{b:.2f}" if math.isfinite(b) else "" for a, b in zip(x, y, strict=True)]

    def path(line: Line) -> str:
        lower = points(*_thinned(line.x, line.y))
        if line.upper is not None:
            return f"M{' '.join(lower + points(*_thinned(line.x, line.upper))[::-1])}Z"
        runs = " ".join(point or "|" for point in lower).split("|")
        return "".join(f"M{run.strip()}h0" for run in runs if run.strip())  # a lone point is a dot

    def across(x: float) -> float:
        return round(100 * (x - left) / (right - left), 2)

    def label(x: float) -> str:
        return axes.x_labels[int(x)] if axes.x_labels else f"{number(x)} {axes.x}"

    ticks = _ticks(left, right)
    if axes.x_labels:
        ticks = [(x, label(x)) for x in np.unique(np.linspace(0, len(axes.x_labels) - 1, 5) // 1)]
    down = [(100 * (high - y) / (high - low), text) for y, text in _ticks(low, high)]
    return view(
        "chart", [(line, path(line)) for line in lines], [(across(x), text) for x, text in ticks],
        down, [(across(x), text) for x, text in _readings(lines, label)], caption, axes,
    )  # fmt: skip


def _readings(lines: Sequence[Line], label: Callable[[float], str]) -> list[tuple[float, str]]:
    """The values at each x that is drawn, from left to right."""
    values: dict[float, list[str]] = {}
    for line in lines:
        drawn = np.isin(line.x, _thinned(line.x, line.y)[0]) & np.isfinite(line.y)
        for i in np.flatnonzero(drawn):
            upper = "" if line.upper is None else f" to {number(line.upper[i])}"
            values.setdefault(float(line.x[i]), []).append(
                f"{line.name} {number(line.y[i])}{upper}"
            )
    return [(x, f"{label(x)}: {'; '.join(values[x])}") for x in sorted(values)]


def _limits(arrays: list[np.ndarray], margin: float) -> tuple[float, float]:
    values = np.concatenate(arrays)
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    spare = margin * (high - low) if high - low > 1e-6 * abs(high) else 0.05 * abs(high) or 1.0
    return low - spare, high + spare


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * n for n in (1, 2, 5, 10) if (high - low) / (power * n) <= 6)
    places = (step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [(place, f"{place:,.10g}") for place in places]


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(x) <= MAX_POINTS:
        return x, y
    stretches = np.array_split(np.arange(len(x)), MAX_POINTS // 2)
    # NaN sorts last, so a stretch with a gap keeps its gap.
    kept = np.unique([rows[np.argsort(y[rows])[[0, -1]]] for rows in stretches])
    return x[kept], y[kept]
