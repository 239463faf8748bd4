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
MIN_RHYTHM, MAX_ODD = 16, 0.03  # times that show a rhythm, and the share that may break it
RARELY = 0.125  # of the usual count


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
    days: tuple[int, ...] = ()
    """If not empty, the days of each month that occur, such as the 1st and the 15th."""

    def ticks(self, times: np.ndarray) -> np.ndarray:
        """The number of the period that each time is nearest to."""
        if self.unit == "months":
            months, days = _months(times), _dates(times).day.to_numpy()
            nearest = np.abs(days[:, None] - np.array(self.days or [0])).argmin(1)
            return months * max(1, len(self.days)) + nearest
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
            dates = _dates(self.times(ticks))
            if self.utc_offset is None:
                return dates
            return dates.tz_localize("UTC").tz_convert(timezone(timedelta(seconds=self.utc_offset)))
        days = np.array(self.days or [self.anchor])
        months = (ticks // len(days)).astype("datetime64[M]")
        first, last = months.astype("datetime64[D]"), (months + 1).astype("datetime64[D]") - 1
        if self.anchor == FIRST_WEEKDAY:
            return pd.DatetimeIndex(np.busday_offset(first, 0, "forward"))
        if self.anchor == LAST_WEEKDAY:
            return pd.DatetimeIndex(np.busday_offset(last, 0, "backward"))
        return pd.DatetimeIndex(np.minimum(first + days[ticks % len(days)] - 1, last))

    def times(self, ticks: np.ndarray) -> np.ndarray:
        return ticks * self.step + self.anchor

    @property
    def seasons(self) -> list[int]:
        """The steps in each cycle that the calendar has, shortest first."""
        if self.unit == "count":
            return []
        if self.unit == "months":
            cycles = [len(self.days), 12 * max(1, len(self.days)) / self.step]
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
            name = usual.get(self.step, f"every {self.step} months")
            return f"{len(self.days)} times a month" if self.days else name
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
    if dated and (paydays := _days_of_month(times)):
        return Calendar("months", 1, days=paydays)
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


def _days_of_month(times: np.ndarray) -> tuple[int, ...]:
    """The two or three days on which all these times fall, if there are such; 31 is the last."""
    dates = _dates(times)
    if len(times) < 6 or np.diff(times).min() < 7 * DAY or not np.ptp(np.diff(times)):
        return ()
    for days in (dates.day, np.where(dates.is_month_end, 31, dates.day)):
        if 2 <= len(distinct := np.unique(days)) <= min(3, len(times) / 3):
            return tuple(distinct.tolist())
    return ()


def odd_times(times: np.ndarray, dated: bool, is_gathered: bool) -> np.ndarray:
    """A mask of the few of these sorted, distinct times that break the others' rhythm. Times that
    will be gathered into periods need have none, and are odd only if far from the rest."""
    if not dated or len(times) < MIN_RHYTHM:
        return np.zeros(len(times), bool)
    odd = _far_off(times)
    if not is_gathered and infer_calendar(times[~odd], dated) is None:
        odd[~odd] = _in_between(times[~odd])
    if not is_gathered and (calendar := infer_calendar(times[~odd], dated)):
        odd[~odd] = _rarely_open(times[~odd], calendar)
    return odd if odd.sum() <= max(2, MAX_ODD * len(times)) else np.zeros(len(times), bool)


def _far_off(times: np.ndarray) -> np.ndarray:
    """Up to two at either end, as a mistyped year would be."""
    gaps, places = np.diff(times), np.arange(len(times))
    is_far = gaps > max(5 * gaps[2:-2].max(), 10 * np.median(gaps))
    breaks = np.flatnonzero(is_far)
    first = breaks[breaks < 2].max(initial=-1)
    return (places <= first) | (places > breaks[breaks >= 2].min(initial=len(times)))


def _in_between(times: np.ndarray) -> np.ndarray:
    """Those whose neighbours are one step apart without them, or a last one that comes early."""
    step = np.median(np.diff(times))
    around = np.concatenate([[np.inf], times[2:] - times[:-2], [np.inf]])
    odd = around < 1.12 * step
    odd[-1] = times[-1] - times[-2] < 0.75 * step and not odd[-2]
    return odd


def _rarely_open(times: np.ndarray, calendar: Calendar) -> np.ndarray:
    """Those on a weekday, or at a time of day, that hardly ever occurs."""
    odd = np.zeros(len(times), bool)
    if calendar.unit == "seconds" and DAY % calendar.step == 0:
        exact = calendar.times(calendar.ticks(times))
        for phases in (_weekday(exact), exact % DAY):
            _, codes, counts = np.unique(phases, return_inverse=True, return_counts=True)
            odd |= (counts <= RARELY * np.median(counts))[codes]
    return odd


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
    dates, ticks = _dates(times).normalize(), _months(times)
    anchors = [31, _commonest(dates.day.to_numpy()), LAST_WEEKDAY, FIRST_WEEKDAY]
    return max(
        anchors, key=lambda anchor: (Calendar("months", 1, anchor).dates(ticks) == dates).sum()
    )


def _dates(times: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.astype("datetime64[s]"))


def _months(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _weekday(times: np.ndarray) -> np.ndarray:
    return (times // DAY + 3) % 7  # 1970 began on a Thursday
