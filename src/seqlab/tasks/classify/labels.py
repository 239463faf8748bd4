"""A text's labels: how many it has, how they are spelt, and whether they are classes at all."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
from scipy import sparse

from seqlab.console import shorten
from seqlab.data.tables.columns import YES
from seqlab.data.tables.records import ListCell
from seqlab.data.text import folded
from seqlab.errors import SeqlabError

SEVERAL = "\x1f"
"""Stands between the labels of one text; or alone, for a text that is known to have none."""
DELIMITERS = "|;；,，、"
ITEM = re.compile(r"'([^']*)'|\"([^\"]*)\"|(-?\d++)")
WRITTEN_LIST = re.compile(rf"\[\s*+(?:(?:{ITEM.pattern})[,\s]*+)*+\]")
MAX_RATINGS = 11  # as from 0 to 5 in halves


def joined(labels: Iterable[str]) -> str:
    return SEVERAL.join(sorted({label.strip() for label in labels} - {""})) or SEVERAL


def members(cell: str) -> list[str]:
    return [label for label in cell.split(SEVERAL) if label]


def counted(cells: Iterable[str]) -> Counter[str]:
    counts = Counter[str]()
    for cell, count in Counter(cells).items():
        counts.update(dict.fromkeys(members(cell), count))
    return counts


def are_several(cells: Iterable[str]) -> bool:
    return any(SEVERAL in cell for cell in cells)


def targets(cells: Sequence[str], classes: Sequence[str]) -> sparse.csr_array:
    """(texts, classes): whether each text has each label."""
    index = {label: i for i, label in enumerate(classes)}
    by_cell = {cell: [index[label] for label in members(cell)] for cell in set(cells)}
    ids = np.array([i for cell in cells for i in by_cell[cell]], np.int32)
    starts = np.cumsum([0, *(len(by_cell[cell]) for cell in cells)], dtype=np.int32)
    return sparse.csr_array((np.ones(len(ids), bool), ids, starts), (len(cells), len(classes)))


def of_flags(columns: dict[str, list[str]], name: str) -> list[str]:
    """From a column of 0 and 1 for each label. A row that is all blank has not been labelled."""
    for column, cells in columns.items():
        if odd := [cell for cell in set(cells) if cell.casefold() not in YES]:
            raise SeqlabError(
                f"{name}: several --label columns must each hold 0 and 1, "
                f"but {column!r} holds {shorten(odd[0], 30)!r}."
            )
    return [
        joined(label for label, cell in zip(columns, row, strict=True) if YES[cell.casefold()])
        if any(row)
        else ""
        for row in zip(*columns.values(), strict=True)
    ]


def of_lists(cells: list[str]) -> list[str]:
    """If the cells are lists, or lists as pandas writes them in a CSV file."""
    are_written = all(WRITTEN_LIST.fullmatch(cell) for cell in set(cells) if cell)
    lists = [
        cell.items if isinstance(cell, ListCell) else _items(cell) if cell and are_written else None
        for cell in cells
    ]
    found = [items for items in lists if items is not None]
    sizes, values = {*map(len, found)}, {item for items in found for item in items}
    if len(sizes) == 1 and max(sizes) > 2 and values <= {"0", "1"}:  # a flag for each label
        lists = [items and [str(i) for i, x in enumerate(items) if x == "1"] for items in lists]
    return [c if items is None else joined(items) for c, items in zip(cells, lists, strict=True)]


def _items(cell: str) -> list[str]:
    with suppress(ValueError):
        return [*map(str, json.loads(cell))]
    return ["".join(groups) for groups in ITEM.findall(cell)]


def delimiter_of(cells: Iterable[str], classes: Collection[str], is_forced: bool) -> str | None:
    """The one whose parts are labels in their own right: known `classes`, or else found alone or
    in other company. `Food, drink` and `Paris, Texas` are not such lists."""
    distinct = set(cells).difference(classes)
    present = [d for d in DELIMITERS + " " * is_forced if any(d in cell for cell in distinct)]
    for delimiter in present:
        lists = [members(joined(cell.split(delimiter))) for cell in distinct if delimiter in cell]
        parts = Counter(part for labels in lists for part in labels)
        alone = {*map(folded, classes or distinct)}
        is_free = [folded(part) in alone for part in parts]
        varies = len({*map(len, lists)}) > 1 and len(parts) < len(lists) / 2
        if varies or (sum(is_free) > 1 and 2 * sum(is_free) > len(parts)):
            return delimiter
    return present[0] if is_forced and present else None


def respelt(cells: list[str], spellings: dict[str, str]) -> list[str]:
    new = {cell: joined(spellings.get(x, x) for x in members(cell)) for cell in set(cells)}
    return [new[cell] for cell in cells]


def usual_spellings(cells: list[str]) -> tuple[dict[str, str], list[str]]:
    """Each label's commonest spelling, and notes on what was found."""
    counts, spellings = counted(cells), defaultdict(list)
    for label, _ in counts.most_common():
        spellings[folded(label)].append(label)
    notes = []
    usual: dict[str, str] = {}
    for plain, (first, *others) in spellings.items():
        if others:
            # In a code such as Am or AM the case may be the meaning, if neither form is rare.
            is_code = len(plain) <= 2 and 3 * counts[others[0]] >= counts[first]
            usual |= {} if is_code else dict.fromkeys(others, first)
            done, listed = "kept apart" if is_code else "merged", ", ".join([first, *others])
            notes.append(f"Labels that differ only in case or form, {done}: {listed}")
    return usual, notes[:10]


def refuse_other_jobs(counts: Counter[str], texts: Sequence[str]) -> None:
    """Amounts, and tags for each word, would be learned as classes to no purpose."""
    listed = shorten(", ".join(counts), 40)
    if len(counts) > MAX_RATINGS and all(re.fullmatch(r"-?\d*[.,]?\d+", x) for x in counts):
        are_rare = 2 * [*counts.values()].count(1) > len(counts)
        if are_rare or sum(not label.lstrip("-").isdecimal() for label in counts) > len(counts) / 3:
            raise SeqlabError(
                f"The {len(counts):,} different labels are numbers ({listed}). seqlab learns "
                "classes, not amounts. Round them to a few bands, or choose another --label."
            )
    refuse_tags(counts, texts)


def refuse_tags(labels: Collection[str], texts: Sequence[str]) -> None:
    are_spans = len(labels) > 1 and all(re.fullmatch(r"O|[BIESLU]-\S+", x) for x in labels)
    if are_spans and sum(" " in text for text in texts) < len(texts) / 2:
        raise tags_for_words(f"The labels ({shorten(', '.join(labels), 40)}) are")


def tags_for_words(subject: str) -> SeqlabError:
    return SeqlabError(
        f"{subject} tags for single words, which seqlab does not learn. It labels whole texts."
    )
