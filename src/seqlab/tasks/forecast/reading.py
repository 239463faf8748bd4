"""A table, read as series on one regular calendar."""

from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from seqlab.config import Frame, Settings
from seqlab.console import say, shorten
from seqlab.data.datasets import locate
from seqlab.data.dates import DAY, NOT_A_DATE, DateOrder, Dates
from seqlab.data.numbers import check_magnitude, decimal_marks, is_numeric, read_numbers
from seqlab.data.table import Table, on_lines, read_table
from seqlab.errors import NeedsFlag, SeqlabError
from seqlab.tasks.forecast import columns, tidy
from seqlab.tasks.forecast.calendar import Calendar, infer_calendar
from seqlab.tasks.forecast.panel import Conventions, Panel

MOST_VALUES = 30_000_000  # series times periods
FOOTER = 5  # rows at the end that may be notes
T = TypeVar("T")


def read_all(sources: tuple[str, ...], settings: Settings) -> Panel:
    """DATA, continued by --val if there is one."""
    panel = read_panel(sources, settings)
    if not settings.val:
        return panel
    return panel.joined(
        read_later(settings.val, settings, panel.columns, panel.calendar, panel.conventions)
    )


def read_later(
    sources: tuple[str, ...],
    settings: Settings,
    chosen: dict[str, Any],
    like: Calendar,
    earlier: Conventions,
) -> Panel:
    """Read a file with the columns, calendar and conventions that were found in an earlier one."""
    earlier = replace(earlier, date_order=settings.date_order or earlier.date_order)
    if settings.decimal:
        earlier = replace(earlier, decimals=dict.fromkeys(chosen["target"], settings.decimal))
    # Those flags spoke of the earlier file, so they now settle only what this one leaves open.
    settings = replace(settings, date_order=None, decimal=None, **chosen)
    return read_panel(sources, settings, like, earlier)


def read_panel(
    sources: tuple[str, ...],
    settings: Settings,
    like: Calendar | None = None,
    earlier: Conventions | None = None,
) -> Panel:
    earlier = earlier or Conventions()
    table, totals = columns.without_totals(_table(sources, settings))
    if totals:
        say(f"Skipped a total on {on_lines(totals)}.")
    date = columns.date_columns(table, settings.date)
    order = DateOrder(settings.date_order, earlier.date_order)
    dates, dated = columns.times_of(
        table, date, order, is_count=bool(like and like.unit == "count")
    )
    table, times, offset = _times(table, date, dates, settings)
    key = _series_column(table, times, date, settings)
    ids = table[key] if key else [""] * len(times)
    if key and not date:  # each series' last row is the newest
        before_last = pd.Series(ids).groupby(ids).cumcount(ascending=False).to_numpy()
        times = 1 + before_last.max() - before_last
    targets, numbers, found = _numbers(table, settings, {*date, key}, earlier)
    found = replace(found, date_order=dates.order)
    for note in found.describe():
        say(note)
    rows = pd.DataFrame(numbers, index=pd.MultiIndex.from_arrays([ids, times]))

    grid = np.unique(times)
    if settings.freq:
        if not dated or not settings.aggregate:
            raise SeqlabError("--freq needs dates, and --aggregate: sum, mean, last or count.")
        rows, grid = tidy.gathered(rows, settings.freq, settings.aggregate)
    elif settings.aggregate:
        rows = rows.groupby(level=[0, 1], sort=False).agg(settings.aggregate)
    else:
        rows = tidy.one_row_a_time(rows, table, dated)
    calendar = replace(_calendar(grid, dated, like, table.name), utc_offset=offset)
    panel = _laid_out(rows, calendar, grid, absent_is_zero=settings.aggregate in ("sum", "count"))
    chosen = {"date": date, "target": targets, "id": key}
    return _trimmed(replace(panel, columns=chosen, conventions=found))


def _table(sources: tuple[str, ...], settings: Settings) -> Table:
    if len(sources) != 1:
        raise SeqlabError("A forecast reads one table. Put several series in it, with --id.")
    if not isinstance(source := sources[0], Frame):
        expected = *settings.date, *settings.target, settings.id
        return read_table(locate(sources)[0], settings.encoding, expected)
    frame = pd.DataFrame(source.frame)
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    cells = frame.astype(str).mask(frame.isna(), "").to_numpy().tolist()
    if not cells:
        raise SeqlabError("The DataFrame has no rows.")
    return Table(str(source), list(map(str, frame.columns)), cells, list(range(1, len(cells) + 1)))


def _numbers(
    table: Table, settings: Settings, taken: set[str | None], earlier: Conventions
) -> tuple[list[str], dict[str, np.ndarray], Conventions]:
    """The columns to forecast, their values, and how those were written."""
    if settings.aggregate == "count" and not settings.target:
        return [], {"count": np.ones(len(table.rows))}, Conventions()
    targets, numbers = columns.target_columns(table, settings.target, taken), {}
    marks = _by_own_names(table, earlier.decimals)
    found = Conventions(decimals=decimal_marks(table, targets, settings.decimal, marks))
    earlier = Conventions(
        missing_codes=_by_own_names(table, earlier.missing_codes),
        ranges=_by_own_names(table, earlier.ranges),
    )
    for name in targets:
        values = read_numbers(table, name, found.decimals.get(name, "point"), settings.missing)
        if codes := tidy.missing_codes(values, name, settings, earlier):
            found.missing_codes[name], values[np.isin(values, codes)] = codes, np.nan
        if name in found.decimals and name in earlier.ranges:
            check_magnitude(table, name, values, earlier.ranges[name])
        if not np.isnan(values).all():
            found.ranges[name] = [float(np.nanmin(values)), float(np.nanmax(values))]
        numbers[name] = values
    return targets, numbers, found


def _by_own_names(table: Table, by_column: dict[str, T]) -> dict[str, T]:
    """A later file may spell a column's name in another letter case."""
    return {table.find(name) or name: value for name, value in by_column.items()}


def _times(
    table: Table, date: list[str], dates: Dates, settings: Settings
) -> tuple[Table, np.ndarray, int | None]:
    """The table less any footer, each row's time, and the UTC offset to show them at."""
    times, offsets = dates.seconds, dates.offsets
    undated = np.flatnonzero(times == NOT_A_DATE)
    last = np.flatnonzero(times != NOT_A_DATE).max(initial=-1)
    for row in undated:
        cell = " ".join(table.rows[row][table.names.index(name)] for name in date).strip()
        if row < last or len(undated) > min(FOOTER, len(times) // 2) or cell[:1].isdigit():
            raise NeedsFlag(
                f"{table.name}, line {table.lines[row]}: {shorten(cell, 40)!r} in column "
                f"{date[0]!r} is not a date like the others.",
                "Mend it, or choose with --date.",
            )
    if len(undated):
        say(
            f"Skipped {on_lines([table.lines[row] for row in undated])} below the data, "
            "with no date."
        )
    table, times = table.without(undated.tolist()), times[: last + 1]
    # With daily data or totals, the local date is what counts; otherwise the true instant is.
    if offsets is None or settings.freq or len(np.unique(times % DAY)) == 1:
        return table, times, None
    return table, times - offsets[: last + 1], int(offsets[times.argmax()])


def _series_column(
    table: Table, times: np.ndarray, date: list[str], settings: Settings
) -> str | None:
    """--id; or, where dates repeat, the one column of names that tells their rows apart."""
    if settings.id:
        return table.column(settings.id, "--id")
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
        raise NeedsFlag(
            f"The dates in {name} are not evenly spaced.",
            "To gather the rows into periods, give --freq (such as h, D, W or M) and --aggregate "
            "(sum, mean, last or count).",
        )
    if like is None:
        return calendar
    if (calendar.unit, calendar.step) != (like.unit, like.step):
        raise SeqlabError(
            f"{name} is {calendar}, but the model was trained on data that is {like}."
        )
    # A short file shows its weekdays and hours less surely than the training data did.
    ticks = like.ticks(times)
    fits = calendar.anchor == like.anchor and np.isin(ticks, like.span(ticks[0], ticks[-1])).all()
    return like if fits else calendar


def _laid_out(
    rows: pd.DataFrame, calendar: Calendar, grid: np.ndarray, absent_is_zero: bool
) -> Panel:
    series, ids = pd.factorize(rows.index.get_level_values(0))
    ticks = calendar.ticks(rows.index.get_level_values(1).to_numpy())
    span, targets = calendar.span(*calendar.ticks(grid[[0, -1]])), list(rows.columns)
    if len(ids) * len(targets) * len(span) > MOST_VALUES:
        raise SeqlabError(
            f"{len(ids) * len(targets):,} series of {len(span):,} periods are more than the "
            f"{MOST_VALUES:,} values that seqlab takes. Choose fewer with --target, or a "
            "longer --freq."
        )
    values = np.full((len(ids), len(targets), len(span)), 0.0 if absent_is_zero else np.nan)
    values[series, :, np.searchsorted(span, ticks)] = rows.to_numpy(float)
    if not any(ids):
        names = targets
    else:
        names = [f"{key}/{name}" if len(targets) > 1 else key for key in ids for name in targets]
    return Panel(names, values.reshape(len(names), -1), calendar, span, {})


def _trimmed(panel: Panel) -> Panel:
    """Without empty series, or the periods after the last value; and with its gaps reported."""
    seen = ~np.isnan(panel.values)
    if not seen.any():
        raise SeqlabError("Every value in the columns to forecast is missing.")
    kept, end = seen.any(1), np.flatnonzero(seen.any(0))[-1] + 1
    if empty := ", ".join(compress(panel.names, ~kept)):
        say(f"Left out, since they have no values: {shorten(empty)}")
    gaps = (~seen & np.logical_or.accumulate(seen, axis=1))[:, :end]
    if gaps.any():
        first = panel.calendar.dates(panel.ticks[[gaps.any(0).argmax()]]).astype(str)[0]
        say(
            f"Gaps: {gaps.sum():,} values are missing, the first at {first}. Each is filled with "
            "the value before it, and is never scored."
        )
    names = list(compress(panel.names, kept))
    return replace(panel, names=names, values=panel.values[kept, :end], ticks=panel.ticks[:end])
