"""Which tokens share a prefix, a suffix or a word, so that a rare one can learn from the others."""

from collections.abc import Callable

import numpy as np

from seqlab.data.tokenizer import Tokenizer

Trait = Callable[[bytes], bytes]


def _word(piece: bytes) -> bytes:
    return piece.strip().lower()


# What follows a token depends most on how it ends, and whether it comes next on how it begins.
AS_INPUT: tuple[Trait, ...] = (lambda p: p[-1:], lambda p: p[-2:], lambda p: p[-3:], _word)
AS_OUTPUT: tuple[Trait, ...] = (lambda p: p[:1], lambda p: p[:2], lambda p: p[:3], _word)


def groups(tokenizer: Tokenizer, traits: tuple[Trait, ...]) -> np.ndarray:
    """(tokens, traits): the number of the group that each trait puts a token in."""
    numbers: dict[tuple[int, bytes], int] = {}
    return np.array(
        [
            [numbers.setdefault((i, trait(piece)), len(numbers)) for i, trait in enumerate(traits)]
            for piece in tokenizer.pieces
        ]
    )
