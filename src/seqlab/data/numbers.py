"""Numbers as people save them: with either decimal mark, thousands marks, signs and units."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from seqlab.data.header import MISSING
from seqlab.data.table import Table
from seqlab.errors import SeqlabError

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


def read_numbers(
    table: Table, names: Iterable[str], decimal: str | None, missing: Collection[str] = ()
) -> dict[str, np.ndarray]:
    """Each named column, with NaN where a value is missing."""
    names = list(names)
    evidence = {name: _evidence(table[name]) for name in names}
    shared = set().union(*evidence.values())
    columns = {}
    for name in names:
        marks = evidence[name] or shared
        mark = decimal or (next(iter(marks)) if len(marks) == 1 else _by_custom(table, name))
        columns[name] = _parse(
            table, name, "point" if table.separator is None and not marks else mark, missing
        )
    return columns


def _parse(table: Table, name: str, mark: str, missing: Collection[str]) -> np.ndarray:
    cells = table[name]
    values = np.full(len(cells), np.nan)
    if mark == "point":  # the usual case, without a loop
        values = np.array(pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce"), float)
    for row in np.flatnonzero(~np.isfinite(values)):
        values[row] = np.nan
        if _is_blank(cells[row]) or cells[row] in missing:
            continue
        if not SPELLINGS[mark].fullmatch(text := _bare(cells[row])):
            raise SeqlabError(
                f"{table.name}, line {table.lines[row]}: {cells[row][:40]!r} in column {name!r} is "
                f"not a number with a decimal {mark}. Mend it, or name it with --missing."
            )
        values[row] = float(
            text.replace(",", "") if mark == "point" else text.replace(".", "").replace(",", ".")
        )
    return values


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
            raise SeqlabError(
                f"{table.name}, line {line}: {cell!r} in column {name!r} could have a decimal mark "
                "or a thousands mark. Give --decimal point or --decimal comma."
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
