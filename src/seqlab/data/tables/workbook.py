"""The rows of a workbook, as the person who saved it saw them."""

import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import python_calamine as calamine

from seqlab.data.sources import ReadContext
from seqlab.data.text import too_large
from seqlab.errors import SeqlabError

FORMULA = re.compile(rb"<(\w+:)?f[ />]")
ROWS_COMPARED = 50  # of each sheet, to choose among them


def read_xlsx(
    path: Path, ctx: ReadContext, expected: Collection[str], limit: int
) -> Iterator[Sequence[Any]]:
    """The values in the sheet that holds the data. `expected` are column names, in lower case."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, path, limit)
            sheets = (name for name in archive.namelist() if "worksheets/" in name)
            has_formulas = any(FORMULA.search(archive.read(name)) for name in sheets)
            books = (name for name in archive.namelist() if name.endswith("workbook.xml"))
            is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books)
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise SeqlabError(f"Cannot read {path} as an xlsx workbook: {error}.") from None
    with closing(book):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly, which would hide rows
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheet = max(visible or book.worksheets, key=lambda sheet: _merit(sheet.values, expected))
        _say_which(sheet.title, len(book.worksheets), path, ctx)
        yield from _computed(sheet, path, is_stale) if has_formulas else sheet.values


def read_xls_or_ods(
    path: Path, ctx: ReadContext, expected: Collection[str], limit: int
) -> Iterator[Sequence[Any]]:
    """As `read_xlsx`. These formats store each formula's value with it."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(archive, path, limit)
        with calamine.load_workbook(path) as book:
            sheets = book.sheets_metadata
            visible = [s for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
            values = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for sheet in visible or sheets
            }
    except (calamine.CalamineError, zipfile.BadZipFile, OSError) as error:
        raise SeqlabError(
            f"Cannot read {path} as a workbook: {error}. Save it as .xlsx or .csv."
        ) from None
    name = max(values, key=lambda name: _merit(values[name], expected))
    _say_which(name, len(sheets), path, ctx)
    yield from values[name]


def _check_size(archive: zipfile.ZipFile, path: Path, limit: int) -> None:
    if sum(member.file_size for member in archive.infolist()) > limit:
        raise too_large(f"{path}, once unpacked,", limit)


def _merit(values: Iterable[Sequence[Any]], expected: Collection[str]) -> tuple[int, int]:
    """The sheet with the expected columns is best; or, as covers are short, a long one."""
    rows = list(islice(values, ROWS_COMPARED))
    found = ({str(cell).strip().casefold() for cell in row} & {*expected} for row in rows)
    return max(map(len, found), default=0) == len(expected), sum(map(any, rows))


def _say_which(sheet: str, count: int, path: Path, ctx: ReadContext) -> None:
    if count > 1:
        ctx.note(f"Reading the sheet {sheet!r} of {path}, which has {count}.")


def _computed(sheet: Any, path: Path, is_stale: bool) -> Iterator[tuple[Any, ...]]:
    """The sheet's values, unless a formula has none.

    A script that writes a formula cannot work it out. It stores nothing; or it stores 0, and marks
    the workbook as stale.
    """
    first_zero, has_value = None, False
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        (written := book[sheet.title]).reset_dimensions()
        for row, formulas in zip(sheet.rows, written.rows, strict=True):
            for cell, formula in zip(row, formulas, strict=True):
                if formula.data_type != "f":
                    continue
                if cell.value is None and cell.data_type == "n":  # unlike a result of ""
                    raise _not_computed(path, cell)
                first_zero = first_zero or (cell if cell.value == 0 else None)
                has_value |= cell.value != 0
            yield tuple(cell.value for cell in row)
    if is_stale and first_zero and not has_value:
        raise _not_computed(path, first_zero)


def _not_computed(path: Path, cell: Any) -> SeqlabError:
    return SeqlabError(
        f"{path}, cell {cell.coordinate}: the formula has no stored value. Open the workbook in a "
        "spreadsheet program and save it, so that its formulas are worked out."
    )
