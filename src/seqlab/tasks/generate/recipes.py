"""Sizes, tokenizer and optimizer for a generator: the tutorials', or tuned to data and budget."""

import math
from dataclasses import replace

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.data.tokenizer import LARGEST_ALPHABET, Kind, Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.generate.classic import FIRST_STEPS, classic_plan
from seqlab.tasks.generate.corpus import Corpus, characters, subsample
from seqlab.training.tuning import Pace

MOST_WORDS = 50_000
MOST_CHARACTERS = 8192
LARGEST_TABLE = 12_000  # tokens; a bigram has the square of this in weights
SHORT_ITEM = 24  # characters; items this short are spelt, not worded
LONGEST_CONTEXT = 256

# Training on hardware of speed 1 gets through this many tokens a second, times the parameters.
PARAMETER_TOKENS_A_SECOND = 7.2e10
ELEMENTWISE = 1200  # parameters' worth of other work, for each channel of each layer
SIZES = [
    (48, 2), (64, 2), (96, 2), (96, 3), (96, 4), (128, 4),
    (192, 4), (256, 4), (256, 6), (384, 6), (512, 8), (768, 12),
]  # fmt: skip
"""Width and layers."""
MOST_PASSES = 40


def train_tokenizer(corpus: Corpus, settings: Settings, work: float) -> Tokenizer:
    """BPE with a vocabulary that the text and budget can fill, unless characters are better."""
    total = characters(corpus.training)
    sample = "".join(subsample(corpus.training, corpus.layout, 100_000))
    is_logographic = len(set(sample)) > LARGEST_ALPHABET
    is_spelling = corpus.layout != "prose" and total / len(corpus.training) < SHORT_ITEM
    by_character = settings.recipe == "classic" or is_logographic or is_spelling or total < 10_000
    kind: Kind = settings.tokenizer or ("char" if by_character else "bpe")
    # The head costs as much as the blocks at about 4,000 tokens, so a short run wants fewer.
    useful = min(0.85 * total**0.58, 650 * work**0.4)
    merged = int(np.clip(128 * round(useful / 128), 384, 8192))
    if corpus.large:  # one size for every budget, so that one cache serves them
        merged = 4096
    if is_logographic:  # each character takes up to two merges of bytes
        merged += 2 * len(set(sample))
    size = settings.vocab or {"bpe": merged, "char": MOST_CHARACTERS, "word": MOST_WORDS}[kind]
    return Tokenizer.train(kind, corpus.training, size)


def plan(
    settings: Settings, tokens: int, lengths: np.ndarray | None, tokenizer: Tokenizer, work: float
) -> Plan:
    """`lengths` are those of the items, if the text is a list."""
    model = settings.model or ("gpt" if settings.recipe == "classic" else "hybrid")
    models.find(model)
    if model == "bigram" and tokenizer.size > LARGEST_TABLE:
        raise SeqlabError(
            f"A bigram table of {tokenizer.size:,} tokens is too large. "
            f"Give --vocab {LARGEST_TABLE} or less."
        )
    if settings.recipe == "classic":
        return classic_plan(model, tokens)

    shape = _shape(model, tokens, work)
    width, layers = settings.width or shape.width, settings.layers or shape.layers
    context = shape.context
    if lengths is not None:  # room for all but the longest items, and for their tokens to be split
        context = int(min(LONGEST_CONTEXT, 1.2 * np.quantile(lengths, 0.999) + 2))
    context = settings.context or max(2, min(context, tokens - 2))
    example = context if lengths is None else min(context, lengths.mean())
    # A step should be a small part of a pass, and a run should have hundreds of steps.
    step_tokens = np.clip(min(4 * tokens**0.5, 900 * work**0.3), 256, 16_384)
    batch = settings.batch or max(1, round(step_tokens / example))
    steps_a_pass = max(1.0, tokens / (batch * example))
    affordable = min(work / work_a_token(width, layers, tokenizer.size) / tokens, MOST_PASSES)
    pace = Pace.expected(settings, steps_a_pass, affordable)

    by_word = tokenizer.kind == "word"  # most words are rare, and so are soon overfitted
    caution = 1.6 * pace.caution(1.5, 17) if by_word else pace.caution(3.5, 25)
    if model in FIRST_STEPS[:-1]:
        caution = 0.0  # too weak to memorise anything
    rates = _rates(model, width, pace.haste(2.2))
    # On many passes over a longer prose text, forgetting sooner does better than more dropout.
    is_long = 0.0 if by_word or lengths is not None else np.interp(tokens, (5e4, 3e5), (0, 1))
    trade = 1 - 0.5 * float(is_long) * caution
    decay = pace.weight_decay(rates.lr, 1.35 if by_word else 3.15 * trade, most=1)
    is_table = model == "bigram"
    return Plan(
        shape=replace(shape, context=context, dropout=round(0.2 * caution * trade, 2)),
        optimization=rates
        if is_table
        else replace(
            rates, weight_decay=decay, balanced=True, families=0 if tokenizer.is_alphabet else 0.4
        ),
        batch=batch,
        steps=max(200, round(MOST_PASSES * steps_a_pass)),
        tied=0.1 if by_word and not is_table and model not in models.RECURRENT else 0,
        token_splits=0 if tokenizer.kind != "bpe" or is_table else round(0.03 + 0.07 * caution, 3),
        token_dropout=round(0.08 * caution, 3) if lengths is None else 0,
    )


def work_a_token(width: int, layers: int, vocabulary: int) -> float:
    """Seconds of training, on hardware of speed 1."""
    cost = _body(width, layers) + width * (vocabulary + ELEMENTWISE * layers)
    return cost / PARAMETER_TOKENS_A_SECOND


def _body(width: int, layers: int) -> int:
    return 10 * layers * width**2


def _shape(model: str, tokens: int, work: float) -> Shape:
    """The size nearest to what the budget can train and the text can fill."""
    wanted = min(38_000 * work**0.7, 800 * tokens**0.56)
    width, layers = min(SIZES, key=lambda size: abs(math.log(_body(*size) / wanted)))
    context = 64 if work < 15 or tokens < 50_000 else 128 if work < 2000 else 256
    shape = Shape(
        model=model, width=width, hidden=2 * width, layers=layers, heads=max(2, width // 64),
        context=context, zero_init=True,
    )  # fmt: skip
    if (
        model in models.RECURRENT
    ):  # one wide layer, on many short windows: positions go one at a time
        hidden = 32 * round(math.sqrt(_body(width, layers) / 4) / 32)
        one_layer = replace(shape, width=hidden // 2, hidden=hidden, layers=1, heads=1)
        return replace(one_layer, context=context // 2)
    if model == "tcn":  # four blocks reach back 60 positions
        return replace(shape, layers=min(layers + 1, 4), context=64)
    if model in ("gpt", "transformer"):  # absolute positions take long to learn, so keep them few
        context = min(context, 64) if work < 200 else context
        return replace(shape, hidden=3 * width, layers=max(2, layers - 1), heads=4, context=context)
    if model in FIRST_STEPS:
        heads = 1 if model == "attention" else 4
        return replace(shape, layers=1, hidden=4 * width, heads=heads, context=32)
    return shape


def _rates(model: str, width: int, haste: float) -> Optimization:
    if model == "bigram":
        return Optimization(
            muon=False, lr=0.2, embedding_lr=0.2, betas=(0.9, 0.999), weight_decay=0
        )
    if model in ("gru", "lstm"):
        return Optimization(lr=0.03, other_lr=0.012)
    if model == "rnn":
        return Optimization(lr=0.008, other_lr=0.008)
    # A wider head sums more terms, so each must move less (Yang et al. 2022).
    head = 0.5 / width * haste**1.3
    return Optimization(lr=0.015 * haste, embedding_lr=0.025 * haste, other_lr=head)
