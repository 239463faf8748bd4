"""Teaching a character model to expect characters that it has never seen.

Those are spelt in bytes, which its training text would never show. Each would then cost it about 40
nats, and in a small Chinese text they are 3% of all.
"""

import numpy as np

from seqlab.data.batches import Rows
from seqlab.data.tokenizer import FIRST_LEARNED, Tokenizer

RARE = 2, 3  # times seen. Such characters are about as many as the new ones in as much other text


def with_novelties(texts: Rows, tokenizer: Tokenizer) -> Rows:
    """With the first use of each rare character spelt in bytes. Its token keeps the other uses."""
    ids, firsts, counts = np.unique(texts.tokens, return_index=True, return_counts=True)
    places = firsts[(ids >= FIRST_LEARNED) & np.isin(counts, RARE)]
    sizes = np.ones_like(texts.tokens)
    spellings = [tokenizer.pieces[token] for token in texts.tokens[places]]
    sizes[places] = [*map(len, spellings)]
    tokens, moved = np.repeat(texts.tokens, sizes), np.append(0, sizes.cumsum())
    for start, spelling in zip(moved[places], spellings, strict=True):
        tokens[start : start + len(spelling)] = [1 + byte for byte in spelling]
    starts = moved[texts.starts]
    return Rows(tokens, starts, moved[texts.starts + texts.lengths] - starts)
