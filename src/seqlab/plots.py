"""Pictures, drawn without pyplot so that no window or global state is involved."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from seqlab.errors import SeqlabError
from seqlab.files import new_output

MAX_PANELS = 8
CJK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC", "Hiragino Sans GB",
    "Microsoft YaHei", "SimHei", "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Arial Unicode MS",
)  # fmt: skip


def _style() -> dict[Any, Any]:
    """Users' text is shown as it is: dollar signs are not mathematics, and Chinese has a font."""
    installed = {font.name for font in fontManager.ttflist}
    families = ["DejaVu Sans", *(name for name in CJK_FONTS if name in installed)]
    return {"font.family": families, "text.parse_math": False, "date.converter": "concise"}


def new_axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


@matplotlib.rc_context(_style())
def learning_curves(curves: Mapping[str, Sequence[Mapping[str, float]]], path: Path) -> None:
    """Each model's held-out loss against time."""
    figure, axes = new_axes()
    for (name, checks), marker in zip(curves.items(), cycle("os^"), strict=False):
        trained = checks[1:]  # the loss before any training would squash the rest
        seconds, losses = ([check[key] for check in trained] for key in ("seconds", "held_out"))
        axes.plot(seconds, losses, marker=marker, markersize=3, label=name)
    axes.set(xlabel="seconds", ylabel="held-out loss (lower is better)")
    axes.set_xlim(left=0)
    figure.legend(loc="outside right upper", frameon=False)
    with new_output(path) as scratch:
        figure.savefig(scratch)


@matplotlib.rc_context(_style())
def forecasts(history: Any, future: Any, title: str, path: Path) -> None:
    """Each series' recent values, by name, and its forecast, from a DataFrame."""
    names = list(future["series"].unique())
    shown = names[:MAX_PANELS]
    figure = Figure(figsize=(8, 1.6 + 1.7 * len(shown)), dpi=110, layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise SeqlabError(f"--plot needs a name that ends in .png, .svg or .pdf, unlike {path}.")
    for name, axes in zip(shown, figure.subplots(len(shown), squeeze=False)[:, 0], strict=True):
        ahead = future[future["series"] == name]
        if name in history:
            axes.plot(history[name].dropna(), color="0.25", linewidth=1)
        axes.fill_between(ahead["date"], ahead["lower"], ahead["upper"], alpha=0.25, linewidth=0.5)
        axes.plot(ahead["date"], ahead["forecast"], marker="." if len(ahead) < 30 else None)
        axes.set_title(name, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    first = f" (the first {len(shown)} of {len(names):,} series)" if len(names) > len(shown) else ""
    figure.suptitle(f"Forecast: {title}{first}", fontsize=11)
    with new_output(path) as scratch:
        figure.savefig(scratch)
