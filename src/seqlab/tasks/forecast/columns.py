"""What each column of a table is to a forecast: the date, a target, or neither."""

import re
from collections.abc import Sequence

import numpy as np

from seqlab.data.dates import DAY, NOT_A_DATE, Dates, looks_like_dates, read_dates
from seqlab.data.numbers import is_numeric
from seqlab.data.table import Table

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
NOT_A_TARGET = r"(?i)(.*[\W_])?id|index|no\.?|序号|unnamed.*|weekday|dow|day.?of.?(week|year)|星期"
TOTAL = r"(?i)(grand |sub)?totals?:?|sum|summe|gesamt|average|合计|总计|小计"
EXCEL_EPOCH = -25_569  # days from 1970


def date_columns(table: Table, wanted: Sequence[str]) -> list[str]:
    """One column, a date and a time, or a date's parts; a counter; or nothing."""
    if wanted:
        return [table.column(name, "--date") for name in wanted]
    dated = [name for name in table.names if looks_like_dates(table[name])]
    if len(dated) > 1:
        plain = [
            name
            for name in dated
            if name.casefold() in ("date", "datetime", "timestamp", "ds", "日期")
        ]
        dated = [name for name in dated if len(set(table[name][:1000])) > 1]
        dated = plain if len(plain) == 1 else dated
        if len(dated) != 1:
            raise table.unclear("has several columns of dates", "--date")
    if dated:
        times = [name for name in table.names if _is_clock(table[name]) or part_of(name) == "hour"]
        return dated + times[:1] * (":" not in table[dated[0]][0])
    parts = {part_of(name): name for name in table.names}
    if "year" in parts:
        finest = ["month", "day", "hour", "minute"] if "month" in parts else ["quarter", "week"]
        return [parts[part] for part in ("year", *finest) if part in parts]
    named = [name for name in table.names if re.fullmatch(DATE_NAME, name) or part_of(name)]
    numeric = [name for name in table.names if is_numeric(table[name])]
    counters = [name for name in numeric[:-1] if is_counter(table[name])]
    return [
        name
        for name in named
        if name in numeric[:-1] or (re.fullmatch(DATE_NAME, name) and len(table.names) > 1)
    ][:1] or counters[:1]


def times_of(table: Table, names: list[str], order: str | None) -> tuple[Dates, bool]:
    """Each row's time, and whether it is a date or only a count."""
    if not names:
        return Dates(np.arange(1, len(table.rows) + 1)), False
    if len(names) > 1:
        return _from_parts(table, names, order), True
    cells = table[names[0]]
    whole = np.array(
        [
            int(c.partition(".")[0]) if re.fullmatch(r"-?\d{1,16}(\.0*)?", c) else NOT_A_DATE
            for c in cells
        ]
    )
    found = whole[whole != NOT_A_DATE]
    if len(found) > 0.6 * len(cells):
        least, most = found.min(), found.max()
        if least > 1e8 and most < 5e12:  # Unix time, in seconds or milliseconds
            return Dates(
                np.where(whole == NOT_A_DATE, whole, whole // (1000 if most > 5e10 else 1))
            ), True
        if (
            least > 10_000 and most < 80_000 and re.fullmatch(DATE_NAME, names[0])
        ):  # a spreadsheet's days
            return Dates(np.where(whole == NOT_A_DATE, whole, (whole + EXCEL_EPOCH) * DAY)), True
        if not any(1600 * scale <= least and most < 2200 * scale for scale in (1, 100, 10_000)):
            return Dates(whole), False
    return read_dates(cells, order, table.name), True


def _from_parts(table: Table, names: list[str], order: str | None) -> Dates:
    by_name = {part_of(name): name for name in names}
    if "year" not in by_name and not looks_like_dates(table[names[0]]):
        by_name = dict(zip(PARTS, names, strict=False))  # taken in order: year, month, day...
    parts = {
        part: [cell.removesuffix(".0") for cell in table[name]] for part, name in by_name.items()
    }
    ones = ["1"] * len(table.rows)
    if "year" not in parts:
        cells, parts = table[names[0]], {"hour": table[names[1]]}
    elif "month" in parts:
        cells = list(
            map(" ".join, zip(parts["year"], parts["month"], parts.get("day", ones), strict=True))
        )
        order = "ymd"
    else:
        letter, counts = (
            ("Q", parts["quarter"]) if "quarter" in parts else ("W", parts.get("week", ones))
        )
        digits = (count.upper().lstrip(letter).zfill(1 + (letter == "W")) for count in counts)
        cells = list(map(letter.join, zip(parts["year"], digits, strict=True)))
    seconds = read_dates(cells, order, table.name).seconds
    for part, unit in (("hour", 3600), ("minute", 60)):
        if part in parts:
            added = np.array([_clock_seconds(cell, unit) for cell in parts[part]])
            seconds = np.where((seconds == NOT_A_DATE) | (added < 0), NOT_A_DATE, seconds + added)
    return Dates(seconds)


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
    words = {cell for row in table.rows for cell in row[:3] if not cell[-1:].isdigit()}
    words = {word for word in words if re.fullmatch(TOTAL, word)}
    totals = (
        [i for i, row in enumerate(table.rows) if not words.isdisjoint(row[:3])] if words else []
    )
    # A series that is called Total has a date on each of its rows.
    totals = [
        i
        for i in totals
        if not looks_like_dates([c for c in table.rows[i][:3] if re.search(r"\d", c)][:1] or ["-"])
    ]
    return table.without(totals), [table.lines[i] for i in totals]


def part_of(name: str) -> str | None:
    return next(
        (part for part, names in PARTS.items() if re.fullmatch(names, name.casefold())), None
    )


def is_counter(cells: list[str]) -> bool:
    head = [cell for cell in cells[:2000] if cell]
    if len(head) < 3 or not all(cell.isdecimal() for cell in head):
        return False
    return set(np.diff([int(cell) for cell in head]).tolist()) in ({1}, {-1})


def _is_clock(cells: list[str]) -> bool:
    sample = cells[:50]
    return sum(bool(re.match(r"\d\d?(:\d\d|\.\d\d\.\d\d$)", cell)) for cell in sample) > 0.8 * len(
        sample
    )
