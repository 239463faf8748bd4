"""Wide tables, turned into a row for each series and period."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from seqlab.data.sources import ReadContext
from seqlab.data.tables.frame import BLANKS, Frame
from seqlab.data.tables.header import timeline
from seqlab.data.tables.table import on_lines
from seqlab.data.timeseries.spellings import looks_like_dates
from seqlab.tasks.forecast import columns, ids
from seqlab.tasks.forecast.options import NONE, ForecastOptions

SERIES, PERIOD, VALUE = "series", "period", "value"
MANY_COLUMNS = 200  # more are not looked at one by one: they share a decimal mark, and codes


def long_form(
    frame: Frame, options: ForecastOptions, was_stacked: bool, ctx: ReadContext
) -> tuple[Frame, ForecastOptions, bool]:
    """The table, the options that now name its columns, and whether series were stacked.

    A later file is stacked if the first one was.
    """
    if periods := _periods_across(frame, options):
        cells = frame.data[periods]
        is_empty = (cells.isna() | cells.isin(BLANKS)).all(axis=1).to_numpy()
        if 0 < is_empty.sum() < len(frame):
            ctx.note(f"Skipped {on_lines(frame.lines[is_empty].tolist())} with no values.")
            frame = frame.without(is_empty)
        rest = replace(frame, data=frame.data.drop(columns=periods))
        if not (keys := ids.row_names(rest, options.id)):
            numbers, keys = np.arange(1, len(frame) + 1), [SERIES]
            frame = replace(frame, data=frame.data.assign(**{SERIES: numbers}))
        ctx.note(f"Each row is read as a series, over the columns {periods[0]} to {periods[-1]}.")
        melted = _melted(frame, keys, periods, PERIOD, _without_labels(periods))
        return melted, replace(options, id=tuple(keys), date=(PERIOD,), target=(VALUE,)), False
    is_named = options.target or options.id or options.known_columns
    if was_stacked or (len(frame.names) > MANY_COLUMNS and not is_named):
        edges = list(dict.fromkeys([*frame.names[:20], *frame.names[-5:]]))
        near = frame if options.date else replace(frame, data=frame.data[edges])
        date = columns.date_columns(near, options.date)
        looked_at = replace(frame, data=frame.data[edges])
        others = {*edges} - {*columns.target_columns(looked_at, (), {*date})} | {*date}
        # Beside a column of names, the others are not a series each.
        if was_stacked or not ids.text_columns(looked_at, date):
            series = [name for name in frame.names if name not in others]
            melted = _melted(frame, date, series, SERIES, series)
            date = date or [NONE]
            return melted, replace(options, id=(SERIES,), date=tuple(date), target=(VALUE,)), True
    return frame, options, False


def _periods_across(frame: Frame, options: ForecastOptions) -> list[str]:
    """The columns that are each a period. Mere numbering, as of sensors, counts as periods only
    where the rows have names and no dates."""
    if options.date and options.date != (PERIOD,):
        return []
    if not (periods := [frame.names[i] for i in timeline(frame.names)]):
        return []
    if looks_like_dates(periods[:200]) or all(re.match(r"(1[6-9]|20)\d\d\b", p) for p in periods):
        return periods
    rest = replace(frame, data=frame.data.drop(columns=periods))
    dates = [name for name in rest.names if looks_like_dates(rest.sample(name))]
    has_time = dates or any(re.fullmatch(columns.TIME_NAME, name) for name in rest.names)
    is_list = options.id or ids.text_columns(rest, [])
    is_target = options.target not in ((), (VALUE,))
    return (
        periods
        if is_list and not has_time and not is_target and ids.are_rows(rest, options.id)
        else []
    )


def _without_labels(periods: list[str]) -> list[str]:
    return [re.sub(r" ?\[YR\d+\]$", "", period) for period in periods]


def _melted(frame: Frame, kept: list[str], moved: list[str], name: str, labels: list[str]) -> Frame:
    """A row for each cell of the `moved` columns, with that column's label under `name`."""
    cells, rows = frame.data[moved], len(frame)
    is_parsed = all(map(pd.api.types.is_numeric_dtype, cells.dtypes))
    data = {VALUE: cells.to_numpy(float if is_parsed else object).ravel("F")}
    codes, distinct = pd.factorize(pd.Index(labels))
    data[name] = pd.Categorical.from_codes(codes.astype(np.int32).repeat(rows), distinct)
    for column in kept:
        codes, distinct = pd.factorize(frame.data[column])
        data[column] = pd.Categorical.from_codes(
            np.tile(codes.astype(np.int32), len(moved)), distinct
        )
    lines = np.tile(frame.lines.to_numpy(np.int32), len(moved))
    return Frame(frame.name, pd.DataFrame(data, lines, copy=False), frame.separator)
