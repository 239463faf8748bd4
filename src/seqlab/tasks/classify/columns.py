"""Which of a table's columns holds the text, and which the label."""

import re

from seqlab.data.tables.header import NUMBER_OR_DATE
from seqlab.data.tables.table import Table

# Each list is in order of how surely a column so named is the one wanted.
TEXT_NAMES = [
    {"text", "文本"},
    {
        "review",
        "sentence",
        "content",
        "message",
        "body",
        "comment",
        "tweet",
        "内容",
        "评论",
        "正文",
    },
]
LABEL_NAMES = [
    {"label", "labels", "标签"},
    {"class", "category", "sentiment", "target", "intent", "topic", "类别", "分类", "情感"},
]
FLAGS = "--text COLUMN and --label COLUMN"


def text_column(table: Table, wanted: str | None, taken: set[str | None]) -> str:
    if wanted:
        return table.column(wanted, "--text")
    free = table.free(taken)
    if named := _by_name(free, TEXT_NAMES):
        return named
    # Otherwise the words that vary most, if no other column comes near.
    amounts = {name: _amount_of_text(table[name]) for name in free if not _is_identifier(name)}
    ranked = sorted(amounts, key=amounts.__getitem__, reverse=True)
    if not ranked or (len(ranked) > 1 and amounts[ranked[0]] < 3 * amounts[ranked[1]] + 1):
        raise table.unclear("does not show which column is the text", FLAGS)
    return ranked[0]


def label_column(table: Table, wanted: str | None, taken: set[str | None]) -> str:
    if wanted:
        return table.column(wanted, "--label")
    free = table.free(taken)
    if named := _by_name(free, LABEL_NAMES):
        return named
    if len(free) > 1:
        free = [name for name in free if 1 < len(set(table[name]) - {""}) <= len(table.rows) / 2]
    if len(free) != 1:
        raise table.unclear("does not show which column is the label", FLAGS)
    return free[0]


def _by_name(names: list[str], usual: list[set[str]]) -> str | None:
    for tier in usual:
        if matching := [name for name in names if name.casefold() in tier]:
            return matching[0] if len(matching) == 1 else None
    return None


def _is_identifier(name: str) -> bool:
    return bool(re.search(r"(^|[\W_])(id|uuid|url|link)$", name.casefold()))


def _amount_of_text(cells: list[str]) -> int:
    return sum(len(cell) for cell in set(cells[:2000]) if not NUMBER_OR_DATE.fullmatch(cell[:60]))
