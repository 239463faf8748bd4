"""Which of a generator's text is held out, and keeping its near-duplicates apart from training."""

from dataclasses import replace
from itertools import compress

from seqlab.data.split import DedupRule, dedup_ids, dedup_keys, hold_out, keys_among, overlap_among
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.corpus import Corpus, characters
from seqlab.tasks.generate.labels import bare, label_of
from seqlab.tasks.generate.layout import Layout

VAL_SHARE = 0.1
MAX_VAL = 500_000  # characters; a score on more is no more certain
DISTINCTIVE = 24  # bytes of letters; a shorter line can recur by chance, like a speaker's name


def val_share(total: int) -> float:
    return min(VAL_SHARE, MAX_VAL / total)


def split_items(by_file: list[list[str]], layout: Layout, dedup: DedupRule) -> Corpus:
    items = [item for items in by_file for item in items]
    # Files too small to spare an item are drawn from together.
    strata = [i if len(items) >= 5 else None for i, items in enumerate(by_file) for _ in items]
    mask = hold_out(dedup_ids(items, dedup), val_share(characters(items)), strata)
    return Corpus(layout, list(compress(items, ~mask)), list(compress(items, mask)), dedup)


def split_labelled(items: list[str], layout: Layout, dedup: DedupRule) -> Corpus:
    """An item stays on one side, whatever labels it has."""
    keys, strata = dedup_ids([*map(bare, items)], dedup), [*map(label_of, items)]
    mask = hold_out(keys, val_share(characters(items)), strata)
    return Corpus(layout, list(compress(items, ~mask)), list(compress(items, mask)), dedup)


def split_prose(texts: list[str], dedup: DedupRule) -> Corpus:
    """Hold out the end of each text, less any lines of it that the training part also has."""
    share = val_share(characters(texts))
    train, ends = [], []
    for text in texts:
        cut = max(1, int((1 - share) * len(text)))
        line_end = text.find("\n", cut - 1, cut + (len(text) - cut) // 2)
        cut = line_end + 1 if line_end >= 0 else cut
        train.append(text[:cut])
        ends.append(text[cut:])
    if not any(ends):
        raise SeqlabError("Each file is too short to hold any of it out. Join them into one.")
    return without_duplicates(Corpus("prose", train, [end for end in ends if end], dedup))


def without_duplicates(corpus: Corpus, known: set[str] | None = None) -> Corpus:
    """Less the held-out items, or distinctive lines, whose keys the training text has."""
    known = _shared_keys(corpus) if known is None else known
    if corpus.layout == "prose":
        lines = (text.split("\n") for text in corpus.val)
        fresh = [
            "\n".join(
                compress(part, (key not in known for key in _distinctive(part, corpus.dedup)))
            )
            for part in lines
        ]
    else:
        keys = dedup_keys(corpus.val, corpus.dedup)
        fresh = list(compress(corpus.val, (key not in known for key in keys)))
    if characters([text.strip() for text in fresh]) <= 0.02 * characters(corpus.val):
        return noting_overlap(corpus, known)
    dropped, unit = (
        characters(corpus.val) - characters(fresh),
        corpus.layout.replace("prose", "lines"),
    )
    note = f"Left out {dropped:,} held-out characters, in {unit} that the training text also has."
    return replace(corpus, val=[text for text in fresh if text], notes=(note,) if dropped else ())


def noting_overlap(corpus: Corpus, known: set[str] | None = None) -> Corpus:
    known = _shared_keys(corpus) if known is None else known
    keys, unit = keys_of(corpus.val, corpus.layout, corpus.dedup), "items"
    if corpus.layout == "prose":
        keys, unit = [key for key in keys if _is_distinctive(key)] or [*filter(None, keys)], "lines"
    note = overlap_among(keys, known, unit)
    return replace(corpus, notes=(note,)) if note else corpus


def keys_of(texts: list[str], layout: Layout, dedup: DedupRule) -> list[str]:
    return dedup_keys(lines_of(texts, layout), dedup)


def lines_of(texts: list[str], layout: Layout) -> list[str]:
    """What can be a duplicate: lines, or items."""
    return "\n".join(texts).split("\n") if layout == "prose" else texts


def _shared_keys(corpus: Corpus) -> set[str]:
    wanted = {*keys_of(corpus.val, corpus.layout, corpus.dedup)}
    return keys_among(wanted, lines_of(corpus.train, corpus.layout), corpus.dedup)


def _distinctive(lines: list[str], dedup: DedupRule) -> list[str | None]:
    return [key if _is_distinctive(key) else None for key in dedup_keys(lines, dedup)]


def _is_distinctive(key: str) -> bool:
    return len(key.encode()) >= DISTINCTIVE
