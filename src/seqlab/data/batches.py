"""Rows of token ids, and the batches that are drawn from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

PAD_ID = -1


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
        """(rows, longest), with `PAD_ID` on the right."""
        columns = np.arange(self.lengths.max())
        tokens = self.tokens.take(self.starts[:, None] + columns, mode="clip").astype(np.int64)
        return np.where(columns < self.lengths[:, None], tokens, PAD_ID)


def rounded(length: Any) -> Any:
    """The next of 4, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40... at or above each length.

    A CPU compiles its kernels anew for every shape of tensor, which takes longer than a step.
    Padding to these lengths keeps the shapes few.
    """
    step = np.where(length <= 8, 4, 2 ** np.log2(np.maximum(length - 1, 8)).astype(int) // 4)
    return -(-length // step) * step


def by_length(
    lengths: np.ndarray, tokens: int, order: np.ndarray | None = None
) -> list[np.ndarray]:
    """Indices in batches of like length, each filling `tokens` once padded."""
    padded = rounded(lengths)
    order = np.arange(len(lengths)) if order is None else order
    order = order[np.argsort(-padded[order], kind="stable")]
    batches, start = [], 0
    while start < len(order):
        count = max(1, tokens // max(1, int(padded[order[start]])))
        batches.append(order[start : start + count])
        start += count
    return batches


def fitted(batch: np.ndarray, length: int) -> np.ndarray:
    """Rows padded or cut to this length."""
    spare = max(0, length - batch.shape[1])
    return np.pad(batch[:, :length], ((0, 0), (0, spare)), constant_values=PAD_ID)


class EpochSampler:
    """The batch of any step, as a function of the seed alone: a resumed run sees the same ones."""

    def __init__(
        self, steps: int, seed: int, shuffle: Callable[[np.random.Generator], Sequence[np.ndarray]]
    ) -> None:
        self.steps, self.seed, self.shuffle = steps, seed, shuffle
        self.current = -1
        self.batches: Sequence[np.ndarray] = []

    @classmethod
    def by_length(cls, lengths: np.ndarray, batch: int, seed: int) -> Self:
        """Batches of like length, with new batch mates and in a new order in each epoch.

        They hold `batch` rows on average, and all about the same number of tokens.
        """
        tokens = round(batch * rounded(lengths).mean())

        def shuffle(rng: np.random.Generator) -> list[np.ndarray]:
            batches = by_length(lengths, tokens, rng.permutation(len(lengths)))
            return [batches[i] for i in rng.permutation(len(batches))]

        return cls(len(by_length(lengths, tokens)), seed, shuffle)

    def __getitem__(self, step: int) -> np.ndarray:
        number, index = divmod(step, self.steps)
        if number != self.current:
            self.current, self.batches = (
                number,
                self.shuffle(np.random.default_rng([self.seed, number])),
            )
        return self.batches[index]


def padded_for_bpe_dropout(lengths: Any, p: float) -> Any:
    """The positions to allow rows of these lengths, since splitting tokens lengthens them."""
    return np.ceil(lengths * (1 + 1.2 * p)).astype(int)
