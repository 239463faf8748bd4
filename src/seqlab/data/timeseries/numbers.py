"""Numbers as people save them: with either decimal mark, thousands marks, signs and units."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from seqlab.data.sources import ReadContext
from seqlab.data.tables.frame import Frame
from seqlab.data.tables.header import MISSING
from seqlab.errors import NeedsFlag

DECORATION = re.compile(r"[$€£¥￥₹%'’\s]|^(USD|EUR|GBP|CNY|R\$)|(USD|EUR|GBP|CNY|元|°[CF]?)$")
SPELLINGS = {
    "point": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d\d\d?)*,\d{3})(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),
    "comma": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?"),
}
USUAL = re.compile(r"-?[0-9]+(\.(?![0-9]{3}$)[0-9]+)?")  # which needs no closer look
POWERS = {
    "万亿": 12, "百万": 6, "千万": 7, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8,
    "k": 3, "K": 3, "M": 6, "B": 9, "bn": 9,
}  # fmt: skip
FLAGS = re.compile(r" [bcdefprsuz]{1,3}$")  # a statistical office's: estimated, provisional...
SAMPLE = 5000


def is_numeric(frame: Frame, name: str) -> bool:
    """Whether nearly all of the cells that are filled hold numbers."""
    if frame.is_parsed(name):
        return bool(frame.data[name].notna().any())
    filled = [cell for cell in frame.sample(name) if not is_blank(cell)]
    return sum(bool(_marks(cell)) for cell in filled) > 0.7 * len(filled)


def decimal_marks(
    frame: Frame, names: Sequence[str], given: str | None, earlier: Mapping[str, str]
) -> dict[str, str]:
    """The mark of each column that has points or commas. Where the table does not show it, it is
    the one that the column had in an `earlier` file."""
    cells = {name: frame.coded(name)[1] for name in names if not frame.is_parsed(name)}
    evidence = {name: _evidence(cells[name]) for name in cells}
    shared, marks = set().union(*evidence.values()), {}
    for name in cells:
        found = evidence[name] or shared
        has_points, has_commas = (any(sign in cell for cell in cells[name]) for sign in ".,")
        if not (has_points or has_commas):
            continue
        if frame.separator is None and not has_commas and "comma" not in found:
            marks[name] = "point"  # the format holds numbers, which Python has spelt
        elif given:
            marks[name] = given
        elif len(found) == 1:
            [marks[name]] = found
        else:
            marks[name] = earlier.get(name) or _by_custom(frame, name)
    return marks


def read_numbers(
    frame: Frame, name: str, mark: str, missing: Collection[str], ctx: ReadContext
) -> np.ndarray:
    """A column, with NaN where a value is missing."""
    if frame.is_parsed(name):
        values = frame.data[name].to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(values), np.nan, values)
    codes, cells = frame.coded(name)
    values, suffixes = np.full(len(cells), np.nan), set()
    if mark == "point":  # the usual case, without a loop
        values = np.array(pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce"), float)
    for code in np.flatnonzero(~np.isfinite(values)).tolist():
        values[code] = np.nan
        if is_blank(cells[code]) or cells[code] in missing:
            continue
        text, suffix = _bare(cells[code])
        if not SPELLINGS[mark].fullmatch(text):
            raise NeedsFlag(
                f"{_place(frame, name, code)} is not a number with a decimal {mark}.",
                "Mend it, or name it with --missing.",
            )
        text = text.replace(",", "") if mark == "point" else text.replace(".", "").replace(",", ".")
        values[code] = float(Decimal(text).scaleb(POWERS.get(suffix, 0)))
        suffixes.add(suffix)
    if meanings := [f"{s} is {10 ** POWERS[s]:,}" for s in POWERS if s in suffixes]:
        ctx.note(f"Column {name!r}: {', '.join(meanings)}.")
    return values[codes]


def check_magnitude(frame: Frame, name: str, values: np.ndarray, known: Sequence[float]) -> None:
    """A mark that only an earlier file vouches for must give numbers of that file's size. The
    other mark would make them a thousand times greater or smaller."""
    sizes = np.abs(values[~np.isnan(values)])
    if len(sizes) and not _evidence(frame.coded(name)[1]):
        size, (low, high) = np.median(sizes), known
        if size > 100 * max(-low, high) or size < low / 100:
            raise NeedsFlag(
                f"{frame.name}: column {name!r} reads as about {size:g}, far from the earlier "
                f"{low:g} to {high:g}. Its points or commas may have another meaning."
            )


def _place(frame: Frame, name: str, code: int) -> str:
    codes, cells = frame.coded(name)
    line = frame.lines[np.argmax(codes == code)]
    return f"{frame.name}, line {line}: {cells[code][:40]!r} in column {name!r}"


def _evidence(cells: list[str]) -> set[str]:
    """The decimal marks of the cells that can be read only one way."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    readings = (_marks(cell) for cell in marked[:: 1 + len(marked) // SAMPLE])
    return {marks[0] for marks in readings if len(marks) == 1}


def _by_custom(frame: Frame, name: str) -> str:
    """1.234 and 1,234 can be read both ways. Where commas separate cells, the point is decimal."""
    for code, cell in enumerate(frame.coded(name)[1]):
        has_doubt = "," in cell or (frame.separator == ";" and "." in cell)
        if has_doubt and frame.separator != "," and _marks(cell):
            raise NeedsFlag(
                f"{_place(frame, name, code)} could have a decimal mark or a thousands mark.",
                "Give --decimal point or --decimal comma.",
            )
    return "point"


def _marks(cell: str) -> list[str]:
    """The decimal marks with which this cell is a number."""
    if usual := USUAL.fullmatch(cell):
        return ["point"] if usual[1] else [*SPELLINGS]
    text, _ = _bare(cell)
    return [mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(text)]


def _bare(cell: str) -> tuple[str, str]:
    """Without currency, spaces or percent sign, and with any kind of minus written first; and the
    suffix, if any, that multiplies it."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    text = DECORATION.sub("", FLAGS.sub("", text))
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        text = f"-{negative[1] or negative[2]}"
    suffix = next((suffix for suffix in POWERS if text.endswith(suffix)), "")
    return text.removesuffix(suffix), suffix


def is_blank(cell: str) -> bool:
    cell = FLAGS.sub("", cell).casefold()
    return cell in MISSING or cell.startswith("#") or cell.lstrip("+-") == "inf"
