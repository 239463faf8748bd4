"""What each column of a table is to a forecast: the date, a target, or neither."""

import re
from collections.abc import Sequence

import numpy as np

from seqlab.data.tables.table import Table
from seqlab.data.timeseries.dates import (
    DAY,
    NOT_A_DATE,
    DateOrder,
    Dates,
    looks_like_a_date,
    looks_like_dates,
    read_dates,
)
from seqlab.data.timeseries.numbers import is_numeric

PARTS = {
    "year": "year|yr|yyyy|jahr|年|年份",
    "month": "month|mo|mm|monat|月|月份",
    "day": "day|dy|dd|tag|日",
    "hour": "hour|hr|hh|时|小时",
    "minute": "minute|分钟",
    "quarter": "quarter|qtr|季度",
    "week": "week|wk|周",
}
DATE_NAME = (
    r"(?i)(.*[\W_])?(date|datetime|time|timestamp|datum|fecha)([\W_].*)?|ds|period|日期|时间"
)
PLAIN_DATE_NAMES = ("date", "datetime", "timestamp", "ds", "日期")
WHOLE = re.compile(r"(-?\d{1,16})(\.0*)?")
NOT_A_TARGET = r"(?i)(.*[\W_])?id|index|no\.?|序号|unnamed.*|weekday|dow|day.?of.?(week|year)|星期"
TOTAL = r"(?i)(grand |sub)?totals?:?|sum|summe|gesamt|average|合计|总计|小计"
EXCEL_EPOCH = -25_569  # days from 1970


def date_columns(table: Table, wanted: Sequence[str]) -> list[str]:
    """One column, a date and a time, or a date's parts; a counter; or nothing."""
    if wanted:
        return [table.column(name, "--date") for name in wanted]
    return _dated(table) or _in_parts(table) or _numbered(table)


def _dated(table: Table) -> list[str]:
    dated = [name for name in table.names if looks_like_dates(table[name])]
    if len(dated) > 1:
        plainly = [name for name in dated if name.casefold() in PLAIN_DATE_NAMES]
        dated = plainly or [name for name in dated if len(set(table[name][:1000])) > 1]
        if len(dated) != 1:
            raise table.unclear("has several columns of dates", "--date")
    if not dated or ":" in table[dated[0]][0]:
        return dated
    clocks = [name for name in table.names if _is_clock(table[name]) or part_of(name) == "hour"]
    return dated + clocks[:1]


def _in_parts(table: Table) -> list[str]:
    parts = {part_of(name): name for name in table.names}
    if "year" not in parts:
        return []
    finer = ["month", "day", "hour", "minute"] if "month" in parts else ["quarter", "week"]
    return [parts[part] for part in ("year", *finer) if part in parts]


def _numbered(table: Table) -> list[str]:
    """A column that is named like a date, or counts, if another is left to forecast."""
    numeric = {name for name in table.names if is_numeric(table[name])}
    spare = [name for name in table.names if numeric - {name}]
    named = [n for n in spare if re.fullmatch(DATE_NAME, n) or (part_of(n) and n in numeric)]
    return (named or [name for name in spare[:-1] if is_counter(table[name])])[:1]


def times_of(
    table: Table, names: list[str], order: DateOrder, is_count: bool = False
) -> tuple[Dates, bool]:
    """Each row's time, and whether it is a date or only a count, as it was if `is_count`."""
    if not names:
        return Dates(np.arange(1, len(table.rows) + 1)), False
    if len(names) > 1:
        return _from_parts(table, names, order), True
    cells = table[names[0]]
    if sum(bool(WHOLE.fullmatch(cell)) for cell in cells[:100]) <= len(cells[:100]) / 2:
        return read_dates(cells, order, table.name), True
    whole = np.array([int(m[1]) if (m := WHOLE.fullmatch(c)) else NOT_A_DATE for c in cells])
    valid = whole != NOT_A_DATE

    def within(low: float, high: float) -> bool:
        return not is_count and low <= whole[valid].min() and whole[valid].max() < high

    if any(within(1600 * scale, 2200 * scale) for scale in (1, 100, 10_000)):  # 2021, 20210301
        return read_dates([cell.partition(".")[0] for cell in cells], order, table.name), True
    if within(1e8, 5e12):  # Unix time, in seconds or milliseconds
        seconds = whole if within(1e8, 5e10) else whole // 1000
    elif within(10_000, 80_000) and re.fullmatch(DATE_NAME, names[0]):  # a spreadsheet's days
        seconds = (whole + EXCEL_EPOCH) * DAY
    else:
        return Dates(whole), False
    return Dates(np.where(valid, seconds, NOT_A_DATE)), True


def _from_parts(table: Table, names: list[str], order: DateOrder) -> Dates:
    by_part = {part_of(name): name for name in names}
    if looks_like_dates(table[names[0]]):
        by_part = {"date": names[0], "hour": names[1]}
    elif "year" not in by_part:
        by_part = dict(zip(PARTS, names, strict=False))  # taken in order: year, month, day...
    parts = {part: [c.removesuffix(".0") for c in table[name]] for part, name in by_part.items()}
    cells, order = (parts["date"], order) if "date" in parts else (_spelt(parts), DateOrder("ymd"))
    seconds, _, chosen = read_dates(cells, order, table.name)
    for part, unit in (("hour", 3600), ("minute", 60)):
        if part in parts:
            added = np.array([_clock_seconds(cell, unit) for cell in parts[part]])
            seconds = np.where((seconds == NOT_A_DATE) | (added < 0), NOT_A_DATE, seconds + added)
    return Dates(seconds, order=chosen if "date" in parts else None)


def _spelt(parts: dict[str | None, list[str]]) -> list[str]:
    """The dates that these parts make, as text."""
    years, ones = parts["year"], ["1"] * len(parts["year"])
    if "month" in parts:
        return [*map("{} {} {}".format, years, parts["month"], parts.get("day", ones))]
    if "quarter" in parts:
        return [*map("{}Q{}".format, years, (q.lstrip("Qq") for q in parts["quarter"]))]
    return [*map("{}W{:0>2}".format, years, (w.lstrip("Ww") for w in parts.get("week", ones)))]


def _clock_seconds(cell: str, unit: int) -> int:
    """Such as 7, 07:30, 18.00.00 or 7:30 PM; or -1."""
    found = re.fullmatch(r"(?i)(\d\d?)(?:[:.](\d\d))?(?:[:.](\d\d))?(?:\.\d+)? ?([ap]m)?", cell)
    if not found:
        return -1
    first = int(found[1]) % 12 + 12 * (found[4].lower() == "pm") if found[4] else int(found[1])
    return first * unit + 60 * int(found[2] or 0) + int(found[3] or 0)


def target_columns(table: Table, wanted: Sequence[str], taken: set[str | None]) -> list[str]:
    """The named columns, or every numeric one but ids, counters and parts of dates."""
    if wanted:
        return list(dict.fromkeys(table.column(name, "--target") for name in wanted))
    numeric = [name for name in table.names if name not in taken and is_numeric(table[name])]
    numeric = [name for name in numeric if not (part_of(name) or re.fullmatch(NOT_A_TARGET, name))]
    if not numeric:
        raise table.unclear("has no column of numbers to forecast", "--target and --date")
    return [name for name in numeric if not is_counter(table[name])] or numeric[-1:]


def without_totals(table: Table) -> tuple[Table, list[int]]:
    """The table less its rows of totals, and the lines that they were on."""
    leading = {cell for name in table.names[:3] for cell in table[name] if not cell[-1:].isdigit()}
    words = {cell for cell in leading if re.fullmatch(TOTAL, cell)}

    def is_total(row: list[str]) -> bool:
        # A series that is called Total has a date on each of its rows.
        return not words.isdisjoint(row[:3]) and not any(map(looks_like_a_date, row))

    totals = [i for i, row in enumerate(table.rows) if words and is_total(row)]
    return table.without(totals), [table.lines[i] for i in totals]


def part_of(name: str) -> str | None:
    """The part of a date that a column of this name holds."""
    return next((part for part in PARTS if re.fullmatch(PARTS[part], name.casefold())), None)


def is_counter(cells: list[str]) -> bool:
    head = [cell for cell in cells[:2000] if cell]
    if len(head) < 3 or not all(cell.isdecimal() for cell in head):
        return False
    return set(np.diff([int(cell) for cell in head]).tolist()) in ({1}, {-1})


def _is_clock(cells: list[str]) -> bool:
    clocks = [cell for cell in cells[:50] if re.match(r"\d\d?(:\d\d|\.\d\d\.\d\d$)", cell)]
    return len(clocks) > 0.8 * len(cells[:50])
