"""Special days, as known inputs: a country's public holidays, and days of the month."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqlab.data.timeseries.dates import DAY
from seqlab.errors import SeqlabError
from seqlab.tasks.forecast.calendar import Calendar
from seqlab.tasks.forecast.panel import Panel

FIRST, LAST = "the first day of a month", "the last day of a month"
MIN_MONTHS, SURE = 4, 4.5  # and standard errors, by which a day of the month must stand out
ANY, EVE, AFTER, WORKED = "holiday", "before a holiday", "after a holiday", "weekend worked"
MAX_NAMED = 24
MAX_WEEKLY = 16  # days in a period that may be dated by its start or by its end


def day_inputs(
    code: str | None, names: Sequence[str], calendar: Calendar, ticks: np.ndarray
) -> np.ndarray:
    """(periods, names), for those that `holiday_names` and `month_day_names` gave."""
    if not names:
        return np.zeros((len(ticks), 0))
    columns = _month_days(calendar, ticks) if _is_daily(calendar) else {}
    if code:
        columns |= _holidays(code, [name for name in names if name not in columns], calendar, ticks)
    return np.stack([columns[name] for name in names], 1)


def month_day_names(panel: Panel, ends: np.ndarray) -> list[str]:
    """The days of the month, such as a payday, that stand out in the values before `ends`."""
    if not _is_daily(panel.calendar):
        return []
    rows, week = slice(None, None, 1 + len(ends) // 100), len(panel.calendar.weekdays) or 7
    table = pd.DataFrame(
        np.where(np.arange(len(panel)) < ends[rows, None], panel.values[rows], np.nan).T
    )
    around = np.median([table.shift(weeks * week) for weeks in (-2, -1, 1, 2)], 0)
    surprises = table - around
    surprises = (surprises / surprises.abs().mean().where(lambda size: size > 0)).mean(axis=1)
    error = 1.86 * surprises.abs().median() + 0.01  # of a median of one, if they were normal
    found: list[str] = []
    taken = np.zeros(len(panel), bool)
    for name, is_day in _month_days(panel.calendar, panel.ticks).items():
        own = surprises[is_day & ~taken].dropna()
        if len(own) >= MIN_MONTHS and abs(own.median()) * len(own) ** 0.5 > SURE * error:
            found, taken = [*found, name], taken | is_day
    return found


def _is_daily(calendar: Calendar) -> bool:
    return calendar.unit == "seconds" and calendar.step == DAY


def _month_days(calendar: Calendar, ticks: np.ndarray) -> dict[str, np.ndarray]:
    """A month's first and last are among the days that occur, such as a Monday and a Friday."""
    before = calendar.span(ticks[0] - 7, ticks[0])[-2:-1]
    dates = calendar.dates(np.concatenate([before, ticks, calendar.after(ticks[-1], 1)]))
    is_new, days = np.diff(dates.month) != 0, dates.day.to_numpy()[1:-1]
    return {FIRST: is_new[:-1], LAST: is_new[1:]} | {
        f"day {day}": days == day for day in range(2, 31)
    }


def holiday_names(code: str | None, calendar: Calendar, ticks: np.ndarray) -> list[str]:
    """The inputs that these periods give a use for: a few general ones, and one a holiday."""
    if not code:
        return []
    if calendar.unit == "count" or (calendar.unit == "months" and calendar.step >= 12):
        raise SeqlabError("--holidays needs data with dates, in periods shorter than a year.")
    days = _days(code, calendar.dates(ticks[[0, -1]]))
    named = days.drop(columns=[ANY, EVE, AFTER, WORKED]).sum().nlargest(MAX_NAMED).index
    names = [ANY, EVE, AFTER, *([WORKED] if days[WORKED].any() else []), *named]
    if calendar.unit == "seconds" and DAY < calendar.step <= MAX_WEEKLY * DAY:
        return [f"{name}{side}" for name in (ANY, *named) for side in (" <", " >")]
    return names


def _holidays(
    code: str, names: Sequence[str], calendar: Calendar, ticks: np.ndarray
) -> dict[str, np.ndarray]:
    """How many such days each period has, at most 3. Where a period is a week or so, its date may
    be its first day or its last, so `<` counts up to it and `>` after it."""
    dates = calendar.dates(ticks).tz_localize(None).normalize()
    days = _days(code, dates)
    earlier = days.cumsum() - days
    if calendar.unit == "months" and not calendar.days:
        periods = dates.to_period("Q" if calendar.step == 3 else "M")
        spans = {"": (periods.start_time, (periods + 1).start_time)}
    else:
        length = pd.Timedelta(days=max(1, calendar.step // DAY) if not calendar.days else 15)
        later = dates + pd.Timedelta(days=1)
        spans = {
            "": (dates, dates + length),
            " <": (later - length, later),
            " >": (later, later + length),
        }
    columns = {}
    for name in names:
        side = name[-2:] if name[-2:] in spans else ""
        before = earlier.get(name.removesuffix(side), 0 * days[ANY])
        start, end = spans[side]
        columns[name] = np.minimum(3, before[end].to_numpy() - before[start].to_numpy())
    return columns


def _days(code: str, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """A row for each day of those dates' years and the ones around, and a column for each input."""
    import holidays

    years = range(dates.year.min() - 1, dates.year.max() + 2)
    country, _, region = code.upper().replace("_", "-").partition("-")
    try:
        found = holidays.country_holidays(country, region or None, years, language="en_US")
    except NotImplementedError:
        raise SeqlabError(
            f"--holidays takes a country's ISO code, perhaps with a region's, such as US, CN or "
            f"DE-BY. {code!r} is not one that is known."
        ) from None
    index = pd.date_range(f"{years[0]}-01-01", f"{years[-1]}-12-31")
    days = {ANY: index.isin(pd.DatetimeIndex(list(found)))}
    days[EVE], days[AFTER] = (np.roll(days[ANY], shift) & ~days[ANY] for shift in (-1, 1))
    days[WORKED] = index.isin(pd.DatetimeIndex(list(found.weekend_workdays)))
    for day in sorted(found):
        for name in found.get_list(day):
            column = days.setdefault(re.sub(r" \(.*", "", name), np.zeros(len(index), bool))
            column[(day - index[0].date()).days] = True
    return pd.DataFrame(days, index).astype(int)
