"""Finding a table's header among the titles, units and notes that can stand above its data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import zip_longest

MOST_ROWS_ABOVE = 12
NUMBER_OR_DATE = re.compile(
    r"[^\w]*(\w{1,9}[ .,/-]+)?\d[\d\W_TZQW年月日]*( ?[A-Za-z]{1,9}\b[\d\W]*)?"
)
MISSING = {
    "", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "missing",
    "?", "-", "--", "—", ".", "..",
}  # fmt: skip
NAME = re.compile(r"[^.!?。！？，]{0,40}")
USUAL_NAMES = {
    "id", "text", "label", "class", "category", "sentence", "review", "content", "message",
    "source", "target", "src", "tgt", "input", "output", "question", "answer", "translation",
    "english", "german", "french", "spanish", "chinese", "japanese", "en", "de", "fr", "es", "zh",
    "date", "time", "year", "month", "value", "close",
    "文本", "内容", "评论", "标签", "类别",
    "原文", "译文", "中文", "英文", "上联", "下联", "日期", "时间",
}  # fmt: skip


def find_header(rows: Sequence[list[str]], names: Collection[str]) -> tuple[int | None, int]:
    """The index of the header, if any, and of the first row of data. No row may be empty.

    `names` are columns that the caller expects, in lower case.
    """
    body = rows[min(MOST_ROWS_ABOVE, len(rows) // 2) :]
    columns = [[cell for cell in cells if cell] for cells in zip_longest(*body, fillvalue="")]
    width = Counter(map(_filled, body)).most_common(1)[0][0]
    is_numeric = [_share_numeric(cells) > 0.8 for cells in columns]
    distinct = [row for i, row in enumerate(rows) if not i or row != rows[0]]  # headers can recur
    counts = [Counter(cells) for cells in zip_longest(*distinct, fillvalue="")]
    is_category = [
        4 <= 2 * len(set(cells)) <= len(cells) or len(set(cells)) == 1 < len(cells)
        for cells in columns
    ]

    def known(row: list[str]) -> int:
        cells = [
            cell.casefold() for i, cell in enumerate(row) if counts[i][cell] <= 1 + len(rows) // 100
        ]
        return sum(3 * (cell in names) + (cell in USUAL_NAMES) for cell in cells)

    def has_words_for_numbers(row: list[str]) -> bool:
        cells = [cell for cell, numeric in zip(row, is_numeric, strict=False) if numeric]
        cells = [cell for cell in cells if cell.casefold() not in MISSING]
        return 2 * sum(not NUMBER_OR_DATE.fullmatch(cell) for cell in cells) >= max(1, len(cells))

    def is_title(row: list[str]) -> bool:
        is_dated = any(is_numeric[:1]) and bool(NUMBER_OR_DATE.fullmatch(row[0]))
        return _filled(row) < min(width, max(2, width / 2)) and not is_dated

    def looks_like_names(row: list[str]) -> bool:
        if not all(NAME.fullmatch(cell) for cell in row):
            return False
        pairs = zip(row, is_category, counts, strict=False)
        return known(row) > 0 or any(
            category and cell and seen[cell] == 1 for cell, category, seen in pairs
        )

    header, start = None, 0
    for i, row in enumerate(rows[:MOST_ROWS_ABOVE]):
        following = rows[i + 1 : i + 4]
        # A title that has a comma in it looks like data, until a real header turns up below it.
        above_header = header is None and any(
            known(below) >= 2 and looks_like_names(below) for below in following
        )
        is_names = (
            has_words_for_numbers(row)
            or (header is None and looks_like_names(row))
            or known(row) >= 2
        )
        if not (
            is_names or above_header or (is_title(row) and (header is None or any(is_numeric)))
        ):
            break
        start = i + 1
        if is_names and (not is_title(row) or not row[0] or known(row) >= 2):
            rank = known(row) >= 2, len(set(row) - {""}), known(row)
            if header is None or rank >= header[0]:
                header = rank, i
    return (header[1] if header else None), start


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _share_numeric(cells: list[str]) -> float:
    present = [cell for cell in cells if cell.casefold() not in MISSING]
    return sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in present) / max(1, len(present))
