"""Line charts as SVG that stretches to any width, with their labels as ordinary text."""

import math
from collections.abc import Sequence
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


def chart(
    lines: Sequence[Line], caption: str, x_labels: Sequence[tuple[float, str]] | None = None
) -> Markup:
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

    across = [
        (100 * (x - left) / (right - left), text) for x, text in x_labels or _ticks(left, right)
    ]
    down = [(100 * (high - y) / (high - low), text) for y, text in _ticks(low, high)]
    return view("chart", [(line, path(line)) for line in lines], across, down, caption)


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
