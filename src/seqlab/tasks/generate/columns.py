"""A generator's items from a table's column, from memory, or from a file for each label."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from seqlab.data.datasets import locate
from seqlab.data.folders import class_names, find_files
from seqlab.data.sources import InMemory, ReadContext, Source, in_memory, listed
from seqlab.data.tables.columns import text_column
from seqlab.data.tables.table import on_lines, read_table
from seqlab.data.text import NEVER_PLAIN, TABLE_SUFFIXES, read_texts, suffix
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.labels import MAX_LABELS, heading, known_label
from seqlab.tasks.generate.layout import Layout, items_of
from seqlab.tasks.generate.options import GenerateOptions

BY_FILE = "file"
LONG_ITEM = 5000  # characters; cells that are mostly longer are documents


class Columns(NamedTuple):
    text: tuple[str, ...] = ()
    label: str | None = None


class Cells(NamedTuple):
    texts: list[str]
    labels: list[str]
    """Empty if there is no label."""
    columns: Columns
    are_files: bool = False

    def layout(self, options: GenerateOptions) -> Layout:
        if options.lines or options.records or self.are_files:
            return "records" if options.records else "lines"
        is_long = median(map(len, self.texts)) > LONG_ITEM
        if not self.labels and (options.lines is False or is_long):
            return "prose"
        return "records" if any("\n" in text for text in self.texts) else "lines"

    def items(self, layout: Layout, known: Collection[str] = ()) -> list[str]:
        """Each after its label, which must be one of `known` if there are any."""
        is_cut = self.are_files or layout == "lines"
        parts = [items_of(text, layout) if is_cut else [text] for text in self.texts]
        if not self.labels:
            return [item for items in parts for item in items]
        counts = Counter(self.labels)
        if len(counts) > MAX_LABELS:
            raise SeqlabError(f"There are {len(counts):,} labels. The most is {MAX_LABELS:,}.")
        spellings = known or [label for label, _ in counts.most_common()]
        spelt = {label: known_label(label, spellings, exactly=bool(known)) for label in counts}
        pairs = zip(self.labels, parts, strict=True)
        return [heading(spelt[label]) + item for label, items in pairs for item in items]


def has_cells(sources: Sequence[Source], columns: Columns, is_later: bool = False) -> bool:
    """Whether these are read by `read_cells`, and not as plain text."""
    kinds = {suffix(Path(source)) for source in sources if isinstance(source, str)}
    names_columns = columns.text and (not is_later or kinds & TABLE_SUFFIXES)
    return bool(in_memory(sources) or kinds & NEVER_PLAIN or columns.label or names_columns)


def read_cells(sources: Sequence[Source], columns: Columns, ctx: ReadContext, part: str) -> Cells:
    memory = in_memory(sources)
    files = find_files(locate(sources, part), ctx, keep=NEVER_PLAIN)
    tables: list[Path | InMemory] = [memory] if memory else [*files]
    if not (memory or columns.text or any(suffix(file) in TABLE_SUFFIXES for file in files)):
        if columns.label != BY_FILE:
            raise SeqlabError(
                f"--label names a column, and {listed(sources)} has none. If each file holds one "
                f"label's items, give --label {BY_FILE}."
            )
        return Cells(read_texts(files, ctx), class_names(files), columns, are_files=True)
    texts, labels = [], []
    for source in tables:
        table = read_table(source, ctx, (*columns.text, columns.label))
        label = columns.label and table.column(columns.label, "--label")
        wanted = () if len(table.names) == 1 and memory else columns.text
        names = [table.column(name, "--text") for name in wanted]
        names = names or [text_column(table, {label}, "--text COLUMN")]
        if len(table.names) > 1 and not columns.text:
            ctx.note(f"{table.name}: learning from column {names[0]!r} (--text to choose).")
        columns, lacking = Columns(tuple(names), label), []
        own = table[label] if label else None
        for row, cells in enumerate(zip(*(table[name] for name in names), strict=True)):
            if not any(cells) or (own and not own[row]):
                lacking.append(table.lines[row])
                continue
            texts.append("\n".join(filter(None, cells)).replace("\r\n", "\n"))
            labels += [" ".join(own[row].split())] if own else []
        if lacking:
            ctx.note(f"{table.name}: skipped {on_lines(lacking)} with no text or no label.")
    if not texts:
        raise SeqlabError(f"{listed(sources)} has no text.")
    return Cells(texts, labels, columns)
