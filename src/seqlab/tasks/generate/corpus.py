"""A generator's text, once it is read and split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from seqlab.data.split import TwinRule
from seqlab.data.text import fingerprint
from seqlab.data.tokenizer import alphabet_of
from seqlab.tasks.generate.large import Large
from seqlab.tasks.generate.layout import Layout

BLOCK = 4000  # characters in each piece of a subsample of prose


@dataclass(frozen=True)
class Corpus:
    """Whole documents if the layout is prose, and otherwise items."""

    layout: Layout
    training: list[str]
    held_out: list[str]
    twins: TwinRule
    notes: tuple[str, ...] = ()
    large: Large | None = None
    """If the text is too large for memory. `training` is then only an even sample of it."""
    survey: dict[str, Any] | None = None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.large.digest] if self.large else self.training, self.held_out)

    @cached_property
    def whole(self) -> dict[str, Any]:
        """The `alphabet` of all training texts, their `characters` and `items`, the `longest`."""
        return self.survey or survey_of([self.training])

    @property
    def characters(self) -> int:
        return self.whole["characters"]

    def searched(self, most: float) -> tuple[Iterable[list[str]], str]:
        """The training texts in which to look for copies, in parts, and a name for them."""
        if self.large and most >= self.characters:
            return self.large.parts(), self.share_named(self.characters)
        return [self.training], self.share_named(characters(self.training))

    def share_named(self, count: int) -> str:
        name = "the training text" if self.layout == "prose" else "the training data"
        return (
            name if count >= self.characters else f"{100 * count / self.characters:.2g}% of {name}"
        )

    def describe(self) -> str:
        if self.layout == "prose":
            held_out = f"{characters(self.held_out):,} held out"
            line = f"Data: running text; {self.characters:,} characters to train on, {held_out}."
            return "\n".join([line, *self.notes])
        kind = "one item a line (--no-lines to read it as prose)"
        kind = kind if self.layout == "lines" else "records between blank lines"
        counts = f"{self.whole['items']:,} items to train on, {len(self.held_out):,} held out"
        return "\n".join([f"Data: a list, {kind}; {counts}.", *self.notes])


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


def subsample(texts: list[str], layout: Layout, most: float) -> list[str]:
    """About `most` characters, drawn evenly from the whole; or everything, if that is no more."""
    total = characters(texts)
    if total <= most:
        return texts
    if layout == "prose":
        texts = [text[i : i + BLOCK] for text in texts for i in range(0, len(text), BLOCK)]
    count = max(1, int(len(texts) * most / total))
    return [texts[i * len(texts) // count] for i in range(count)]
