"""The one table reader: named columns of strings, from a file as people really save it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path

from seqlab.console import shorten
from seqlab.data import text
from seqlab.data.sources import InMemory, ReadContext
from seqlab.data.tables.cells import Row, read_cells
from seqlab.data.tables.header import find_header
from seqlab.data.tables.records import columns_of, texts_of
from seqlab.errors import NeedsFlag, SeqlabError

SAMPLE = 1000  # rows from which the layout is worked out
SAMPLED_CELLS, MIN_SAMPLE = 200_000, 24  # fewer rows, where they are very long


class NamedColumns(ABC):
    """Columns without a header are named 1, 2, 3..."""

    name: str
    names: list[str]

    @abstractmethod
    def first_row(self) -> list[str]: ...

    def find(self, wanted: str) -> str | None:
        """The column with this name in any letter case, or else with this number."""
        if wanted in self.names:
            return wanted
        by_number = {str(i): name for i, name in enumerate(self.names, 1)}
        by_name = {name.casefold(): name for name in reversed(self.names)}
        return (by_number | by_name).get(wanted.strip().casefold())

    def column(self, wanted: str, flag: str) -> str:
        if (found := self.find(wanted)) is None:
            raise self.unclear(f"has no column {wanted!r}", flag)
        return found

    def unclear(self, problem: str, flags: str) -> SeqlabError:
        """An error that lists the columns, and the flags that choose among them."""
        cells = islice(zip(self.names, self.first_row(), strict=True), 40)
        choices = "\n".join(f"  {name}: {shorten(cell, 40)}" for name, cell in cells)
        return NeedsFlag(f"{self.name} {problem}.", f"Choose with {flags} from:\n{choices}")


@dataclass(frozen=True)
class Table(NamedColumns):
    name: str
    names: list[str]
    rows: list[list[str]]
    lines: list[int]
    """Where in the file each row begins."""
    separator: str | None = None

    def __getitem__(self, name: str) -> list[str]:
        return self._columns[self.names.index(name)]

    @cached_property
    def _columns(self) -> list[list[str]]:
        return [[row[i] for row in self.rows] for i in range(len(self.names))]

    def first_row(self) -> list[str]:
        return self.rows[0] if self.rows else [""] * len(self.names)

    def free(self, taken: Collection[str | None]) -> list[str]:
        """The columns that hold something and are not among those taken."""
        return [name for name in self.names if name not in taken and any(self[name])]


def read_table(
    source: Path | InMemory, ctx: ReadContext, expected: Iterable[str | None] = ()
) -> Table:
    """The whole table. Knowing some `expected` column names helps to recognise the header."""
    if isinstance(source, InMemory):
        table = table_of(source)
    else:
        [table] = read_parts(source, ctx, expected, None)
    if not table.rows:
        raise SeqlabError(f"{source} has no rows of data.")
    return table


def table_of(source: InMemory) -> Table:
    """With every row, even an empty one."""
    columns = columns_of(source.value, str(source))
    cells = (texts_of(values, str(source)) for values in columns.values())
    rows = list(map(list, zip(*cells, strict=True)))
    return Table(str(source), list(columns), rows, list(range(1, len(rows) + 1)))


def read_parts(
    path: Path,
    ctx: ReadContext,
    expected: Iterable[str | None],
    size: int | None,
    keep_blanks: bool = False,
    limit: int | None = None,
) -> Generator[Table, None, None]:
    """The table, `size` rows at a time. `keep_blanks` takes an empty row of a table with one
    column for an empty cell. `limit` is in bytes, for parts that will be held together."""
    names = {name.casefold() for name in expected if name and not name.isdigit()}
    limit = limit if size else text.MAX_BYTES
    if limit:
        text.check_size([path], limit)
    cells = read_cells(path, ctx, names, limit)
    ahead: list[Row] = []
    filled = filter(_is_filled, _remembering(cells.rows, ahead))
    if not (head := list(islice(filled, MIN_SAMPLE))):
        raise SeqlabError(f"{path} is empty.")
    head += islice(filled, max(0, min(SAMPLE, SAMPLED_CELLS // len(head[-1][1])) - MIN_SAMPLE))
    rows: Iterator[Row] = chain(ahead, cells.rows)
    if _is_one_column(head, cells.separator, names):
        head, rows = [*_joined(head)], _joined(rows)

    trimmed = [[cell.strip() for cell in row] for _, row in head]
    at, start = (0, 1) if cells.has_keys else find_header(trimmed, names)
    if skipped := [line for i, (line, _) in enumerate(head[:start]) if i != at]:
        ctx.note(f"{path}: skipped {on_lines(skipped)} above the data.")
    header = None if at is None else trimmed[at]
    layout = _Layout(str(path), header, trimmed[start:], cells.separator, names)
    if layout.side_notes:
        ctx.note(f"{path}: left out notes beside the data, from column {layout.side_notes + 1} on.")
    if start:
        rows = (row for row in rows if row[0] > head[start - 1][0])
    tidy = layout.tidy(
        rows if keep_blanks and len(layout.names) == 1 else filter(_is_filled, rows), ctx
    )

    empty = Table(str(path), layout.names, [], [], cells.separator)
    part = list(islice(tidy, size))
    while True:
        yield replace(empty, rows=[row for _, row in part], lines=[line for line, _ in part])
        if not (part := list(islice(tidy, size))):
            return


def _is_filled(row: Row) -> bool:
    return any(map(str.strip, row[1]))


def _remembering(rows: Iterator[Row], seen: list[Row]) -> Iterator[Row]:
    for row in rows:
        seen.append(row)
        yield row


def on_lines(lines: Sequence[int]) -> str:
    """Such as `line 7` or `12 rows (lines 7, 9, 30...)`."""
    if len(lines) == 1:
        return f"line {lines[0]}"
    more = "..." if len(lines) > 3 else ""
    return f"{len(lines):,} rows (lines {', '.join(map(str, lines[:3]))}{more})"


class _Layout:
    """Which cells of a row belong to the table, and what to do with any others."""

    def __init__(
        self,
        file: str,
        header: list[str] | None,
        body: list[list[str]],
        separator: str | None,
        expected: Collection[str],
    ) -> None:
        self.file, self.separator = file, separator or ","
        self.side_notes = _side_notes(header or [], body, expected)
        self.width = self.side_notes or _width(header, body)
        self.header = _padded(header or [], self.width)
        columns = list(zip_longest(self.header, *body, fillvalue=""))[: self.width]
        is_text = [_is_text(column[1:]) for column in columns]

        def is_spill(i: int) -> bool:
            """A mostly empty column with no name, just after a text, holds the rest of it."""
            is_sparse = sum(map(bool, columns[i])) < len(body) / 2
            return i > 0 and not self.header[i] and is_sparse and is_text[i - 1]

        self.spills = [i for i in range(self.width) if is_spill(i)]
        self.kept = [i for i in range(self.width) if any(columns[i]) and i not in self.spills]
        self.blanks = sorted({*range(self.width)} - {*self.kept, *self.spills})
        # Cells past the last column can only be its own if no other column holds text.
        self.last_owns_extra = is_text[-1] and not any(is_text[:-1])
        names: dict[str, None] = {}
        for number, i in enumerate(self.kept, 1):
            name = " ".join(self.header[i].split()) or str(number)
            names[f"{name} ({number})" if name in names else name] = None
        self.names = list(names)

    def tidy(self, rows: Iterable[Row], ctx: ReadContext) -> Iterator[Row]:
        width, rejoined, left_out = self.width, [], []
        for line, row in rows:
            if len(row) > width and not self.side_notes and (end := _end(row)) > width:
                if not self.last_owns_extra:
                    raise SeqlabError(
                        f"{self.file}, line {line}: {end} cells, but the table has {width} "
                        "columns. Put quotation marks around a cell that holds the separator."
                    )
                row = [*row[: width - 1], self.separator.join(row[width - 1 : end])]
                rejoined.append(line)
            row = _padded(row, width)
            for i in self.spills:
                if row[i].strip():
                    row[i - 1] += self.separator + row[i]
                    rejoined.append(line)
            row = [cell.strip() for cell in row]
            if self.blanks and any(row[i] for i in self.blanks):
                left_out.append(line)
            if row != self.header or not any(row):  # joined files repeat their header
                yield line, row if len(self.kept) == width else [row[i] for i in self.kept]
        if left_out:
            ctx.note(
                f"{self.file}: left out a column with no name, which is empty in the first "
                f"rows but not on {on_lines(left_out)}. Give it a name to use it."
            )
        if rejoined:
            ctx.note(
                f"{self.file}: rejoined text that spilt into unnamed columns: {on_lines(rejoined)}."
            )


def _side_notes(header: list[str], body: list[list[str]], expected: Collection[str]) -> int:
    """The empty column beyond which a spreadsheet has only a few cells filled; or 0."""
    counts = [sum(map(bool, cells)) for cells in zip_longest(header, *body, fillvalue="")]
    last_full = max((i for i, count in enumerate(counts) if 2 * count > len(body)), default=None)
    if last_full is None or 0 not in counts[last_full:]:
        return 0
    gap = counts.index(0, last_full)
    is_wanted = any(name.casefold() in expected for name in header[gap:])
    return gap if len(header) > gap and any(counts[gap:]) and not is_wanted else 0


def _width(header: list[str] | None, body: list[list[str]]) -> int:
    """The number of columns, not counting any that only some rows spill into."""
    ends = sorted(map(_end, body)) or [1]
    if header is not None:
        return max(_end(header), min(len(header), ends[0]))
    shortest = min((len(row) for row in body if len(row) > 1), default=1)
    return min(shortest, ends[len(ends) // 2])


def _padded(row: list[str], width: int) -> list[str]:
    return row[:width] + [""] * (width - len(row))


def _end(row: list[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return max((i for i, cell in enumerate(row, 1) if cell.strip()), default=0)


def _is_text(cells: Sequence[str]) -> bool:
    wordy = sum(bool(re.search(r"[^\W\d] +[^\W\d]|[\u3040-\u9fff]{3}", cell)) for cell in cells)
    return wordy > 0.3 * len(cells) and len(set(cells)) > 0.3 * len(cells)


def _is_one_column(head: list[Row], separator: str | None, names: set[str]) -> bool:
    """Whether the commas under a lone heading are decimal commas, or belong to a known text."""
    if separator != "," or len(head[0][1]) > 1 or len(head) < 2:
        return False
    numbers = all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row)) for _, row in head[1:])
    return numbers or head[0][1][0].strip().casefold() in names


def _joined(rows: Iterable[Row]) -> Iterator[Row]:
    return ((line, [",".join(row)]) for line, row in rows)
