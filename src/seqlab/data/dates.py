"""Dates as people save them. One spelling is decided for a whole column, never cell by cell."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seqlab.errors import SeqlabError

NOT_A_DATE = np.iinfo(np.int64).min
DAY = 86_400
ZONE = r"(?<=\d)\s*(Z|UTC|GMT|[+-]\d\d:?\d\d|[+-]\d\d)$"
CLOCK = r"(?:[ T,]+(\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?))?"
MONTHS = r"(?i)(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
SHAPE = (
    r"\d+[./-] ?\d+[./-] ?\d+"
    r"|^\d{4}([/-]\d\d?$|[ /-]?[QWM]\d|\s*年)"
    r"|^\d\d?[/-]\d{4}$|^Q\d.?\d{4}$"
)
REWRITES: list[tuple[str, Any]] = [
    (r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b[.,]?\s*|\s*(星期|周)[一二三四五六日天]", ""),
    (r"(?<=\d)(st|nd|rd|th)\b", ""),
    (r"^(\d{4})\s*年\s*(\d+)\s*月\s*(\d+)\s*[日号]\s*", r"\1-\2-\3 "),
    (r"^(\d{4})\s*年\s*(\d+)\s*月份?$", r"\1-\2"),
    (r"^(\d{4})年$", r"\1"),
    (r"^(\d{4})M(\d\d?)$", r"\1-\2"),
    (r"(?i)^Q([1-4])[ /-]*(\d{4})$", r"\2Q\1"),
    (r"(?i)^(\d{4})[ /-]*Q([1-4])$", lambda m: f"{m[1]}-{3 * int(m[2]) - 2}"),
    (r"^(\d{4})-?W([0-4]\d|5[0-3])$", lambda m: str(_monday(int(m[1]), int(m[2])))),
    (r"^(\d\d?)[./-](\d{4})$", r"\2-\1"),
    (r"^((?:1[6-9]|2[01])\d\d)(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^((?:1[6-9]|2[01])\d\d)(\d\d)$", r"\1-\2"),
    (r"^((?:1[6-9]|2[01])\d\d)$", r"\1-1"),
    (r"^(\d{4})[./-](\d\d?)$", r"\1-\2-1"),
    (r"^([A-Za-z]{3,9})\.?[ /-](\d\d|\d{4})$", r"1 \1 \2"),
    (r"^(\d{4})[ /-]([A-Za-z]{3,9})$", r"1 \2 \1"),
]


class Dates(NamedTuple):
    seconds: np.ndarray
    """Since 1970 on the wall clock, or `NOT_A_DATE`."""
    offsets: np.ndarray | None = None
    """Seconds ahead of UTC, where the cells say."""


def read_dates(cells: list[str], order: str | None, name: str) -> Dates:
    """`order` is dmy, mdy or ymd; without it, the one that fits the whole column is taken."""
    codes, distinct = pd.factorize(pd.Series(cells, dtype=object))
    text, offsets = pd.Series(distinct, dtype=object), None
    if _some(text, r":\d\d[.\d]*" + ZONE):
        offsets = text.str.extract(ZONE)[0].map(_offset).to_numpy(np.int64)[codes]
        text = text.str.replace(ZONE, "", regex=True)
    for pattern, replacement in REWRITES:
        if _some(text, pattern):
            text = text.str.replace(pattern, replacement, regex=True).str.strip()
    is_iso = text.str.match(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+)?$").to_numpy(bool)
    seconds = np.full(len(text), NOT_A_DATE)
    seconds[is_iso] = _seconds(pd.to_datetime(text[is_iso], format="ISO8601", errors="coerce"))
    if not is_iso.all():
        seconds[~is_iso] = _three_parts(text[~is_iso], order, name)
    return Dates(seconds[codes], offsets)


def looks_like_dates(cells: list[str]) -> bool:
    """By shape alone. A bare number is not enough: it may be a value."""
    sample = [cell for cell in cells[:: 1 + len(cells) // 200] if cell]
    named = [
        cell
        for cell in sample
        if re.search(MONTHS, cell) and re.search(r"\d\d", cell) and len(cell) < 40
    ]
    numbered = [
        cell
        for cell in sample
        if re.search(SHAPE, cell) and not re.fullmatch(r"\d{1,3}(\.\d{3})+(,\d+)?", cell)
    ]
    return max(len(named), len(numbered)) > 0.6 * len(sample)


def _three_parts(text: pd.Series, order: str | None, name: str) -> np.ndarray:
    """Day, month and year in some order, the month perhaps in words, and perhaps a time."""
    parts = text.str.extract(rf"^(\w+)\.?[ ./,-]+(\w+)\.?[ ./,-]+(\w+)\.?{CLOCK}$")
    names = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
    months = (
        parts[[0, 1, 2]]
        .map(lambda word: str(word)[:3].lower())
        .map(lambda word: names.index(word) + 1 if word in names else np.nan)
    )
    numbers = parts[[0, 1, 2]].apply(pd.to_numeric, errors="coerce").fillna(months).astype(float)
    clock = pd.to_datetime(
        "1970-01-01 " + parts[3].fillna("0:00").astype(str), format="mixed", errors="coerce"
    )

    def reading(order: str) -> np.ndarray:
        day, month, year = (numbers[order.index(letter)] for letter in "dmy")
        misplaced = months.drop(columns=order.index("m")).notna().any(axis=1)
        if (short := year < 100).any():  # the latest century that does not put it far in the future
            year = year.mask(
                short, year + np.where(2000 + year > datetime.date.today().year + 5, 1900, 2000)
            )
        frame = pd.DataFrame(
            {"year": year, "month": month.where(month <= 12), "day": day.where(day <= 31)}
        )
        frame = frame.mask(misplaced | ~year.between(1000, 9999), np.nan)
        return _seconds(pd.to_datetime(frame, errors="coerce") + (clock - pd.Timestamp(0)))

    if (numbers[0] > 31).mean() > 0.5 and (parts[0].str.len() == 4).any():
        return reading("ymd")
    if months.notna().any(axis=None):
        return reading("mdy" if months[0].notna().any() else order or "dmy")
    if order:
        return reading(order)
    readings = {order: reading(order) for order in ("dmy", "mdy", "ymd")}
    fewest = min((seconds == NOT_A_DATE).sum() for seconds in readings.values())
    readings = {o: s for o, s in readings.items() if (s == NOT_A_DATE).sum() == fewest}
    # Of readings that are all valid, the true one has no great gaps among its steps.
    gaps = {order: _largest_gap(seconds) for order, seconds in readings.items()}
    best, *rivals = sorted(gaps, key=gaps.__getitem__)
    for rival in rivals:
        if gaps[rival] < 3 * gaps[best] and (readings[rival] != readings[best]).any():
            example = text.iloc[int((readings[rival] != readings[best]).argmax())]
            raise SeqlabError(
                f"{name}: dates such as {example!r} can be read in more than one way. "
                f"Give --date-order {best} or --date-order {rival}."
            )
    return readings[best]


def _largest_gap(seconds: np.ndarray) -> float:
    steps = np.diff(np.unique(seconds[seconds != NOT_A_DATE] // DAY))
    return steps.max() / np.median(steps) if len(steps) else 1.0


def _some(text: pd.Series, pattern: str) -> bool:
    return any(re.search(pattern, cell) for cell in text.iloc[:: 1 + len(text) // 500])


def _seconds(dates: pd.Series) -> np.ndarray:
    return dates.to_numpy().astype("datetime64[s]").astype(np.int64)


def _monday(year: int, week: int) -> datetime.date:
    return datetime.date.fromisocalendar(year, 1, 1) + datetime.timedelta(weeks=week - 1)


def _offset(zone: object) -> int:
    digits = re.sub(r"\D", "", str(zone)).ljust(4, "0")
    return (-1 if str(zone).startswith("-") else 1) * (
        3600 * int(digits[:2]) + 60 * int(digits[2:])
    )
