"""Labelled texts, from a table, a folder or file for each class, or `label text` lines."""

import random
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from seqlab.console import shorten
from seqlab.data.datasets import locate
from seqlab.data.folders import class_names, find_files, subfolders
from seqlab.data.sources import InMemory, ReadContext, Source, in_memory, listed
from seqlab.data.tables.columns import is_prose, label_columns, text_column, text_columns
from seqlab.data.tables.table import Table, on_lines, read_table
from seqlab.data.text import (
    MAX_BYTES,
    NEVER_PLAIN,
    TABLE_SUFFIXES,
    check_format,
    check_size,
    read_texts,
    split_lines,
    suffix,
)
from seqlab.errors import NeedsFlag, SeqlabError
from seqlab.tasks.classify import fields, labels

FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")
USUAL_LENGTH, MIN_LONG_TEXTS = 600, 200  # characters; texts


@dataclass
class Labelled:
    texts: list[str] = field(default_factory=list)
    """Each with its fields joined."""
    labels: list[str] = field(default_factory=list)
    """Each text's, joined by `labels.SEVERAL`."""
    groups: list[str] = field(default_factory=list)
    """Empty unless a group column was named."""

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    def thinned(self, characters: float, min_count: int) -> "Labelled":
        """A random part of about this many characters, the same in every run. Long texts count as
        several towards `min_count`."""
        length = self.characters / len(self)
        min_count = min(min_count, max(MIN_LONG_TEXTS, round(min_count * USUAL_LENGTH / length)))
        count = max(min_count, round(characters / length))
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
    text: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    group: str | None = None
    multi_label: bool | None = None
    classes: Collection[str] = ()
    """The labels of a model that is being scored; empty while reading its training data."""

    def read(self, sources: Sequence[Source], part: str) -> Labelled:
        paths = locate(sources, part)
        if memory := in_memory(sources):
            examples = self._from_table(memory)
        elif folders := _class_folders(paths):
            examples = self._from_folders(folders)
        else:
            examples = self._from_files(paths)
        self._split_labels(examples)
        if self.group and len(examples.groups) < len(examples):
            raise SeqlabError("--group names a column, so it needs a table.")
        if not examples:
            raise SeqlabError(f"{listed(sources)} has no labelled text.")
        return examples

    def _split_labels(self, examples: Labelled) -> None:
        cells, is_forced = set(examples.labels), bool(self.multi_label)
        if labels.are_several(cells) and self.multi_label is False:
            text = next(
                t
                for t, c in zip(examples.texts, examples.labels, strict=True)
                if labels.are_several([c])
            )
            raise SeqlabError(
                f"{shorten(text, 40)!r} has several labels or none, where one is needed."
            )
        if self.multi_label is False or labels.are_several(cells):
            return
        if delimiter := labels.delimiter_of(cells, self.classes, is_forced and not self.classes):
            self.ctx.note(f"Labels are separated by {delimiter!r} (--no-multi-label if not).")
            cut = {c: c if c in self.classes else labels.joined(c.split(delimiter)) for c in cells}
            examples.labels = [cut[cell] for cell in examples.labels]

    def _from_folders(self, folders: list[Path]) -> Labelled:
        self.ctx.note("Reading a folder for each class, and a file for each text.")
        files = [(file, folder) for folder in folders for file in find_files([folder], self.ctx)]
        texts = [text.strip() for text in read_texts([file for file, _ in files], self.ctx)]
        names = {folder: folder.absolute().name.strip() for folder in folders}
        if empty := texts.count(""):
            self.ctx.note(f"Skipped {empty:,} empty files.")
        examples = Labelled(texts, [names[folder] for _, folder in files])
        return examples.take([row for row, text in enumerate(texts) if text])

    def _from_files(self, paths: list[Path]) -> Labelled:
        found = find_files(paths, self.ctx, keep=NEVER_PLAIN)
        files = [file for file in found if file in paths or not _is_readme(file)]
        if len(files) > 1:
            check_size(files, MAX_BYTES)
        examples = Labelled()
        for file in filter(_is_table, files):
            examples.extend(self._from_table(file))
        others = [file for file in files if not _is_table(file)]
        for file in others:
            check_format(file, is_table=True)
            if suffix(file) in (".conll", ".conllu", ".iob", ".bio"):
                raise labels.tags_for_words(f"{file} holds")
        plain = dict(zip(others, read_texts(others, self.ctx), strict=True))
        for file, name in zip(plain, class_names(list(plain)), strict=True):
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

    def _from_table(self, source: Path | InMemory) -> Labelled:
        table = read_table(source, self.ctx, (*self.text, *self.label, self.group))
        if len(table.names) < 2:
            raise SeqlabError(
                f"{source} has no labels that seqlab can find. Give a table with text and label "
                "columns, lines of `label text`, or a file or folder for each class."
            )
        try:
            text, label = self._columns(table, self.text, self.label)
        except NeedsFlag:
            labels.refuse_tags(dict.fromkeys(table[table.names[-1]]), table[table.names[0]])
            if not (isinstance(source, InMemory) and table.names == ["1", "2"]):
                raise
            text, label = self._columns(table, ("1",), ("2",))  # as pairs are usually written
        if len(label) > 1:
            cells = labels.of_flags({name: table[name] for name in label}, table.name)
        else:
            cells = labels.of_lists(written := table[label[0]])
            is_one = self.multi_label is False
            if is_one and (labels.are_several(cells) or not {*written}.isdisjoint(self.classes)):
                cells = written
        groups = table[table.column(self.group, "--group")] if self.group else []
        examples = Labelled(fields.by_row([table[name] for name in text]), cells, groups)
        return _complete(examples, table.lines, table.name, self.ctx)

    def _columns(
        self, table: Table, text: Sequence[str], label: Sequence[str]
    ) -> tuple[Sequence[str], Sequence[str]]:
        has_header = not all(name.isdigit() for name in table.names)
        if self.classes:  # a file to score need not have the same header, so names are only hints
            text, label = (
                names if all(table.find(n) and n.isdigit() != has_header for n in names) else ()
                for names in (text, label)
            )
        text = [table.column(name, "--text") for name in text]
        label = [table.column(name, "--label") for name in label]
        group = self.group and table.find(self.group)
        if not text and self.classes and len(self.text) > 1 and not has_header:
            text = table.names[: len(self.text)]
        is_inferred, text = not text, text or text_columns(table, {group, *label})
        if self.classes and len(text) != max(1, len(self.text)):
            text = [text_column(table, {group, *label})] if len(self.text) < 2 else []
        if not text:
            raise SeqlabError(f"{table.name} needs the columns {_listed(self.text)}.")
        label = label or label_columns(table, {group, *text})
        if len(text) > fields.MAX_FIELDS:
            raise SeqlabError(f"--text takes up to {fields.MAX_FIELDS} columns, not {len(text):,}.")
        if {*text} & {*label}:
            raise table.unclear("cannot have one column as both", "--text and --label")
        if (tuple(text), tuple(label)) != (self.text, self.label):
            self.ctx.note(
                f"{table.name}: the text is in column {_listed(text)} "
                f"and the label in {_listed(label)}."
            )
        unread = table.free({group, *text, *label}) if is_inferred and not self.classes else []
        if unread := [name for name in unread if is_prose(table[name])]:
            self.ctx.note(
                f"There is text in {_listed(unread)} too. To read it, name all in --text."
            )
        if not self.classes:
            self.text, self.label = tuple(text), tuple(label)
        return text, label


def _listed(names: Sequence[str]) -> str:
    return shorten(", ".join(map(repr, names)), 200)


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
        found = FASTTEXT_LABEL.findall(line)
        if line.strip():
            text = FASTTEXT_LABEL.sub("", line).strip()
            examples.extend(Labelled([text], [labels.joined(found) if found else ""]))
            numbers.append(number)
    return _complete(examples, numbers, file, ctx)


def _complete(examples: Labelled, lines: list[int], file: Path | str, ctx: ReadContext) -> Labelled:
    whole = [
        bool(text and label) for text, label in zip(examples.texts, examples.labels, strict=True)
    ]
    if lacking := [line for line, ok in zip(lines, whole, strict=True) if not ok]:
        ctx.note(f"{file}: skipped {on_lines(lacking)} with no text or no label.")
    return examples.take([row for row, ok in enumerate(whole) if ok])
