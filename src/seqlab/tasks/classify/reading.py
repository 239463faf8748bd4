"""Labelled texts, from a table, a folder or file for each class, or `label text` lines."""

import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from seqlab.data.datasets import locate
from seqlab.data.folders import find_files, subfolders
from seqlab.data.sources import ReadContext, Source, listed
from seqlab.data.tables.table import Table, on_lines, read_table
from seqlab.data.text import (
    MAX_BYTES,
    TABLE_SUFFIXES,
    WORKBOOKS,
    check_size,
    read_texts,
    split_lines,
    suffix,
)
from seqlab.errors import SeqlabError
from seqlab.tasks.classify.columns import label_column, text_column

FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")


@dataclass
class Labelled:
    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    """Empty unless a group column was named."""

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    def thinned(self, characters: float, min_count: int) -> "Labelled":
        """A random part of about this many characters, the same in every run."""
        count = max(min_count, round(len(self) * characters / self.characters))
        if count >= len(self):
            return self
        return self.take(sorted(random.Random(0).sample(range(len(self)), count)))

    def extend(self, other: "Labelled") -> None:
        self.texts += other.texts
        self.labels += other.labels
        self.groups += other.groups

    def take(self, rows: Sequence[int]) -> "Labelled":
        parts = self.texts, self.labels, self.groups
        return Labelled(*([part[row] for row in rows] if part else [] for part in parts))


@dataclass
class Reader:
    """Remembers the columns that it settled on, so that later files are read the same way."""

    ctx: ReadContext
    text: str | None = None
    label: str | None = None
    group: str | None = None
    classes: Collection[str] = ()
    """The labels of a model that is being scored; empty while reading its training data."""

    def read(self, sources: Sequence[Source], part: str) -> Labelled:
        paths = locate(sources, part)
        folders = _class_folders(paths)
        examples = self._from_folders(folders) if folders else self._from_files(paths)
        if self.group and len(examples.groups) < len(examples):
            raise SeqlabError("--group names a column, so it needs a table.")
        if not examples:
            raise SeqlabError(f"{listed(sources)} has no labelled text.")
        return examples

    def _from_folders(self, folders: list[Path]) -> Labelled:
        self.ctx.note("Reading a folder for each class, and a file for each text.")
        files = [(file, folder) for folder in folders for file in find_files([folder], self.ctx)]
        texts = [text.strip() for text in read_texts([file for file, _ in files], self.ctx)]
        labels = {folder: folder.absolute().name.strip() for folder in folders}
        if empty := texts.count(""):
            self.ctx.note(f"Skipped {empty:,} empty files.")
        examples = Labelled(texts, [labels[folder] for _, folder in files])
        return examples.take([row for row, text in enumerate(texts) if text])

    def _from_files(self, paths: list[Path]) -> Labelled:
        found = find_files(paths, self.ctx, keep=WORKBOOKS)
        files = [file for file in found if file in paths or not _is_readme(file)]
        if len(files) > 1:
            check_size(files, MAX_BYTES)
        examples = Labelled()
        for file in filter(_is_table, files):
            examples.extend(self._from_table(file))
        others = [file for file in files if not _is_table(file)]
        plain = dict(zip(others, read_texts(others, self.ctx), strict=True))
        for file, name in zip(plain, _class_names(list(plain)), strict=True):
            lines = split_lines(plain[file])
            filled = [line.strip() for line in lines if line.strip()]
            if any(FASTTEXT_LABEL.search(line) for line in filled[:5]):
                examples.extend(_from_fasttext(file, lines, self.ctx))
            elif self._is_a_class(file, name, filled, len(plain)):
                examples.extend(Labelled(filled, [name] * len(filled)))
            elif _leads_with_labels(filled, self.classes):
                examples.extend(_from_leading_labels(file, lines, self.ctx))
            else:
                examples.extend(self._from_table(file))
        return examples

    def _is_a_class(self, file: Path, name: str, lines: list[str], files: int) -> bool:
        """Whether a file holds one class's texts, and not lines with labels of their own."""
        if name in self.classes:
            return True
        may_be_a_part = self.classes or re.search(r"train|dev|val|test|part|\d", file.name.lower())
        has_labels = _has_tabs(lines) or _leads_with_labels(lines, self.classes)
        return files > 1 and not (may_be_a_part and has_labels)

    def _from_table(self, file: Path) -> Labelled:
        table = read_table(file, self.ctx, (self.text, self.label, self.group))
        if len(table.names) < 2:
            raise SeqlabError(
                f"{file} has no labels that seqlab can find. Give a table with text and label "
                "columns, lines of `label text`, or a file or folder for each class."
            )
        text, label = self._columns(table)
        group = table.column(self.group, "--group") if self.group else None
        examples = Labelled(table[text], table[label], table[group] if group else [])
        return _complete(examples, table.lines, file, self.ctx)

    def _columns(self, table: Table) -> tuple[str, str]:
        text, label = self.text, self.label
        has_header = not all(name.isdigit() for name in table.names)
        if self.classes and (has_header or not str(text).isdigit()):
            # A file to score need not have the training file's header, so its names are only hints.
            text, label = (
                n if n and not n.isdigit() and table.find(n) else None for n in (text, label)
            )
        group = self.group and table.find(self.group)
        text = text_column(table, text, {group, label and table.find(label)})
        label = label_column(table, label, {group, text})
        if text == label:
            raise table.unclear("cannot have one column as both", "--text and --label")
        if (text, label) != (self.text, self.label):
            self.ctx.note(
                f"{table.name}: the text is in column {text!r} and the label in {label!r}."
            )
        if not self.classes:
            self.text, self.label = text, label
        return text, label


def _is_table(file: Path) -> bool:
    return suffix(file) in TABLE_SUFFIXES


def _is_readme(file: Path) -> bool:
    return file.name.lower().startswith(("readme", "license", "licence"))


def _has_tabs(lines: list[str]) -> bool:
    return sum("\t" in line for line in lines) > 0.9 * len(lines)


def _class_folders(paths: list[Path]) -> list[Path]:
    if not all(path.is_dir() for path in paths):
        return []
    inner = [folder for path in paths for folder in subfolders(path)]
    if {"train", "test"} <= {folder.name.lower() for folder in inner}:
        train, test = (paths[0] / name for name in ("train", "test"))
        raise SeqlabError(f"{paths[0]} holds parts, not classes. Give {train} --val {test}.")
    return inner or (paths if len(paths) > 1 else [])


def _class_names(files: list[Path]) -> list[str]:
    """`French.txt` is French; but of `reviews.pos` and `reviews.neg`, the endings tell."""
    bare = [Path(re.sub(r"(?i)\.gz$", "", file.name)) for file in files]
    by_ending = len({file.suffix for file in bare}) > 1 and len({file.stem for file in bare}) == 1
    return [(file.suffix[1:] if by_ending else file.stem).strip() for file in bare]


def _leads_with_labels(lines: list[str], classes: Collection[str]) -> bool:
    firsts = [line.split(maxsplit=1)[0] for line in lines]
    if _has_tabs(lines) or sum(bool(re.search("[,;]", first)) for first in firsts) > len(lines) / 2:
        return False
    if classes:
        return sum(first in classes for first in firsts) > len(lines) / 2
    # Ordinary sentences also share first words, but many of theirs occur only once.
    counts = list(Counter(firsts).values())
    return 0 < len(counts) <= len(lines) / 2 and counts.count(1) <= 1 + len(lines) / 100


def _from_leading_labels(file: Path, lines: list[str], ctx: ReadContext) -> Labelled:
    ctx.note(f"{file}: the first word of each line is its label.")
    examples, numbers = Labelled(), []
    for number, line in enumerate(lines, 1):
        if line.strip():
            label, *text = line.strip().split(maxsplit=1)
            examples.extend(Labelled(text or [""], [label]))
            numbers.append(number)
    return _complete(examples, numbers, file, ctx)


def _from_fasttext(file: Path, lines: list[str], ctx: ReadContext) -> Labelled:
    examples, numbers = Labelled(), []
    for number, line in enumerate(lines, 1):
        labels = FASTTEXT_LABEL.findall(line)
        if len(set(labels)) > 1:
            raise SeqlabError(
                f"{file}, line {number} has several labels. seqlab gives each text one."
            )
        if line.strip():
            examples.extend(Labelled([FASTTEXT_LABEL.sub("", line).strip()], labels[:1] or [""]))
            numbers.append(number)
    return _complete(examples, numbers, file, ctx)


def _complete(examples: Labelled, lines: list[int], file: Path, ctx: ReadContext) -> Labelled:
    whole = [
        bool(text and label) for text, label in zip(examples.texts, examples.labels, strict=True)
    ]
    if lacking := [line for line, ok in zip(lines, whole, strict=True) if not ok]:
        ctx.note(f"{file}: skipped {on_lines(lacking)} with no text or no label.")
    return examples.take([row for row, ok in enumerate(whole) if ok])
