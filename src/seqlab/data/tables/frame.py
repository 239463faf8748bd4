"""A table held by columns, for files of numbers with too many cells to keep as strings."""

import re
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from seqlab.data import text
from seqlab.data.sources import InMemory, ReadContext
from seqlab.data.tables.header import MISSING
from seqlab.data.tables.records import columns_of
from seqlab.data.tables.table import NamedColumns, Table, read_parts
from seqlab.errors import SeqlabError

PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]?\d+)?")
ROWS_COMPARED, MIN_QUICK_BYTES = 50, 200_000
BLANKS = {spelling for blank in MISSING for spelling in (blank, blank.upper())} | {"NaN"}


@dataclass(frozen=True)
class Frame(NamedColumns):
    name: str
    data: pd.DataFrame
    """Each column holds text, or values that need no parsing. The index is each row's line."""
    separator: str | None = None
    _coded: dict[str, tuple[np.ndarray, list[str]]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.data)

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", self.data.columns.tolist())

    @property
    def lines(self) -> pd.Index:
        return self.data.index

    def first_row(self) -> list[str]:
        return spelt(self.data.iloc[0])

    def is_parsed(self, name: str) -> bool:
        return pd.api.types.is_numeric_dtype(self.data[name])

    def coded(self, name: str) -> tuple[np.ndarray, list[str]]:
        """A code for each row, and the cell that each code stands for."""
        if name not in self._coded:
            codes, distinct = pd.factorize(self.data[name], use_na_sentinel=False)
            self._coded[name] = codes.astype(np.int32), spelt(distinct)
        return self._coded[name]

    def head(self, name: str, count: int) -> list[str]:
        return spelt(self.data[name].iloc[:count])

    def sample(self, name: str, count: int = 300) -> list[str]:
        """Cells from all through the column."""
        return spelt(self.data[name].iloc[:: 1 + len(self) // count])

    def without_points(self) -> "Frame":
        """With 5 for 5.0 where a whole column is so written, since it may hold ids or steps."""
        whole = {}
        for name, first in zip(self.names, self.first_row(), strict=True):
            if first.endswith(".0") and not self.is_parsed(name):
                codes, cells = self.coded(name)
                if all(re.fullmatch(r"(-?\d+\.0)?", cell) for cell in cells):
                    whole[name] = np.array([cell[:-2] for cell in cells], object)[codes]
        return replace(self, data=self.data.assign(**whole)) if whole else self

    def without(self, rows: np.ndarray) -> "Frame":
        """`rows` is a mask."""
        return replace(self, data=self.data[~rows]) if rows.any() else self


def spelt(values: pd.Series | pd.Index) -> list[str]:
    if pd.api.types.is_numeric_dtype(values):
        return ["" if pd.isna(v) else str(v + 0).removesuffix(".0") for v in values.tolist()]
    return pd.Series(values).astype(str).mask(np.asarray(values.isna()), "").tolist()


def frame_of(source: InMemory) -> Frame:
    is_pandas = hasattr(source.value, "iloc")
    data = pd.DataFrame(source.value if is_pandas else columns_of(source.value, str(source)))
    if any(data.index.names) or not pd.api.types.is_integer_dtype(data.index):
        data = data.reset_index(allow_duplicates=True)
    if data.empty:
        raise SeqlabError(f"{source} has no rows.")
    names = pd.Index(spelt(data.columns.to_flat_index()))
    if not names.is_unique:
        raise SeqlabError(f"{source} has two columns named {names[names.duplicated()][0]!r}.")
    data = data.set_axis(names, axis=1).set_axis(pd.RangeIndex(1, len(data) + 1))
    return Frame(str(source), data)


def max_bytes() -> int:
    """Numbers take less room in memory than in a file."""
    return 2 * text.MAX_BYTES


def read_frame(
    path: Path, ctx: ReadContext, expected: Iterable[str | None], parse_numbers: bool = True
) -> Frame:
    """The cells that `read_table` gives. `parse_numbers` allows a point to be taken for the
    decimal mark, in a large file whose cells are separated by commas."""
    with closing(read_parts(path, ctx, expected, ROWS_COMPARED, limit=max_bytes())) as parts:
        head = next(parts)
        if not head.rows:
            raise SeqlabError(f"{path} has no rows of data.")
        if head.separator and path.stat().st_size > MIN_QUICK_BYTES:
            with suppress(ValueError):  # the plain reader mends or explains what is irregular
                data = _read_quickly(path, head, ctx.encoding, parse_numbers)
                return Frame(head.name, data, head.separator)
        tables = [head, *parts]
    rows = [row for table in tables for row in table.rows]
    lines = [line for table in tables for line in table.lines]
    return Frame(head.name, pd.DataFrame(rows, lines, head.names, dtype=object), head.separator)


def _read_quickly(
    path: Path, head: Table, encoding: str | None, parse_numbers: bool
) -> pd.DataFrame:
    """With pandas' parser. It is a `ValueError` if that may differ from the plain reader."""
    is_number = cache(lambda cell: cell in BLANKS or PLAIN_NUMBER.fullmatch(cell))
    kinds = {
        i: float
        if parse_numbers and head.separator == "," and all(map(is_number, cells))
        else object
        for i, cells in enumerate(zip(*head.rows, strict=True))
    }
    with text.opened(path, None) as file:
        data = pd.read_csv(
            file, sep=head.separator, header=None, skiprows=head.lines[0] - 1, dtype=kinds,
            encoding=encoding or "utf-8-sig", skip_blank_lines=False, keep_default_na=False,
            na_values={i: BLANKS if kind is float else [""] for i, kind in kinds.items()},
            low_memory=len(kinds) < 100,  # its chunks would each have a few rows of a wide file
        )  # fmt: skip
    data.columns, data.index = head.names, data.index + head.lines[0]
    for i in (i for i, kind in kinds.items() if kind is not float):
        name = head.names[i]
        codes, cells = pd.factorize(data[name])
        data[name] = column = pd.Series(pd.Categorical.from_codes(codes, cells), data.index)
        is_irregular = cells.astype(str).str.contains(r'^\s|\s$|["\r\n]').any() or name in cells
        if is_irregular or spelt(column.reindex(head.lines)) != head[name]:
            raise ValueError(name)
    is_blank = data.isna().all(axis=1)
    return data[~is_blank] if is_blank.any() else data
