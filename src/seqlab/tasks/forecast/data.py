"""A table, read as series on one regular calendar."""

from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from seqlab.console import shorten
from seqlab.data.datasets import locate
from seqlab.data.sources import Inputs, ReadContext, Source
from seqlab.data.tables.table import Table, on_lines, read_table
from seqlab.data.timeseries.dates import DAY, NOT_A_DATE, DateOrder, Dates
from seqlab.data.timeseries.numbers import check_magnitude, decimal_marks, is_numeric, read_numbers
from seqlab.errors import NeedsFlag, SeqlabError
from seqlab.tasks.forecast import columns, tidy
from seqlab.tasks.forecast.calendar import Calendar, infer_calendar
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.panel import Conventions, Panel

MAX_VALUES = 30_000_000  # series times periods
FOOTER = 5  # rows at the end that may be notes
T = TypeVar("T")


def read_all(inputs: Inputs, options: ForecastOptions, ctx: ReadContext) -> Panel:
    """DATA, continued by --val if there is one."""
    if inputs.val and options.split:
        raise SeqlabError("Give only one of --split and --val.")
    panel = read_panel(inputs.data, options, ctx)
    if not inputs.val:
        return panel
    found = panel.columns, panel.calendar, panel.conventions
    return panel.joined(read_later(inputs.val, options, ctx, *found))


def read_later(
    sources: tuple[Source, ...],
    options: ForecastOptions,
    ctx: ReadContext,
    chosen: dict[str, Any],
    like: Calendar,
    earlier: Conventions,
) -> Panel:
    """Read a file with the columns, calendar and conventions that were found in an earlier one."""
    earlier = replace(earlier, date_order=options.date_order or earlier.date_order)
    if options.decimal:
        earlier = replace(earlier, decimals=dict.fromkeys(chosen["target"], options.decimal))
    # Those flags spoke of the earlier file, so they now settle only what this one leaves open.
    options = replace(options, date_order=None, decimal=None, **chosen)
    return read_panel(sources, options, ctx, like, earlier)


def read_panel(
    sources: tuple[Source, ...],
    options: ForecastOptions,
    ctx: ReadContext,
    like: Calendar | None = None,
    earlier: Conventions | None = None,
) -> Panel:
    earlier = earlier or Conventions()
    table, totals = columns.without_totals(_table(sources, options, ctx))
    if totals:
        ctx.note(f"Skipped a total on {on_lines(totals)}.")
    date = columns.date_columns(table, options.date)
    order = DateOrder(options.date_order, earlier.date_order)
    dates, dated = columns.times_of(
        table, date, order, is_count=bool(like and like.unit == "count")
    )
    table, times, offset = _times(table, date, dates, options, ctx)
    key = _series_column(table, times, date, options)
    ids = table[key] if key else [""] * len(times)
    if key and not date:  # each series' last row is the newest
        before_last = pd.Series(ids).groupby(ids).cumcount(ascending=False).to_numpy()
        times = 1 + before_last.max() - before_last
    targets, numbers, found = _numbers(table, options, ctx, {*date, key}, earlier)
    found = replace(found, date_order=dates.order)
    for note in found.describe():
        ctx.note(note)
    rows = pd.DataFrame(numbers, index=pd.MultiIndex.from_arrays([ids, times]))
    if like:  # the model knows each series by the name that its first file gave it
        rows = rows.rename(columns={table.find(name): name for name in options.target})

    grid = np.unique(times)
    if options.freq:
        if not dated or not options.aggregate:
            raise SeqlabError("--freq needs dates, and --aggregate: sum, mean, last or count.")
        rows, grid = tidy.gathered(rows, options.freq, options.aggregate, ctx)
    elif options.aggregate:
        rows = rows.groupby(level=[0, 1], sort=False).agg(options.aggregate)
    else:
        rows = tidy.one_row_a_time(rows, table, dated, ctx)
    calendar = replace(_calendar(grid, dated, like, table.name), utc_offset=offset)
    panel = _laid_out(rows, calendar, grid, absent_is_zero=options.aggregate in ("sum", "count"))
    chosen = {"date": date, "target": targets, "id": key}
    return _trimmed(replace(panel, columns=chosen, conventions=found), ctx)


def _table(sources: tuple[Source, ...], options: ForecastOptions, ctx: ReadContext) -> Table:
    if len(sources) != 1:
        raise SeqlabError("A forecast reads one table. Put several series in it, with --id.")
    if isinstance(source := sources[0], str):
        expected = *options.date, *options.target, options.id
        return read_table(locate(sources)[0], ctx, expected)
    frame = pd.DataFrame(source.value)
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    cells = frame.astype(str).mask(frame.isna(), "").to_numpy().tolist()
    if not cells:
        raise SeqlabError("The DataFrame has no rows.")
    return Table(str(source), list(map(str, frame.columns)), cells, list(range(1, len(cells) + 1)))


def _numbers(
    table: Table,
    options: ForecastOptions,
    ctx: ReadContext,
    taken: set[str | None],
    earlier: Conventions,
) -> tuple[list[str], dict[str, np.ndarray], Conventions]:
    """The columns to forecast, their values, and how those were written."""
    if options.aggregate == "count" and not options.target:
        return [], {"count": np.ones(len(table.rows))}, Conventions()
    targets, numbers = columns.target_columns(table, options.target, taken), {}
    marks = _by_own_names(table, earlier.decimals)
    found = Conventions(decimals=decimal_marks(table, targets, options.decimal, marks))
    earlier = Conventions(
        missing_codes=_by_own_names(table, earlier.missing_codes),
        ranges=_by_own_names(table, earlier.ranges),
    )
    for name in targets:
        values = read_numbers(table, name, found.decimals.get(name, "point"), options.missing)
        if codes := tidy.missing_codes(values, name, options, earlier, ctx):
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
    table: Table, date: list[str], dates: Dates, options: ForecastOptions, ctx: ReadContext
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
        ctx.note(
            f"Skipped {on_lines([table.lines[row] for row in undated])} below the data, "
            "with no date."
        )
    table, times = table.without(undated.tolist()), times[: last + 1]
    # With daily data or totals, the local date is what counts; otherwise the true instant is.
    if offsets is None or options.freq or len(np.unique(times % DAY)) == 1:
        return table, times, None
    return table, times - offsets[: last + 1], int(offsets[times.argmax()])


def _series_column(
    table: Table, times: np.ndarray, date: list[str], options: ForecastOptions
) -> str | None:
    """--id; or, where dates repeat, the one column of names that tells their rows apart."""
    if options.id:
        return table.column(options.id, "--id")
    if options.aggregate or len(np.unique(times)) > 0.6 * len(times):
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
    if len(ids) * len(targets) * len(span) > MAX_VALUES:
        raise SeqlabError(
            f"{len(ids) * len(targets):,} series of {len(span):,} periods are more than the "
            f"{MAX_VALUES:,} values that seqlab takes. Choose fewer with --target, or a "
            "longer --freq."
        )
    values = np.full((len(ids), len(targets), len(span)), 0.0 if absent_is_zero else np.nan)
    values[series, :, np.searchsorted(span, ticks)] = rows.to_numpy(float)
    if not any(ids):
        names = targets
    else:
        names = [f"{key}/{name}" if len(targets) > 1 else key for key in ids for name in targets]
    return Panel(names, values.reshape(len(names), -1), calendar, span, {})


def _trimmed(panel: Panel, ctx: ReadContext) -> Panel:
    """Without empty series, or the periods after the last value; and with its gaps reported."""
    seen = ~np.isnan(panel.values)
    if not seen.any():
        raise SeqlabError("Every value in the columns to forecast is missing.")
    kept, end = seen.any(1), np.flatnonzero(seen.any(0))[-1] + 1
    if empty := ", ".join(compress(panel.names, ~kept)):
        ctx.note(f"Left out, since they have no values: {shorten(empty)}")
    gaps = (~seen & np.logical_or.accumulate(seen, axis=1))[:, :end]
    if gaps.any():
        first = panel.calendar.dates(panel.ticks[[gaps.any(0).argmax()]]).astype(str)[0]
        ctx.note(
            f"Gaps: {gaps.sum():,} values are missing, the first at {first}. Each is filled with "
            "the value before it, and is never scored."
        )
    names = list(compress(panel.names, kept))
    return replace(panel, names=names, values=panel.values[kept, :end], ticks=panel.ticks[:end])
