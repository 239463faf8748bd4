"""A classifier's n-grams, tokenizer, sizes and optimizer, from the data and budget.

The constants were fitted by accuracy on SST-2, MR, IMDB, Banking77, GoEmotions and surnames.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.data.batches import Rows
from seqlab.data.ngrams import Ngrams
from seqlab.data.tokenizer import MAX_ALPHABET, Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.classify.network import plain
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.setup import SIZES, Setup
from seqlab.training.cost import COST
from seqlab.training.scaling import PowerLaw

BLEND = "blend"
BLENDED_BACKBONE = "hybrid"
SHORT_TEXT = 16  # characters; texts this short are spelt, not worded
LONG_TEXT = 600  # characters; in longer texts, parts of words add only noise
MAX_EPOCHS = 8  # or more, where there is more to learn and less to memorise
AMPLE_EPOCHS = 40  # of the usual network, that a budget has time for
MANY_CLASSES = 10
REFIT = 0.25  # the share of the training that is on every row
MAX_NGRAMS = 50e6  # which keeps fitting within about 3 GB
VOCAB_BY_CHARACTERS = PowerLaw(6, 0.5)
SCARCE_TOKENS = 2_000_000  # with fewer, most words have few labels to learn from
STEP_TOKENS = 2048
DROPOUT, BPE_DROPOUT = 0.2, 0.1
TOKEN_DROPOUT = {"spelt": 0.05, "scarce": 0.4, "plentiful": 0.2}
USUAL = Optimization(lr=0.005, embedding_lr=0.01, other_lr=0.002, weight_decay=0.1)
FOR_SCARCE_DATA = replace(USUAL, lr=0.002, embedding_lr=0.02, weight_decay=0.3)


def backbone(settings: Settings) -> str:
    name = BLENDED_BACKBONE if settings.model in (None, BLEND) else str(settings.model)
    if models.find(name).capabilities.family == "table":
        raise SeqlabError("A bigram table cannot classify. Try --model lstm, or the default.")
    return name


def leaves_the_choice(settings: Settings) -> bool:
    """Whether nothing was asked of a network, so that a few texts can do without one."""
    asked = "model", "steps", "epochs", "init", "batch", "lr", *SIZES
    return all(getattr(settings, name) is None for name in asked)


def ngram_count(ngrams: Ngrams, texts: Sequence[str]) -> float:
    """About how many n-grams the texts have, from a sample of them."""
    sample = texts[:: 1 + len(texts) // 200]
    return ngrams.of(sample).nnz * len(texts) / len(sample)


def choose_ngrams(
    texts: Sequence[str], svms: float, seconds: float, is_sparse: bool
) -> tuple[Ngrams, float]:
    """The richest n-grams that so many SVMs can be fitted on in this time, and the share of the
    texts that they can. If it `is_sparse`, a class has too few texts for pairs of words."""
    length = sum(map(len, texts)) / len(texts)
    if length < 2 * SHORT_TEXT:
        options = [Ngrams(2, 5), Ngrams(1, 3)]
    elif length < LONG_TEXT:
        options = [Ngrams(1, 4)] if is_sparse else [Ngrams(3, 5), Ngrams(2, 4), Ngrams(3, 0)]
        options += [Ngrams(2, 0)]
    else:
        options = [Ngrams(1, 4), Ngrams(1, 0)] if is_sparse else [Ngrams(3, 0), Ngrams(2, 0)]
    affordable = _affordable(svms, seconds)
    for ngrams in options:
        if (count := ngram_count(ngrams, texts)) <= affordable:
            break
    return ngrams, min(1.0, affordable / count)


def affords(texts: Sequence[str], svms: float, seconds: float) -> bool:
    """Whether there is time for them on words and characters."""
    return ngram_count(Ngrams(1, 4), texts) <= _affordable(svms, seconds)


def linear_seconds(count: float, svms: float) -> float:
    """A count n of n-grams takes n · (1 + n / cached) times what one does."""
    return count * (1 + count / COST.cached_ngrams) * _ngram_seconds(svms)


def _ngram_seconds(svms: float) -> float:
    return 1 / COST.hashed_ngrams + svms / COST.svm_ngrams


def _affordable(svms: float, seconds: float) -> float:
    """The inverse of `linear_seconds`."""
    linear, cached = seconds / _ngram_seconds(svms), COST.cached_ngrams
    return min(MAX_NGRAMS, cached * ((0.25 + linear / cached) ** 0.5 - 0.5))


def train_tokenizer(texts: Sequence[str], options: ClassifyOptions, cased: bool) -> Tokenizer:
    total = sum(map(len, texts))
    sample = plain(texts[:: 1 + total // 2_000_000], cased)
    alphabet = len(set("".join(sample)))
    by_character = total < SHORT_TEXT * len(texts) or alphabet > MAX_ALPHABET
    merged = int(np.clip(VOCAB_BY_CHARACTERS(total), 512, 16_000))
    kind = options.tokenizer or ("char" if by_character else "bpe")
    return Tokenizer.train(kind, sample, options.vocab or (merged if kind == "bpe" else 30_000))


def plan(
    setup: Setup[ClassifyOptions], texts: Rows, tokenizer: Tokenizer, classes: int, work: float
) -> Plan:
    model, tokens = backbone(setup.settings), len(texts.tokens)
    spelt = tokenizer.is_alphabet
    is_scarce = not spelt and tokens < SCARCE_TOKENS
    is_noisy = is_scarce and classes < MANY_CLASSES  # each text then says only a bit or two
    width, epochs = 96 if spelt or work > 100 else 64, MAX_EPOCHS * (2 if spelt else 1)
    if is_scarce and not is_noisy:  # where a larger network and more epochs go on gaining
        is_ample = work * COST.classifier_tokens > AMPLE_EPOCHS * tokens
        width, epochs = (128, 3 * MAX_EPOCHS) if is_ample else (width, 2 * MAX_EPOCHS)
    shallow = is_scarce or models.find(model).capabilities.family == "recurrent"
    shape = Shape(
        model=model, width=width, hidden=2 * width, layers=1 if shallow else 2, heads=2,
        context=64, dropout=DROPOUT, causal=False, zero_init=True,
    )  # fmt: skip
    # Labels are few, so a step needs a few dozen of them however long the texts are.
    batch = setup.batch or int(np.clip(STEP_TOKENS / texts.lengths.mean(), 24, 128))
    batch = min(batch, max(2, len(texts) // 8))
    return Plan(
        shape=shape,
        optimization=FOR_SCARCE_DATA if is_noisy else USUAL,
        batch=batch,
        steps=max(100, epochs * len(texts) // batch),
        refit=REFIT,
        bpe_dropout=BPE_DROPOUT if tokenizer.kind == "bpe" and is_scarce else 0.0,
        token_dropout=TOKEN_DROPOUT["spelt" if spelt else "scarce" if is_noisy else "plentiful"],
    )
