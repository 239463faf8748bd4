"""A classifier's n-grams, tokenizer, sizes and optimizer, from the data and budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.data.batches import Rows
from seqlab.data.ngrams import Ngrams
from seqlab.data.tokenizer import LARGEST_ALPHABET, Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.classify.network import plain

BLEND = "blend"
BLENDED_BACKBONE = "hybrid"
SHORT_TEXT = 16  # characters; texts this short are spelt, not worded
LONG_TEXT = 600  # characters; in longer texts, parts of words add only noise
MOST_PASSES = 8

# Nominal rates on hardware of speed 1.
NGRAMS_A_SECOND = 25e6  # found in text
SVM_NGRAMS_A_SECOND = 20e6  # fitted, for each class
NETWORK_CHARACTERS_A_SECOND = 3e5
READ_CHARACTERS_A_SECOND = 25e6
CROWDED_NGRAMS = 15e6  # so many outgrow the caches, and take twice as long each
MOST_NGRAMS = 50e6  # which keeps fitting within about 3 GB


def backbone(settings: Settings) -> str:
    name = BLENDED_BACKBONE if settings.model in (None, BLEND) else str(settings.model)
    models.find(name)
    if name == "bigram":
        raise SeqlabError("A bigram table cannot classify. Try --model lstm, or the default.")
    return name


def ngram_count(ngrams: Ngrams, texts: Sequence[str]) -> float:
    """About how many n-grams the texts have, from a sample of them."""
    sample = texts[:: 1 + len(texts) // 200]
    return ngrams.of(sample).nnz * len(texts) / len(sample)


def choose_ngrams(
    texts: Sequence[str], classes: int, fits: int, seconds: float
) -> tuple[Ngrams, float]:
    """The richest n-grams that can be fitted in this time, and the share of the texts that can."""
    length = sum(map(len, texts)) / len(texts)
    if length < 2 * SHORT_TEXT:
        options = [Ngrams(2, 5), Ngrams(1, 3)]
    elif length < LONG_TEXT:
        options = [Ngrams(3, 5), Ngrams(2, 4), Ngrams(3, 0), Ngrams(2, 0)]
    else:
        options = [Ngrams(3, 0), Ngrams(2, 0)]
    svms = fits * (classes if classes > 2 else 1)
    # A count n of them takes n · (1 + n / CROWDED_NGRAMS) times what one does.
    linear = seconds / (1 / NGRAMS_A_SECOND + svms / SVM_NGRAMS_A_SECOND)
    affordable = min(MOST_NGRAMS, CROWDED_NGRAMS * ((0.25 + linear / CROWDED_NGRAMS) ** 0.5 - 0.5))
    for ngrams in options:
        if (count := ngram_count(ngrams, texts)) <= affordable:
            break
    return ngrams, min(1.0, affordable / count)


def train_tokenizer(texts: Sequence[str], settings: Settings) -> Tokenizer:
    total = sum(map(len, texts))
    sample = plain(texts[:: 1 + total // 2_000_000])
    alphabet = len(set("".join(sample)))
    by_character = total < SHORT_TEXT * len(texts) or alphabet > LARGEST_ALPHABET
    merged = int(np.clip(6 * total**0.5, 512, 16_000))
    kind = settings.tokenizer or ("char" if by_character else "bpe")
    return Tokenizer.train(kind, sample, settings.vocab or (merged if kind == "bpe" else 30_000))


def plan(settings: Settings, texts: Rows, tokenizer: Tokenizer, work: float) -> Plan:
    model, tokens = backbone(settings), len(texts.tokens)
    spelt = tokenizer.is_alphabet
    width = 96 if spelt or work > 100 else 64
    is_scarce = not spelt and tokens < 2_000_000  # most words have few labels to learn from
    shallow = is_scarce or model in models.RECURRENT
    shape = Shape(
        model=model, width=width, hidden=2 * width, layers=1 if shallow else 2, heads=2,
        context=64, dropout=0.2, causal=False, zero_init=True,
    )  # fmt: skip
    # Labels are few, so a step needs a few dozen of them however long the texts are.
    batch = settings.batch or int(np.clip(2048 / texts.lengths.mean(), 24, 128))
    batch = min(batch, max(2, len(texts) // 8))
    optimization = Optimization(lr=0.005, embedding_lr=0.01, other_lr=0.002, weight_decay=0.1)
    if is_scarce:
        optimization = replace(optimization, lr=0.002, embedding_lr=0.02, weight_decay=0.3)
    passes = MOST_PASSES * (2 if spelt else 1)
    return Plan(
        shape=shape,
        optimization=optimization,
        batch=batch,
        steps=max(100, passes * len(texts) // batch),
        token_splits=0.1 * (tokenizer.kind == "bpe" and is_scarce),
        token_dropout=0.05 if spelt else 0.4 if is_scarce else 0.2,
    )
