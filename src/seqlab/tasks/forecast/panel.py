"""Series that share one regular calendar."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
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
    """By column, as are the next three."""
    missing_codes: dict[str, list[float]] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """The least and greatest true values, between which nothing is a code."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """Of the known columns that hold words."""
    gaps: str | None = None
    is_stacked: bool = False
    """Whether it has so many columns of series that they are read as one."""

    def describe(self) -> list[str]:
        first = {"dmy": "day", "mdy": "month", "ymd": "year"}.get(str(self.date_order))
        notes = [f"Dates are read with the {first} first."] if first else []
        if "comma" in self.decimals.values():
            notes.append("Numbers are read with a decimal comma.")
        return notes


@dataclass(frozen=True, kw_only=True)
class Panel:
    names: list[str]
    values: np.ndarray
    """(series, periods), with NaN where nothing was observed."""
    known: np.ndarray
    """(series, periods and any that follow them, inputs), likewise."""
    known_names: list[str]
    calendar: Calendar
    ticks: np.ndarray
    """The calendar's number for each period."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The `date`, `target`, `id` and `known` options that would read the same columns again."""
    conventions: Conventions = field(default_factory=Conventions)
    appended: int = 0
    """How many of the last periods came from --val."""

    def __len__(self) -> int:
        return len(self.ticks)

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.names).encode())
        for array in (self.values, self.ticks, self.known):
            digest.update(np.ravel(array).data)
        return digest.hexdigest()

    @cached_property
    def starts(self) -> np.ndarray:
        """The period of each series' first value."""
        return np.isnan(self.values).argmin(1)

    @cached_property
    def ends(self) -> np.ndarray:
        """The period after each series' last value."""
        return len(self) - np.isnan(self.values[:, ::-1]).argmin(1)

    @cached_property
    def future_rows(self) -> np.ndarray:
        """For how many periods each series' known inputs go on after its last value."""
        is_given = ~np.isnan(self.known).all(2)
        last = is_given.shape[1] - is_given[:, ::-1].argmax(1)
        return np.where(is_given.any(1), last - self.ends, 0).clip(min=0)

    def has_ended(self, horizon: int) -> np.ndarray:
        """A mask of the series that fell silent, over a horizon ago, while most others went on.
        Where there is no usual end, each series simply has its own."""
        counts = np.bincount(self.ends)
        if self.calendar.unit == "count" or counts[-1] < counts.max():
            return np.zeros(len(self.names), bool)
        overlaps = self.ends > self.starts[self.ends == len(self)].min()
        return overlaps & (self.ends + horizon < len(self))

    def ticks_with(self, more: int) -> np.ndarray:
        return np.append(
            self.ticks, self.calendar.after(self.ticks[-1], more) if more else self.ticks[:0]
        )

    def date(self, period: int) -> str:
        ticks = self.ticks_with(max(0, period + 1 - len(self)))
        return self.calendar.dates(ticks[[period]]).astype(str)[0]

    def recent(self, name: str, periods: int) -> pd.Series:
        """A series' last values, by date."""
        row = self.names.index(name)
        span = slice(max(self.starts[row], self.ends[row] - periods), self.ends[row])
        return pd.Series(self.values[row, span], self.calendar.dates(self.ticks[span]))

    def take(self, series: np.ndarray) -> "Panel":
        """`series` is a mask, or indices."""
        names = np.array(self.names, object)[series].tolist()
        return replace(self, names=names, values=self.values[series], known=self.known[series])

    def joined(self, later: "Panel") -> "Panel":
        """These series, continued by the same ones in `later`."""
        ticks = later.ticks if self.columns["date"] else later.ticks + self.ticks[-1]
        rows = pd.Index(self.names).get_indexer(later.names)
        if ticks[0] <= self.ticks[-1] or (rows < 0).all():
            raise SeqlabError(
                "--val must continue DATA: the same series, at later dates with no overlap."
            )
        later, rows = later.take(rows >= 0), rows[rows >= 0, None]
        span = self.calendar.span(self.ticks[0], ticks[-1])
        ahead = later.known.shape[1] - len(later)
        places = np.append(np.searchsorted(span, ticks), len(span) + np.arange(ahead))
        values = np.full((len(self.names), len(span)), np.nan)
        known = np.full((len(values), len(span) + ahead, self.known.shape[2]), np.nan, np.float32)
        values[:, : len(self)], known[:, : len(self)] = self.values, self.known[:, : len(self)]
        values[rows, places[: len(later)]], known[rows, places] = later.values, later.known
        return replace(self, values=values, known=known, ticks=span, appended=len(span) - len(self))

    def describe(self) -> str:
        ids, dates = (" + ".join(map(repr, self.columns[key])) for key in ("id", "date"))
        return (
            f"Data: {len(self.names):,} series{f' by {ids}' if ids else ''} "
            f"({shorten(', '.join(self.names[:60]), 60)}); {len(self):,} periods, {self.calendar}, "
            f"from {self.date(0)} to {self.date(len(self) - 1)}"
            + (f" in column {dates}." if dates else ".")
        )
