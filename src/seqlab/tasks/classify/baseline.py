"""Linear classifiers on n-grams: the baseline, and the other half of the default blend.

Both are linear SVMs. The baseline weighs each n-gram by its rarity (TF-IDF). The other weighs it,
for each class, by how much commoner it is in that class than outside it, as naive Bayes would
(NBSVM: Wang and Manning 2012, "Baselines and Bigrams").
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from seqlab.data.ngrams import inverse_frequency, weighted

MAX_WEIGHTS = 4_000_000  # n-grams times classes, which keeps a run under 50 MB
SCARCE = 8_000_000  # n-grams in all the texts; with fewer, naive Bayes rivals the SVM
BAYES_SHARE = 0.4
# The SVMs' C, fitted on SST-2, MR, IMDB and surnames. One class against many needs a closer fit
# than two do, and more text can bear it.
C_MULTICLASS, C_BINARY, C_SCARCE = 1.5, 1.0, 0.4
SMOOTHING = 1.0  # texts added to each count of an n-gram


def choose_ngrams(found: sparse.csr_array, classes: int) -> np.ndarray:
    """The hashes of the n-grams worth a weight: the commonest, as many as there is room for."""
    texts = np.bincount(found.indices)
    seen = np.flatnonzero(texts >= (1 if found.nnz < 3_000_000 else 2))
    room = MAX_WEIGHTS // (classes if classes > 2 else 2)
    return np.sort(seen[np.argsort(-texts[seen], kind="stable")[:room]]).astype(np.int32)


@dataclass(frozen=True)
class Linear:
    """Scores for each class. With two classes only the second's is stored."""

    weights: np.ndarray  # (n-grams, classes), the n-grams' scales included
    scales: np.ndarray  # (n-grams, classes or 1)
    bias: np.ndarray

    @classmethod
    def fit(
        cls,
        kind: str,
        present: sparse.csr_array,
        labels: np.ndarray,
        classes: int,
        words: np.ndarray,
    ) -> Self:
        """`kind` is tfidf or bayes, and `words` marks the columns that are word n-grams."""
        scored_classes = [1] if classes == 2 else range(classes)
        wanted = [labels == label for label in scored_classes]
        is_scarce = classes == 2 and present.nnz < SCARCE
        c = C_MULTICLASS if classes > 2 else C_SCARCE if is_scarce else C_BINARY
        if kind == "tfidf":
            scales = inverse_frequency(present)[:, None]
            features = weighted(present, scales[:, 0])
            fits = [_svm(features, members, c) for members in wanted]
        else:
            scales = np.stack([_log_ratio(present, members) for members in wanted], axis=1)
            if is_scarce:  # so that a word's many character n-grams do not drown it
                scales[words] *= 2
            fits = [
                _svm(weighted(present, scale), members, c, BAYES_SHARE if is_scarce else 0.0)
                for scale, members in zip(scales.T, wanted, strict=True)
            ]
        weights = np.stack([weight for weight, _ in fits], axis=1) * scales
        bias = np.array([bias for _, bias in fits], np.float32)
        return cls.of([weights.astype(np.float16), scales.astype(np.float16), bias])

    @classmethod
    def of(cls, saved: Sequence[np.ndarray]) -> Self:
        return cls(*(np.ascontiguousarray(part, np.float32) for part in saved))

    def saved(self) -> list[np.ndarray]:
        return [self.weights.astype(np.float16), self.scales.astype(np.float16), self.bias]

    def __call__(self, present: sparse.csr_array) -> np.ndarray:
        """(texts, classes)"""
        lengths = np.sqrt(present @ np.square(self.scales)) + 1e-6
        scores = present @ self.weights / lengths + self.bias
        return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores


def _log_ratio(present: sparse.csr_array, members: np.ndarray) -> np.ndarray:
    inside, outside = (
        present.T @ side.astype(np.float32) + SMOOTHING for side in (members, ~members)
    )
    return np.log(inside / inside.sum() * outside.sum() / outside)


def _svm(
    features: sparse.csr_array, members: np.ndarray, c: float, pull: float = 0.0
) -> tuple[np.ndarray, float]:
    """Weights and a bias. `pull` mixes in equal weights, which on log ratios are naive Bayes."""
    from sklearn.svm import LinearSVC  # a second to import, and needed only to train

    if members.all() or not members.any():
        return np.zeros(features.shape[1]), 1.0 if members.all() else -1.0
    with warnings.catch_warnings(action="ignore"):  # it stops short of convergence on purpose
        svm = LinearSVC(C=c, dual=True, tol=0.1, max_iter=15, random_state=0).fit(features, members)
    weights = svm.coef_[0]
    if pull:
        weights = weights + pull * (features @ weights).std() / (features.sum(1).std() + 1e-9)
    return weights / (1 + pull), svm.intercept_[0] / (1 + pull)
