"""A table, read as series on one regular calendar."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from seqlab.config import Frame, Settings
from seqlab.console import say, shorten
from seqlab.data.datasets import locate
from seqlab.data.dates import DAY, NOT_A_DATE
from seqlab.data.numbers import is_numeric, read_numbers
from seqlab.data.table import Table, on_lines, read_table
from seqlab.errors import SeqlabError
from seqlab.tasks.forecast import columns, tidy
from seqlab.tasks.forecast.calendar import Calendar, infer_calendar

MOST_VALUES = 30_000_000  # series times periods
FOOTER = 5  # rows at the end that may be notes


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
    appended: int = 0
    """How many of the last periods came from --val."""

    def __len__(self) -> int:
        return len(self.ticks)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(
            repr(self.names).encode() + self.values.tobytes() + self.ticks.tobytes()
        ).hexdigest()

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
        values = np.full((len(self.names), len(span)), np.nan)
        values[:, : len(self)] = self.values
        frame = pd.DataFrame(later.values, later.names, ticks).reindex(
            self.names, columns=span[len(self) :]
        )
        values[:, len(self) :] = frame.to_numpy()
        return replace(self, values=values, ticks=span, appended=len(span) - len(self))


def read_all(sources: tuple[str, ...], settings: Settings) -> Panel:
    """DATA, continued by --val if there is one."""
    panel = read_panel(sources, settings)
    if not settings.val:
        return panel
    return panel.joined(
        read_panel(settings.val, replace(settings, **panel.columns), panel.calendar)
    )


def read_panel(sources: tuple[str, ...], settings: Settings, like: Calendar | None = None) -> Panel:
    """`like` is the calendar of the data that a model was trained on."""
    table, totals = columns.without_totals(_table(sources, settings))
    if totals:
        say(f"Skipped a total on {on_lines(totals)}.")
    date = columns.date_columns(table, settings.date)
    table, times, dated, offset = _times(table, date, settings)
    key = (
        table.column(settings.id, "--id")
        if settings.id
        else _series_column(table, times, date, settings)
    )
    ids = table[key] if key else [""] * len(times)
    if key and not date:  # each series' last row is the newest
        times = len(ids) - pd.Series(ids).groupby(ids).cumcount(ascending=False).to_numpy()
        times -= times.min() - 1
    if settings.aggregate == "count" and not settings.target:
        targets, numbers = [], {"count": np.ones(len(times))}
    else:
        targets = columns.target_columns(table, settings.target, {*date, key})
        numbers = read_numbers(table, targets, settings.decimal, settings.missing)
    numbers = {
        name: tidy.without_codes(values, name, settings.missing) for name, values in numbers.items()
    }
    rows = pd.DataFrame(numbers, index=pd.MultiIndex.from_arrays([ids, times]))

    grid = None
    if settings.freq:
        if not dated or not settings.aggregate:
            raise SeqlabError(
                "--freq needs a date column, and --aggregate: sum, mean, last or count."
            )
        rows, grid = tidy.gathered(rows, settings.freq, settings.aggregate)
    elif settings.aggregate:
        rows = rows.groupby(level=[0, 1], sort=False).agg(settings.aggregate)
    else:
        rows = tidy.one_row_a_time(rows, table, dated)
    times = rows.index.get_level_values(1).to_numpy()
    calendar = _calendar(np.unique(times) if grid is None else grid, dated, like, table.name)
    panel = _laid_out(
        rows, replace(calendar, utc_offset=offset), grid, settings.aggregate in ("sum", "count")
    )
    return replace(panel, columns={"date": date, "target": targets, "id": key})


def _table(sources: tuple[str, ...], settings: Settings) -> Table:
    if len(sources) != 1:
        raise SeqlabError(
            "A forecast reads one table. Put several series in it with an --id column."
        )
    if not isinstance(source := sources[0], Frame):
        return read_table(
            locate(sources)[0], settings.encoding, (*settings.date, *settings.target, settings.id)
        )
    frame = pd.DataFrame(source.frame)
    if frame.index.name or not pd.api.types.is_integer_dtype(frame.index):
        frame = (
            frame.rename_axis(frame.index.name or "date").reset_index()
            if frame.index.nlevels == 1
            else frame.reset_index()
        )
    cells = frame.astype(str).mask(frame.isna(), "").to_numpy().tolist()
    if not cells:
        raise SeqlabError("The DataFrame has no rows.")
    return Table(str(source), list(map(str, frame.columns)), cells, list(range(1, len(cells) + 1)))


def _times(
    table: Table, date: list[str], settings: Settings
) -> tuple[Table, np.ndarray, bool, int | None]:
    """The table less any footer, each row's time, whether those are dates, and their UTC offset."""
    (times, offsets), dated = columns.times_of(table, date, settings.date_order)
    undated = np.flatnonzero(times == NOT_A_DATE)
    last = np.flatnonzero(times != NOT_A_DATE).max(initial=-1)
    for row in undated:
        cell = " ".join(table.rows[row][table.names.index(name)] for name in date).strip()
        if row < last or len(undated) > min(FOOTER, len(times) // 2) or cell[:1].isdigit():
            raise SeqlabError(
                f"{table.name}, line {table.lines[row]}: {shorten(cell, 40)!r} in column "
                f"{date[0]!r} is not a date like the others. Mend it, or choose with --date."
            )
    if len(undated):
        say(
            f"Skipped {on_lines([table.lines[row] for row in undated])} below the data, "
            "with no date."
        )
    table, times = table.without(undated.tolist()), times[: last + 1]
    # With daily data or totals, the local date is what counts; otherwise the true instant is.
    if offsets is None or settings.freq or len(np.unique(times % DAY)) == 1:
        return table, times, dated, None
    return table, times - offsets[: last + 1], dated, int(offsets[times.argmax()])


def _series_column(
    table: Table, times: np.ndarray, date: list[str], settings: Settings
) -> str | None:
    """Where dates repeat, the one column of names that tells their rows apart."""
    if settings.aggregate or len(np.unique(times)) > 0.6 * len(times):
        return None
    found = [
        name
        for name in table.names
        if name not in date
        and not is_numeric(table[name])
        and len(set(table[name])) <= len(times) / 8
        and len(set(zip(table[name], times.tolist(), strict=True))) == len(times)
    ]
    return found[0] if len(found) == 1 else None


def _calendar(times: np.ndarray, dated: bool, like: Calendar | None, name: str) -> Calendar:
    calendar = infer_calendar(times, dated) if len(times) > 1 else like
    if calendar is None and len(times) <= 1:
        raise SeqlabError(f"{name} has {len(times)} dates, and a forecast needs a series of them.")
    if calendar is None:
        raise SeqlabError(
            f"The dates in {name} are not evenly spaced. To gather the rows into periods, give "
            "--freq (such as h, D, W or M) and --aggregate (sum, mean, last or count)."
        )
    if like is None:
        return calendar
    if (calendar.unit, calendar.step) != (like.unit, like.step):
        raise SeqlabError(
            f"{name} is {calendar}, but the model was trained on data that is {like}."
        )
    ticks = like.ticks(times)
    return (
        like
        if np.isin(ticks, like.span(ticks[0], ticks[-1])).all() and len(times) < 200
        else calendar
    )


def _laid_out(
    rows: pd.DataFrame, calendar: Calendar, grid: np.ndarray | None, absent_is_zero: bool
) -> Panel:
    series, ids = pd.factorize(rows.index.get_level_values(0))
    ticks = calendar.ticks(rows.index.get_level_values(1).to_numpy())
    ends = ticks if grid is None else calendar.ticks(grid)
    span, targets = calendar.span(ends.min(), ends.max()), list(rows.columns)
    if len(ids) * len(targets) * len(span) > MOST_VALUES:
        raise SeqlabError(
            f"{len(ids) * len(targets):,} series of {len(span):,} periods are more than the "
            f"{MOST_VALUES:,} values that seqlab takes. Choose fewer with --target, or a "
            "longer --freq."
        )
    by_id = np.full((len(ids), len(targets), len(span)), 0.0 if absent_is_zero else np.nan)
    by_id[series, :, np.searchsorted(span, ticks)] = rows.to_numpy(float)
    names = [
        "/".join(filter(None, [key, target * (len(targets) > 1 or not key)]))
        for key in ids
        for target in targets
    ]
    values = by_id.reshape(len(names), -1)
    seen = ~np.isnan(values)
    if not seen.any():
        raise SeqlabError("The columns to forecast hold no numbers.")
    if empty := [name for name, has in zip(names, seen.any(1), strict=True) if not has]:
        say(f"Left out, since they have no values: {shorten(', '.join(empty))}")
    end = np.flatnonzero(seen.any(0))[-1] + 1  # rows after the last value are the future, not data
    values, span = values[seen.any(1), :end], span[:end]
    gaps = np.isnan(values) & np.logical_or.accumulate(~np.isnan(values), axis=1)
    if gaps.any():
        first = calendar.dates(span[gaps.any(0)][:1]).astype(str)[0]
        say(
            f"Gaps: {gaps.sum():,} values are missing, the first at {first}. Each is filled with "
            "the value before it, and is never scored."
        )
    return Panel([name for name in names if name not in empty], values, calendar, span, {})
