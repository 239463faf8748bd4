"""Which series each row of a table belongs to."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from math import prod

import numpy as np
import pandas as pd

from seqlab.console import shorten
from seqlab.data.sources import ReadContext
from seqlab.data.tables.frame import Frame
from seqlab.data.text import folded
from seqlab.data.timeseries.numbers import is_numeric
from seqlab.data.timeseries.spellings import MONTH
from seqlab.errors import NeedsFlag
from seqlab.tasks.forecast.options import NONE

ID_NAME = (
    r"(?i)(.*[\W_])?(id|series|sku|item|product|store|shop|ticker|symbol|station|region|country)"
    r"([\W_]?(id|name|code|no|nbr|number))?|.*(编号|名称)|门店|商品|地区"
)
PERIOD_NAME = rf"{MONTH}\.?|(mon|tue|wed|thu|fri|sat|sun)[a-z]*|.*[月季周].*"
MAX_KEYS, MAX_CANDIDATES = 4, 8  # columns that are tried together, and at all
MIN_ROWS = 3  # of an average series
REPEATS = 0.02  # the share of rows that may share a date within their series, by accident


def id_columns(
    frame: Frame, times: np.ndarray | None, taken: Collection[str], given: Sequence[str]
) -> list[str]:
    """--id; or the fewest columns that tell apart the rows of one date, names before numbers."""
    if given:
        return [] if [*given] == [NONE] else [frame.column(name, "--id") for name in given]
    candidates = [name for name in _labels(frame, taken) if len(frame.coded(name)[1]) > 1]
    named = [name for name in candidates if re.fullmatch(ID_NAME, name)]
    if times is None:
        return named
    periods, distinct = pd.factorize(times)
    if len(times) - len(distinct) <= REPEATS * len(times):
        return [name for name in named if _is_in_blocks(frame, name)]
    ranked = sorted(candidates, key=lambda n: (n not in named, is_numeric(frame, n)))
    crowd, best, fewest = np.median(np.bincount(periods)), [], REPEATS * len(times)
    for keys in _subsets(ranked[:MAX_CANDIDATES]):
        if prod(len(frame.coded(key)[1]) for key in keys) < crowd:
            continue
        series = series_codes(frame, keys)
        # Values also tell rows apart, but would make many more series than any one date has.
        is_valued = any(key not in named and is_numeric(frame, key) for key in keys)
        if series.max() >= (
            1.5 * np.bincount(periods).max() if is_valued else len(times) / MIN_ROWS
        ):
            continue
        if (count := repeats(series, periods)) < fewest:
            best, fewest = keys, count
        if not fewest:
            break
    return best


def refuse_unordered(frame: Frame, taken: Collection[str]) -> None:
    """With no dates, the rows are taken to be in time order. A column of names says otherwise."""
    for name in text_columns(frame, taken):
        cells = frame.coded(name)[1]
        are_periods = all(re.fullmatch(PERIOD_NAME, cell) for cell in cells if cell)
        are_numbered = len(cells) > len(frame) / 2 and all(re.search(r"\d", c) for c in cells)
        if not (are_periods or are_numbered):
            raise NeedsFlag(
                f"{frame.name} has no dates, and its column {name!r} holds names "
                f"({shorten(', '.join(cells[:3]), 40)}).",
                "If each name is a series, give --id. If the rows are in time order whatever "
                "their names, give --date none.",
            )


def row_names(frame: Frame, given: Sequence[str]) -> list[str]:
    """Where each row is a series: the fewest columns that give each a name of its own."""
    if found := [name for name in map(frame.find, given) if name]:
        return found
    named = [name for name in frame.names if re.fullmatch(ID_NAME, name)]
    candidates = list(dict.fromkeys([*text_columns(frame, []), *named]))[:MAX_CANDIDATES]
    return next(
        (k for k in _subsets(candidates) if series_codes(frame, k).max() + 1 == len(frame)), []
    )


def are_rows(frame: Frame, given: Sequence[str]) -> bool:
    """Whether each row has a name of its own."""
    keys = row_names(frame, given)
    return bool(keys) and series_codes(frame, keys).max() + 1 == len(frame)


def text_columns(frame: Frame, taken: Collection[str]) -> list[str]:
    """Those that are mostly filled, with more than one text."""
    names = [name for name in frame.names if name not in taken and not frame.is_parsed(name)]
    names = [name for name in names if np.mean([*map(bool, frame.sample(name))]) > 0.5]
    return [
        n
        for n in names
        if not is_numeric(frame, n) and len(frame.coded(n)[1]) > min(1, len(frame) - 1)
    ]


def series_codes(frame: Frame, keys: Sequence[str]) -> np.ndarray:
    """A number for each row's series, in order of appearance."""
    codes = frame.coded(keys[0])[0] if keys else np.zeros(len(frame), np.int32)
    for key in keys[1:]:
        more, cells = frame.coded(key)
        codes = pd.factorize(codes.astype(np.int64) * len(cells) + more)[0].astype(np.int32)
    return codes


def series_of(
    frame: Frame, keys: Sequence[str], times: np.ndarray | None, ctx: ReadContext
) -> tuple[np.ndarray, list[str]]:
    """Each row's series, and each series' name. Spellings that differ only in case or form are one
    series, unless they share a date."""
    codes = series_codes(frame, keys)
    rows = np.empty(codes.max() + 1, np.int64)
    rows[codes] = np.arange(len(codes))  # any one row of each series
    parts = [np.array(cells, object)[of[rows]] for of, cells in map(frame.coded, keys)]
    names = ["/".join(part) for part in zip(*parts, strict=True)] or [""]
    alike, _ = pd.factorize(pd.Index([folded_name(name) for name in names]))
    if alike.max() + 1 < len(names) and times is not None:
        periods = pd.factorize(times)[0]
        if repeats(alike[codes], periods) == repeats(codes, periods):
            by_size = np.argsort(np.bincount(codes), kind="stable")
            usual = {alike[i]: names[i] for i in by_size}
            merged = [
                f"{n!r} as {usual[a]!r}" for n, a in zip(names, alike, strict=True) if n != usual[a]
            ]
            ctx.note(f"Another spelling makes no new series: read {shorten(', '.join(merged))}.")
            return alike[codes], [usual[i] for i in range(len(usual))]
    return codes, names


def folded_name(name: str) -> str:
    return "/".join(map(folded, name.split("/")))


def repeats(series: np.ndarray, periods: np.ndarray) -> int:
    """How many rows have the series and period of an earlier one."""
    places = series.astype(np.int64) * (periods.max() + 1) + periods
    places.sort()
    return int(np.count_nonzero(places[1:] == places[:-1]))


def _labels(frame: Frame, taken: Collection[str]) -> Iterator[str]:
    """The columns of names or whole numbers in which cells recur."""
    for name in (name for name in frame.names if name not in taken):
        sample = frame.sample(name)
        is_whole = all(cell.isdecimal() for cell in sample)
        is_text = not is_numeric(frame, name) and np.mean([*map(bool, sample)]) > 0.5
        if (is_whole or is_text) and len(frame.coded(name)[1]) <= len(frame) / MIN_ROWS:
            yield name


def _is_in_blocks(frame: Frame, name: str) -> bool:
    codes, cells = frame.coded(name)
    return int(np.count_nonzero(np.diff(codes))) < len(cells)


def _subsets(names: Sequence[str]) -> Iterator[list[str]]:
    return ([*keys] for size in range(1, MAX_KEYS + 1) for keys in combinations(names, size))
