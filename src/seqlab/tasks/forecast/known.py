"""Columns whose future values are known: which they are, and their cells as numbers."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from seqlab.console import shorten
from seqlab.data.tables.frame import Frame
from seqlab.data.timeseries.numbers import is_blank, is_numeric
from seqlab.errors import SeqlabError
from seqlab.tasks.forecast import columns
from seqlab.tasks.forecast.options import ForecastOptions
from seqlab.tasks.forecast.tidy import Rows

MAX_CATEGORIES = 20
FEW_VALUES = 5  # as a flag or a price list has, and a measurement has not


def targets_and_known(
    frame: Frame, rows: Rows, options: ForecastOptions, taken: Collection[str]
) -> tuple[list[str], list[str]]:
    """The columns to forecast; and --known, or else the columns that go on after those end."""
    known = list(dict.fromkeys(frame.column(name, "--known") for name in options.known_columns))
    if options.aggregate == "count" and not options.target:
        return [], known
    targets = columns.target_columns(frame, options.target, {*taken, *known})
    if both := [name for name in known if name in {*targets, *taken}]:
        raise SeqlabError(f"--known names {both[0]!r}, which is also the target, date or id.")
    if options.known or len(frame.names) == len(taken) + 1:
        return targets, known
    ending = targets if options.target else [t for t in targets if _ends_early(frame, rows, [t])]
    if not ending or not _ends_early(frame, rows, ending):
        return targets, []
    future = _future_rows(frame, rows, ending)
    measured = columns.measured_columns(frame, {*taken, *ending})
    words = [n for n in frame.names if n not in taken and _has_categories(frame, n, future)]
    known = [name for name in (*measured, *words) if _is_filled(frame, name)[future].mean() > 0.5]
    if not (rivals := [name for name in targets if name not in ending]):
        return targets, known
    # They may instead be series that are published sooner, or that outlast a discontinued one.
    periods = np.median(np.bincount(rows.series[future])[np.unique(rows.series[future])])
    are_flags = all(len(frame.coded(name)[1]) <= FEW_VALUES for name in rivals)
    is_likely = periods > 1 and targets[0] in ending and future.mean() < 1 / 3
    return (
        (ending, known)
        if are_flags or is_likely or periods == options.horizon != 1
        else (targets, [])
    )


def categories(frame: Frame, names: Sequence[str]) -> dict[str, list[str]]:
    """Of those columns that hold words, or one mark that is left blank where it does not apply."""
    found = {}
    for name in names:
        if frame.is_parsed(name) and frame.data[name].nunique() > 1:
            continue
        cells = sorted({*_folded(frame, name)})
        if not is_numeric(frame, name) or (len(cells) == 2 and "" in cells):
            if len(cells) > MAX_CATEGORIES:
                raise SeqlabError(
                    f"--known {name!r} holds {len(cells):,} different texts. It must hold numbers, "
                    f"or at most {MAX_CATEGORIES} categories."
                )
            found[name] = cells
    return found


def one_hot(frame: Frame, name: str, categories: Sequence[str]) -> Mapping[str, np.ndarray]:
    """A column for each category. A blank cell is missing, unless blank is a category."""
    codes, cells = frame.coded(name)[0], np.array(_folded(frame, name), object)
    is_usual = np.isin(cells, np.array(categories, object))
    if len(strange := np.flatnonzero(~is_usual & (cells != ""))):
        raise SeqlabError(
            f"{frame.name}, line {frame.lines[np.argmax(codes == strange[0])]}: column {name!r} "
            f"holds {shorten(cells[strange[0]], 40)!r}, which the training data did not."
        )
    return {f"{name}={c}": np.where(is_usual, cells == c, np.nan)[codes] for c in categories if c}


def _folded(frame: Frame, name: str) -> list[str]:
    return [cell.strip().casefold() for cell in frame.coded(name)[1]]


def _is_filled(frame: Frame, name: str) -> np.ndarray:
    if frame.is_parsed(name):
        return frame.data[name].notna().to_numpy()
    codes, cells = frame.coded(name)
    return ~np.array([*map(is_blank, cells)])[codes]


def _future_rows(frame: Frame, rows: Rows, targets: Sequence[str]) -> np.ndarray:
    """A mask of those after their series' last value."""
    has_value = np.any([_is_filled(frame, name) for name in targets], axis=0)
    if has_value.all():
        return ~has_value
    last = np.full(rows.series.max() + 1, rows.times.min() - 1)
    np.maximum.at(last, rows.series[has_value], rows.times[has_value])
    return (rows.times > last[rows.series]) & (last >= rows.times.min())[rows.series]


def _ends_early(frame: Frame, rows: Rows, targets: Sequence[str]) -> bool:
    """In most series."""
    ending = np.unique(rows.series[_future_rows(frame, rows, targets)])
    return 2 * len(ending) > rows.series.max() + 1


def _has_categories(frame: Frame, name: str, future: np.ndarray) -> bool:
    """A few words, which the past rows have all shown."""
    if frame.is_parsed(name) or is_numeric(frame, name) or columns.part_of(name):
        return False
    codes, cells = frame.coded(name)
    return 1 < len(cells) <= MAX_CATEGORIES and len(np.unique(codes[~future])) == len(cells)
