"""Reading a generator's text, as prose or as items, whole or in blocks."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from seqlab.data.cache import cached
from seqlab.data.datasets import locate, python_reference
from seqlab.data.folders import find_files
from seqlab.data.sources import Inputs, ReadContext, Source, listed
from seqlab.data.split import DedupRule, keys_among
from seqlab.data.text import (
    MAX_STREAMED_BYTES,
    TABLE_SUFFIXES,
    check_size,
    digest_of,
    fingerprint,
    read_texts,
    show_first_line,
    suffix,
    text_blocks,
)
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.columns import Columns, has_cells, read_cells
from seqlab.tasks.generate.corpus import Corpus, survey_of
from seqlab.tasks.generate.holdout import (
    keys_of,
    lines_of,
    noting_overlap,
    split_items,
    split_labelled,
    split_prose,
    val_share,
    without_duplicates,
)
from seqlab.tasks.generate.labels import label_of
from seqlab.tasks.generate.large import Large, choose_stride
from seqlab.tasks.generate.layout import SEAMS, Layout, is_list, items_of
from seqlab.tasks.generate.meta import Meta
from seqlab.tasks.generate.options import GenerateOptions

MAX_IN_MEMORY = 12_000_000  # bytes
MIN_CHARACTERS = 3
PLAIN = Columns()


def read_corpus(
    inputs: Inputs,
    options: GenerateOptions,
    ctx: ReadContext,
    seconds: float | None = None,
    meta: Meta | None = None,
) -> Corpus:
    """`seconds` is the budget. With a run's `meta`, the text is read as it was for that run."""
    columns = Columns(options.text, next(iter(options.label), None))
    if meta.columns if meta else has_cells(inputs.data, columns):
        return _read_columns(inputs, columns, options, ctx, meta)
    files, dedup = find_files(locate(inputs.data), ctx), meta.dedup if meta else "meaning"
    if tables := [file for file in files if suffix(file) in TABLE_SUFFIXES]:
        ctx.note(f"Reading {tables[0]} as plain text. To learn from a column, give --text.")
    read_large = partial(_read_large, files, inputs.val, options, ctx, dedup)
    if meta is None and (size := check_size(files, MAX_STREAMED_BYTES)) > MAX_IN_MEMORY:
        return read_large(size, choose_stride(size, seconds, ctx), digest_of(files))
    if meta and (large := meta.large):
        if digest_of(files) != large.digest:
            raise SeqlabError("The data is not what the run was started on. Restore it.")
        estimate = sum(f.stat().st_size * (3 if f.suffix.lower() == ".gz" else 1) for f in files)
        return read_large(large.size or estimate, large.stride, large.digest)
    texts = read_texts(files, ctx) if inputs.data else [python_reference()]
    name = listed(inputs.data)
    if (found := sum(len(text.strip()) for text in texts)) < MIN_CHARACTERS:
        raise SeqlabError(
            f"{name} has {found} characters of text. The minimum is {MIN_CHARACTERS}, "
            "and a useful model needs thousands."
        )
    layout = _layout(texts, options)
    by_file = [items_of(text, layout) for text in texts]
    if inputs.val:
        train = [item for items in by_file for item in items]
        val = read_items(inputs.val, layout, ctx, "val")
        return noting_overlap(Corpus(layout, train, val, dedup))
    if layout == "prose":
        return split_prose([text for text in texts if text], dedup)
    corpus = split_items(by_file, layout, dedup)
    if corpus.val:
        return corpus
    if options.lines or options.records:
        raise _too_few_items(inputs)
    return split_prose([text for text in texts if text], dedup)  # one line, over and over


def _read_columns(
    inputs: Inputs, columns: Columns, options: GenerateOptions, ctx: ReadContext, meta: Meta | None
) -> Corpus:
    cells = read_cells(inputs.data, columns, ctx, "train")
    layout = meta.layout if meta else cells.layout(options)
    items = cells.items(layout)
    if inputs.val:
        labels = [*dict.fromkeys(map(label_of, items))] if cells.labels else []
        val = read_items(inputs.val, layout, ctx, "val", cells.columns, labels)
        corpus = noting_overlap(Corpus(layout, items, val, "meaning"))
    elif layout == "prose":
        corpus = split_prose(items, "meaning")
    elif cells.labels:
        corpus = split_labelled(items, layout, "meaning")
    else:
        corpus = split_items([items], layout, "meaning")
    if not corpus.val:
        raise _too_few_items(inputs)
    return replace(corpus, columns=cells.columns)


def _too_few_items(inputs: Inputs) -> SeqlabError:
    name = listed(inputs.data)
    return SeqlabError(f"{name} has too few different items to hold any out. The minimum is 2.")


def _read_large(
    files: list[Path],
    val: Sequence[Source],
    options: GenerateOptions,
    ctx: ReadContext,
    dedup: DedupRule,
    size: int,
    stride: int,
    digest: str,
) -> Corpus:
    encoding = ctx.encoding
    some = files[:: 1 + len(files) // 50]
    heads = ["".join(islice(text_blocks(file, encoding, SEAMS["prose"]), 8)) for file in some]
    show_first_line(files[0], heads[0], ctx)
    layout = _layout(heads, options)
    given = read_items(val, layout, ctx, "val") if val else []
    large = Large(files, encoding, layout, size, digest, 0 if given else val_share(size), stride)

    def write(path: Path) -> None:
        val, train = large.sample()
        if not all(any(map(str.strip, part)) for part in (train, given or val)):
            raise SeqlabError(f"{files[0]} has too little text among its blank space.")
        wanted, known = set(keys_of(given or val, layout, dedup)), set[str]()

        def noting_duplicates(texts: list[str]) -> list[str]:
            known.update(keys_among(wanted, lines_of(texts, layout), dedup))
            return texts

        survey = survey_of(map(noting_duplicates, large.parts()))
        corpus = Corpus(layout, train, given or val, dedup)
        corpus = noting_overlap(corpus, known) if given else without_duplicates(corpus, known)
        path.write_text(json.dumps([corpus.train, corpus.val, corpus.notes, survey]), "ascii")

    saved = cached("corpora", large.key, f"{fingerprint(given, [dedup])[:16]}.json", write)
    train, val, notes, survey = json.loads(saved.read_bytes())
    return Corpus(layout, train, val, dedup, tuple(notes), large, survey)


def read_items(
    sources: Sequence[Source],
    layout: Layout,
    ctx: ReadContext,
    part: str,
    columns: Columns = PLAIN,
    labels: Collection[str] = (),
) -> list[str]:
    """Text to be scored, laid out as the training text was."""
    if has_cells(sources, columns, is_later=True):
        return read_cells(sources, columns, ctx, part).items(layout, labels)
    texts = read_texts(find_files(locate(sources, part), ctx), ctx)
    items = [item for text in texts for item in items_of(text, layout)]
    if not any(item.strip() for item in items):
        raise SeqlabError(f"{listed(sources)} has no text to score.")
    return items


def read_parts(sources: Sequence[Source], meta: Meta, ctx: ReadContext) -> Iterable[list[str]]:
    """The same for a test set, which may be too large for memory, and so comes in parts."""
    layout, columns = meta.layout, Columns(*meta.columns or PLAIN)
    if has_cells(sources, columns, is_later=True):
        return [read_items(sources, layout, ctx, "test", columns, meta.labels)]
    files = find_files(locate(sources, "test"), ctx)
    if (size := check_size(files, MAX_STREAMED_BYTES)) > MAX_IN_MEMORY:
        return Large(files, ctx.encoding, layout, size, "", val_share=0, stride=1).parts()
    return [read_items(sources, layout, ctx, "test")]


def _layout(texts: list[str], options: GenerateOptions) -> Layout:
    if options.records:
        return "records"
    if options.lines is not None:
        return "lines" if options.lines else "prose"
    # The standard word-level benchmarks carry their context from one line to the next.
    if options.tokenizer == "word":
        return "prose"
    return "lines" if is_list("\n".join(text.strip("\n") for text in texts)) else "prose"
