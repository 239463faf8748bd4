"""Everything that turns texts into scores: the network, and the linear models."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from seqlab.data.ngrams import BITS, Ngrams, narrowed
from seqlab.tasks.classify.baseline import Linear
from seqlab.tasks.classify.blend import USUAL, Parts
from seqlab.tasks.classify.fields import Fields
from seqlab.tasks.classify.network import MAX_TOKENS

SCORED = "scored."
"""Before the names of the tables of a model that has not seen the held-out texts."""
PLENTY = 3_000_000  # n-grams in all the texts, from which one that is in a single text is dropped


@dataclass(frozen=True)
class Vocabulary:
    """The n-grams that have weights."""

    ngrams: Ngrams
    fields: Fields
    hashes: np.ndarray
    """Sorted, each with the number of its view above its `BITS`."""

    @classmethod
    def fit(
        cls, texts: Sequence[str], ngrams: Ngrams, fields: Fields, room: int
    ) -> tuple[Self, sparse.csr_array]:
        """The commonest, as many as there is `room` for; and which of them each text has."""
        found, hashes, counts = list(_found(texts, ngrams, fields)), [], []
        least = 1 if sum(view.nnz for view in found) < PLENTY else 2
        for number, view in enumerate(found):
            seen, texts_with = np.unique(view.indices, return_counts=True)
            hashes.append(seen[texts_with >= least] + (number << BITS))
            counts.append(texts_with[texts_with >= least])
        commonest = np.argsort(-np.concatenate(counts), kind="stable")[:room]
        vocabulary = cls(
            ngrams, fields, np.sort(np.concatenate(hashes)[commonest]).astype(np.int32)
        )
        return vocabulary, vocabulary._narrowed(found)

    def present(self, texts: Sequence[str]) -> sparse.csr_array:
        """(texts, n-grams): 1 where a text has one."""
        return self._narrowed(list(_found(texts, self.ngrams, self.fields)))

    def _narrowed(self, found: list[sparse.csr_array]) -> sparse.csr_array:
        ends = np.searchsorted(self.hashes, np.arange(len(found) + 1, dtype=np.int32) << BITS)
        views = [
            narrowed(view, self.hashes[start:end] & ((1 << BITS) - 1))
            for view, start, end in zip(found, ends, ends[1:], strict=False)
        ]
        return sparse.hstack(views, "csr") if len(views) > 1 else views[0]

    @property
    def are_words(self) -> np.ndarray:
        return self.ngrams.are_words(self.hashes) | (self.hashes >> BITS >= self.fields.count)

    @property
    def blocks(self) -> np.ndarray:
        """A number for the words, and another for the characters, of each view."""
        return 2 * (self.hashes >> BITS) + self.are_words


def _found(texts: Sequence[str], ngrams: Ngrams, fields: Fields) -> Iterator[sparse.csr_array]:
    for number, view in enumerate(fields.views(texts)):
        yield (ngrams if number < fields.count else Ngrams(1, 0)).of(view)


@dataclass(frozen=True)
class NgramModels:
    vocabulary: Vocabulary
    linear: dict[str, Linear]

    def tables(self, prefix: str = "") -> dict[str, Tensor]:
        ngrams, hashes = self.vocabulary.ngrams, self.vocabulary.hashes
        arrays = {"ngrams": np.array([ngrams.words, ngrams.characters]), "hashes": hashes}
        for name, model in self.linear.items():
            arrays |= {f"{prefix}{name}.{key}": part for key, part in model.saved().items()}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_tables(cls, tables: Mapping[str, Tensor], fields: Fields, prefix: str = "") -> Self:
        saved = defaultdict[str, dict[str, np.ndarray]](dict)
        for key in sorted(key for key in tables if key.startswith(prefix)):
            name, _, part = key.removeprefix(prefix).partition(".")
            if name in USUAL:
                saved[name][part] = tables[key].numpy()
        vocabulary = Vocabulary(
            Ngrams(*tables["ngrams"].tolist()), fields, tables["hashes"].numpy()
        )
        return cls(vocabulary, {name: Linear.of(parts) for name, parts in saved.items()})

    def scores(self, texts: Sequence[str], names: Collection[str]) -> Parts:
        if not (wanted := [name for name in self.linear if name in names]):
            return {}
        present = self.vocabulary.present(texts)
        return {name: self.linear[name](present) for name in wanted}


def cut_notes(lengths: np.ndarray) -> list[str]:
    if not (cut := np.count_nonzero(lengths > MAX_TOKENS)):
        return []
    return [f"The network reads only the first {MAX_TOKENS:,} tokens of {cut:,} very long texts."]
