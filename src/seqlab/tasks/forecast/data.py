"""A table, read as series on one regular calendar."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from seqlab.console import shorten
from seqlab.data.datasets import locate
from seqlab.data.sources import Inputs, ReadContext, Source
from seqlab.data.tables.frame import Frame, frame_of, read_frame
from seqlab.data.tables.table import on_lines
from seqlab.data.timeseries.dates import DAY, NOT_A_DATE, DateOrder
from seqlab.data.timeseries.numbers import check_magnitude, decimal_marks, read_numbers
from seqlab.errors import NeedsFlag, SeqlabError
from seqlab.tasks.forecast import columns, grid, ids, known, layouts, tidy
from seqlab.tasks.forecast.calendar import Calendar, infer_calendar, odd_times
from seqlab.tasks.forecast.options import NONE, ForecastOptions
from seqlab.tasks.forecast.panel import Conventions, Panel
from seqlab.tasks.forecast.tidy import Rows

FOOTER = 5  # rows at the end that may be notes
T = TypeVar("T")


class Timing(NamedTuple):
    """When each row is, if a column says."""

    times: np.ndarray | None = None
    dated: bool = False
    order: str | None = None
    utc_offset: int | None = None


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
        numeric = [*chosen["target"], *chosen["known"]]
        earlier = replace(earlier, decimals=dict.fromkeys(numeric, options.decimal))
    # Those flags spoke of the earlier file, so they now settle only what this one leaves open.
    found: dict[str, Any] = {"known": NONE, "gaps": options.gaps or earlier.gaps} | {
        k: v for k, v in chosen.items() if v
    }
    options = replace(options, date_order=None, decimal=None, **found)
    return read_panel(sources, options, ctx, like, earlier)


def read_panel(
    sources: tuple[Source, ...],
    options: ForecastOptions,
    ctx: ReadContext,
    like: Calendar | None = None,
    earlier: Conventions | None = None,
) -> Panel:
    earlier = earlier or Conventions()
    frame = _frame(sources, options, earlier, ctx)
    frame, options, is_stacked = layouts.long_form(frame, options, earlier.is_stacked, ctx)
    date = columns.date_columns(frame, options.date)
    order = DateOrder(options.date_order, earlier.date_order)
    frame, timing = _timing(frame, date, order, options, like, ctx) if date else (frame, Timing())
    keys, names, rows = _series(frame, date, timing.times, options, ctx)

    targets, inputs = known.targets_and_known(frame, rows, options, {*date, *keys})
    if inputs and not options.known:
        listed = shorten(", ".join(map(repr, inputs)))
        ctx.note(
            f"Known inputs, since they go on after the target: {listed} (--known none if not)."
        )
    # A model knows each column by the name that its first file gave it.
    first_names = {frame.find(name): name for name in (*options.target, *options.known) if like}
    rows, found = _with_numbers(frame, rows, targets, inputs, first_names, options, earlier, ctx)
    found = replace(found, date_order=timing.order, is_stacked=is_stacked)
    for note in found.describe():
        ctx.note(note)

    rows, times = tidy.one_row_a_period(rows, frame, timing.dated, options, ctx)
    calendar = replace(
        _calendar(times, timing.dated, like, frame.name), utc_offset=timing.utc_offset
    )
    del frame, timing  # a large table's memory is needed for the panel
    panel, gaps = grid.laid_out(rows, names, calendar, times, options, ctx)
    chosen = {"date": date, "target": targets, "id": keys, "known": inputs}
    return replace(panel, columns=chosen, conventions=replace(found, gaps=gaps))


def _frame(
    sources: tuple[Source, ...], options: ForecastOptions, earlier: Conventions, ctx: ReadContext
) -> Frame:
    if len(sources) != 1:
        raise SeqlabError("A forecast reads one table. Put several series in it, with --id.")
    if isinstance(source := sources[0], str):
        expected = *options.date, *options.target, *options.id
        may_be_comma = options.decimal == "comma" or "comma" in earlier.decimals.values()
        frame = read_frame(locate(sources)[0], ctx, expected, parse_numbers=not may_be_comma)
    else:
        frame = frame_of(source)
    if (totals := columns.totals(frame)).any():
        ctx.note(f"Skipped a total on {on_lines(frame.lines[totals].tolist())}.")
    return frame.without(totals).without_points()


def _timing(
    frame: Frame,
    date: list[str],
    order: DateOrder,
    options: ForecastOptions,
    like: Calendar | None,
    ctx: ReadContext,
) -> tuple[Frame, Timing]:
    """With the table, less any footer and any rows that break the rhythm of the rest."""
    dates, dated = columns.times_of(frame, date, order, like.unit if like else None)
    if (undated := dates.seconds == NOT_A_DATE).any():
        _check_footer(frame, date, undated)
        ctx.note(f"Skipped {on_lines(frame.lines[undated].tolist())} below the data, with no date.")
        frame, dates = frame.without(undated), dates.take(~undated)
    times, offset = dates.seconds, None
    # With daily data or totals, the local date is what counts; otherwise the true instant is.
    if dates.offsets is not None and not options.freq and len(pd.unique(times % DAY)) > 1:
        times, offset = times - dates.offsets, int(dates.offsets[times.argmax()])
    distinct = np.sort(pd.unique(times))
    if len(odd := distinct[odd_times(distinct, dated, is_gathered=bool(options.freq))]):
        is_odd = np.isin(times, odd)
        ctx.note(
            f"Left out {on_lines(frame.lines[is_odd].unique().tolist())}: "
            f"{shorten(', '.join(map(tidy.spelt, odd)), 60)} does not fit the other dates."
        )
        frame, times = frame.without(is_odd), times[~is_odd]
    return frame, Timing(times, dated, dates.order, offset)


def _check_footer(frame: Frame, date: list[str], undated: np.ndarray) -> None:
    last = np.flatnonzero(~undated).max(initial=-1)
    for row in np.flatnonzero(undated):
        cell = " ".join(cells[codes[row]] for codes, cells in map(frame.coded, date)).strip()
        if row < last or undated.sum() > min(FOOTER, len(frame) // 2) or cell[:1].isdigit():
            raise NeedsFlag(
                f"{frame.name}, line {frame.lines[row]}: {shorten(cell, 40)!r} in column "
                f"{date[0]!r} is not a date like the others.",
                "Mend it, or choose with --date.",
            )


def _series(
    frame: Frame,
    date: list[str],
    times: np.ndarray | None,
    options: ForecastOptions,
    ctx: ReadContext,
) -> tuple[list[str], list[str], Rows]:
    """The id columns, the series' names, and each row's series and time."""
    taken = {*date, *filter(None, map(frame.find, (*options.target, *options.known)))}
    is_sought = options.id or not options.aggregate
    keys = ids.id_columns(frame, times, taken, options.id) if is_sought else []
    series, names = ids.series_of(frame, keys, times, ctx)
    if times is None:
        if not options.date and not options.id:
            ids.refuse_unordered(frame, {*taken, *keys})
        before_last = pd.Series(series).groupby(series).cumcount(ascending=False).to_numpy()
        times = 1 + before_last.max() - before_last  # each series' last row is the newest
    return keys, names, Rows(series, times, {}, {})


def _with_numbers(
    frame: Frame,
    rows: Rows,
    targets: list[str],
    inputs: list[str],
    first_names: dict[str | None, str],
    options: ForecastOptions,
    earlier: Conventions,
    ctx: ReadContext,
) -> tuple[Rows, Conventions]:
    """The rows with their values, and how those were written."""
    is_later = bool(first_names)
    earlier = Conventions(
        decimals=_by_own_names(frame, earlier.decimals),
        missing_codes=_by_own_names(frame, earlier.missing_codes),
        ranges=_by_own_names(frame, earlier.ranges),
        categories=_by_own_names(frame, earlier.categories),
    )
    categories = earlier.categories if is_later else known.categories(frame, inputs)
    numeric = [name for name in (*targets, *inputs) if name not in categories]
    marks = decimal_marks(frame, numeric, options.decimal, earlier.decimals)
    found, numbers = Conventions(decimals=marks, categories=categories), {}
    for name in numeric:
        values = read_numbers(frame, name, marks.get(name, "point"), options.missing, ctx)
        if codes := tidy.missing_codes(values, name, options, earlier, ctx):
            found.missing_codes[name], values[np.isin(values, codes)] = codes, np.nan
        if name in marks and name in earlier.ranges:
            check_magnitude(frame, name, values, earlier.ranges[name])
        if not np.isnan(values).all():
            found.ranges[name] = [float(np.nanmin(values)), float(np.nanmax(values))]
        numbers[name] = values
    rows.targets.update({first_names.get(name, name): numbers[name] for name in targets})
    if not targets:
        rows.targets["count"] = np.ones(len(frame))
    for name in inputs:
        if name in categories:
            rows.known.update(known.one_hot(frame, name, categories[name]))
        else:
            rows.known[name] = numbers[name]
    return rows, found


def _by_own_names(frame: Frame, by_column: dict[str, T]) -> dict[str, T]:
    """A later file may spell a column's name in another letter case."""
    return {frame.find(name) or name: value for name, value in by_column.items()}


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
    if (calendar.unit, calendar.step, len(calendar.days)) != (like.unit, like.step, len(like.days)):
        raise SeqlabError(
            f"{name} is {calendar}, but the model was trained on data that is {like}."
        )
    # A short file shows its weekdays and hours less surely than the training data did.
    ticks = like.ticks(times)
    fits = calendar.anchor == like.anchor and np.isin(ticks, like.span(ticks[0], ticks[-1])).all()
    return like if fits else calendar
