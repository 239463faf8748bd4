"""The options of `--task forecast`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from seqlab.config import Options, option
from seqlab.errors import SeqlabError

NONE = "none"
"""Given to --date, --id or --known, it turns off the search for such columns."""


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(Options):
    horizon: int | None = option(None, "how many steps ahead. Default: follows from the frequency.")
    target: tuple[str, ...] = option((), "the columns to forecast.")
    date: tuple[str, ...] = option(
        (), "the column, or columns, of the date; or none. Default: inferred."
    )
    id: tuple[str, ...] = option(
        (), "the columns that say which series a row belongs to; or none. Default: inferred."
    )
    known: tuple[str, ...] = option(
        (),
        "inputs whose future values are known; or none. Default: those that outlast the target.",
    )
    holidays: str | None = option(None, "a country's public holidays as inputs: US, CN, DE-BY...")
    gaps: Literal["zero", "carry"] | None = option(
        None, "what a period with no row means: nothing was sold, or nothing was measured."
    )
    split: str | tuple[float, ...] | None = option(
        None, "TRAIN,VAL,TEST as row counts or fractions."
    )
    freq: str | None = option(
        None, "gather rows into periods: 15min, h, D, B (weekdays), W, M, Q or Y."
    )
    aggregate: Literal["sum", "mean", "last", "count"] | None = option(
        None, "how to combine the rows of one period."
    )
    season: int | None = option(None, "the steps in a cycle. Default: inferred.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        None, "how to read 01/02/03. Default: whichever fits the whole column."
    )
    decimal: Literal["point", "comma"] | None = option(
        None, "the decimal mark. Default: whichever fits the whole table."
    )
    missing: tuple[str, ...] = option(
        (), "numbers that stand for a missing value, or none. Default: codes such as -999."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("horizon season")
        if self.split is not None:
            object.__setattr__(self, "split", _parse_split(self.split))

    @property
    def known_columns(self) -> tuple[str, ...]:
        return () if self.known == (NONE,) else self.known


def _parse_split(split: str | Iterable[float]) -> tuple[float, ...]:
    """Three row counts, or three fractions that add up to at most 1."""
    try:
        sizes = tuple(map(float, split.split(",") if isinstance(split, str) else split))
    except (TypeError, ValueError):
        sizes = ()
    positive = len(sizes) == 3 and all(0 < size < math.inf for size in sizes)
    if not positive or not (sum(sizes) < 1.001 or all(size.is_integer() for size in sizes)):
        raise SeqlabError(
            f"--split takes TRAIN,VAL,TEST, such as 0.7,0.1,0.2 or 700,100,200, not {split!r}."
        )
    return sizes


OPTIONS = ForecastOptions
