"""Rows, laid out on the calendar; and what the periods with no row mean."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from seqlab.console import shorten
from seqlab.data.sources import ReadContext
from seqlab.errors import NeedsFlag, SeqlabError
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.panel import Panel
from seqlab.tasks.forecast.tidy import Rows

MAX_VALUES = 50_000_000  # series times periods; a known input's value counts half
OFTEN = 0.05  # the share of absent periods that holidays and outages do not explain
SMALL_COUNT = 10
JUMPY = 0.3  # the typical change from row to row, as a share of the typical value


def laid_out(
    rows: Rows,
    ids: list[str],
    calendar: Calendar,
    times: np.ndarray,
    options: ForecastOptions,
    ctx: ReadContext,
) -> tuple[Panel, str]:
    """With the meaning that gaps were given. `times` are the rows' distinct ones, in order."""
    span, targets = calendar.span(*calendar.ticks(times[[0, -1]])), list(rows.targets)
    count = len(ids) * len(targets)
    if count * len(span) * (1 + len(rows.known) / 2) > MAX_VALUES:
        raise SeqlabError(
            f"{count:,} series of {len(span):,} periods are more than the {MAX_VALUES:,} values "
            "that seqlab takes. Choose fewer with --target, or a longer --freq."
        )
    periods = np.searchsorted(span, calendar.ticks(times)).astype(np.int32)
    periods = periods[pd.Index(times).get_indexer(rows.times)]
    values = np.full((len(ids), len(targets), len(span)), np.nan)
    known = np.full((len(ids), len(span), len(rows.known)), np.nan, np.float32)
    has_row = np.zeros((len(ids), len(span)), bool)
    has_row[rows.series, periods] = True
    for i, column in enumerate(rows.targets.values()):
        values[rows.series, i, periods] = column
    for i, column in enumerate(rows.known.values()):
        known[rows.series, periods, i] = column
    if not len(seen := np.flatnonzero(~np.isnan(values).all((0, 1)))):
        raise SeqlabError("Every value in the columns to forecast is missing.")

    is_total = options.aggregate in ("sum", "count")
    end = len(span) if is_total and not rows.known else seen[-1] + 1
    values, has_row = values[..., :end], has_row[:, :end]
    gaps = options.gaps or ("zero" if is_total else _meaning_of_gaps(values, has_row))
    if gaps == "zero":
        absent = ~has_row & (is_total or np.logical_or.accumulate(has_row, axis=1))
        np.copyto(values, 0.0, where=absent[:, None])
        if absent.any() and not is_total:
            ctx.note(
                f"Gaps: {absent.sum():,} periods with no row are taken as 0 (--gaps carry if not)."
            )

    if any(ids):
        names = [f"{key}/{name}" if len(targets) > 1 else key for key in ids for name in targets]
    else:
        names = targets
    panel = Panel(
        names=names, values=values.reshape(count, end), known=known.repeat(len(targets), 0),
        known_names=list(rows.known), calendar=calendar, ticks=span[:end],
    )  # fmt: skip
    return _trimmed(panel, ctx), gaps


def _meaning_of_gaps(values: np.ndarray, has_row: np.ndarray) -> str:
    """A list of sales has no row for a day with none. It shows: many gaps, and never a zero."""
    spans = has_row.shape[1] - has_row.argmax(1) - has_row[:, ::-1].argmax(1)
    absent = 1 - has_row.sum() / spans[has_row.any(1)].sum()
    if absent < OFTEN or np.nanmin(values) <= 0:
        return "carry"
    sample = values[:, 0][:: 1 + len(values) // 1000]
    sample = sample[~np.isnan(sample)]
    if not len(sample):
        return "carry"
    typical = np.median(sample)
    if not (sample % 1).any() and sample.min() <= 2 and typical <= SMALL_COUNT:
        return "zero"
    if absent >= 2 * OFTEN and np.median(np.abs(np.diff(sample))) > JUMPY * typical:
        raise NeedsFlag(
            f"{absent:.0%} of the periods have no row, and no value is 0.",
            "If no row means that there was none, give --gaps zero. If it means that nothing was "
            "measured, give --gaps carry.",
        )
    return "carry"


def _trimmed(panel: Panel, ctx: ReadContext) -> Panel:
    """Without empty series, or the periods after the last value; and with its gaps reported."""
    seen = ~np.isnan(panel.values)
    kept, end = seen.any(1), np.flatnonzero(seen.any(0))[-1] + 1
    if empty := ", ".join(compress(panel.names, ~kept)):
        ctx.note(f"Left out, since they have no values: {shorten(empty)}")
        panel, seen = panel.take(kept), seen[kept]
    periods = np.arange(len(panel))
    gaps = ~seen & (periods > panel.starts[:, None]) & (periods < panel.ends[:, None])
    if gaps.any():
        ctx.note(
            f"Gaps: {gaps.sum():,} values are missing, the first at "
            f"{panel.date(gaps.any(0).argmax())}. Each is filled with the value before it, and is "
            "never scored."
        )
    return replace(panel, values=panel.values[:, :end], ticks=panel.ticks[:end])
