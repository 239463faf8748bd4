"""What each column of a table is to a forecast: the date, a target, or neither."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from seqlab.data.tables.frame import Frame
from seqlab.data.timeseries.dates import DAY, NOT_A_DATE, DateOrder, Dates, as_seconds, read_dates
from seqlab.data.timeseries.numbers import is_numeric
from seqlab.data.timeseries.spellings import looks_like_a_date, looks_like_dates
from seqlab.tasks.forecast.options import NONE

PARTS = {
    "year": "year|yr|yyyy|jahr|年|年份",
    "month": "month|mo|mm|monat|月|月份",
    "day": "day|dy|dd|tag|日",
    "hour": "hour|hr|hh|时|小时",
    "minute": "minute|分钟",
    "quarter": "quarter|qtr|季度",
    "week": "week|wk|周",
}
PART_RANGES = {
    "year": (0, 2200), "month": (1, 12), "day": (0, 366), "hour": (0, 24), "minute": (0, 59),
    "quarter": (1, 4), "week": (0, 53),
}  # fmt: skip
UNITS = ("mm", "hr")  # which are as likely to be rainfall and heart rate
DATE_NAME = (
    r"(?i)(.*[\W_])?(date|datetime|time|timestamp|datum|fecha)([\W_].*)?|ds|period|日期|时间"
)
STEP_NAME = r"(?i)t|(time.?)?step|tick|cycle|期数?"
TIME_NAME = f"{DATE_NAME}|{STEP_NAME.removeprefix('(?i)')}|{'|'.join(PARTS.values())}"
PLAIN_DATE_NAMES = ("date", "datetime", "timestamp", "ds", "日期")
WHOLE = re.compile(r"(-?\d{1,16})(\.0*)?")
NUMBERED = re.compile(r"([^\W\d]{1,8}[ .]?)\d{1,9}")  # d_1, Week 1
NOT_A_TARGET = (
    r"(?i)(.*[\W_])?id|index|no\.?|序号|unnamed.*|weekday|dow|day.?of.?(week|month|year)|date|星期"
)
TOTAL = r"(?i)(grand |sub)?totals?:?|sum|summe|gesamt|average|合计|总计|小计"
EXCEL_EPOCH = -25_569  # days from 1970


def date_columns(frame: Frame, wanted: Sequence[str]) -> list[str]:
    """One column, a date and a time, or a date's parts; a counter; or nothing."""
    if wanted:
        return [] if [*wanted] == [NONE] else [frame.column(name, "--date") for name in wanted]
    return _dated(frame) or _in_parts(frame) or _numbered(frame)


def _dated(frame: Frame) -> list[str]:
    texts = [name for name in frame.names if not frame.is_parsed(name)]
    dated = [name for name in texts if looks_like_dates(frame.sample(name, 200))]
    if len(dated) > 1:
        plainly = [name for name in dated if name.casefold() in PLAIN_DATE_NAMES]
        dated = plainly or [name for name in dated if len(set(frame.head(name, 1000))) > 1]
        if len(dated) != 1:
            raise frame.unclear("has several columns of dates", "--date")
    if not dated or ":" in frame.head(dated[0], 1)[0]:
        return dated
    clocks = [name for name in texts if _is_clock(frame.head(name, 50))]
    if len(frame.coded(dated[0])[1]) < len(frame):  # or an hour would not be a time of day
        clocks += [name for name in frame.names if _holds_part(frame, name) == "hour"]
    return dated + clocks[:1]


def _in_parts(frame: Frame) -> list[str]:
    parts = {_holds_part(frame, name): name for name in frame.names}
    if "year" not in parts:
        return []
    finer = ["month", "day", "hour", "minute"] if "month" in parts else ["quarter", "week"]
    found = [parts[part] for part in ("year", *finer) if part in parts]
    return found[:1] if len(frame.coded(found[0])[1]) == len(frame) else found


def _numbered(frame: Frame) -> list[str]:
    """A column that is named like a time, or counts, if another is left to forecast."""
    numeric = {name for name in frame.names if is_numeric(frame, name)}
    spare = [name for name in frame.names if len(numeric) > (name in numeric)]

    def is_named(name: str) -> bool:
        cells = frame.head(name, 100)
        if re.fullmatch(STEP_NAME, name) or name.casefold() in UNITS:
            return _counts(frame, name) or (name.casefold() == "step" and _are_whole(cells))
        is_part = part_of(name) and (name in numeric or _prefix(cells))
        return bool(re.fullmatch(DATE_NAME, name) or is_part)

    named = [name for name in spare if re.fullmatch(TIME_NAME, name) and is_named(name)]
    return (named or [name for name in spare[:-1] if _counts(frame, name)])[:1]


def times_of(
    frame: Frame, names: list[str], order: DateOrder, unit: str | None = None
) -> tuple[Dates, bool]:
    """Each row's time, and whether it is a date or only a count. `unit` is that of the calendar
    of an earlier file."""
    if len(names) > 1:
        return _from_parts(frame, names, order), True
    if pd.api.types.is_datetime64_any_dtype(column := frame.data[names[0]]):
        local = as_seconds(column.dt.tz_localize(None))
        return Dates(local, column.dt.tz and local - as_seconds(column.dt.tz_convert(None))), True
    codes, cells = frame.coded(names[0])
    dates, dated = _from_cells(cells, names[0], order, unit, frame.name)
    return dates.take(codes), dated


def _from_cells(
    cells: list[str], column: str, order: DateOrder, unit: str | None, file: str
) -> tuple[Dates, bool]:
    cells = _from_decimal_years(cells)
    prefix = _prefix(cells[:100])
    cells = [cell.removeprefix(prefix) for cell in cells] if prefix else cells
    if sum(bool(WHOLE.fullmatch(cell)) for cell in cells[:100]) <= len(cells[:100]) / 2:
        return read_dates(cells, order, file), True
    whole = np.array([int(m[1]) if (m := WHOLE.fullmatch(c)) else NOT_A_DATE for c in cells])
    valid, cells = whole != NOT_A_DATE, [cell.partition(".")[0] for cell in cells]

    def within(low: float, high: float) -> bool:
        return unit != "count" and low <= whole[valid].min() and whole[valid].max() < high

    if within(1600e2, 2200e2) and unit != "months":  # 202103 is March, or the third week
        is_weekly = unit or part_of(column) == "week" or np.mean(whole[valid] % 100 > 12) > 0.1
        cells = [re.sub(r"^(\d{4})(\d\d)$", r"\1W\2", c) for c in cells] if is_weekly else cells
    if any(within(1600 * scale, 2200 * scale) for scale in (1, 100, 10_000)):  # 2021, 20210301
        return read_dates(cells, order, file), True
    if within(1e8, 5e12):  # Unix time, in seconds or milliseconds
        seconds = whole if within(1e8, 5e10) else whole // 1000
    elif within(10_000, 80_000) and re.fullmatch(DATE_NAME, column):  # a spreadsheet's days
        seconds = (whole + EXCEL_EPOCH) * DAY
    else:
        return Dates(whole), False
    return Dates(np.where(valid, seconds, NOT_A_DATE)), True


def _from_decimal_years(cells: list[str]) -> list[str]:
    """R writes July 1991 as 1991.5. Other cells stay as they are."""
    if not all(re.fullmatch(r"(1[6-9]|2[01])\d\d(\.\d+)?", cell) for cell in cells):
        return cells
    months = 12 * np.array(cells, float)
    if not (months % 12).any() or np.abs(months - months.round()).max() > 0.06:
        return cells
    return [f"{month // 12}-{month % 12 + 1:02}" for month in months.round().astype(int)]


def _from_parts(frame: Frame, names: list[str], order: DateOrder) -> Dates:
    by_part = {part_of(name): name for name in names}
    if looks_like_dates(frame.sample(names[0])):
        by_part = {"date": names[0], "hour": names[1]}
    elif "year" not in by_part:
        by_part = dict(zip(PARTS, names, strict=False))  # taken in order: year, month, day...
    codes, distinct = pd.factorize(
        pd.MultiIndex.from_arrays([frame.coded(n)[0] for n in by_part.values()])
    )
    parts = {}
    for i, (part, name) in enumerate(by_part.items()):
        spellings = [cell.removesuffix(".0") for cell in frame.coded(name)[1]]
        parts[part] = [spellings[code] for code in distinct.get_level_values(i)]
    cells, order = (parts["date"], order) if "date" in parts else (_spelt(parts), DateOrder("ymd"))
    seconds, _, chosen = read_dates(cells, order, frame.name)
    for part, unit in (("hour", 3600), ("minute", 60)):
        if part in parts:
            added = np.array([_clock_seconds(cell, unit) for cell in parts[part]])
            seconds = np.where((seconds == NOT_A_DATE) | (added < 0), NOT_A_DATE, seconds + added)
    return Dates(seconds[codes], order=chosen if "date" in parts else None)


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


def target_columns(frame: Frame, wanted: Sequence[str], taken: Collection[str]) -> list[str]:
    """The named columns, or every numeric one but ids, counters and parts of dates."""
    if wanted:
        return list(dict.fromkeys(frame.column(name, "--target") for name in wanted))
    if not (numeric := measured_columns(frame, taken)):
        raise frame.unclear("has no column of numbers to forecast", "--target and --date")
    return [name for name in numeric if not _is_counter(frame, name)] or numeric[-1:]


def measured_columns(frame: Frame, taken: Collection[str]) -> list[str]:
    numeric = [name for name in frame.names if name not in taken and is_numeric(frame, name)]
    parts = [name for name in numeric if _holds_part(frame, name) and name.casefold() not in UNITS]
    return [n for n in numeric if n not in parts and not re.fullmatch(NOT_A_TARGET, n)]


def totals(frame: Frame) -> np.ndarray:
    """A mask of the rows of totals. A series called Total has a date on each of its rows."""
    leading = [name for name in frame.names[:3] if not frame.is_parsed(name)]
    found = np.zeros(len(frame), bool)
    for codes, cells in map(frame.coded, leading):
        are_totals = [not cell[-1:].isdigit() and bool(re.fullmatch(TOTAL, cell)) for cell in cells]
        if any(are_totals):
            found |= np.array(are_totals)[codes]
    for name in frame.names if found.any() else ():
        codes, cells = frame.coded(name)
        is_time = re.fullmatch(TIME_NAME, name)
        dated = [looks_like_a_date(c) or bool(is_time and re.search(r"\d", c)) for c in cells]
        found &= ~np.array(dated)[codes]
    return found


def part_of(name: str) -> str | None:
    """The part of a date that a column of this name would hold."""
    return next((part for part in PARTS if re.fullmatch(PARTS[part], name.casefold())), None)


def _holds_part(frame: Frame, name: str) -> str | None:
    """The same, unless its numbers could not be that part."""
    if not (part := part_of(name)) or not is_numeric(frame, name):
        return part
    numbers, (low, high) = pd.to_numeric(frame.sample(name), errors="coerce"), PART_RANGES[part]
    numbers = numbers[~np.isnan(numbers)]
    return part if ((low <= numbers) & (numbers <= high) & (numbers % 1 == 0)).all() else None


def _is_counter(frame: Frame, name: str) -> bool:
    cells = [cell for cell in frame.head(name, 2000) if cell]
    if len(cells) < 3 or not all(cell.isdecimal() for cell in cells):
        return False
    return set(np.diff([int(cell) for cell in cells]).tolist()) in ({1}, {-1})


def _counts(frame: Frame, name: str) -> bool:
    """Whether it goes by ones: through the file, or again and again for each series."""
    cells = frame.head(name, 2000)
    cells = [cell.removeprefix(prefix) for cell in cells] if (prefix := _prefix(cells)) else cells
    if len(cells) < 3 or not _are_whole(cells):
        return False
    steps = np.diff([int(cell) for cell in cells if cell])
    if re.fullmatch(STEP_NAME, name):  # several series may share each step
        steps = steps[steps != 0]
    return len(steps) > 1 and max(np.mean(steps == 1), np.mean(steps == -1)) > 0.9


def _are_whole(cells: list[str]) -> bool:
    return all(cell.isdecimal() for cell in cells if cell)


def _prefix(cells: list[str]) -> str:
    """The word that they all have before a number, if any."""
    prefixes = {found and found[1] for found in map(NUMBERED.fullmatch, filter(None, cells))}
    return (prefixes.pop() or "") if len(prefixes) == 1 else ""


def _is_clock(cells: list[str]) -> bool:
    clocks = [cell for cell in cells if re.match(r"\d\d?(:\d\d|\.\d\d\.\d\d$)", cell)]
    return len(clocks) > 0.8 * len(cells)
