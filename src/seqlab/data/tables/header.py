"""Finding a table's header among the titles, units and notes that can stand above its data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress, pairwise, zip_longest
from statistics import median_low

from seqlab.data.timeseries.spellings import looks_like_a_date

MAX_ROWS_ABOVE = 12
NUMBER_OR_DATE = re.compile(
    r"[^\w]*(\w{1,9}[ .,/-]+)?\d[\d\W_TZQW年月日]*( ?[A-Za-z]{1,9}\b[\d\W]*)?"
)
MISSING = {
    "", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "missing",
    "?", "-", "--", "—", ".", "..", "...", "…", ":",
}  # fmt: skip
MIN_TIMELINE = 8
NUMBERED = re.compile(r"(\D{0,12})(\d{1,9})(?:\.0|年| ?\[YR\d+\])?")
NAME = re.compile(r"[^.!?。！？，]{0,40}")
USUAL_NAMES = {
    "id", "text", "label", "class", "category", "sentence", "review", "content", "message",
    "source", "target", "src", "tgt", "input", "output", "question", "answer", "translation",
    "english", "german", "french", "spanish", "chinese", "japanese", "en", "de", "fr", "es", "zh",
    "date", "time", "year", "month", "day", "value", "close",
    "文本", "内容", "评论", "标签", "类别",
    "原文", "译文", "中文", "英文", "上联", "下联", "日期", "时间",
}  # fmt: skip


def find_header(rows: Sequence[list[str]], names: Collection[str]) -> tuple[int | None, int]:
    """The index of the header, if any, and of the first row of data. No row may be empty.

    `names` are columns that the caller expects, in lower case.
    """
    for i, row in enumerate(rows[:MAX_ROWS_ABOVE]):
        if timeline(row) and not any(map(timeline, rows[i + 1 : i + 3])):
            return i, i + 1
    profile = _Profile(rows, names)
    candidates: list[int] = []
    start = 0
    for i, row in enumerate(rows[:MAX_ROWS_ABOVE]):
        if profile.is_header(row, first=not candidates):
            candidates.append(i)
        elif candidates:
            if not profile.is_units(row):
                break
        # A title with a comma in it looks like data, until a real header turns up below it.
        elif not (profile.is_title(row) or any(map(profile.is_surely_header, rows[i + 1 : i + 4]))):
            break
        start = i + 1

    def merit(i: int) -> tuple[bool, int, int, int]:
        row = rows[i]
        return profile.is_surely_header(row), len(set(row) - {""}), profile.familiarity(row), i

    return max(candidates, key=merit, default=None), start


def timeline(row: Sequence[str]) -> list[int]:
    """The places in a row where periods follow one another: dates, or numbers that count, such as
    1995, 1996 or d_1, d_2. It is empty unless they make up most of the row."""
    places = [i for i, cell in enumerate(row) if looks_like_a_date(cell)]
    if len({row[i] for i in places}) < MIN_TIMELINE:
        numbered = {i: found for i, cell in enumerate(row) if (found := NUMBERED.fullmatch(cell))}
        prefixes = Counter(found[1] for found in numbered.values())
        places = [i for i, found in numbered.items() if 2 * prefixes[found[1]] > len(numbered)]
        steps = Counter(int(numbered[j][2]) - int(numbered[i][2]) for i, j in pairwise(places))
        step, count = max(steps.items(), key=lambda item: item[1], default=(0, 0))
        if abs(step) not in (1, 2, 5, 10) or count < 0.8 * steps.total():
            return []
    return places if len(places) >= max(MIN_TIMELINE, _filled(row) / 2) else []


class _Profile:
    """What the body of a table is like, to tell the rows above it by how they differ."""

    def __init__(self, rows: Sequence[list[str]], names: Collection[str]) -> None:
        body = rows[min(MAX_ROWS_ABOVE, len(rows) // 2) :]
        columns = [[*filter(None, cells)] for cells in zip_longest(*body, fillvalue="")]
        self.names = names
        self.width = median_low(map(_filled, body))
        self.is_numeric = [_share_numeric(cells) > 0.8 for cells in columns]
        self.is_category = [2 * len(set(cells)) <= len(cells) for cells in columns]
        # Joined files repeat their header, which must not make its cells look like values.
        distinct = [rows[0], *(row for row in rows if row != rows[0])]
        self.counts = [Counter(cells) for cells in zip_longest(*distinct, fillvalue="")]

    def familiarity(self, row: list[str]) -> int:
        """Points for cells that are usual or expected names, and are not values of their column."""
        cells = [cell.casefold() for i, cell in enumerate(row) if self.counts[i][cell] <= 2]
        return sum(3 * (cell in self.names) + (cell in USUAL_NAMES) for cell in cells)

    def is_surely_header(self, row: list[str]) -> bool:
        return self.familiarity(row) >= 2 and all(map(NAME.fullmatch, row))

    def is_header(self, row: list[str], first: bool) -> bool:
        """Below the `first` such row, only plain evidence counts."""
        if self.is_surely_header(row):
            return True
        if self.is_title(row) and row[0]:  # an index column's name is often blank
            return False
        are_numbers = self._are_numbers(row)
        if not first:
            return bool(are_numbers) and not any(are_numbers)
        if are_numbers and 2 * sum(are_numbers) <= len(are_numbers):
            return True
        columns = zip(row, self.is_category, self.counts, strict=False)
        is_stranger = any(cell and category and seen[cell] == 1 for cell, category, seen in columns)
        return (is_stranger or self.familiarity(row) > 0) and all(map(NAME.fullmatch, row))

    def is_title(self, row: list[str]) -> bool:
        is_dated = self.is_numeric[0] and NUMBER_OR_DATE.fullmatch(row[0])
        return _filled(row) < min(self.width, max(2, self.width / 2)) and not is_dated

    def is_units(self, row: list[str]) -> bool:
        """Whether a table that is mostly numbers has none in this row."""
        return sum(self.is_numeric) >= 2 and not any(self._are_numbers(row))

    def _are_numbers(self, row: list[str]) -> list[bool]:
        """For each filled cell in a numeric column, whether it is a number."""
        cells = (cell for cell in compress(row, self.is_numeric) if cell.casefold() not in MISSING)
        return [bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in cells]


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _share_numeric(cells: list[str]) -> float:
    present = [cell for cell in cells if cell.casefold() not in MISSING]
    return sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in present) / max(1, len(present))
