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
    {"class", "category", "sentiment", "target", "intent", "topic", "tags", "类别", "分类", "情感"},
]
COMPANIONS = re.compile(
    r"(?i)subject|title|headline|summary|question|answer|query|context|premise|hypothesis"
    r"|(text|sentence|question)[ _]?[12ab]|标题|主题|摘要|问题"
)
"""Columns that are read with the text."""
YES = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", ""), False),
}
FLAGS = "--text COLUMN and --label COLUMN"


def text_column(table: Table, taken: set[str | None], flags: str = FLAGS) -> str:
    free = table.free(taken)
    if named := _by_name(free, TEXT_NAMES):
        return named
    if len(free) == 1:
        return free[0]
    # Otherwise the words that vary most, if no other column comes near.
    amounts = {name: _amount_of_text(table[name]) for name in free if not _is_identifier(name)}
    ranked = sorted(amounts, key=amounts.__getitem__, reverse=True)
    if not ranked or (len(ranked) > 1 and amounts[ranked[0]] < 3 * amounts[ranked[1]] + 1):
        raise table.unclear("does not show which column is the text", flags)
    return ranked[0]


def text_columns(table: Table, taken: set[str | None]) -> list[str]:
    """The text, with any subject, title or partner beside it, in the table's order."""
    free = [name for name in table.free(taken) if not _is_identifier(name)]
    extras = [name for name in free if COMPANIONS.fullmatch(name) and _varies(table[name])]
    others = [name for name in free if name not in extras]
    if extras and not (_by_name(others, TEXT_NAMES) or any(is_prose(table[n]) for n in others)):
        return extras
    main = text_column(table, {*taken, *extras})
    return [name for name in table.names if name == main or name in extras]


def is_prose(cells: list[str]) -> bool:
    return _varies(cells) and sum(" " in cell for cell in cells[:200]) > len(cells[:200]) / 2


def _varies(cells: list[str]) -> bool:
    return len(set(cells[:2000])) > len(cells[:2000]) / 4 and _amount_of_text(cells) > 0


def label_columns(table: Table, taken: set[str | None]) -> list[str]:
    """One; or, if no other could be it, a column of 0 and 1 for each label."""
    free = table.free(taken)
    flags = [name for name in free if _is_flag(table[name][:2000])]
    others = [n for n in free if n not in flags and 1 < len(set(table[n])) <= len(table.rows) / 2]
    if len(flags) > 1 and not others and not _by_name(free, LABEL_NAMES):
        return flags
    return [label_column(table, taken)]


def _is_flag(cells: list[str]) -> bool:
    """A stray cell is let by, to be named when the column is read."""
    return any(cells) and sum(cell.casefold() in YES for cell in cells) > 0.95 * len(cells)


def label_column(table: Table, taken: set[str | None]) -> str:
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
