"""Linear classifiers on n-grams: the baseline, and the other half of the default blend.

Both are linear SVMs, one for each class against the rest. The baseline weighs each n-gram by its
rarity (TF-IDF). The other weighs it, for each class, by how much commoner it is in that class than
outside it, as naive Bayes would (NBSVM: Wang and Manning 2012, "Baselines and Bigrams"). With many
classes, it weighs it instead by how few of them it is in (Debole and Sebastiani 2003).
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from seqlab.data.ngrams import inverse_frequency, normalized, weighted

MAX_WEIGHTS = 4_000_000  # of one model, which keeps it under 25 MB
MAX_DENSE = 20_000_000  # weights, zeros included, in memory
SCARCE = 8_000_000  # n-grams in all the texts; with fewer, naive Bayes rivals the SVM
BAYES_SHARE = 0.4
# The SVMs' C, fitted on SST-2, MR, IMDB, surnames, Banking77 and GoEmotions. One class against many
# needs a closer fit than two do, and more text can bear it. Several labels are mostly noisy ones.
C_MULTICLASS, C_BINARY, C_SCARCE, C_SEVERAL = 1.5, 1.0, 0.4, 0.15
BALANCE = 0.3  # of several labels, a text of a rare one weighs its rarity to this power
SMOOTHING = 1.0  # texts added to each count of an n-gram
CHARACTER_GAIN = 1.5  # their length in a row, against that of the words
RARITY, MIN_FOCUS = 0.3, 0.1  # the power of IDF in an entropy weight; and in nats
PULLED_TEXTS, MIN_PULL, MAX_PULL = 6, 0.1, 0.7  # the pull is this many over a class's texts
MIN_NEGATIVES, NEGATIVES = 2000, 10  # the texts that a class is fitted against: for each of its own
HARD_SHARE, PROFILE = 0.7, 300  # of those, the most like it, by so many of its n-grams
PARTS = {"0": "weights", "1": "scales", "2": "bias", "blocks": "blocks", "rows": "rows"}
"""By the keys that they are saved under."""


def fitted_rows(sizes: np.ndarray, texts: int) -> np.ndarray:
    """How many texts the SVM of a class of each size is fitted on."""
    fewest = max(MIN_NEGATIVES, min(3 * texts / len(sizes), texts / 8))
    wanted = sizes + np.maximum(fewest, NEGATIVES * sizes).astype(int)
    return np.where(2 * wanted < texts, wanted, texts)


@dataclass(frozen=True)
class Linear:
    """Scores for each class. With two classes only the second's is stored."""

    weights: np.ndarray  # (n-grams, classes), the n-grams' scales included
    scales: np.ndarray  # (n-grams, classes or 1)
    bias: np.ndarray
    blocks: np.ndarray | None = None
    """Each n-gram's kind, odd for words, if the kinds are normalised apart."""
    rows: np.ndarray | None = None
    """Each weight's n-gram, if a class keeps only its largest."""

    @classmethod
    def tfidf(
        cls, present: sparse.csr_array, targets: sparse.csr_array, blocks: np.ndarray
    ) -> Self:
        return cls._shared(present, targets, blocks, inverse_frequency(present))

    @classmethod
    def entropy(
        cls, present: sparse.csr_array, targets: sparse.csr_array, blocks: np.ndarray
    ) -> Self:
        """A small class is also drawn to its mean, which varies less than a margin (Rocchio)."""
        scales = inverse_frequency(present) ** RARITY * _focus(present, targets) ** (1 - RARITY)
        pull = min(MAX_PULL, PULLED_TEXTS / max(1, np.median(targets.sum(0))))
        return cls._shared(present, targets, blocks, scales.astype(np.float32), pull)

    @classmethod
    def _shared(
        cls,
        present: sparse.csr_array,
        targets: sparse.csr_array,
        blocks: np.ndarray,
        scales: np.ndarray,
        pull: float = 0.0,
    ) -> Self:
        """With the same `scales` for every class."""
        kinds = np.unique(blocks)
        apart = blocks.astype(np.uint8) if len(kinds) > 1 else None
        scales[np.bincount(present.indices, minlength=len(scales)) == 0] = 0
        features = _normalized(present, scales, apart)
        features.data *= scales[present.indices]
        c, balance = _c(present, targets), 0 if _has_one_each(targets) else BALANCE
        room = min(len(scales), MAX_WEIGHTS // targets.shape[1])
        weights, rows, bias = [], [], []
        for members, used in _problems(features, targets):
            some = features if used is None else features[used]
            weight, intercept = _svm(some, members, c, balance=balance)
            if pull > MIN_PULL and members.any():
                mean = some[members].sum(0)
                weight = weight + pull * mean / (np.linalg.norm(mean) + 1e-9)
            kept = np.argpartition(-np.abs(weight), room)[:room] if room < len(scales) else ...
            weights.append((weight * scales)[kept].astype(np.float16))
            rows += [] if kept is ... else [kept.astype(np.int32)]
            bias.append(intercept)
        places = np.stack(rows, 1) if rows else None
        return cls(
            np.stack(weights, 1), scales[:, None].astype(np.float16), _of(bias), apart, places
        )

    @classmethod
    def bayes(cls, present: sparse.csr_array, targets: sparse.csr_array, words: np.ndarray) -> Self:
        """`words` marks the columns that are word n-grams."""
        is_scarce, wanted = _is_scarce(present, targets), _scored(targets).toarray().T
        totals = np.bincount(present.indices, minlength=present.shape[1])
        scales = np.stack([_log_ratio(present[members], totals) for members in wanted], axis=1)
        scales[totals == 0] = 0
        if is_scarce:  # so that a word's many character n-grams do not drown it
            scales[words] *= 2
        c, pull = _c(present, targets), BAYES_SHARE if is_scarce else 0.0
        fits = [
            _svm(weighted(present, scale), members, c, pull)
            for scale, members in zip(scales.T, wanted, strict=True)
        ]
        weights = np.stack([weight for weight, _ in fits], axis=1) * scales
        return cls(weights.astype(np.float16), scales.astype(np.float16), _of([b for _, b in fits]))

    @classmethod
    def of(cls, saved: Mapping[str, np.ndarray]) -> Self:
        return cls(**{PARTS[key]: part for key, part in saved.items()})

    def saved(self) -> dict[str, np.ndarray]:
        parts = {key: getattr(self, name) for key, name in PARTS.items()}
        return {key: np.ascontiguousarray(part) for key, part in parts.items() if part is not None}

    def __call__(self, present: sparse.csr_array) -> np.ndarray:
        """(texts, classes)"""
        matrix, scales = self._unpacked
        if self.blocks is None:
            lengths = np.sqrt(present @ np.square(scales)) + 1e-6
        else:
            present, lengths = _normalized(present, scales[:, 0], self.blocks), 1
        sums = present @ matrix
        scores = (sums.toarray() if sparse.issparse(sums) else sums) / lengths + self.bias
        return np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores

    @cached_property
    def _unpacked(self) -> tuple[np.ndarray | sparse.csr_array, np.ndarray]:
        weights, scales = self.weights.astype(np.float32), self.scales.astype(np.float32)
        if self.rows is None:
            return weights, scales
        kept, classes = weights.shape
        columns = np.tile(np.arange(classes, dtype=np.int32), kept)
        entries = weights.ravel(), (self.rows.ravel(), columns)
        matrix = sparse.csr_array(entries, (len(scales), classes))
        return matrix.toarray() if len(scales) * classes <= MAX_DENSE else matrix, scales


def _normalized(
    present: sparse.csr_array, scales: np.ndarray, blocks: np.ndarray | None
) -> sparse.csr_array:
    """Once scaled, a row has length 1, of which each block has its share."""
    features = normalized(present, scales, blocks)
    if blocks is not None:
        gains = np.where(np.arange(blocks.max() + 1) % 2, 1, CHARACTER_GAIN).astype(np.float32)
        gains /= np.linalg.norm(gains[np.bincount(blocks) > 0])
        features.data *= gains[blocks][present.indices]
    return features


def _focus(present: sparse.csr_array, targets: sparse.csr_array) -> np.ndarray:
    """How far each n-gram's spread over the classes is from an even one, in nats. Each count is
    taken as if the classes were of one size, and is smoothed by one text in all."""
    classes, sizes = targets.shape[1], np.maximum(1, targets.sum(0))
    counts = (present.T @ targets.astype(np.float32)).tocoo()
    texts = np.bincount(counts.row, counts.data, present.shape[1])
    rates = counts.data / sizes[counts.col]
    shares = rates / np.bincount(counts.row, rates, len(texts))[counts.row]
    evidence, floor = texts / (texts + 1), 1 / (texts + 1) / classes
    probs = shares * evidence[counts.row] + floor[counts.row]
    absent = classes - np.bincount(counts.row, minlength=len(texts))
    divergence = np.bincount(counts.row, probs * np.log(probs * classes), len(texts))
    return (divergence + absent * floor * np.log(floor * classes) + MIN_FOCUS) * evidence


def _of(values: list[float]) -> np.ndarray:
    return np.array(values, np.float32)


def _has_one_each(targets: sparse.csr_array) -> bool:
    return bool((np.diff(targets.indptr) == 1).all())


def _scored(targets: sparse.csr_array) -> sparse.csr_array:
    return targets[:, [1]] if targets.shape[1] == 2 and _has_one_each(targets) else targets


def _is_scarce(present: sparse.csr_array, targets: sparse.csr_array) -> bool:
    return _scored(targets).shape[1] == 1 and present.nnz < SCARCE


def _c(present: sparse.csr_array, targets: sparse.csr_array) -> float:
    if not _has_one_each(targets):
        return float(
            np.clip(C_SEVERAL * (20_000 / present.shape[0]) ** 0.5, C_SEVERAL, C_MULTICLASS)
        )
    if targets.shape[1] > 2:
        return C_MULTICLASS
    return C_SCARCE if _is_scarce(present, targets) else C_BINARY


def _problems(
    features: sparse.csr_array, targets: sparse.csr_array
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """For each class: which of the texts that it is fitted on are its own; and those texts, unless
    they are all. An SVM depends only on the texts near its margin, so a small class needs only the
    hard negatives and a sample of the rest (Yen et al. 2017, PPDSparse)."""
    count, rng, by_class = features.shape[0], np.random.default_rng(0), _scored(targets).tocsc()
    sizes = fitted_rows(np.diff(by_class.indptr), count)
    by_ngram = features.tocsc() if sizes.min() < count else None
    usual = features.mean(0)
    for label, size in enumerate(sizes):
        own = by_class.indices[by_class.indptr[label] : by_class.indptr[label + 1]]
        members = np.isin(np.arange(count), own, kind="table")
        if by_ngram is None or size == count or not len(own):
            yield members, None
            continue
        profile = features[own].mean(0) - usual
        top = np.argpartition(-profile, min(PROFILE, len(profile) - 1))[:PROFILE]
        likeness = by_ngram[:, top] @ profile[top]
        likeness[rng.integers(count, size=int((1 - HARD_SHARE) * (size - len(own))))] = np.inf
        used = np.union1d(own, np.argpartition(-np.where(members, np.inf, likeness), size)[:size])
        yield members[used], used


def _log_ratio(inside: sparse.csr_array, totals: np.ndarray) -> np.ndarray:
    counts = np.bincount(inside.indices, minlength=len(totals))
    ours, theirs = counts + SMOOTHING, totals - counts + SMOOTHING
    return np.log(ours / ours.sum() * theirs.sum() / theirs).astype(np.float32)


def _svm(
    features: sparse.csr_array,
    members: np.ndarray,
    c: float,
    pull: float = 0.0,
    balance: float = 0.0,
) -> tuple[np.ndarray, float]:
    """Weights and a bias. `pull` mixes in equal weights, which on log ratios are naive Bayes."""
    from sklearn import config_context
    from sklearn.svm import LinearSVC  # a second to import, and needed only to train

    if members.all() or not members.any():
        return np.zeros(features.shape[1]), 1.0 if members.all() else -1.0
    # It stops short of convergence on purpose.
    with warnings.catch_warnings(action="ignore"), config_context(assume_finite=True):
        sides = {True: members.mean() ** -balance, False: 1}
        svm = LinearSVC(C=c, class_weight=sides, dual=True, tol=0.1, max_iter=15, random_state=0)
        svm.fit(features, members)
    weights = svm.coef_[0]
    if pull:
        weights = weights + pull * (features @ weights).std() / (features.sum(1).std() + 1e-9)
    return weights / (1 + pull), svm.intercept_[0] / (1 + pull)
