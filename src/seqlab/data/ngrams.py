"""Which word and character n-grams each text has, hashed, with no Python loop over the text."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from seqlab.data.tokenizer import code_points

BITS = 24  # of a hash; the few n-grams that collide are nearly all too rare to matter
CHARACTERS_AT_ONCE = 200_000  # so that the working arrays stay in a CPU's cache
FEW = 300_000  # n-grams, which are searched for sooner than a table of all hashes is filled
MIXER = np.uint64(0x9E3779B97F4A7C15)
SPACE, LETTER, ALONE = range(3)


@dataclass(frozen=True)
class Ngrams:
    """The longest n-grams of each kind, or 0 for none. Letter case is ignored."""

    words: int
    characters: int

    def of(self, texts: Sequence[str]) -> sparse.csr_array:
        """(texts, 2**BITS): 1 where a text has an n-gram."""
        columns, counts = [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
        for chunk in _chunks(texts):
            pairs = np.sort(np.concatenate(list(self._pairs(chunk))))
            pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
            columns.append((pairs & np.uint64((1 << BITS) - 1)).astype(np.int32))
            counts.append(
                np.bincount((pairs >> np.uint64(BITS)).astype(np.int64), minlength=len(chunk))
            )
        indices, starts = (
            np.concatenate(columns),
            np.cumsum(np.concatenate(counts)).astype(np.int32),
        )
        ones = np.ones(len(indices), np.float32)
        return sparse.csr_array((ones, indices, starts), shape=(len(texts), 1 << BITS))

    def are_words(self, hashes: np.ndarray) -> np.ndarray:
        """Where there are both kinds, a hash's last bit tells which it is."""
        return (hashes % 2 == 1) | (self.characters == 0)

    def _pairs(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """Each n-gram's hash, under the number of its text. A NUL on each side marks the ends."""
        joined = "".join(f"\0{text.replace(chr(0), ' ')}\0" for text in texts)
        letters = code_points(unicodedata.normalize("NFKC", joined).lower().replace("’", "'"))
        owners = ((np.cumsum(letters == 0) - 1) // 2).astype(np.uint64)
        if self.characters:
            runs = _runs(letters.astype(np.uint64) + MIXER, owners, self.characters)
            yield from (pairs & ~np.uint64(1) for pairs in runs)
        if self.words:
            hashes, starts = _words(letters)
            runs = _runs(hashes, owners[starts], self.words)
            yield from (pairs | np.uint64(bool(self.characters)) for pairs in runs)


def _runs(symbols: np.ndarray, owners: np.ndarray, longest: int) -> Iterator[np.ndarray]:
    hashes = np.zeros(len(symbols), np.uint64)
    for n in range(min(longest, len(symbols))):
        hashes = hashes[: len(symbols) - n]
        hashes = ((hashes ^ hashes >> np.uint64(31)) + symbols[n:]) * MIXER
        within = owners[n:] == owners[: len(hashes)]
        yield (owners[n:] << np.uint64(BITS) | hashes >> np.uint64(64 - BITS))[within]


def _words(letters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each word, and where it starts. A sign or a Chinese character is a word alone."""
    kinds = _kinds()[np.minimum(letters, 0xFFFF)]
    goes_on = (kinds == LETTER) & (np.roll(kinds, 1) == LETTER)
    starts = np.flatnonzero(~goes_on)
    places = np.arange(len(letters)) - starts[np.cumsum(~goes_on) - 1]
    weights = np.cumprod(np.full(64, MIXER))[places & 63]
    hashes = np.add.reduceat((letters + np.uint64(1)) * weights, starts)
    visible = kinds[starts] != SPACE
    return hashes[visible], starts[visible]


@cache
def _kinds() -> np.ndarray:
    """The part that each character up to U+FFFF plays. Later ones, mostly emoji, stand alone."""
    kinds = np.full(0x10000, ALONE, np.uint8)
    for code in (*range(0xE00), *range(0x10A0, 0x3001), *range(0xAC00, 0xD7A4)):  # spaced scripts
        if chr(code).isspace():
            kinds[code] = SPACE
        elif unicodedata.category(chr(code))[0] in "LMN" or chr(code) == "'":
            kinds[code] = LETTER
    return kinds


def _chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text) + 2
        if size >= CHARACTERS_AT_ONCE or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def narrowed(found: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    """Only the columns of the sorted hashes `kept`."""
    if found.nnz < FEW or not len(kept):
        columns = np.searchsorted(kept, found.indices).astype(np.int32) + 1
        columns *= np.append(kept, -1)[columns - 1] == found.indices
    else:
        places = np.zeros(1 << BITS, np.int32)
        places[kept] = np.arange(1, len(kept) + 1)
        columns = places[found.indices]
    starts = np.append(0, np.cumsum(known := columns > 0, dtype=np.int32))[found.indptr]
    parts = found.data[: starts[-1]], columns[known] - 1, starts.astype(np.int32)
    return sparse.csr_array(parts, shape=(found.shape[0], len(kept)))


def weighted(present: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Each 1 replaced by its column's weight, and each row then scaled to length 1."""
    features = normalized(present, weights, None)
    features.data *= weights[present.indices]
    return features


def normalized(
    present: sparse.csr_array, weights: np.ndarray, blocks: np.ndarray | None
) -> sparse.csr_array:
    """The same, short of the weights. Given each column's block, each block has length 1."""
    squares, counts = np.square(weights)[:, None], np.diff(present.indptr)
    if blocks is None:
        values = np.repeat(1 / (np.sqrt(present @ squares[:, 0]) + 1e-6), counts)
    else:
        lengths = np.sqrt(present @ (squares * (blocks[:, None] == np.arange(blocks.max() + 1))))
        rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        values = (1 / (lengths + 1e-6))[rows, blocks[present.indices]]
    return sparse.csr_array((values, present.indices, present.indptr), shape=present.shape)


def inverse_frequency(present: sparse.csr_array) -> np.ndarray:
    """The IDF of TF-IDF: the rarer an n-gram, the more it weighs."""
    texts = np.bincount(present.indices, minlength=present.shape[1])
    return (1 + np.log((1 + present.shape[0]) / (1 + texts))).astype(np.float32)
