"""Pictures, drawn without pyplot so that no window or global state is involved."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def new_axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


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
    figure.savefig(path)
