"""From rows to one value a period: missing-value codes, repeated dates and transactions."""

import re

import numpy as np
import pandas as pd

from seqlab.console import say
from seqlab.data.table import Table, on_lines
from seqlab.errors import SeqlabError

CODE = re.compile(r"-(9{2,}|9{2,}\.9+|200|32768|8{3,}|7{3,})|9{3,}(\.9+)?|32767|65535")
PERIODS = {
    "hourly": "h", "hour": "h", "h": "h", "daily": "D", "day": "D", "d": "D", "b": "B",
    "weekly": "W", "week": "W", "w": "W", "monthly": "M", "month": "M", "m": "M", "ms": "M",
    "me": "M", "quarterly": "Q", "quarter": "Q", "q": "Q", "yearly": "Y", "year": "Y", "y": "Y",
}  # fmt: skip


def without_codes(values: np.ndarray, name: str, codes: tuple[str, ...]) -> np.ndarray:
    """NaN in place of the given codes; or else of a code such as -999 far outside the rest."""
    if codes:
        found = [float(code) for code in codes if re.fullmatch(r"-?\d+\.?\d*", code)]
    else:
        found = []
        distinct = np.unique(values[~np.isnan(values)])
        for end, rest in ((distinct[:1], distinct[1:]), (distinct[-1:], distinct[:-1])):
            if len(rest) and CODE.fullmatch(f"{end[0]:.10g}") and _stands_apart(end[0], rest):
                found.append(end[0])
    for code in found:
        if count := np.count_nonzero(values == code):
            say(
                f"Column {name!r}: {code:g} is taken as missing, {count:,} times "
                "(--missing none to keep it)."
            )
    return np.where(np.isin(values, found), np.nan, values)


def _stands_apart(code: float, rest: np.ndarray) -> bool:
    if code < -90 and rest.min() >= 0:
        return True
    low, high = np.quantile(rest, [0.001, 0.999], method="nearest")
    return max(low - code, code - high) > max(
        (1 if code < 0 else 3) * (high - low), 0.2 * abs(code)
    )


def one_row_a_time(rows: pd.DataFrame, table: Table, dated: bool) -> pd.DataFrame:
    """`rows` is indexed by (id, time). Only an exact repeat, or the hour that the clocks go back,
    may share its time with another row."""
    if rows.index.is_unique:
        return rows
    lines, exact = (
        np.array(table.lines),
        rows.reset_index(allow_duplicates=True).duplicated().to_numpy(),
    )
    if exact.any():
        say(f"Dropped {on_lines(lines[exact].tolist())} that repeated another row exactly.")
        rows, lines = rows[~exact], lines[~exact]
    repeated = rows.index.duplicated(keep=False)
    times = rows.index.get_level_values(1).to_numpy()[repeated]
    when = pd.DatetimeIndex(times.astype("datetime64[s]"))
    is_clock_change = (
        (when.day_of_week == 6) & when.hour.isin([1, 2, 3]) & when.month.isin([3, 4, 10, 11])
    )
    if not is_clock_change.all():
        first = int(np.argmin(is_clock_change))
        same = lines[repeated][times == times[first]]
        raise SeqlabError(
            f"{table.name}: "
            f"{str(when[first]).removesuffix(' 00:00:00') if dated else times[first]} is "
            f"on several rows (lines {same[0]} and {same[1]}). If they are different series, name "
            "their column with --id. To combine them, give --aggregate sum or mean, and --freq."
        )
    if repeated.any():
        say("Averaged the hour that repeats when daylight saving ends.")
    return rows.groupby(level=[0, 1], sort=False).mean()


def gathered(rows: pd.DataFrame, freq: str, how: str) -> tuple[pd.DataFrame, np.ndarray]:
    """One row for each id and period, and the start of every complete period."""
    times = rows.index.get_level_values(1).to_numpy()
    starts, ends = _periods(times, freq)
    grid = np.unique(
        _periods(np.arange(starts.min(), ends.max(), (ends - starts).min() // 2 or 1), freq)[0]
    )
    grid = grid[(grid >= starts.min()) & (grid <= starts.max())]
    if how in ("sum", "count") or len(np.unique(times)) > len(np.unique(starts)):
        # A period is incomplete if its rows stop further from its edge than any other's do.
        for which, edge, slack in (
            ("last", grid[-1], ends - times),
            ("first", grid[0], times - starts),
        ):
            gaps = pd.Series(slack).groupby(starts).min()
            others = gaps.iloc[1:-1]
            if len(others) > 1 and gaps[edge] > others.quantile(0.95, interpolation="higher"):
                date = str(pd.Timestamp(edge, unit="s")).removesuffix(" 00:00:00")
                say(f"Left out the {which} period, from {date}, which is incomplete.")
                grid = grid[grid != edge]
    kept = np.flatnonzero(np.isin(starts, grid))
    kept = kept[np.argsort(times[kept], kind="stable")]
    groups = rows.iloc[kept].groupby(
        [rows.index.get_level_values(0)[kept], starts[kept]], sort=False
    )
    return (groups.sum(min_count=1) if how == "sum" else groups.agg(how)), grid


def _periods(times: np.ndarray, freq: str) -> tuple[np.ndarray, np.ndarray]:
    """When the period of each time starts and ends, in seconds."""
    name = PERIODS.get(freq.lower(), freq.lower())
    if name in ("W", "M", "Q", "Y"):
        periods = pd.DatetimeIndex(times.astype("datetime64[s]")).to_period(name)
        starts, ends = (
            p.start_time.to_numpy().astype("datetime64[s]").astype(np.int64)
            for p in (periods, periods + 1)
        )
        return starts, ends
    if name == "B":  # a weekend's rows count with the Friday
        days = np.busday_offset(
            times.astype("datetime64[s]").astype("datetime64[D]"), 0, "backward"
        )
        starts = days.astype("datetime64[s]").astype(np.int64)
        return starts, starts + 86_400
    if not (found := re.fullmatch(r"(?i)([1-9]\d*)? ?(s|min|h|d)", name)):
        raise SeqlabError(f"--freq is one such as 15min, h, D, B, W, M, Q or Y, not {freq!r}.")
    step = int(found[1] or 1) * {"s": 1, "min": 60, "h": 3600, "d": 86_400}[found[2].lower()]
    if (times.max() - times.min()) / step > 1e7:
        raise SeqlabError(
            f"--freq {freq} would make over ten million periods. Choose a longer one."
        )
    return times - times % step, times - times % step + step
