"""Everything that turns texts into scores: the network, the linear models and their blend."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from seqlab.console import say
from seqlab.data.ngrams import Ngrams, narrowed
from seqlab.data.tokenizer import Tokenizer
from seqlab.tasks.classify.baseline import Linear
from seqlab.tasks.classify.blend import Parts
from seqlab.tasks.classify.network import MAX_TOKENS, TextClassifier, encode


@dataclass(frozen=True)
class NgramModels:
    """The linear models, with the n-grams that they have weights for."""

    ngrams: Ngrams
    hashes: np.ndarray
    linear: dict[str, Linear]

    def tables(self) -> dict[str, Tensor]:
        arrays = {
            "ngrams": np.array([self.ngrams.words, self.ngrams.characters]),
            "hashes": self.hashes,
        }
        for name, model in self.linear.items():
            arrays |= {f"{name}.{i}": array for i, array in enumerate(model.saved())}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    @classmethod
    def from_tables(cls, tables: Mapping[str, Tensor]) -> Self:
        names = [key.removesuffix(".0") for key in sorted(tables) if key.endswith(".0")]
        linear = {
            name: Linear.of([tables[f"{name}.{i}"].numpy() for i in range(3)]) for name in names
        }
        return cls(Ngrams(*tables["ngrams"].tolist()), tables["hashes"].numpy(), linear)

    def scores(self, texts: Sequence[str], names: Collection[str]) -> Parts:
        if not (wanted := [name for name in self.linear if name in names]):
            return {}
        present = narrowed(self.ngrams.of(texts), self.hashes)
        return {name: self.linear[name](present) for name in wanted}


def network_scores(
    network: TextClassifier, tokenizer: Tokenizer, texts: Sequence[str]
) -> np.ndarray:
    rows = encode(texts, tokenizer)
    for note in cut_notes(rows.lengths):
        say(note)
    return network.scores(rows)


def cut_notes(lengths: np.ndarray) -> list[str]:
    if not (cut := np.count_nonzero(lengths > MAX_TOKENS)):
        return []
    return [f"The network reads only the first {MAX_TOKENS:,} tokens of {cut:,} very long texts."]
