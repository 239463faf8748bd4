"""Which spans of the encoded training text each step takes."""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from seqlab.data.batches import EpochSampler, Rows, padded_for_bpe_dropout
from seqlab.plan import Plan
from seqlab.tasks.generate.windows import Windows

GROUP = 16  # steps whose items are drawn together, and then sorted into batches of like length


class Spans(NamedTuple):
    steps: int
    """In one epoch."""
    of: Callable[[int], Rows]


def of_prose(tokens: np.ndarray, plan: Plan, seed: int) -> Spans:
    """Windows that tile the text, from a new offset in each epoch."""
    context = plan.shape.context
    steps = max(1, round(len(tokens) / (plan.batch * context)))
    tiles, choices = steps * plan.batch, max(1, len(tokens) - context - 1)
    # Leaping by the golden ratio shuffles the tiles with no list of them.
    leap = next(n for n in count(int(0.618034 * tiles)) if math.gcd(n, tiles) == 1)
    lengths = np.full(plan.batch, min(context + 1, len(tokens) - 1))

    def rows(step: int) -> Rows:
        number, index = divmod(step, steps)
        chosen = (index * plan.batch + np.arange(plan.batch)) * leap % tiles
        offset = np.random.default_rng([seed, number]).integers(choices)
        return Rows(tokens, (offset + chosen * choices // tiles) % choices, lengths)

    return Spans(steps, rows)


def of_items(texts: Rows, plan: Plan, seed: int) -> Spans:
    """Each item once in an epoch; one that is longer than the context, in pieces."""
    pieces = Windows.over(texts, plan.shape.context).rows
    epochs = EpochSampler.by_length(
        padded_for_bpe_dropout(pieces.lengths - 1, plan.bpe_dropout), plan.batch, seed
    )
    return Spans(epochs.steps, lambda step: pieces[epochs[step]])


def of_countless_items(tokens: np.ndarray, eos: int, items: int, plan: Plan, seed: int) -> Spans:
    """With too many items to index: the next item after each of some random places."""
    span = plan.shape.context + 1

    def to_boundary(places: np.ndarray) -> np.ndarray:
        """The distance to the next boundary, or 0 if there is none within a span."""
        ahead = tokens.take(places[:, None] + np.arange(span), mode="clip") == eos
        ahead[:, 0] = False
        return ahead.argmax(1)

    def shuffle(rng: np.random.Generator) -> list[np.ndarray]:
        starts = rng.integers(len(tokens) - 1, size=GROUP * plan.batch)
        starts = (starts + to_boundary(starts)) % (len(tokens) - 1)
        ends = to_boundary(starts)
        spans = np.stack([starts, np.where(ends, ends + 1, span)], axis=1)
        return list(rng.permutation(spans[np.argsort(spans[:, 1])].reshape(GROUP, -1, 2)))

    groups = EpochSampler(GROUP, seed, shuffle)
    return Spans(max(1, items // plan.batch), lambda step: Rows(tokens, *groups[step].T))
