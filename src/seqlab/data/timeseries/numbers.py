"""Numbers as people save them: with either decimal mark, thousands marks, signs and units."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from seqlab.data.tables.header import MISSING
from seqlab.data.tables.table import Table
from seqlab.errors import NeedsFlag

DECORATION = re.compile(r"[$€£¥￥₹%'’\s]|^(USD|EUR|GBP|CNY|R\$)|(USD|EUR|GBP|CNY|元|°[CF]?)$")
SPELLINGS = {
    "point": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?"),
}
USUAL = re.compile(r"-?[0-9]+(\.(?![0-9]{3}$)[0-9]+)?")  # which needs no closer look
SAMPLE = 5000


def is_numeric(cells: list[str]) -> bool:
    """Whether nearly all of the cells that are filled hold numbers."""
    filled = [cell for cell in cells[:: 1 + len(cells) // 300] if not _is_blank(cell)]
    return sum(bool(_marks(cell)) for cell in filled) > 0.7 * len(filled)


def decimal_marks(
    table: Table, names: Sequence[str], given: str | None, earlier: Mapping[str, str]
) -> dict[str, str]:
    """The mark of each column that has points or commas. Where the table does not show it, it is
    the one that the column had in an `earlier` file."""
    evidence = {name: _evidence(table[name]) for name in names}
    shared, marks = set().union(*evidence.values()), {}
    for name in names:
        found = evidence[name] or shared
        has_points, has_commas = (any(sign in cell for cell in table[name]) for sign in ".,")
        if not (has_points or has_commas):
            continue
        if table.separator is None and not has_commas and "comma" not in found:
            marks[name] = "point"  # the format holds numbers, which Python has spelt
        elif given:
            marks[name] = given
        elif len(found) == 1:
            [marks[name]] = found
        else:
            marks[name] = earlier.get(name) or _by_custom(table, name)
    return marks


def read_numbers(table: Table, name: str, mark: str, missing: Collection[str]) -> np.ndarray:
    """A column, with NaN where a value is missing."""
    cells = table[name]
    values = np.full(len(cells), np.nan)
    if mark == "point":  # the usual case, without a loop
        values = np.array(pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce"), float)
    for row in np.flatnonzero(~np.isfinite(values)):
        values[row] = np.nan
        if _is_blank(cells[row]) or cells[row] in missing:
            continue
        if not SPELLINGS[mark].fullmatch(text := _bare(cells[row])):
            raise NeedsFlag(
                f"{table.name}, line {table.lines[row]}: {cells[row][:40]!r} in column {name!r} is "
                f"not a number with a decimal {mark}.",
                "Mend it, or name it with --missing.",
            )
        values[row] = float(
            text.replace(",", "") if mark == "point" else text.replace(".", "").replace(",", ".")
        )
    return values


def check_magnitude(table: Table, name: str, values: np.ndarray, known: Sequence[float]) -> None:
    """A mark that only an earlier file vouches for must give numbers of that file's size. The
    other mark would make them a thousand times greater or smaller."""
    sizes = np.abs(values[~np.isnan(values)])
    if len(sizes) and not _evidence(table[name]):
        size, (low, high) = np.median(sizes), known
        if size > 100 * max(-low, high) or size < low / 100:
            raise NeedsFlag(
                f"{table.name}: column {name!r} reads as about {size:g}, far from the earlier "
                f"{low:g} to {high:g}. Its points or commas may have another meaning."
            )


def _evidence(cells: list[str]) -> set[str]:
    """The decimal marks of the cells that can be read only one way."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    readings = (_marks(cell) for cell in marked[:: 1 + len(marked) // SAMPLE])
    return {marks[0] for marks in readings if len(marks) == 1}


def _by_custom(table: Table, name: str) -> str:
    """1.234 and 1,234 can be read both ways. Where commas separate cells, the point is decimal."""
    for line, cell in zip(table.lines, table[name], strict=True):
        has_doubt = "," in cell or (table.separator == ";" and "." in cell)
        if has_doubt and table.separator != "," and _marks(cell):
            raise NeedsFlag(
                f"{table.name}, line {line}: {cell!r} in column {name!r} could have a decimal mark "
                "or a thousands mark.",
                "Give --decimal point or --decimal comma.",
            )
    return "point"


def _marks(cell: str) -> list[str]:
    """The decimal marks with which this cell is a number."""
    if usual := USUAL.fullmatch(cell):
        return ["point"] if usual[1] else [*SPELLINGS]
    text = _bare(cell)
    return [mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(text)]


def _bare(cell: str) -> str:
    """Without currency, spaces or percent sign, and with any kind of minus written first."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    text = DECORATION.sub("", text)
    negative = re.fullmatch(r"\((.+)\)|(.+)-", text)
    return f"-{negative[1] or negative[2]}" if negative else text


def _is_blank(cell: str) -> bool:
    return cell.casefold() in MISSING or cell.startswith("#") or cell.lstrip("+-").lower() == "inf"
