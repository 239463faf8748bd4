"""The rhythm of a series' dates: worked out from them, and continued into the future."""

from dataclasses import dataclass, replace
from datetime import timedelta, timezone
from typing import Literal

import numpy as np
import pandas as pd

from seqlab.data.timeseries.dates import DAY

WEEK = 7 * DAY
MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720]
USUAL_STEPS = np.array([1, 5, 10, 15, 30, *(60 * n for n in MINUTES), DAY, WEEK, 2 * WEEK])
DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
FIRST_WEEKDAY, LAST_WEEKDAY = -1, -2
MAX_EMPTY = 20  # periods for each one that has data


@dataclass(frozen=True)
class Calendar:
    """Times are whole numbers: seconds since 1970, or a plain count where there are no dates."""

    unit: Literal["count", "seconds", "months"]
    step: int
    anchor: int = 0
    """Where in a step the times fall: a remainder, or for months the day (31 is the last)."""
    weekdays: tuple[int, ...] = ()
    """If not empty, the only days that occur; Monday is 0."""
    clock: tuple[int, ...] = ()
    """If not empty, the only times of day that occur."""
    utc_offset: int | None = None
    """If given, times are in UTC, and are shown at this offset."""

    def ticks(self, times: np.ndarray) -> np.ndarray:
        """The number of the period that each time is nearest to."""
        if self.unit == "months":
            return _months(times)
        return (times - self.anchor + self.step // 2) // self.step

    def span(self, first: int, last: int) -> np.ndarray:
        """The periods that occur from one to another."""
        ticks = np.arange(first, last + 1, self.step if self.unit == "months" else 1)
        if self.weekdays:
            ticks = ticks[np.isin(_weekday(self.times(ticks)), self.weekdays)]
        if self.clock:
            ticks = ticks[np.isin(self.times(ticks) % DAY, self.clock)]
        return ticks

    def after(self, tick: int, count: int) -> np.ndarray:
        reach = count * self.step if self.unit == "months" else count
        while len(ticks := self.span(tick, tick + reach)) <= count:
            reach *= 2
        return ticks[1 : count + 1]

    def dates(self, ticks: np.ndarray) -> pd.Index:
        if self.unit == "count":
            return pd.Index(self.times(ticks))
        if self.unit == "seconds":
            dates = pd.DatetimeIndex(self.times(ticks).astype("datetime64[s]"))
            if self.utc_offset is None:
                return dates
            return dates.tz_localize("UTC").tz_convert(timezone(timedelta(seconds=self.utc_offset)))
        months = ticks.astype("datetime64[M]")
        first, last = months.astype("datetime64[D]"), (months + 1).astype("datetime64[D]") - 1
        if self.anchor == FIRST_WEEKDAY:
            return pd.DatetimeIndex(np.busday_offset(first, 0, "forward"))
        if self.anchor == LAST_WEEKDAY:
            return pd.DatetimeIndex(np.busday_offset(last, 0, "backward"))
        return pd.DatetimeIndex(np.minimum(first + self.anchor - 1, last))

    def times(self, ticks: np.ndarray) -> np.ndarray:
        return ticks * self.step + self.anchor

    @property
    def seasons(self) -> list[int]:
        """The steps in each cycle that the calendar has, shortest first."""
        if self.unit == "count":
            return []
        if self.unit == "months":
            cycles = [12 / self.step]
        elif self.step > DAY:
            cycles = [365.25 * DAY / self.step]
        else:
            day = len(self.clock) or DAY / self.step
            week = day * (len(self.weekdays) or 7)
            cycles = [3600 / self.step, day, week] + [week * 365.25 / 7] * (day == 1)
        return sorted({round(cycle) for cycle in cycles if cycle >= 2})

    @property
    def usual_horizon(self) -> int:
        if self.unit == "months":
            return max(3, 12 // self.step)
        if self.unit == "count" or self.step > DAY:
            return 12
        if self.step == DAY:
            return 2 * (len(self.weekdays) or 7)
        return min(96, max(12, len(self.clock) or DAY // self.step))

    def __str__(self) -> str:
        if self.unit == "count":
            return "no dates"
        if self.unit == "months":
            usual = {1: "monthly", 3: "quarterly", 12: "yearly"}
            return usual.get(self.step, f"every {self.step} months")
        usual = {3600: "hourly", DAY: "daily", WEEK: "weekly"}
        name = usual.get(self.step, f"every {timedelta(seconds=self.step)}")
        if self.weekdays:
            name += " on " + " ".join(DAY_NAMES[day] for day in self.weekdays)
        return f"{name}, {len(self.clock)} times a day" if self.clock else name


def infer_calendar(times: np.ndarray, dated: bool) -> Calendar | None:
    """The calendar of these sorted, distinct times; None if they keep to none."""
    gaps = np.diff(times)
    if dated and gaps.min() >= 20 * DAY and (gaps % (4 * WEEK)).any():
        months = np.diff(_months(times))
        if months.all():
            return Calendar("months", int(np.gcd.reduce(months)), _day_of_month(times))
    step = _step(gaps, dated)
    calendar = Calendar("seconds" if dated else "count", step, _commonest(times % step))
    ticks = calendar.ticks(times)
    exact = calendar.times(ticks)
    is_regular = np.diff(ticks).all() and np.mean(np.abs(exact - times) > step / 4) <= 0.05
    if not is_regular or np.ptp(ticks) > 7 * MAX_EMPTY * len(times):
        return None
    if dated and DAY % step == 0:
        days, clock = np.unique(_weekday(exact)), np.unique(exact % DAY)
        if len(days) < 7 and np.ptp(times) >= 11 * DAY:
            calendar = replace(calendar, weekdays=tuple(days.tolist()))
        if len(clock) < DAY // step and np.ptp(times) >= 2 * DAY:
            calendar = replace(calendar, clock=tuple(clock.tolist()))
    return calendar if len(calendar.span(ticks[0], ticks[-1])) <= MAX_EMPTY * len(times) else None


def _step(gaps: np.ndarray, dated: bool) -> int:
    """The shortest gap that is common; or, for a clock that wavers, the usual step near it."""
    sizes, counts = np.unique(gaps, return_counts=True)
    common = sizes[counts >= max(0.15 * len(gaps), min(2, counts.max()))]
    usual = int(USUAL_STEPS[np.abs(np.log(USUAL_STEPS / np.median(gaps))).argmin()])
    if not len(common):
        return usual
    wavers = dated and usual in sizes and abs(common[0] / usual - 1) < 0.15
    return usual if wavers else int(common[0])


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _day_of_month(times: np.ndarray) -> int:
    dates, ticks = pd.DatetimeIndex(times.astype("datetime64[s]")).normalize(), _months(times)
    anchors = [31, _commonest(dates.day.to_numpy()), LAST_WEEKDAY, FIRST_WEEKDAY]
    return max(
        anchors, key=lambda anchor: (Calendar("months", 1, anchor).dates(ticks) == dates).sum()
    )


def _months(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _weekday(times: np.ndarray) -> np.ndarray:
    return (times // DAY + 3) % 7  # 1970 began on a Thursday
