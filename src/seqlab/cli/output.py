"""Results on standard output, or in a new file."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from seqlab.console import harmless
from seqlab.files import new_output, user_path

NUMBER = re.compile(r"[+-]?(\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?|[+-]+")


class Writable(Protocol):
    def write(self, text: str, /) -> object: ...


class _Stdout:
    """Standard output. A terminal is shown the control characters in a user's data, which it
    would otherwise obey. A pipe gets them as they are."""

    def write(self, text: str) -> None:
        sys.stdout.write(harmless(text) if sys.stdout.isatty() else text)


STDOUT = _Stdout()


def show(value: object = "", end: str = "\n") -> None:
    STDOUT.write(f"{value}{end}")
    sys.stdout.flush()


def print_json(value: object, file: Writable = STDOUT) -> None:
    file.write(json.dumps(value, ensure_ascii=False) + "\n")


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
def destination(out: Path | None, encoding: str = "utf-8") -> Iterator[Writable]:
    """Standard output, or a new file, which appears only once it is whole."""
    if out is None:
        yield STDOUT
        return
    with new_output(user_path(out)) as path, path.open("w", encoding=encoding, newline="") as file:
        yield file
