"""The raw rows of a file of any table format, as strings with their line numbers."""

import csv
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from seqlab.data.sources import ReadContext
from seqlab.data.tables import records as typed
from seqlab.data.tables.records import Columns, as_text
from seqlab.data.text import (
    MAX_LINE,
    MAX_STREAMED_BYTES,
    WORKBOOKS,
    check_format,
    stream_lines,
    suffix,
)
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


def read_cells(path: Path, ctx: ReadContext, expected: Collection[str], limit: int | None) -> Cells:
    """`expected` are column names, in lower case. `limit` is in bytes."""
    kind = suffix(path)
    check_format(path, is_table=True)
    if kind in WORKBOOKS:
        from seqlab.data.tables import workbook  # openpyxl is slow to import

        read = workbook.read_xlsx if kind == ".xlsx" else workbook.read_xls_or_ods
        values = read(path, ctx, expected, limit or MAX_STREAMED_BYTES)
        return Cells(enumerate(([*map(as_text, row)] for row in values), 1))
    if kind == ".parquet":
        return Cells(_rows_of(typed.read_parquet(path, limit), path), has_keys=True)
    if kind == ".json" and (columns := typed.read_json(path, ctx.encoding)) is not None:
        return Cells(_rows_of([columns], path), has_keys=True)
    if kind in (".json", ".jsonl", ".ndjson"):
        return Cells(_objects(path, ctx, limit), has_keys=True)
    lines = stream_lines(path, ctx, limit)
    head = list(islice(lines, 500))
    separator = _separator(head, "\t" if kind == ".tsv" else ",")
    quoted = True
    if separator == "\t":
        head += islice(lines, LOOK_AHEAD)
        quoted = _is_quoted_tsv(head)
    spaced = separator != "\t" and any(f'{separator} "' in line for line in head)
    reader = _csv_rows(
        chain(head, lines),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
    )

    def rows() -> Iterator[Row]:
        line = 1
        try:
            for last_line, row in reader:
                yield line, row
                line = last_line + 1
        except csv.Error as error:
            raise SeqlabError(
                f"{path}, line {line}: a quotation mark is unclosed or out of place ({error}). "
                'Inside a quoted cell, write " twice.'
            ) from None

    return Cells(rows(), separator)


def _rows_of(parts: Iterable[Columns], path: Path) -> Iterator[Row]:
    """The names, then each record with its number."""
    count = 0
    for columns in parts:
        if not count:
            yield 0, list(columns)
        cells = (typed.texts_of(values, str(path)) for values in columns.values())
        for row in zip(*cells, strict=True):
            yield (count := count + 1), list(row)


def _csv_rows(lines: Iterable[str], **dialect: Any) -> Iterator[Row]:
    """Each row with its last line. The limit on a cell's size belongs to the whole process, so it
    is raised only while a row is read."""
    reader = csv.reader(lines, **dialect)
    while True:
        before = csv.field_size_limit(MAX_LINE)
        try:
            row = next(reader, None)
        finally:
            csv.field_size_limit(before)
        if row is None:
            return
        yield reader.line_num, row


def _separator(head: list[str], default: str) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def fit(separator: str) -> float:
        counts = [len(row) for _, row in _csv_rows(head, delimiter=separator) if row]
        cut = Counter(count for count in counts if count > 1)
        if 2 * cut.total() <= len(counts):
            return 0.0
        return round((cut.total() + max(cut.values())) / len(counts), 2) + (counts[0] > 1) / 20

    best = max(SEPARATORS, key=fit)
    return best if fit(best) else default


def _is_quoted_tsv(lines: list[str]) -> bool:
    """Spreadsheets quote cells in TSV; most other programs leave a quotation mark as text."""
    try:
        rows = _csv_rows(lines, delimiter="\t", strict=True)
        return not any("\t" in cell and "\n" in cell for _, row in rows for cell in row)
    except csv.Error:
        return False


def _objects(path: Path, ctx: ReadContext, limit: int | None) -> Iterator[Row]:
    def parse(number: int, line: str) -> tuple[int, dict[str, object]]:
        try:
            record = json.loads(line)
            if "\\ud" in line.lower():  # half of a surrogate pair is valid JSON, but not text
                json.dumps(record, ensure_ascii=False).encode()
        except ValueError as error:
            raise SeqlabError(f"{path}, line {number}: not valid JSON text ({error}).") from None
        if not isinstance(record, dict):
            values = record if isinstance(record, list) else [record]
            record = {str(i): value for i, value in enumerate(values, 1)}
        return number, typed.flattened(record)

    def records(ctx: ReadContext) -> Iterator[tuple[int, dict[str, object]]]:
        lines = enumerate(stream_lines(path, ctx, limit), 1)
        return (parse(number, line) for number, line in lines if line.strip())

    # A key can first appear in the last record, so the file is read once for the keys alone.
    keys: dict[str, object] = {}
    for number, record in records(ReadContext(ctx.encoding)):
        keys.update(record)
        if len(keys) > typed.MAX_KEYS:
            raise typed.too_many_keys(f"{path}, by line {number},")
    yield 0, list(keys)
    for number, record in records(ctx):
        yield number, [as_text(record.get(key)) for key in keys]
