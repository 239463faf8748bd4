"""A generator's text: read, recognised as prose or items, and split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

from seqlab.config import SharedSettings
from seqlab.data.datasets import locate, python_reference
from seqlab.data.split import hold_out, overlap_note, twin_keys
from seqlab.data.text import find_files, fingerprint, read_text, show_first_line
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.layout import Layout, is_list, items_of

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 500_000  # characters; a score on more is no more certain
FEWEST_CHARACTERS = 3
DISTINCTIVE = 24  # bytes of letters; a shorter line can recur by chance, like a speaker's name
BLOCK = 4000  # characters in each piece of a subsample of prose


@dataclass(frozen=True)
class Corpus:
    """Whole documents if the layout is prose, and otherwise items."""

    layout: Layout
    training: list[str]
    held_out: list[str]
    notes: tuple[str, ...] = ()

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.training, self.held_out)

    def describe(self) -> str:
        training, held_out = characters(self.training), characters(self.held_out)
        if self.layout == "prose":
            return (
                f"Data: running text; {training:,} characters to train on, {held_out:,} held out."
            )
        kind = "one item a line (--no-lines to read it as prose)"
        kind = kind if self.layout == "lines" else "records between blank lines"
        counts = f"{len(self.training):,} items to train on, {len(self.held_out):,} held out"
        return f"Data: a list, {kind}; {counts}."


def read_corpus(sources: Sequence[str], settings: SharedSettings) -> Corpus:
    texts = read_texts(sources, settings.encoding) if sources else [python_reference()]
    name = ", ".join(sources)
    if (found := sum(len(text.strip()) for text in texts)) < FEWEST_CHARACTERS:
        raise SeqlabError(
            f"{name} has {found} characters of text. The minimum is {FEWEST_CHARACTERS}, "
            "and a useful model needs thousands."
        )
    layout = _layout(texts, settings)
    by_file = [items_of(text, layout) for text in texts]
    if settings.val:
        training = [item for items in by_file for item in items]
        held_out = read_items(settings.val, layout, settings.encoding, "val")
        return _noting_overlap(Corpus(layout, training, held_out))
    if layout == "prose":
        return _split_prose([text for text in texts if text])
    corpus = _split_items(by_file, layout)
    if corpus.held_out:
        return corpus
    if settings.lines or settings.records:
        raise SeqlabError(f"{name} has too few different items to hold any out. The minimum is 2.")
    return _split_prose([text for text in texts if text])  # one line, over and over


def read_texts(sources: Sequence[str], encoding: str | None, part: str = "train") -> list[str]:
    files = find_files(locate(sources, part))
    texts = [read_text(file, encoding) for file in files]
    show_first_line(files[0], texts[0], encoding)
    return texts


def read_items(
    sources: Sequence[str], layout: Layout, encoding: str | None, part: str
) -> list[str]:
    """Text to be scored, laid out as the training text was."""
    items = [
        item for text in read_texts(sources, encoding, part) for item in items_of(text, layout)
    ]
    if not any(item.strip() for item in items):
        raise SeqlabError(f"{', '.join(sources)} has no text to score.")
    return items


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


def _layout(texts: list[str], settings: SharedSettings) -> Layout:
    if settings.records:
        return "records"
    if settings.lines is not None:
        return "lines" if settings.lines else "prose"
    # The standard word-level benchmarks carry their context from one line to the next.
    if settings.tokenizer == "word":
        return "prose"
    return "lines" if is_list("\n".join(text.strip("\n") for text in texts)) else "prose"


def _share(total: int) -> float:
    return min(HELD_OUT_SHARE, MOST_HELD_OUT / total)


def _split_items(by_file: list[list[str]], layout: Layout) -> Corpus:
    items = [item for items in by_file for item in items]
    # Files too small to spare an item are drawn from together.
    strata = [i if len(items) >= 5 else None for i, items in enumerate(by_file) for _ in items]
    mask = hold_out(twin_keys(items), _share(characters(items)), strata)
    return Corpus(layout, list(compress(items, ~mask)), list(compress(items, mask)))


def _split_prose(texts: list[str]) -> Corpus:
    """Hold out the end of each text, less any lines of it that the training part also has."""
    share = _share(characters(texts))
    training, ends = [], []
    for text in texts:
        cut = max(1, int((1 - share) * len(text)))
        line_end = text.find("\n", cut - 1, cut + (len(text) - cut) // 2)
        cut = line_end + 1 if line_end >= 0 else cut
        training.append(text[:cut])
        ends.append(text[cut:])
    if not any(ends):
        raise SeqlabError("Each file is too short to hold any of it out. Join them into one.")
    known = set(_distinctive(_lines(training))) - {None}
    fresh = []
    for end in ends:
        lines = end.split("\n")
        fresh.append("\n".join(compress(lines, (key not in known for key in _distinctive(lines)))))
    if characters([text.strip() for text in fresh]) <= 0.02 * characters(ends):
        return _noting_overlap(Corpus("prose", training, [end for end in ends if end]))
    dropped = characters(ends) - characters(fresh)
    note = f"Left out {dropped:,} held-out characters, in lines that the training text also has."
    return Corpus("prose", training, [text for text in fresh if text], (note,) if dropped else ())


def _noting_overlap(corpus: Corpus) -> Corpus:
    held_out, training, unit = corpus.held_out, corpus.training, "items"
    if corpus.layout == "prose":
        lines = _lines(held_out)
        held_out = list(compress(lines, _distinctive(lines))) or [*filter(str.strip, lines)]
        training, unit = _lines(training), "lines"
    note = overlap_note(held_out, training, unit)
    return replace(corpus, notes=(note,)) if note else corpus


def _lines(texts: list[str]) -> list[str]:
    return "\n".join(texts).split("\n")


def _distinctive(lines: list[str]) -> list[str | None]:
    return [key if len(key.encode()) >= DISTINCTIVE else None for key in twin_keys(lines)]
