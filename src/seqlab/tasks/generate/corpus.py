"""A generator's text: read, recognised as prose or items, and split."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import Any

from seqlab.config import SharedSettings
from seqlab.data.cache import cached
from seqlab.data.datasets import locate, python_reference
from seqlab.data.split import hold_out, overlap_among, twin_ids, twin_keys
from seqlab.data.text import (
    MAX_STREAMED_BYTES,
    digest_of,
    find_files,
    fingerprint,
    read_text,
    show_first_line,
    size_of,
    text_blocks,
)
from seqlab.data.tokenizer import alphabet_of
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.large import Large, choose_stride
from seqlab.tasks.generate.layout import SEAMS, Layout, is_list, items_of

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 500_000  # characters; a score on more is no more certain
MOST_IN_MEMORY = 12_000_000  # bytes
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
            return f"Data: running text; {self.characters:,} characters to train on, {held_out}."
        kind = "one item a line (--no-lines to read it as prose)"
        kind = kind if self.layout == "lines" else "records between blank lines"
        counts = f"{self.whole['items']:,} items to train on, {len(self.held_out):,} held out"
        return f"Data: a list, {kind}; {counts}."


def read_corpus(
    sources: Sequence[str], settings: SharedSettings, facts: dict[str, Any] | None = None
) -> Corpus:
    """With the `facts` of a run, the text is read in the way that it was for that run."""
    files = find_files(locate(sources), most=MAX_STREAMED_BYTES)
    if facts is None and (size := size_of(files)) > MOST_IN_MEMORY:
        stride = choose_stride(size, settings.seconds)
        return _read_large(files, settings, stride, digest_of(files))
    if facts and (large := facts.get("large")):
        if digest_of(files) != large["digest"]:
            raise SeqlabError("The data is not what the run was started on. Restore it.")
        return _read_large(files, settings, **large)
    texts = read_texts(files, settings.encoding) if sources else [python_reference()]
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


def _read_large(files: list[Path], settings: SharedSettings, stride: int, digest: str) -> Corpus:
    encoding, size = settings.encoding, size_of(files)
    some = files[:: 1 + len(files) // 50]
    heads = ["".join(islice(text_blocks(file, encoding, SEAMS["prose"]), 8)) for file in some]
    show_first_line(files[0], heads[0], encoding)
    layout = _layout(heads, settings)
    given = read_items(settings.val, layout, encoding, "val") if settings.val else []
    large = Large(files, encoding, layout, size, digest, 0 if given else _share(size), stride)

    def write(path: Path) -> None:
        held_out, training = large.sample()
        if not all(any(map(str.strip, part)) for part in (training, given or held_out)):
            raise SeqlabError(f"{files[0]} has too little text among its blank space.")
        wanted, known = set(_keys(given or held_out, layout)), set[str]()

        def noting_twins(texts: list[str]) -> list[str]:
            known.update(wanted.intersection(_keys(texts, layout)))
            return texts

        survey = survey_of(map(noting_twins, large.parts()))
        corpus = Corpus(layout, training, given or held_out)
        corpus = _noting_overlap(corpus, known) if given else _without_twins(corpus, known)
        path.write_text(json.dumps([corpus.training, corpus.held_out, corpus.notes, survey]))

    saved = cached("corpora", large.key, f"{fingerprint(given)[:16]}.json", write)
    training, held_out, notes, survey = json.loads(saved.read_text())
    return Corpus(layout, training, held_out, tuple(notes), large, survey)


def survey_of(parts: Iterable[list[str]]) -> dict[str, Any]:
    alphabet, count, longest, items = set[str](), 0, 0, 0
    for texts in parts:
        alphabet.update(alphabet_of(texts))
        count, items = count + characters(texts), items + len(texts)
        longest = max(longest, max(map(len, texts)))
    letters = "".join(sorted(alphabet))
    return {"alphabet": letters, "characters": count, "longest": longest, "items": items}


def read_texts(files: list[Path], encoding: str | None) -> list[str]:
    texts = [read_text(file, encoding) for file in files]
    show_first_line(files[0], texts[0], encoding)
    return texts


def read_items(
    sources: Sequence[str], layout: Layout, encoding: str | None, part: str
) -> list[str]:
    """Text to be scored, laid out as the training text was."""
    texts = read_texts(find_files(locate(sources, part)), encoding)
    items = [item for text in texts for item in items_of(text, layout)]
    if not any(item.strip() for item in items):
        raise SeqlabError(f"{', '.join(sources)} has no text to score.")
    return items


def read_parts(sources: Sequence[str], layout: Layout, encoding: str | None) -> Iterable[list[str]]:
    """The same for a test set, which may be too large for memory, and so comes in parts."""
    files = find_files(locate(sources, "test"), most=MAX_STREAMED_BYTES)
    if (size := size_of(files)) > MOST_IN_MEMORY:
        return Large(files, encoding, layout, size, "", held_out_share=0, stride=1).parts()
    return [read_items(sources, layout, encoding, "test")]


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
    mask = hold_out(twin_ids(items), _share(characters(items)), strata)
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
    return _without_twins(Corpus("prose", training, [end for end in ends if end]))


def _without_twins(corpus: Corpus, known: set[str] | None = None) -> Corpus:
    """Less the held-out items, or distinctive lines, whose keys the training text has."""
    known = set(_keys(corpus.training, corpus.layout)) if known is None else known
    if corpus.layout == "prose":
        lines = (text.split("\n") for text in corpus.held_out)
        fresh = [
            "\n".join(compress(part, (key not in known for key in _distinctive(part))))
            for part in lines
        ]
    else:
        fresh = list(
            compress(corpus.held_out, (key not in known for key in twin_keys(corpus.held_out)))
        )
    if characters([text.strip() for text in fresh]) <= 0.02 * characters(corpus.held_out):
        return _noting_overlap(corpus, known)
    dropped, unit = (
        characters(corpus.held_out) - characters(fresh),
        corpus.layout.replace("prose", "lines"),
    )
    note = f"Left out {dropped:,} held-out characters, in {unit} that the training text also has."
    return replace(corpus, held_out=[text for text in fresh if text], notes=(note,) * bool(dropped))


def _noting_overlap(corpus: Corpus, known: set[str] | None = None) -> Corpus:
    known = set(_keys(corpus.training, corpus.layout)) if known is None else known
    keys, unit = _keys(corpus.held_out, corpus.layout), "items"
    if corpus.layout == "prose":
        keys, unit = [key for key in keys if _is_distinctive(key)] or [*filter(None, keys)], "lines"
    note = overlap_among(keys, known, unit)
    return replace(corpus, notes=(note,)) if note else corpus


def _keys(texts: list[str], layout: Layout) -> list[str]:
    return twin_keys("\n".join(texts).split("\n") if layout == "prose" else texts)


def _distinctive(lines: list[str]) -> list[str | None]:
    return [key if _is_distinctive(key) else None for key in twin_keys(lines)]


def _is_distinctive(key: str) -> bool:
    return len(key.encode()) >= DISTINCTIVE
