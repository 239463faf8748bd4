"""Rows of token ids, and the batches that are drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from seqlab.data.tokenizer import Tokenizer

PADDING = -1


@dataclass(frozen=True)
class Rows:
    """Sequences of unequal length, as spans of one array. They may overlap."""

    tokens: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray]) -> Self:
        lengths = np.array([len(sequence) for sequence in sequences])
        return cls(np.concatenate(sequences), np.cumsum(lengths) - lengths, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.tokens, self.starts[rows], self.lengths[rows])

    def padded(self) -> np.ndarray:
        """(rows, longest), with `PADDING` on the right."""
        columns = np.arange(self.lengths.max())
        tokens = self.tokens.take(self.starts[:, None] + columns, mode="clip").astype(np.int64)
        return np.where(columns < self.lengths[:, None], tokens, PADDING)


def by_length(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Indices in batches of like length, each of at most `tokens` with its padding."""
    order = np.argsort(-lengths, kind="stable")
    batches, start = [], 0
    while start < len(order):
        count = max(1, tokens // max(1, int(lengths[order[start]])))
        batches.append(order[start : start + count])
        start += count
    return batches


def shuffled_by_length(
    lengths: np.ndarray, count: int, rng: np.random.Generator, jitter: float = 0.1
) -> list[np.ndarray]:
    """One pass in `count` batches of like length and equal size in tokens, in random order.

    `jitter` is the spread of lengths within a batch, as a share of their length.
    """
    order = np.argsort(np.log(lengths) + jitter * rng.standard_normal(len(lengths)))
    filled = np.cumsum(lengths[order])
    cuts = np.searchsorted(filled, np.arange(1, count) * filled[-1] / count, side="right")
    batches = [batch for batch in np.split(order, cuts) if len(batch)]
    return [batches[i] for i in rng.permutation(len(batches))]


class Passes:
    """The batch of any step, as a function of the seed alone: a resumed run sees the same ones."""

    def __init__(
        self, steps: int, seed: int, draw: Callable[[np.random.Generator], Sequence[np.ndarray]]
    ) -> None:
        self.steps, self.seed, self.draw = steps, seed, draw
        self.current = -1
        self.batches: Sequence[np.ndarray] = []

    def __getitem__(self, step: int) -> np.ndarray:
        number, index = divmod(step, self.steps)
        if number != self.current:
            self.current, self.batches = (
                number,
                self.draw(np.random.default_rng([self.seed, number])),
            )
        return self.batches[index % len(self.batches)]


def split_tokens(
    batch: np.ndarray, tokenizer: Tokenizer, chance: float, rng: np.random.Generator
) -> np.ndarray:
    """Undo some BPE merges at random, so that the model learns what its tokens are made of.

    This is BPE dropout (Provilkov et al. 2020), but seeded, and on ids already encoded.
    """
    if not chance:
        return batch
    split = (rng.random(batch.shape) < chance) & (batch != PADDING)
    whole = np.stack([batch, np.full_like(batch, PADDING)], axis=-1)
    doubled = np.where(split[..., None], tokenizer.halves[batch], whole).reshape(len(batch), -1)
    real = doubled != PADDING
    lengths = real.sum(1)
    return Rows(doubled[real], np.cumsum(lengths) - lengths, lengths).padded()
