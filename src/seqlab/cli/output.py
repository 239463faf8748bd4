"""Results on standard output, or in a new file."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from seqlab.console import harmless
from seqlab.data.tables.writing import ENCODING, Writable, write_rows
from seqlab.files import new_output, user_path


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
    with destination(out, ENCODING) as file:
        write_rows(rows, file)


@contextmanager
def destination(out: Path | None, encoding: str = "utf-8") -> Iterator[Writable]:
    """Standard output, or a new file, which appears only once it is whole."""
    if out is None:
        yield STDOUT
        return
    with new_output(user_path(out)) as path, path.open("w", encoding=encoding, newline="") as file:
        yield file
