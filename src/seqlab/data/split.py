"""Choosing held-out examples so that nothing like them is left in the training data."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence

import numpy as np

_NOT_A_LETTER = re.compile(r"[^\w\0]+|_")
_ASCII_SIGNS = bytes(byte for byte in range(128) if _NOT_A_LETTER.match(chr(byte)))


def twin_keys(texts: Sequence[str]) -> list[str]:
    """Texts that differ only in case, spacing or punctuation get the same key."""
    if not texts:
        return []
    # Most of what goes is ASCII, which `translate` removes far faster than the pattern would.
    keys = "\0".join(texts).casefold().encode().translate(None, _ASCII_SIGNS).decode().split("\0")
    keys = [key if key.isascii() else _NOT_A_LETTER.sub("", key) for key in keys]
    return [key or "".join(text.split()) for key, text in zip(keys, texts, strict=True)]


def twin_ids(texts: Sequence[str]) -> list[int]:
    """The hashes of those keys, made in little memory."""
    parts = (twin_keys(texts[start : start + 500]) for start in range(0, len(texts), 500))
    return [text_hash(key) for keys in parts for key in keys]


def hold_out(
    keys: Sequence[int], share: float, strata: Sequence[Hashable] | None = None
) -> np.ndarray:
    """A mask of about `share` of each stratum. Rows with one key fall on the same side.

    Every stratum keeps a row for training. The choice depends on the keys alone, not on their
    order or on a seed, so all runs on the same data are scored on the same rows.
    """
    strata = [None] * len(keys) if strata is None else strata
    groups = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    sizes, taken = Counter(strata), Counter[Hashable]()
    wanted = {stratum: max(1, round(share * size)) for stratum, size in sizes.items()}
    mask = np.zeros(len(keys), dtype=bool)
    for key in sorted(groups):
        members = [strata[row] for row in groups[key]]
        if all(taken[stratum] >= wanted[stratum] for stratum in members):
            continue
        adding = Counter(members)
        # A large group may overshoot what is wanted, but may not take over half of a stratum.
        if all(2 * (taken[stratum] + n) <= sizes[stratum] for stratum, n in adding.items()):
            taken.update(adding)
            mask[groups[key]] = True
            if all(taken[stratum] >= count for stratum, count in wanted.items()):
                break
    return mask


def overlap_note(held_out: Sequence[str], training: Sequence[str], unit: str) -> str | None:
    """A warning, if any held-out text has a twin in the training data."""
    return overlap_among(twin_ids(held_out), set(twin_ids(training)), unit)


def overlap_among(
    held_out: Sequence[Hashable], known: Container[Hashable], unit: str
) -> str | None:
    """The same, from twin keys."""
    if not (twins := sum(key in known for key in held_out)):
        return None
    return (
        f"Overlap: {twins:,} of {len(held_out):,} held-out {unit} are also in the training data, "
        "which flatters the score."
    )


def text_hash(text: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1
