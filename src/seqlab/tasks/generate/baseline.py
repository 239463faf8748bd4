"""The baseline: an n-gram model with interpolated Kneser-Ney smoothing (Chen and Goodman 1998).

    P(x | context) = (count - discount) / total  +  spare · P(x | shorter context)

An n-gram is one 64-bit key, a hash of its context above its last symbol. Sorting the keys then
counts the n-grams and groups them by context at once.
"""

from collections.abc import Callable

import numpy as np

SYMBOL_BITS = np.uint64(21)  # room for any Unicode character
MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-spread bits
AT_ONCE = 1 << 15  # positions, so that the working arrays stay in a CPU's cache
MIN_CHOSEN, MAX_CHOSEN = 500, 300_000  # the symbols for which the order is chosen
START = 0
"""The symbol that begins a text. No context reaches back past it."""


class KneserNey:
    def __init__(self, train: np.ndarray, order: int) -> None:
        self.tables = _count(np.asarray(train, np.uint32), order)

    def log_probabilities(self, symbols: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
        """ln P of each symbol. `floor` is its probability with nothing known."""
        probs = np.broadcast_to(floor, symbols.shape).astype(np.float64)
        for n, (keys, counts) in enumerate(self.tables, 1):
            asked = _keys(np.asarray(symbols, np.uint32), np.arange(len(symbols)), n)
            taken = _discounts(counts)[np.minimum(counts, 3)]
            firsts = _run_starts(keys >> SYMBOL_BITS)
            totals, spare = np.add.reduceat(counts, firsts), np.add.reduceat(taken, firsts)
            by_key = np.argsort(asked)  # sorted look-ups stay in the cache
            gram, seen = _look_up(keys, asked[by_key])
            context, known = _look_up(keys[firsts] >> SYMBOL_BITS, asked[by_key] >> SYMBOL_BITS)
            shorter = probs[by_key]
            mixed = seen * (counts[gram] - taken[gram]) + spare[context] * shorter
            probs[by_key] = np.where(known, mixed / totals[context], shorter)
        return np.log(probs)


def best_order(
    symbols: np.ndarray, highest: int, floor_of: Callable[[np.ndarray], np.ndarray]
) -> int:
    """Lowered for as long as that does better on a tenth of the text. In a long one, smoothing
    makes too high an order harmless."""
    if not MIN_CHOSEN <= len(symbols) <= MAX_CHOSEN:
        return highest
    is_val = np.arange(len(symbols)) * 50 // len(symbols) % 10 == 9
    train, val = symbols[~is_val], symbols[is_val]
    floor = floor_of(val)

    def log_likelihood(order: int) -> float:
        return float(KneserNey(train, order).log_probabilities(val, floor).sum())

    order, best = highest, log_likelihood(highest)
    while order > 1 and (lower := log_likelihood(order - 1)) > best:
        order, best = order - 1, lower
    return order


def _keys(symbols: np.ndarray, ends: np.ndarray, order: int) -> np.ndarray:
    """The key of the n-gram that ends at each of these positions."""
    keys = np.empty(len(ends), np.uint64)
    for first in range(0, len(ends), AT_ONCE):
        places = ends[first : first + AT_ONCE]
        context = np.zeros(len(places), np.uint64)
        for back in range(order - 1, 0, -1):
            before = symbols.take(places - back, mode="wrap")
            context *= before != START
            context = (context + before + np.uint64(1)) * MIXER >> SYMBOL_BITS
        keys[first : first + AT_ONCE] = context << SYMBOL_BITS | symbols[places]
    return keys


def _count(symbols: np.ndarray, order: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each order's distinct keys and counts. A shorter n-gram counts once for each distinct
    longer one that it ends, which is Kneser and Ney's idea."""
    tables, ends = [], np.arange(len(symbols), dtype=np.int32)
    for n in range(order, 0, -1):
        keys = _keys(symbols, ends, n)
        by_key = np.argsort(keys)
        firsts = _run_starts(keys := keys[by_key])
        tables.append((keys[firsts], np.diff(firsts, append=len(ends))))
        ends = np.sort(ends[by_key[firsts]])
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
