"""Series that share one regular calendar."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from seqlab.console import shorten
from seqlab.errors import SeqlabError
from seqlab.tasks.forecast.calendar import Calendar


@dataclass(frozen=True)
class Conventions:
    """How a file spells its dates and numbers. A later file may be too short to show it."""

    date_order: str | None = None
    decimals: dict[str, str] = field(default_factory=dict)
    """By column, as are the others."""
    missing_codes: dict[str, list[float]] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and greatest true values, between which nothing is a code."""

    def describe(self) -> list[str]:
        first = {"dmy": "day", "mdy": "month", "ymd": "year"}.get(str(self.date_order))
        notes = [f"Dates are read with the {first} first."] if first else []
        if "comma" in self.decimals.values():
            notes.append("Numbers are read with a decimal comma.")
        return notes


@dataclass(frozen=True)
class Panel:
    names: list[str]
    values: np.ndarray
    """(series, periods), with NaN where nothing was observed."""
    calendar: Calendar
    ticks: np.ndarray
    """The calendar's number for each period."""
    columns: dict[str, Any]
    """The `date`, `target` and `id` settings that would read the same columns again."""
    conventions: Conventions = field(default_factory=Conventions)
    appended: int = 0
    """How many of the last periods came from --val."""

    def __len__(self) -> int:
        return len(self.ticks)

    @property
    def fingerprint(self) -> str:
        content = repr(self.names).encode() + self.values.tobytes() + self.ticks.tobytes()
        return hashlib.sha256(content).hexdigest()

    def joined(self, later: "Panel") -> "Panel":
        """These series, continued by the same ones in `later`."""
        ticks = later.ticks
        if not self.columns["date"]:
            ticks = ticks + self.ticks[-1]
        if ticks[0] <= self.ticks[-1] or not set(self.names) & set(later.names):
            raise SeqlabError(
                "--val must continue DATA: the same series, at later dates with no overlap."
            )
        span = self.calendar.span(self.ticks[0], ticks[-1])
        added = span[len(self) :]
        frame = pd.DataFrame(later.values, later.names, ticks).reindex(self.names, columns=added)
        values = np.hstack([self.values, frame.to_numpy()])
        return replace(self, values=values, ticks=span, appended=len(added))

    def describe(self) -> str:
        first, last = self.calendar.dates(self.ticks[[0, -1]]).astype(str)
        by = f" by {self.columns['id']!r}" if self.columns["id"] else ""
        dates = " + ".join(map(repr, self.columns["date"]))
        return (
            f"Data: {len(self.names):,} series{by} ({shorten(', '.join(self.names), 60)}); "
            f"{len(self):,} periods, {self.calendar}, from {first} to {last}"
            + (f" in column {dates}." if dates else ".")
        )
