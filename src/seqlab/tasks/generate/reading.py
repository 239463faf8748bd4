"""Reading a generator's text, as prose or as items, whole or in blocks."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from seqlab.config import SharedSettings
from seqlab.data.cache import cached
from seqlab.data.datasets import locate, python_reference
from seqlab.data.folders import find_files
from seqlab.data.split import TwinRule, twin_rule
from seqlab.data.text import (
    MAX_STREAMED_BYTES,
    check_size,
    digest_of,
    fingerprint,
    read_texts,
    show_first_line,
    text_blocks,
)
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.corpus import Corpus, survey_of
from seqlab.tasks.generate.holdout import (
    held_out_share,
    keys_of,
    noting_overlap,
    split_items,
    split_prose,
    without_twins,
)
from seqlab.tasks.generate.large import Large, choose_stride
from seqlab.tasks.generate.layout import SEAMS, Layout, is_list, items_of

MOST_IN_MEMORY = 12_000_000  # bytes
FEWEST_CHARACTERS = 3


def read_corpus(
    sources: Sequence[str], settings: SharedSettings, facts: dict[str, Any] | None = None
) -> Corpus:
    """With the `facts` of a run, the text is read in the way that it was for that run."""
    files, twins = find_files(locate(sources)), twin_rule(facts)
    if facts is None and (size := check_size(files, MAX_STREAMED_BYTES)) > MOST_IN_MEMORY:
        stride = choose_stride(size, settings.seconds)
        return _read_large(files, settings, twins, size, stride, digest_of(files))
    if facts and (large := facts.get("large")):
        if digest_of(files) != large["digest"]:
            raise SeqlabError("The data is not what the run was started on. Restore it.")
        # A run that did not save the size took a packed file to be a third of it.
        guess = sum(f.stat().st_size * (3 if f.suffix.lower() == ".gz" else 1) for f in files)
        return _read_large(files, settings, twins, **{"size": guess} | large)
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
        return noting_overlap(Corpus(layout, training, held_out, twins))
    if layout == "prose":
        return split_prose([text for text in texts if text], twins)
    corpus = split_items(by_file, layout, twins)
    if corpus.held_out:
        return corpus
    if settings.lines or settings.records:
        raise SeqlabError(f"{name} has too few different items to hold any out. The minimum is 2.")
    return split_prose([text for text in texts if text], twins)  # one line, over and over


def _read_large(
    files: list[Path],
    settings: SharedSettings,
    twins: TwinRule,
    size: int,
    stride: int,
    digest: str,
) -> Corpus:
    encoding = settings.encoding
    some = files[:: 1 + len(files) // 50]
    heads = ["".join(islice(text_blocks(file, encoding, SEAMS["prose"]), 8)) for file in some]
    show_first_line(files[0], heads[0], encoding)
    layout = _layout(heads, settings)
    given = read_items(settings.val, layout, encoding, "val") if settings.val else []
    large = Large(
        files, encoding, layout, size, digest, 0 if given else held_out_share(size), stride
    )

    def write(path: Path) -> None:
        held_out, training = large.sample()
        if not all(any(map(str.strip, part)) for part in (training, given or held_out)):
            raise SeqlabError(f"{files[0]} has too little text among its blank space.")
        wanted, known = set(keys_of(given or held_out, layout, twins)), set[str]()

        def noting_twins(texts: list[str]) -> list[str]:
            known.update(wanted.intersection(keys_of(texts, layout, twins)))
            return texts

        survey = survey_of(map(noting_twins, large.parts()))
        corpus = Corpus(layout, training, given or held_out, twins)
        corpus = noting_overlap(corpus, known) if given else without_twins(corpus, known)
        path.write_text(
            json.dumps([corpus.training, corpus.held_out, corpus.notes, survey]), "ascii"
        )

    saved = cached("corpora", large.key, f"{fingerprint(given, [twins])[:16]}.json", write)
    training, held_out, notes, survey = json.loads(saved.read_bytes())
    return Corpus(layout, training, held_out, twins, tuple(notes), large, survey)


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
    files = find_files(locate(sources, "test"))
    if (size := check_size(files, MAX_STREAMED_BYTES)) > MOST_IN_MEMORY:
        return Large(files, encoding, layout, size, "", held_out_share=0, stride=1).parts()
    return [read_items(sources, layout, encoding, "test")]


def _layout(texts: list[str], settings: SharedSettings) -> Layout:
    if settings.records:
        return "records"
    if settings.lines is not None:
        return "lines" if settings.lines else "prose"
    # The standard word-level benchmarks carry their context from one line to the next.
    if settings.tokenizer == "word":
        return "prose"
    return "lines" if is_list("\n".join(text.strip("\n") for text in texts)) else "prose"
