"""From rows to one value a period: missing-value codes, repeated dates and transactions."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqlab.data.sources import ReadContext
from seqlab.data.tables.frame import Frame
from seqlab.data.tables.table import on_lines
from seqlab.data.timeseries.dates import DAY, as_seconds
from seqlab.data.timeseries.numbers import is_numeric
from seqlab.errors import NeedsFlag, SeqlabError
from seqlab.tasks.forecast.ids import repeats
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.panel import Conventions

SURE_CODE = re.compile(r"-(9{3,}(\.9+)?|32768|8{4,}|7{4,})")
POSSIBLE_CODE = re.compile(r"-(99(\.9+)?|200|888|777)|9{3,}(\.9+)?|32767|65535")
SAMPLE = 2_000_000
PERIODS = {
    "hourly": "h", "hour": "h", "h": "h", "daily": "D", "day": "D", "d": "D", "b": "B",
    "weekly": "W", "week": "W", "w": "W", "monthly": "M", "month": "M", "m": "M", "ms": "M",
    "me": "M", "quarterly": "Q", "quarter": "Q", "q": "Q", "yearly": "Y", "year": "Y", "y": "Y",
}  # fmt: skip


class Rows(NamedTuple):
    series: np.ndarray
    times: np.ndarray
    targets: dict[str, np.ndarray]
    known: dict[str, np.ndarray]

    def take(self, rows: np.ndarray) -> "Rows":
        parts = ({name: part[name][rows] for name in part} for part in (self.targets, self.known))
        return Rows(self.series[rows], self.times[rows], *parts)

    def combined(self, how: str) -> "Rows":
        """One row for each series and time. Known inputs are averaged."""
        table = pd.DataFrame(self.targets | self.known, copy=False)
        groups = table.groupby([self.series, self.times], sort=False)
        of_targets = groups[list(self.targets)]
        targets = of_targets.sum(min_count=1) if how == "sum" else of_targets.agg(how)
        return Rows(
            targets.index.get_level_values(0).to_numpy(),
            targets.index.get_level_values(1).to_numpy(),
            {name: targets[name].to_numpy(float) for name in self.targets},
            {name: groups[name].mean().to_numpy() for name in self.known},
        )


def missing_codes(
    values: np.ndarray, name: str, options: ForecastOptions, earlier: Conventions, ctx: ReadContext
) -> list[float]:
    """Those of --missing; or else an earlier file's, and any such as -999 far outside the rest."""
    codes = [float(code) for code in options.missing if re.fullmatch(r"-?\d+\.?\d*", code)]
    if not options.missing:
        codes = earlier.missing_codes.get(name, [])
        distinct = np.setdiff1d(_sampled(values), codes)
        # Among transactions, 999 or -200 is as likely to be a price or a refund.
        patterns = [SURE_CODE] if options.aggregate else [SURE_CODE, POSSIBLE_CODE]
        extremes = np.unique([*distinct[:3], *distinct[-2:]])
        suspects = [x for x in extremes if any(p.fullmatch(f"{x:.10g}") for p in patterns)]
        known = earlier.ranges.get(name, [])
        suspects = [x for x in suspects if not (known and known[0] <= x <= known[1])]
        rest = np.union1d(np.setdiff1d(distinct, suspects), known)
        codes = codes + [float(x) for x in suspects if len(rest) and _stands_apart(x, rest)]
    for code in codes:
        if count := np.count_nonzero(values == code):
            remedy = "" if earlier.ranges else " (--missing none to keep it)"
            ctx.note(f"Column {name!r}: {code:g} is taken as missing, {count:,} times{remedy}.")
    return codes


def _sampled(values: np.ndarray) -> np.ndarray:
    """Enough of them to show their range, and always the extremes."""
    sample = np.append(
        values[:: 1 + len(values) // SAMPLE], [np.fmin.reduce(values), np.fmax.reduce(values)]
    )
    return sample[~np.isnan(sample)]


def _stands_apart(code: float, rest: np.ndarray) -> bool:
    if code <= -999 and rest.min() >= 0:
        return True
    low, high = np.quantile(rest, [0.001, 0.999], method="nearest")
    distance, spans = max(low - code, code - high), 1 if code < 0 else 3
    return distance > max(spans * (high - low), 0.2 * abs(code))


def one_row_a_period(
    rows: Rows, frame: Frame, dated: bool, options: ForecastOptions, ctx: ReadContext
) -> tuple[Rows, np.ndarray]:
    """With the time of every period that the rows show."""
    if options.freq:
        if not dated or not options.aggregate:
            raise SeqlabError("--freq needs dates, and --aggregate: sum, mean, last or count.")
        return _gathered(rows, options.freq, options.aggregate, ctx)
    periods, times = pd.factorize(rows.times, sort=True)
    if options.aggregate:
        rows = rows.combined(options.aggregate)
    elif repeats(rows.series, periods):
        rows = _without_repeats(rows, frame, dated, ctx)
    return rows, times


def _without_repeats(rows: Rows, frame: Frame, dated: bool, ctx: ReadContext) -> Rows:
    """Only an exact repeat, or the hour that the clocks go back, may share another's time."""
    lines = frame.lines.to_numpy()
    places = pd.DataFrame({"series": rows.series, "time": rows.times}, copy=False)
    # A row that differs in some name is another series' row, even where its value is the same.
    names = {name: frame.coded(name)[0] for name in frame.names if not is_numeric(frame, name)}
    content = [rows.series, rows.times, *(names | rows.targets | rows.known).values()]
    if (exact := pd.DataFrame(dict(enumerate(content)), copy=False).duplicated().to_numpy()).any():
        rows, places = rows.take(~exact), places[~exact]
    repeated = places.duplicated(keep=False).to_numpy()
    when = pd.DatetimeIndex(rows.times[repeated].astype("datetime64[s]"))
    is_sunday_night = (when.day_of_week == 6) & when.hour.isin([1, 2, 3])
    is_clock_change = is_sunday_night & when.month.isin([3, 4, 10, 11])
    if not is_clock_change.all():
        series, time = places[repeated].iloc[np.argmin(is_clock_change)]
        first, second, *_ = lines[~exact][(rows.series == series) & (rows.times == time)]
        raise NeedsFlag(
            f"{frame.name}: {spelt(time) if dated else time} is on several rows (lines {first} "
            f"and {second}).",
            "If they are different series, name their columns with --id. To combine them, give "
            "--aggregate sum or mean, and --freq.",
        )
    if exact.any():
        ctx.note(f"Dropped {on_lines(lines[exact].tolist())} that repeated another row exactly.")
    if not repeated.any():
        return rows
    ctx.note("Averaged the hour that repeats when daylight saving ends.")
    return rows.combined("mean")


def _gathered(rows: Rows, freq: str, how: str, ctx: ReadContext) -> tuple[Rows, np.ndarray]:
    """One row for each series and period, and the start of every complete period."""
    times = rows.times
    starts, ends = _periods(times, freq)
    half_periods = np.arange(starts.min(), starts.max() + 1, (ends - starts).min() // 2 or 1)
    grid = np.union1d(starts, _periods(half_periods, freq)[0])
    if how in ("sum", "count") or len(np.unique(times)) > len(np.unique(starts)):
        edges = {"first": (grid[0], times - starts), "last": (grid[-1], ends - times)}
        for which, (period, distances) in edges.items():
            # A period is incomplete if its rows stop further from its edge than the others' do.
            nearest = pd.Series(distances).groupby(starts).min()
            usual = nearest.iloc[1:-1].quantile(0.95, interpolation="higher")
            if len(nearest) > 3 and nearest[period] > usual:
                ctx.note(f"Left out the {which} period, from {spelt(period)}, which is incomplete.")
                grid = grid[grid != period]
    kept = np.flatnonzero(np.isin(starts, grid))
    kept = kept[np.argsort(times[kept], kind="stable")]
    return rows._replace(times=starts).take(kept).combined(how), grid


def spelt(seconds: int) -> str:
    return str(pd.Timestamp(seconds, unit="s")).removesuffix(" 00:00:00")


def _periods(times: np.ndarray, freq: str) -> tuple[np.ndarray, np.ndarray]:
    """When the period of each time starts and ends, in seconds."""
    name = PERIODS.get(freq.lower(), freq.lower())
    dates = times.astype("datetime64[s]")
    if name in ("W", "M", "Q", "Y"):
        periods = pd.DatetimeIndex(dates).to_period(name)
        return as_seconds(periods.start_time), as_seconds((periods + 1).start_time)
    if name == "B":  # a weekend's rows count with the Friday
        starts = as_seconds(np.busday_offset(dates.astype("datetime64[D]"), 0, "backward"))
        return starts, starts + DAY
    if not (found := re.fullmatch(r"(?i)([1-9]\d*)? ?(s|min|h|d)", name)):
        raise SeqlabError(f"--freq is one such as 15min, h, D, B, W, M, Q or Y, not {freq!r}.")
    step = int(found[1] or 1) * {"s": 1, "min": 60, "h": 3600, "d": DAY}[found[2].lower()]
    if (times.max() - times.min()) / step > 1e7:
        raise SeqlabError(
            f"--freq {freq} would make over ten million periods. Choose a longer one."
        )
    return times - times % step, times - times % step + step
