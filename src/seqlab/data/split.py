"""Choosing held-out examples so that nothing like them is left in the training data."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence, Set
from functools import cache
from itertools import compress
from typing import Literal, TypeVar

import numpy as np

T = TypeVar("T")
DedupRule = Literal["meaning", "alphanumeric"]
"""What near-duplicates must share. A run keeps the rule that split it; a new one gets the first."""

LONG_TEXT = 200  # characters, beyond which a text is a near-duplicate whatever its numbers' signs
_OPERATORS = "#%&*/@"  # which Unicode counts as punctuation
# As [-.]?\d(\W*\d)*, but starting with a set, which `re` searches for several times as fast.
_NUMBER = re.compile(r"[-.\d](?:(?<=\d)|\d)(?:\W*\d)*")


def dedup_keys(texts: Sequence[str], rule: DedupRule = "meaning") -> list[str]:
    """Texts that differ only in case, spacing or punctuation get the same key. Vowel signs,
    symbols and whatever stands within a number are none of those."""
    keys, folded = _stems(texts, rule)
    if rule == "meaning":
        keys = list(map(_with_numbers, keys, folded))
    return [key or "".join(text.split()) for key, text in zip(keys, texts, strict=True)]


def keys_among(wanted: Set[str], texts: Sequence[str], rule: DedupRule = "meaning") -> set[str]:
    """Which of these keys the texts have. Most are ruled out before their numbers are read."""
    stems, texts = {"", *(key.partition("\0")[0] for key in wanted)}, [*{*texts}]
    likely = compress(texts, map(stems.__contains__, _stems(texts, rule)[0]))
    return {key for key in dedup_keys([*likely], rule) if key in wanted}


def _stems(texts: Sequence[str], rule: DedupRule) -> tuple[list[str], list[str]]:
    """The keys, short of their numbers; and the texts in one case."""
    if not texts:
        return [], []
    folded = [text.casefold() for text in texts]
    if rule == "meaning":
        folded = [unicodedata.normalize("NFC", text).replace("−", "-") for text in folded]
    # Most of what goes is ASCII, which `translate` removes far faster than a pattern would.
    signs = bytes(code for code in range(1, 128) if _is_ignored(chr(code), rule))
    joined = "\0".join(folded).encode().translate(None, signs).decode()
    others = () if joined.isascii() else {*joined} - {"\0"}
    if rest := "".join(sorted(c for c in others if _is_ignored(c, rule))):
        joined = re.sub(f"[{rest}]+", "", joined)
    return joined.split("\0"), folded


@cache
def _is_ignored(character: str, rule: DedupRule) -> bool:
    if rule == "alphanumeric":
        return not character.isalnum()
    category = unicodedata.category(character)
    is_sign = category[0] in "PZ" or category in ("Cc", "Cf") or character == "`"
    return is_sign and character not in _OPERATORS


def _with_numbers(key: str, text: str) -> str:
    """With each number as it is written, which tells -5 from 5, 1.5 from 15 and 1 23 from 12 3."""
    if len(key) > LONG_TEXT or key.isalpha():
        return key
    numbers = (re.sub(r" ?([^\d ]) ?", r"\1", " ".join(n.split())) for n in _NUMBER.findall(text))
    return "\0".join([key, *numbers])


def dedup_ids(texts: Sequence[str], rule: DedupRule = "meaning") -> list[int]:
    """The hashes of those keys, made in little memory."""
    parts = (dedup_keys(texts[start : start + 500], rule) for start in range(0, len(texts), 500))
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


def folds_of(keys: Sequence[int], strata: Sequence[str], count: int) -> np.ndarray:
    """Each row's fold. Each stratum is dealt out in turn, and rows with one key stay together."""
    folds: dict[int, int] = {}
    for _, key in sorted(zip(strata, keys, strict=True)):
        folds.setdefault(key, len(folds) % count)
    return np.array([folds[key] for key in keys])


def spread(rows: list[T], count: float) -> list[T]:
    """About so many of the rows, evenly from them all."""
    if count >= len(rows):
        return rows
    count = max(1, int(count))
    return [rows[i * len(rows) // count] for i in range(count)]


def overlap_note(held_out: Sequence[str], train: Sequence[str], unit: str) -> str | None:
    """A warning, if any held-out text has a near-duplicate among the others."""
    return overlap_among(dedup_ids(held_out), set(dedup_ids(train)), unit)


def overlap_among(
    held_out: Sequence[Hashable], known: Container[Hashable], unit: str
) -> str | None:
    """The same, from their keys."""
    if not (duplicates := sum(key in known for key in held_out)):
        return None
    return (
        f"Overlap: {duplicates:,} of {len(held_out):,} held-out {unit} are also in the training "
        "data, which flatters the score."
    )


def text_hash(text: str) -> int:
    """A 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1
