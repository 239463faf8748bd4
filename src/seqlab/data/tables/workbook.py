"""The rows of an xlsx workbook, as the person who saved it saw them."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from seqlab.data.sources import ReadContext
from seqlab.data.text import too_large
from seqlab.errors import SeqlabError

FORMULA = re.compile(rb"<(\w+:)?f[ />]")
ROWS_COMPARED = 50  # of each sheet, to choose among them


def read_sheet(
    path: Path, ctx: ReadContext, expected: Collection[str], limit: int
) -> Iterator[tuple[Any, ...]]:
    """The values in the sheet that holds the data. `expected` are column names, in lower case."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise too_large(f"{path}, once unpacked,", limit)
            sheets = (name for name in archive.namelist() if "worksheets/" in name)
            has_formulas = any(FORMULA.search(archive.read(name)) for name in sheets)
            books = (name for name in archive.namelist() if name.endswith("workbook.xml"))
            is_stale = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in books)
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise SeqlabError(f"Cannot read {path} as an xlsx workbook: {error}.") from None
    with closing(book):
        sheet = _choose_sheet(book, expected)
        if len(book.worksheets) > 1:
            ctx.note(
                f"Reading the sheet {sheet.title!r} of {path}, which has {len(book.worksheets)}."
            )
        yield from _computed(sheet, path, is_stale) if has_formulas else sheet.values


def _choose_sheet(book: Any, expected: Collection[str]) -> Any:
    """The one with the expected columns; or, as covers and notes are short, the first long one."""
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]

    def merit(sheet: Any) -> tuple[int, int]:
        sheet.reset_dimensions()  # some programs record them wrongly, which would hide rows
        rows = list(islice(sheet.values, ROWS_COMPARED))
        found = ({str(cell).strip().casefold() for cell in row} & {*expected} for row in rows)
        return max(map(len, found), default=0) == len(expected), sum(map(any, rows))

    return max(visible or book.worksheets, key=merit)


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
