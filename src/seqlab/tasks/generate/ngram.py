"""The baseline: an n-gram model with interpolated Kneser-Ney smoothing (Chen and Goodman 1998).

    P(x | context) = (count - discount) / total  +  spare · P(x | shorter context)

An n-gram is one 64-bit key, a hash of its context above its last symbol. Sorting the keys then
counts the n-grams and groups them by context at once.
"""

from collections.abc import Iterator

import numpy as np

SYMBOL_BITS = np.uint64(21)  # room for any Unicode character
MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-spread bits
START = 0
"""The symbol that begins a text. No context reaches back past it."""


def log_probabilities(
    training: np.ndarray, held_out: np.ndarray, order: int, floor: np.ndarray | float
) -> np.ndarray:
    """ln P of each held-out symbol. `floor` is its probability with nothing known."""
    chances = np.broadcast_to(floor, held_out.shape).astype(np.float64)
    tables = _count(list(_keys(training, order)))
    for (keys, counts), asked in zip(tables, _keys(held_out, order), strict=True):
        taken = _discounts(counts)[np.minimum(counts, 3)]
        firsts = _run_starts(keys >> SYMBOL_BITS)
        totals, spare = np.add.reduceat(counts, firsts), np.add.reduceat(taken, firsts)
        by_key = np.argsort(asked)  # sorted look-ups stay in the cache
        gram, seen = _look_up(keys, asked[by_key])
        context, known = _look_up(keys[firsts] >> SYMBOL_BITS, asked[by_key] >> SYMBOL_BITS)
        shorter = chances[by_key]
        mixed = (seen * (counts[gram] - taken[gram]) + spare[context] * shorter) / totals[context]
        chances[by_key] = np.where(known, mixed, shorter)
    return np.log(chances)


def _keys(symbols: np.ndarray, order: int) -> Iterator[np.ndarray]:
    """The key of the n-gram that ends at each position, for n from 1 to `order`."""
    symbols = symbols.astype(np.uint64)
    context, is_start = np.zeros_like(symbols), symbols == START
    for _ in range(order):
        yield context << SYMBOL_BITS | symbols
        context[is_start] = 0
        context = np.roll((context + symbols + np.uint64(1)) * MIXER >> SYMBOL_BITS, 1)


def _count(keys_by_order: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each order's distinct keys and counts. A shorter n-gram counts once for each distinct
    longer one that it ends, which is Kneser and Ney's idea."""
    tables, positions = [], np.arange(len(keys_by_order[0]))
    for keys in reversed(keys_by_order):
        positions = positions[np.argsort(keys[positions])]
        firsts = _run_starts(keys[positions])
        tables.append((keys[positions[firsts]], np.diff(firsts, append=len(positions))))
        positions = positions[firsts]
    return tables[::-1]


def _discounts(counts: np.ndarray) -> np.ndarray:
    """What to take from a count of 0, 1, 2 and 3 or more, by Chen and Goodman's estimates."""
    n = np.bincount(np.minimum(counts, 5), minlength=6) + 1.0
    base, k = n[1] / (n[1] + 2 * n[2]), np.arange(1, 4)
    return np.append(0, np.clip(k - (k + 1) * base * n[2:5] / n[1:4], 0.1, k - 0.05))


def _run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


def _look_up(keys: np.ndarray, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
    return places, keys[places] == asked
