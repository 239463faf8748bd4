"""Fitting the linear models: to be judged on texts that they have not seen, and then on all."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seqlab.data.ngrams import Ngrams, inverse_frequency, narrowed, weighted
from seqlab.tasks.classify import labels, recipe
from seqlab.tasks.classify.baseline import MAX_WEIGHTS, Linear, fitted_rows
from seqlab.tasks.classify.blend import Parts
from seqlab.tasks.classify.data import FOLDS, Examples
from seqlab.tasks.classify.fields import Fields, capitals
from seqlab.tasks.classify.predictor import NgramModels, Vocabulary
from seqlab.tasks.classify.reading import Labelled

MAX_BAYES_CLASSES = 20  # beyond which it adds too little for its time and size
FEW_IN_A_CLASS = 300  # texts, with which pairs of words are too rare to be of use
MAX_NGRAMS = 500_000  # in a vocabulary, where each class keeps only its largest weights
CASE_CHARACTERS, MIN_CASE_GAIN = 300_000, 0.02  # to try capitals on; and of the mistakes


class LinearFits(NamedTuple):
    scored: NgramModels
    """Fitted on the training texts alone."""
    final: NgramModels
    """On every text; or the same, if there was not time even for those."""
    val_parts: Parts
    """The scores of the validation texts, by models that had not seen them."""
    share: float
    """Of the training texts, that there was time for."""
    seconds: float
    """What they should have taken, by the cost model."""


def fit_linear(
    data: Examples, val: Labelled, fields: Fields, blended: bool, seconds: float
) -> LinearFits:
    train, classes = data.train, len(data.classes)
    second = "bayes" if classes <= MAX_BAYES_CLASSES else "entropy"
    sizes = np.array([*labels.counted(train.labels).values()])
    each = fitted_rows(sizes, len(train)).sum() / len(train)
    passes = each + blended * (classes if second == "bayes" else each)
    passes *= 1 if classes == 2 and not data.is_multi_label else 2  # each is fitted twice
    if second == "entropy" and not recipe.affords(train.texts, passes, seconds):
        blended, passes = False, 2 * each
    kinds = [second] * blended + ["tfidf"]
    is_sparse = classes > 2 and np.median(sizes) < FEW_IN_A_CLASS and not data.is_multi_label
    ngrams, share = recipe.choose_ngrams(train.texts, passes, seconds, is_sparse)
    used = train.thinned(share * train.characters, min_count=100)
    everything = data.everything if used is train else used
    room = MAX_WEIGHTS // classes if "bayes" in kinds else max(MAX_NGRAMS, MAX_WEIGHTS // classes)
    vocabulary, present = Vocabulary.fit(everything.texts, ngrams, fields, room)
    targets = data.targets(everything)

    fits = {
        "bayes": partial(Linear.bayes, words=vocabulary.are_words),
        "entropy": partial(Linear.entropy, blocks=vocabulary.blocks),
        "tfidf": partial(Linear.tfidf, blocks=vocabulary.blocks),
    }

    def fitted(present: sparse.csr_array, targets: sparse.csr_array) -> NgramModels:
        return NgramModels(vocabulary, {kind: fits[kind](present, targets) for kind in kinds})

    final, count = fitted(present, targets), len(used)
    seconds = recipe.linear_seconds(present.nnz, passes)
    if data.folds is None:
        scored = final if len(everything) == count else fitted(present[:count], targets[:count])
        return LinearFits(
            scored, final, scored.scores(val.texts, kinds), count / len(train), seconds
        )
    parts = {kind: np.zeros((len(train), classes), np.float32) for kind in kinds}
    for is_out in filter(np.any, (data.folds == fold for fold in range(FOLDS))):
        for kind, model in fitted(present[~is_out], targets[~is_out]).linear.items():
            parts[kind][is_out] = model(present[is_out])
    return LinearFits(final, final, parts, 1.0, seconds)


def fields_of(data: Examples) -> Fields:
    """Its text columns, and whether letter case tells anything of the labels."""
    count, sample = max(1, len(data.reader.text)), data.train.thinned(CASE_CHARACTERS, 100)
    views = Fields(count).views(sample.texts)[:count]
    main = int(np.argmax([sum(map(len, view)) for view in views]))
    return Fields(count, main, _case_helps(sample.texts, data.targets(sample)))


def _case_helps(texts: list[str], targets: sparse.csr_array) -> bool:
    """Whether the capitals clearly lower the error of a quick model of the words."""
    from sklearn.linear_model import Ridge

    if all(text == text.lower() for text in texts):
        return False
    texts = [text[:2000] for text in texts]
    blocks = [_words(view) for view in (texts, [*map(capitals, texts)])]
    truth = targets[:, np.argsort(-targets.sum(0), kind="stable")[:10]].toarray()
    is_odd = np.random.default_rng(0).permutation(len(texts)) % 2 == 1
    errors = np.zeros((2, len(texts)))
    for side, features in zip(errors, (blocks[0], sparse.hstack(blocks, "csr")), strict=True):
        for is_out in (is_odd, ~is_odd):
            model = Ridge(tol=0.01).fit(features[~is_out], truth[~is_out].astype(np.float32))
            side[is_out] = np.square(model.predict(features[is_out]) - truth[is_out]).sum(1)
    gains = errors[0] - errors[1]
    return bool(
        gains.mean() > max(MIN_CASE_GAIN * errors[0].mean(), 2 * gains.std() / len(gains) ** 0.5)
    )


def _words(texts: list[str]) -> sparse.csr_array:
    found = Ngrams(1, 0).of(texts)
    present = narrowed(found, np.unique(found.indices))
    return weighted(present, inverse_frequency(present))
