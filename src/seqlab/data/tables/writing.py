"""Rows as CSV that a spreadsheet opens as text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Protocol

ENCODING = "utf-8-sig"  # Excel takes a file for UTF-8 only if it starts with a byte-order mark
NUMBER = re.compile(r"[+-]?(\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?|[+-]+")


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


def write_rows(rows: Iterable[Sequence[str]], file: Writable) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


def inert(cell: str) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe, which marks text."""
    if cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell):
        return "'" + cell
    return cell
