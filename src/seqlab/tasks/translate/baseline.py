"""The baseline: the translation of the most similar training source."""

from collections.abc import Sequence

import numpy as np

from seqlab.data.ngrams import Ngrams, inverse_frequency, narrowed, weighted
from seqlab.tasks.translate.data import Pair


def nearest_examples(sources: Sequence[str], train: Sequence[Pair]) -> list[str]:
    """For each source, the translation of the training source most like it, by TF-IDF."""
    known = [source for source, _ in train]
    are_sentences = sum(source.count(" ") for source in known) > 3 * len(known)
    ngrams = Ngrams(2, 0) if are_sentences else Ngrams(1, 3)
    found = ngrams.of(known)
    counts = np.bincount(found.indices)
    # An n-gram that most texts have says little, and would make the products dense.
    kept = np.flatnonzero((counts > 0) & (counts <= max(500, len(known) // 20)))
    present = narrowed(found, kept)
    rarity = inverse_frequency(present)
    library = weighted(present, rarity).T.tocsr()
    asked = weighted(narrowed(ngrams.of(sources), kept), rarity)
    best = [(asked[i : i + 100] @ library).toarray().argmax(1) for i in range(0, len(sources), 100)]
    return [train[i][1] for i in np.concatenate(best)]
