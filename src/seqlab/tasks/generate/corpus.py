"""A generator's text, once it is read and split."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from seqlab.console import shorten
from seqlab.data.split import DedupRule, spread
from seqlab.data.text import fingerprint
from seqlab.data.tokenizer import alphabet_of
from seqlab.tasks.generate.columns import Columns
from seqlab.tasks.generate.labels import bare, label_of
from seqlab.tasks.generate.large import Large
from seqlab.tasks.generate.layout import Layout

BLOCK = 4000  # characters in each piece of a subsample of prose


@dataclass(frozen=True)
class Corpus:
    """Whole documents if the layout is prose, and otherwise items."""

    layout: Layout
    train: list[str]
    val: list[str]
    dedup: DedupRule
    notes: tuple[str, ...] = ()
    large: Large | None = None
    """If the text is too large for memory. `train` is then only an even sample of it."""
    survey: dict[str, Any] | None = None
    columns: Columns | None = None
    """If they name a label, each item starts with its own: see `labels`."""

    @cached_property
    def labels(self) -> dict[str, int]:
        is_labelled = self.columns and self.columns.label
        return dict(Counter(map(label_of, self.train)).most_common()) if is_labelled else {}

    def bare(self, items: list[str]) -> list[str]:
        return [*map(bare, items)] if self.labels else items

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.large.digest] if self.large else self.train, self.val)

    @cached_property
    def whole(self) -> dict[str, Any]:
        """The `alphabet` of all training texts, their `characters` and `items`, the `longest`."""
        return self.survey or survey_of([self.bare(self.train)])

    @property
    def characters(self) -> int:
        return self.whole["characters"]

    def searched(self, limit: float) -> tuple[Iterable[list[str]], str]:
        """The training texts in which to look for copies, in parts, and a name for them."""
        if self.large and limit >= self.characters:
            return self.large.parts(), self.share_named(self.characters)
        return [self.bare(self.train)], self.share_named(characters(self.train))

    def share_named(self, count: int) -> str:
        name = "the training text" if self.layout == "prose" else "the training data"
        return (
            name if count >= self.characters else f"{100 * count / self.characters:.2g}% of {name}"
        )

    def describe(self) -> str:
        if self.layout == "prose":
            val = f"{characters(self.val):,} held out"
            line = f"Data: running text; {self.characters:,} characters to train on, {val}."
            return "\n".join([line, *self.notes])
        kind = "one item a line (--no-lines to read it as prose)"
        kind = kind if self.layout == "lines" else "records between blank lines"
        kind = "one item a row" if self.columns and self.columns.text else kind
        counts = f"{self.whole['items']:,} items to train on, {len(self.val):,} held out"
        labels = [f"Labels ({len(self.labels)}): {shorten(', '.join(self.labels), 300)}"]
        lines = [f"Data: a list, {kind}; {counts}.", *(labels if self.labels else [])]
        return "\n".join([*lines, *self.notes])


def survey_of(parts: Iterable[list[str]]) -> dict[str, Any]:
    alphabet, count, longest, items = set[str](), 0, 0, 0
    for texts in parts:
        alphabet.update(alphabet_of(texts))
        count, items = count + characters(texts), items + len(texts)
        longest = max(longest, max(map(len, texts)))
    letters = "".join(sorted(alphabet))
    return {"alphabet": letters, "characters": count, "longest": longest, "items": items}


def characters(texts: Sequence[str]) -> int:
    return sum(map(len, texts))


def subsample(texts: list[str], layout: Layout, limit: float) -> list[str]:
    """About `limit` characters, drawn evenly from the whole; or everything, if that is no more."""
    total = characters(texts)
    if total <= limit:
        return texts
    if layout == "prose":
        texts = [text[i : i + BLOCK] for text in texts for i in range(0, len(text), BLOCK)]
    return spread(texts, len(texts) * limit / total)
