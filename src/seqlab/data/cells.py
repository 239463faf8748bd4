"""The raw rows of a CSV, TSV, JSON Lines or xlsx file, as strings with their line numbers."""

import csv
import datetime
import json
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from seqlab.console import say
from seqlab.data.text import MAX_BYTES, stream_lines, suffix
from seqlab.errors import SeqlabError

SEPARATORS = "\t;,|"  # rarest in ordinary text first, which settles ties
LOOK_AHEAD = 200_000  # lines read before deciding whether a TSV file uses quotes

Row = tuple[int, list[str]]


class Cells(NamedTuple):
    rows: Iterator[Row]
    separator: str | None = None
    """None where the format itself tells cells, and numbers, apart."""
    has_keys: bool = False
    """Whether the first row is known to hold the columns' names."""


def read_cells(path: Path, encoding: str | None) -> Cells:
    kind = suffix(path)
    if kind == ".xlsx":
        return Cells(_sheet(path))
    if kind in (".xls", ".ods", ".numbers"):
        raise SeqlabError(
            f"{path} is in a format that seqlab does not read. Save it as .xlsx or .csv."
        )
    lines = stream_lines(path, encoding)
    if kind in (".jsonl", ".ndjson"):
        return Cells(_objects(lines, path), has_keys=True)
    head = list(islice(lines, 500))
    separator = _separator(head, "\t" if kind == ".tsv" else ",")
    quoted = True
    if separator == "\t":
        head += islice(lines, LOOK_AHEAD)
        quoted = _is_quoted_tsv(head)
    spaced = separator != "\t" and any(f'{separator} "' in line for line in head)
    reader = csv.reader(
        chain(head, lines),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
    )

    def rows() -> Iterator[Row]:
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise SeqlabError(
                f"{path}, line {line}: a quotation mark is unclosed or out of place ({error}). "
                'Inside a quoted cell, write " twice.'
            ) from None

    return Cells(rows(), separator)


def _separator(head: list[str], default: str) -> str:
    """The one that cuts the most lines into the same number of cells."""
    csv.field_size_limit(MAX_BYTES)

    def fit(separator: str) -> float:
        counts = [len(row) for row in csv.reader(head, delimiter=separator) if row]
        cut = Counter(count for count in counts if count > 1)
        if 2 * cut.total() <= len(counts):
            return 0.0
        return round((cut.total() + max(cut.values())) / len(counts), 2) + (counts[0] > 1) / 20

    best = max(SEPARATORS, key=fit)
    return best if fit(best) else default


def _is_quoted_tsv(lines: list[str]) -> bool:
    """Spreadsheets quote cells in TSV; most other programs leave a quotation mark as text."""
    try:
        rows = csv.reader(lines, delimiter="\t", strict=True)
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _objects(lines: Iterable[str], path: Path) -> Iterator[Row]:
    def parse(number: int, line: str) -> tuple[int, dict[str, object]]:
        try:
            record = json.loads(line)
            if "\\ud" in line.lower():  # half of a surrogate pair is valid JSON, but not text
                json.dumps(record, ensure_ascii=False).encode()
        except ValueError as error:
            raise SeqlabError(f"{path}, line {number}: not valid JSON text ({error}).") from None
        if not isinstance(record, dict):
            raise SeqlabError(f"{path}, line {number}: each line must be a JSON object.")
        return number, record

    records = (parse(number, line) for number, line in enumerate(lines, 1) if line.strip())
    head = list(islice(records, LOOK_AHEAD // 10))
    keys = list(dict.fromkeys(key for _, record in head for key in record))
    yield 0, keys
    for number, record in chain(head, records):
        yield number, [_as_text(record.get(key)) for key in keys]


def _sheet(path: Path) -> Iterator[Row]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise SeqlabError(f"Cannot read {path} as an xlsx workbook: {error}.") from None
    try:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly, which would hide rows
        # A cover or notes sheet is short; the data is on the first of the longest.
        sheet = max(book.worksheets, key=lambda sheet: sum(map(any, islice(sheet.values, 50))))
        if len(book.worksheets) > 1:
            say(f"Reading the sheet {sheet.title!r} of {path}, which has {len(book.worksheets)}.")
        for number, row in enumerate(sheet.values, 1):
            yield number, [_as_text(cell) for cell in row]
    finally:
        book.close()


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).replace("\0", "")
