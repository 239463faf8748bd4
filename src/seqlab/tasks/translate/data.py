"""Pairs of texts, from two aligned files or a table: read, checked and split."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from seqlab.data.datasets import locate
from seqlab.data.sources import Inputs, ReadContext, Source, in_memory, listed
from seqlab.data.split import DedupRule, dedup_ids, hold_out, overlap_note
from seqlab.data.tables.table import Table, on_lines, read_table
from seqlab.data.text import (
    TABLE_SUFFIXES,
    check_format,
    fingerprint,
    read_texts,
    split_lines,
    suffix,
)
from seqlab.errors import SeqlabError
from seqlab.tasks.translate import iwslt
from seqlab.tasks.translate.options import TranslateOptions

Pair = tuple[str, str]
Columns = tuple[str | None, str | None]

VAL_SHARE, MAX_VAL = 0.1, 1000
SOURCE_NAMES = {"source", "src", "input", "question", "原文", "上联"}
TARGET_NAMES = {"target", "tgt", "trg", "output", "answer", "translation", "译文", "下联"}
STRETCH = 100  # lines over which alignment is judged


@dataclass(frozen=True)
class Pairs:
    train: list[Pair]
    val: list[Pair]
    columns: Columns
    overlap: str | None
    dedup: DedupRule

    def describe(self) -> str:
        sizes = f"Data: {len(self.train):,} pairs to train on, {len(self.val):,} held out."
        return "\n".join(filter(None, [sizes, self.overlap]))

    @property
    def fingerprint(self) -> str:
        return fingerprint(*(map("\n".join, part) for part in (self.train, self.val)))


def read_split(
    inputs: Inputs, options: TranslateOptions, ctx: ReadContext, dedup: DedupRule = "meaning"
) -> Pairs:
    named = options.source, next(iter(options.target), None)
    read, columns = read_pairs(inputs.data, "train", named, ctx)
    pairs = list(dict.fromkeys(read))
    if len(pairs) < len(read):
        ctx.note(f"Dropped {len(read) - len(pairs):,} repeated pairs.")
    sources = [source for source, _ in pairs]
    if inputs.val:
        val, _ = read_pairs(inputs.val, "val", columns, ctx, strict=False)
        note = overlap_note([source for source, _ in val], sources, "sources")
        return Pairs(pairs, val, columns, note, dedup)
    mask = hold_out(dedup_ids(sources, dedup), min(VAL_SHARE, MAX_VAL / len(pairs)))
    if not mask.any():
        raise SeqlabError("There are too few different sources to hold any out. The minimum is 2.")
    return Pairs(list(compress(pairs, ~mask)), list(compress(pairs, mask)), columns, None, dedup)


def read_pairs(
    sources: Sequence[Source], part: str, columns: Columns, ctx: ReadContext, strict: bool = True
) -> tuple[list[Pair], Columns]:
    """The pairs, and the columns that they came from. Unless `strict`, `columns` are only hints."""
    paths, memory = locate(sources, part), in_memory(sources)
    if len(paths) == 2 and not any(suffix(path) in TABLE_SUFFIXES for path in paths):
        if strict and any(columns):
            raise SeqlabError("--source and --target name columns, so they need one table.")
        left, right = _aligned(paths, ctx)
        lines: Sequence[int] = range(1, len(left) + 1)
    elif memory or (len(paths) == 1 and paths[0].is_file()):
        table = read_table(memory or paths[0], ctx, columns)
        if not strict and not all(name and table.find(name) for name in columns):
            columns = None, None
        columns = source, target = _columns(table, *columns)
        ctx.note(f"{table.name}: translating column {source!r} into column {target!r}.")
        left, right, lines = table[source], table[target], table.lines
    else:
        raise SeqlabError("To translate, give two text files, SOURCE and TARGET, or one table.")
    pairs = list(zip(map(one_line, left), map(one_line, right), strict=True))
    if lacking := list(compress(lines, (any(pair) and not all(pair) for pair in pairs))):
        ctx.note(f"Dropped the pairs with one side blank: {on_lines(lacking)}.")
    if not (whole := [pair for pair in pairs if all(pair)]):
        raise SeqlabError(f"{listed(sources)} has no pairs with text on both sides.")
    return whole, columns


def one_line(text: str) -> str:
    """Whatever any program would take for a line break becomes a space."""
    return " ".join(text.replace("\0", " ").splitlines()).strip()


def references(pairs: Sequence[Pair]) -> dict[str, list[str]]:
    """Each source, with all its translations."""
    grouped = defaultdict(list)
    for source, target in pairs:
        grouped[source].append(target)
    return dict(grouped)


def _aligned(paths: list[Path], ctx: ReadContext) -> tuple[list[str], list[str]]:
    for path in paths:
        check_format(path, is_table=suffix(path) != ".xml")
    texts = read_texts(paths, ctx)
    for i, path in enumerate(paths):
        if (talks := iwslt.sentences(path, texts[i])) is None:
            check_format(path, is_table=True)
        else:
            ctx.note(f"{path}: took its {len(talks):,} sentences, and left out IWSLT's tags.")
            texts[i] = "\n".join(talks)
    left, right = map(split_lines, texts)
    if len(left) != len(right):
        left, right = (split_lines(text.rstrip()) for text in texts)
    if len(left) != len(right):
        raise SeqlabError(
            f"{paths[0]} has {len(left):,} lines and {paths[1]} has {len(right):,}. "
            "Each line of one must be the translation of the same line of the other."
        )
    if (line := _first_slip(left, right)) is not None:
        raise SeqlabError(
            f"{paths[0]} and {paths[1]} are out of step from about line {line:,}: each line's "
            "length matches a neighbour of its partner. Look for a lost or broken line."
        )
    return left, right


def _first_slip(left: list[str], right: list[str]) -> int | None:
    """Translations are about as long as their sources, which shows where files are shifted."""
    reach, size = 3, min(STRETCH, len(left) - 6)
    if size < 40:
        return None
    a, b = (np.log1p([len(line) for line in side]) for side in (left, right))
    count = (len(a) - 2 * reach) // size

    def stretches(lengths: np.ndarray, shift: int) -> np.ndarray:
        rows = lengths[reach + shift :][: count * size].reshape(count, size)
        rows = rows - rows.mean(1, keepdims=True)
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)

    match = np.stack([(stretches(a, 0) * stretches(b, s)).sum(1) for s in range(-reach, reach + 1)])
    # Lengths that cycle regularly match their own neighbours too, and show nothing.
    echo = np.max([np.abs((stretches(a, 0) * stretches(a, s)).sum(1)) for s in (1, 2, 3)], axis=0)
    slipped = (match.max(0) > 0.7) & (match[reach] < 0.35) & (echo < 0.5)
    return int(slipped.argmax()) * size + 1 if slipped.any() else None


def _columns(table: Table, source: str | None, target: str | None) -> tuple[str, str]:
    source = table.column(source, "--source") if source else _named(table, SOURCE_NAMES, target)
    target = table.column(target, "--target") if target else _named(table, TARGET_NAMES, source)
    free = table.free((source, target))
    needed = [source, target].count(None)
    if len(nested := [name for name in free if name.startswith("translation.")]) == needed:
        free = nested
    if len(free) > needed:
        free = [name for name in free if not _is_extra(name, table[name][:1000])]
    if source == target is not None or (needed and len(free) != needed):
        raise table.unclear("does not show which two columns to use", "--source and --target")
    return source or free[0], target or free[-1]


def _named(table: Table, usual: set[str], other: str | None) -> str | None:
    taken = other and table.find(other)
    return next((name for name in table.names if name.casefold() in usual and name != taken), None)


def _is_extra(name: str, cells: list[str]) -> bool:
    """An id, a score, a tag or a credit."""
    is_credit = sum(bool(re.search(r"CC[- ]BY|https?://", cell)) for cell in cells) > len(cells) / 2
    is_number = all(re.fullmatch(r"\d*\.?\d*", cell) for cell in cells)
    is_tag = len(set(cells)) <= max(1, len(cells) // 20)
    is_named_so = bool(re.search(r"(?i)(^|[\W_])id$|attribution", name))
    return is_credit or is_number or is_tag or is_named_so
