"""A table for a page to hand over as a file."""

import base64
import io
from collections.abc import Sequence

from markupsafe import Markup

from seqlab.console import shorten
from seqlab.data.tables.writing import ENCODING, write_rows
from seqlab.pages.render import view

PREVIEWED = 20


def download(name: str, rows: Sequence[Sequence[str]]) -> Markup:
    """A link to the file that the command's --out would write. The first row is the header."""
    write_rows(rows, text := io.StringIO())
    content = base64.b64encode(text.getvalue().encode(ENCODING)).decode()
    return view("download", name, content, len(rows) - 1)


def preview(rows: Sequence[Sequence[str]]) -> Markup:
    """The first rows, under the header."""
    header, *first = ([shorten(cell, 200) for cell in row] for row in rows[: PREVIEWED + 1])
    note = f"The first {PREVIEWED} rows." if len(rows) - 1 > PREVIEWED else ""
    return view("note", note) + view("table", header, first)
