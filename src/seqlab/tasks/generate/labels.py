"""Generating by category. An item is learned with its label on a line before it, so a label is
only a prompt, and needs nothing special of a tokenizer or of an export."""

from collections.abc import Collection

from seqlab.console import shorten
from seqlab.data.text import folded
from seqlab.errors import SeqlabError

MAX_LABELS = 1000


def heading(label: str) -> str:
    return f"{label}\n"


def label_of(item: str) -> str:
    return item.partition("\n")[0]


def bare(item: str) -> str:
    return item.partition("\n")[2]


def known_label(label: str, labels: Collection[str], exactly: bool = True) -> str:
    """The first that differs from it only in case or form; or, `exactly`, the label itself."""
    if not labels:
        raise SeqlabError("--label is for a run that was trained with --label.")
    alike = (name for name in labels if folded(name) == folded(label))
    if found := label if exactly and label in labels else next(alike, None):
        return found
    raise SeqlabError(f"There is no label {label!r}. There are: {shorten(', '.join(labels), 400)}")
