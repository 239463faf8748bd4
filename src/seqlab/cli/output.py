"""Results on standard output, or in a new file."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from seqlab.errors import refuse_existing

NUMBER = re.compile(r"[+-]?(\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?|[+-]+")


def print_json(value: object, file: TextIO | None = None) -> None:
    print(json.dumps(value, ensure_ascii=False), file=file)


def write_csv(rows: Iterable[Sequence[str]], out: Path | None) -> None:
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    with destination(out, "utf-8-sig") as file:
        csv.writer(file, lineterminator="\n").writerows(map(inert, row) for row in rows)


def inert(cell: str) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe, which marks text."""
    if cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


@contextmanager
def destination(out: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Standard output, or a file that did not exist and is removed again if writing fails."""
    if out is None:
        yield sys.stdout
        return
    refuse_existing(out)
    with out.open("x", encoding=encoding, newline="") as file:
        try:
            yield file
        except BaseException:
            file.close()
            out.unlink()
            raise
