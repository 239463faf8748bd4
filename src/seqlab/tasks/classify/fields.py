"""A row's text columns as one string, and the views of it that have n-grams of their own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

MARK = "‖"
"""Stands between the fields, so that a network can tell them apart."""
MAX_FIELDS = 50
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def joined(cells: Iterable[str]) -> str:
    return f" {MARK} ".join(cell.replace(MARK, " ") for cell in cells)


def by_row(columns: Sequence[list[str]]) -> list[str]:
    """A row whose cells are all blank stays blank."""
    if len(columns) == 1:
        return columns[0]
    return [joined(cells) if any(cells) else "" for cells in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Fields:
    count: int = 1
    main: int = 0
    """The longest, which a lone text is taken for."""
    cased: bool = False

    def completed(self, text: str) -> str:
        """A caller's string, which may have a tab between the fields."""
        if self.count == 1 or text.count(MARK) == self.count - 1:
            return text
        if text.count("\t") == self.count - 1:
            return joined(text.split("\t"))
        return joined(text * (i == self.main) for i in range(self.count))

    def views(self, texts: Sequence[str]) -> list[Sequence[str]]:
        """Each field; then how the first two compare; then the capitals."""
        views: list[Sequence[str]] = [texts]
        if self.count > 1:
            rows = [(text.split(MARK) + [""] * self.count)[: self.count] for text in texts]
            compared = (_compared(*row[:2]) for row in rows)
            views = [*zip(*rows, strict=True), *zip(*compared, strict=True)]
        return [*views, [*map(capitals, texts)]] if self.cased else views


def _compared(first: str, second: str) -> tuple[str, str]:
    """How much they share, and the words that only the second has."""
    left, right = ({*WORD.findall(text.lower())} for text in (first, second))
    shares = (8 * len(left & right) // max(1, len(side)) for side in (left, right, left | right))
    amounts = " ".join(f"{name}{share}" for name, share in zip("abc", shares, strict=True))
    return amounts, " ".join(sorted(right - left))


def capitals(text: str) -> str:
    """The words that have any, each marked as all capitals or not; and how common those are."""
    words = WORD.findall(text)
    marked = [f"{'⇈' if w.isupper() else '↑'} {w}" for w in words if w != w.lower()]
    loud, count = sum(map(str.isupper, words)), max(1, len(words))
    return f"some{-(-4 * len(marked) // count)} all{-(-4 * loud // count)} {' '.join(marked)}"
