"""Whether a text is running prose or a list of items, and how to cut it into them."""

import re
from itertools import pairwise
from statistics import median
from typing import Literal

from rich.cells import cell_len

from seqlab.data.split import text_hash

Layout = Literal["prose", "lines", "records"]

SEAMS = {"prose": ("\n", " "), "lines": ("\n", " "), "records": ("\n\n", "\n", " ")}
"""Where a text can be cut, best first."""
SAMPLE = 60_000  # characters looked at, from the start, middle and end
MIN_ITEMS = 8
MAX_ITEM_WIDTH = 200  # columns; longer lines are paragraphs
SHORT_ITEM = 24  # columns; lines this short are not sentences
SENTENCE_END = re.compile(r"[.!?。！？…][\"'”’」』)）]*$")
CLAUSE_END = re.compile(r"[,;:，；：、—]$")
SPEECH = re.compile(r"[“「『]|(?<!\w)\"\w")


def items_of(text: str, layout: Layout) -> list[str]:
    """The items in a text, without the blank lines or the spaces around them."""
    if layout == "prose":
        return [text] if text else []
    if layout == "lines":
        return [item for line in text.split("\n") if (item := line.strip())]
    return [part.strip("\n").rstrip() for part in re.split(r"\n\s*\n", text) if part.strip()]


def item_hash(item: str) -> int:
    """What a run keeps of a training item. Letter case and spacing do not make an item new."""
    return text_hash(" ".join(item.casefold().split()))


def is_list(text: str) -> bool:
    """Whether each line stands alone, like a name or a poem, and does not run on to the next."""
    if len(text) > SAMPLE:
        starts = (0, len(text) // 2, len(text) - SAMPLE // 3)
        text = "\n".join(text[start : start + SAMPLE // 3] for start in starts)
    rows = text.strip("\n").split("\n")
    lines = [row.strip() for row in rows if row.strip()]
    if len(lines) < MIN_ITEMS:
        return False
    widths = sorted(map(cell_len, lines))

    def share(pattern: re.Pattern[str]) -> float:
        return sum(bool(pattern.search(line)) for line in lines) / len(lines)

    indented = sum(row[0].isspace() for row in rows if row.strip()) / len(lines)
    if widths[int(0.95 * len(widths))] > MAX_ITEM_WIDTH or share(CLAUSE_END) > 0.15:
        return False  # paragraphs; or verse, drama or code
    if median(widths) <= SHORT_ITEM and share(SENTENCE_END) < 0.05:
        return not 0.2 < indented < 0.95
    blanks = (len(rows) - len(lines)) / len(lines)
    has_paragraphs = 0.03 < blanks < 0.8  # and not merely double spacing
    if has_paragraphs or indented > 0.2 or share(SPEECH) > 0.2:
        return False
    return share(SENTENCE_END) > 0.7 or not _is_wrapped(lines, widths[int(0.9 * len(widths))])


def _is_wrapped(lines: list[str], margin: int) -> bool:
    """Whether most lines end only because the next word would not have fitted."""

    def is_full(line: str, following: str) -> bool:
        if " " not in line:  # Chinese and Japanese wrap at any character
            return cell_len(line) >= margin - 2 and bool(re.search("[，。、]", line))
        return cell_len(line) + 1 + cell_len(following.split()[0]) >= margin

    return sum(is_full(*pair) for pair in pairwise(lines)) > 0.6 * len(lines)
