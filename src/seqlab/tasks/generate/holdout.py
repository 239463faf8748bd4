"""Which of a generator's text is held out, and keeping its twins apart from training."""

from dataclasses import replace
from itertools import compress

from seqlab.data.split import TwinRule, hold_out, overlap_among, twin_ids, twin_keys
from seqlab.errors import SeqlabError
from seqlab.tasks.generate.corpus import Corpus, characters
from seqlab.tasks.generate.layout import Layout

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT = 500_000  # characters; a score on more is no more certain
DISTINCTIVE = 24  # bytes of letters; a shorter line can recur by chance, like a speaker's name


def held_out_share(total: int) -> float:
    return min(HELD_OUT_SHARE, MOST_HELD_OUT / total)


def split_items(by_file: list[list[str]], layout: Layout, twins: TwinRule) -> Corpus:
    items = [item for items in by_file for item in items]
    # Files too small to spare an item are drawn from together.
    strata = [i if len(items) >= 5 else None for i, items in enumerate(by_file) for _ in items]
    mask = hold_out(twin_ids(items, twins), held_out_share(characters(items)), strata)
    return Corpus(layout, list(compress(items, ~mask)), list(compress(items, mask)), twins)


def split_prose(texts: list[str], twins: TwinRule) -> Corpus:
    """Hold out the end of each text, less any lines of it that the training part also has."""
    share = held_out_share(characters(texts))
    training, ends = [], []
    for text in texts:
        cut = max(1, int((1 - share) * len(text)))
        line_end = text.find("\n", cut - 1, cut + (len(text) - cut) // 2)
        cut = line_end + 1 if line_end >= 0 else cut
        training.append(text[:cut])
        ends.append(text[cut:])
    if not any(ends):
        raise SeqlabError("Each file is too short to hold any of it out. Join them into one.")
    return without_twins(Corpus("prose", training, [end for end in ends if end], twins))


def without_twins(corpus: Corpus, known: set[str] | None = None) -> Corpus:
    """Less the held-out items, or distinctive lines, whose keys the training text has."""
    known = set(keys_of(corpus.training, corpus.layout, corpus.twins)) if known is None else known
    if corpus.layout == "prose":
        lines = (text.split("\n") for text in corpus.held_out)
        fresh = [
            "\n".join(
                compress(part, (key not in known for key in _distinctive(part, corpus.twins)))
            )
            for part in lines
        ]
    else:
        keys = twin_keys(corpus.held_out, corpus.twins)
        fresh = list(compress(corpus.held_out, (key not in known for key in keys)))
    if characters([text.strip() for text in fresh]) <= 0.02 * characters(corpus.held_out):
        return noting_overlap(corpus, known)
    dropped, unit = (
        characters(corpus.held_out) - characters(fresh),
        corpus.layout.replace("prose", "lines"),
    )
    note = f"Left out {dropped:,} held-out characters, in {unit} that the training text also has."
    return replace(corpus, held_out=[text for text in fresh if text], notes=(note,) * bool(dropped))


def noting_overlap(corpus: Corpus, known: set[str] | None = None) -> Corpus:
    known = set(keys_of(corpus.training, corpus.layout, corpus.twins)) if known is None else known
    keys, unit = keys_of(corpus.held_out, corpus.layout, corpus.twins), "items"
    if corpus.layout == "prose":
        keys, unit = [key for key in keys if _is_distinctive(key)] or [*filter(None, keys)], "lines"
    note = overlap_among(keys, known, unit)
    return replace(corpus, notes=(note,)) if note else corpus


def keys_of(texts: list[str], layout: Layout, twins: TwinRule) -> list[str]:
    return twin_keys("\n".join(texts).split("\n") if layout == "prose" else texts, twins)


def _distinctive(lines: list[str], twins: TwinRule) -> list[str | None]:
    return [key if _is_distinctive(key) else None for key in twin_keys(lines, twins)]


def _is_distinctive(key: str) -> bool:
    return len(key.encode()) >= DISTINCTIVE
