"""Dates as people save them. One spelling is decided for a whole column, never cell by cell."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seqlab.data.timeseries.spellings import MONTHS
from seqlab.errors import NeedsFlag

NOT_A_DATE = np.iinfo(np.int64).min
DAY = 86_400
ZONE = r"(?<=\d)\s*(Z|UTC|GMT|[+-]\d\d:?\d\d|[+-]\d\d)$"
CLOCK = r"(?:[ T,]+(\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?))?"
YEAR = r"((?:1[6-9]|2[01])\d\d)"
# Applied in order, these bring every spelling to three parts.
REWRITES: list[tuple[str, Any]] = [
    (r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b[.,]?\s*", ""),  # Monday, ...
    (r"\s*(星期|周)[一二三四五六日天]", ""),
    (r"(?<=\d)(st|nd|rd|th)\b", ""),  # 3rd
    (r"^(\d{4})\s*年\s*(\d+)\s*月\s*(\d+)\s*[日号]\s*", r"\1-\2-\3 "),
    (r"^(\d{4})\s*年\s*(\d+)\s*月份?$", r"\1-\2"),
    (r"^(\d{4})年$", r"\1"),
    (r"^(\d{4})M(\d\d?)$", r"\1-\2"),  # 2021M03
    (r"(?i)^Q([1-4])[ /-]*(\d{4})$", r"\2Q\1"),  # Q1 2021
    (r"(?i)^(\d{4})[ /-]*Q([1-4])$", lambda m: f"{m[1]}-{3 * int(m[2]) - 2}"),
    (r"^(\d{4})[ /-]?W([0-4]?\d|5[0-3])$", lambda m: str(_monday(int(m[1]), int(m[2])))),
    (r"^(\d\d?)[./-](\d{4})$", r"\2-\1"),  # 03/2021
    (rf"^{YEAR}(\d\d)(\d\d)$", r"\1-\2-\3"),  # 20210301
    (rf"^{YEAR}(\d\d)$", r"\1-\2"),
    (rf"^{YEAR}$", r"\1-1"),
    (r"^(\d{4})[./-](\d\d?)$", r"\1-\2-1"),  # 2021-03
    (r"^([A-Za-z]{3,9})\.?[ /-](\d\d|\d{4})$", r"1 \1 \2"),  # Mar-21
    (r"^(\d{4})[ /-]([A-Za-z]{3,9})$", r"1 \2 \1"),  # 2021 March
]


class Dates(NamedTuple):
    seconds: np.ndarray
    """Since 1970 on the wall clock, or `NOT_A_DATE`."""
    offsets: np.ndarray | None = None
    """Seconds ahead of UTC, where the cells say."""
    order: str | None = None
    """dmy, mdy or ymd, where the spelling left that open."""

    def take(self, codes: np.ndarray) -> "Dates":
        offsets = None if self.offsets is None else self.offsets[codes]
        return Dates(self.seconds[codes], offsets, self.order)


class DateOrder(NamedTuple):
    given: str | None = None
    earlier: str | None = None
    """That of an earlier file. It stands unless this one has dates that it cannot explain."""


def read_dates(cells: list[str], order: DateOrder, name: str) -> Dates:
    """With no order given, the one that fits all the cells is taken."""
    text, offsets = pd.Series(cells, dtype=object), None
    if _some(text, r":\d\d[.\d]*" + ZONE):
        offsets = text.str.extract(ZONE)[0].map(_offset).to_numpy(np.int64)
        text = text.str.replace(ZONE, "", regex=True)
    for pattern, replacement in REWRITES:
        if _some(text, pattern):
            text = text.str.replace(pattern, replacement, regex=True).str.strip()
    is_iso = text.str.match(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+)?$").to_numpy(bool)
    seconds = np.full(len(text), NOT_A_DATE)
    seconds[is_iso] = as_seconds(pd.to_datetime(text[is_iso], format="ISO8601", errors="coerce"))
    chosen = None
    if not is_iso.all():
        seconds[~is_iso], chosen = _ThreeParts(text[~is_iso]).seconds(order, name)
    return Dates(seconds, offsets, chosen)


class _ThreeParts:
    """Day, month and year in some order, the month perhaps in words, and perhaps a time."""

    def __init__(self, text: pd.Series) -> None:
        self.text = text
        found = text.str.extract(rf"^(\w+)\.?[ ./,-]+(\w+)\.?[ ./,-]+(\w+)\.?{CLOCK}$")
        self.words, clock = found[[0, 1, 2]], found[3].fillna("0:00").astype(str)
        self.months = self.words.map(lambda word: MONTHS.get(str(word)[:3].lower(), np.nan))
        numbers = self.words.apply(pd.to_numeric, errors="coerce")
        self.numbers = numbers.fillna(self.months).astype(float)
        on_day_one = pd.to_datetime("1970-01-01 " + clock, format="mixed", errors="coerce")
        self.time_of_day = on_day_one - pd.Timestamp(0)

    def seconds(self, order: DateOrder, name: str) -> tuple[np.ndarray, str | None]:
        """With the order, if there was a choice."""
        if (self.words[0].astype(str).str.fullmatch(r"\d{4}")).mean() > 0.5:
            return self._read_as("ymd"), None
        if self.months[0].notna().any():
            return self._read_as("mdy"), None
        if self.months.notna().any(axis=None):
            usual = "ymd" if order.earlier == "ymd" else "dmy"
            return self._read_as(order.given or usual), order.given
        if order.given:
            return self._read_as(order.given), order.given
        return self._read_the_only_way(order.earlier, name)

    def _read_as(self, order: str) -> np.ndarray:
        day, month, year = (self.numbers[order.index(letter)] for letter in "dmy")
        # A two-digit year is in the latest century that does not put it far in the future.
        century = np.where(2000 + year > datetime.date.today().year + 5, 1900, 2000)
        year = year.mask(year < 100, year + century)
        misplaced = self.months.drop(columns=order.index("m")).notna().any(axis=1)
        possible = year.between(1000, 9999) & (month <= 12) & (day <= 31) & ~misplaced
        parts = pd.DataFrame({"year": year, "month": month, "day": day}).where(possible, np.nan)
        return as_seconds(pd.to_datetime(parts, errors="coerce") + self.time_of_day)

    def _read_the_only_way(self, earlier: str | None, name: str) -> tuple[np.ndarray, str]:
        """Of the orders with the fewest impossible dates, the true one has no great gaps."""
        readings = {order: self._read_as(order) for order in ("dmy", "mdy", "ymd")}
        failures = {order: (seconds == NOT_A_DATE).sum() for order, seconds in readings.items()}
        fitting = [order for order in readings if failures[order] == min(failures.values())]
        if earlier is not None and earlier in fitting:
            return readings[earlier], earlier
        gaps = {order: _largest_gap(readings[order]) for order in fitting}
        best, *rivals = sorted(gaps, key=gaps.__getitem__)
        for rival in rivals:
            differs = readings[rival] != readings[best]
            if gaps[rival] < 3 * gaps[best] and differs.any():
                raise NeedsFlag(
                    f"{name}: dates such as {self.text.iloc[differs.argmax()]!r} can be read in "
                    "more than one way.",
                    f"Give --date-order {best} or --date-order {rival}.",
                )
        return readings[best], best


def _largest_gap(seconds: np.ndarray) -> float:
    steps = np.diff(np.unique(seconds[seconds != NOT_A_DATE] // DAY))
    return steps.max() / np.median(steps) if len(steps) else 1.0


def _some(text: pd.Series, pattern: str) -> bool:
    return any(re.search(pattern, cell) for cell in text.iloc[:: 1 + len(text) // 500])


def as_seconds(dates: Any) -> np.ndarray:
    """Any array of dates, as seconds since 1970."""
    return np.asarray(dates).astype("datetime64[s]").astype(np.int64)


def _monday(year: int, week: int) -> datetime.date:
    return datetime.date.fromisocalendar(year, 1, 1) + datetime.timedelta(weeks=week - 1)


def _offset(zone: object) -> int:
    digits, sign = re.sub(r"\D", "", str(zone)).ljust(4, "0"), -1 if "-" in str(zone) else 1
    return sign * (3600 * int(digits[:2]) + 60 * int(digits[2:]))
