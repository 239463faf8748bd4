"""Sizes, tokenizer and optimizer for a generator: the tutorials', or tuned to data and budget.

The constants were fitted by validation loss, mostly on tiny Shakespeare; those for items on a list
of names, and those for words on the Penn Treebank.
"""

import math
from dataclasses import replace

import numpy as np

from seqlab import models
from seqlab.data.tokenizer import MAX_ALPHABET, Kind, Tokenizer
from seqlab.errors import SeqlabError
from seqlab.models.base import Capabilities
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.generate.classic import classic_plan
from seqlab.tasks.generate.corpus import Corpus, characters, subsample
from seqlab.tasks.generate.options import GenerateOptions
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.scaling import Pace, PowerLaw

MAX_WORDS = 50_000
MAX_CHARACTERS = 8192
MAX_TABLE = 12_000  # tokens; a bigram has the square of this in weights
SHORT_ITEM = 24  # characters; items this short are spelt, not worded
MIN_BPE_CHARACTERS = 10_000
LARGE_TEXT_VOCAB = 4096  # one size for every budget, so that one cache serves them
MAX_CONTEXT = 256
MAX_EPOCHS = 40

# Scaling rules. Each size is the lesser of what the text can fill and what the budget can train.
VOCAB_BY_CHARACTERS = PowerLaw(0.85, 0.58)
VOCAB_BY_WORK = PowerLaw(1700, 0.2)  # the head costs as much as the blocks at about 4,000 tokens
PARAMETERS_BY_TOKENS = PowerLaw(800, 0.56)
PARAMETERS_BY_WORK = PowerLaw(38_000, 0.7)
STEP_TOKENS_BY_TOKENS = PowerLaw(4, 0.5)  # a step should be a small part of an epoch
STEP_TOKENS_BY_WORK = PowerLaw(900, 0.3)  # and a run should have hundreds of steps
SIZES = [
    (48, 2), (64, 2), (96, 2), (96, 3), (96, 4), (128, 4),
    (192, 4), (256, 4), (256, 6), (384, 6), (512, 8), (768, 12),
]  # fmt: skip
"""Width and layers."""

# Regularisation. Most words are rare, so a model of words overfits sooner and needs more.
OVERFIT_EPOCHS, WORD_OVERFIT_EPOCHS = (3.5, 25), (1.5, 17)  # where it begins, and is the limit
WORD_RISK_SCALE = 1.6
DECAY_EPOCHS, WORD_DECAY_EPOCHS = 3.15, 1.35  # over which weight decay forgets
LONG_TEXT_TOKENS = 5e4, 3e5  # over this range, weight decay takes over half of dropout's job
DROPOUT, TOKEN_DROPOUT, BPE_DROPOUT = 0.2, 0.08, 0.2  # at full risk of overfitting
SUBWORD_LR, WORD_TYING = 0.4, 0.1

# Peak learning rates: of the backbone, and of the embedding or the head.
LR, EMBEDDING_LR, MAX_LR_SCALE = 0.015, 0.025, 2.2
HEAD_LR_TIMES_WIDTH = 0.5  # a wider head sums more terms, so each must move less (Yang et al. 2022)
TABLE = Optimization(muon=False, lr=0.2, embedding_lr=0.2, betas=(0.9, 0.999), weight_decay=0)
GATED_RNN, PLAIN_RNN = Optimization(lr=0.03, other_lr=0.012), Optimization(lr=0.008, other_lr=0.008)


def train_tokenizer(corpus: Corpus, setup: Setup[GenerateOptions], work: float) -> Tokenizer:
    """BPE with a vocabulary that the text and budget can fill, unless characters are better."""
    total, options = characters(corpus.train), setup.options
    alphabet = len(set("".join(subsample(corpus.train, corpus.layout, 100_000))))
    is_logographic = alphabet > MAX_ALPHABET
    is_spelling = corpus.layout != "prose" and total / len(corpus.train) < SHORT_ITEM
    is_simple = setup.settings.recipe == "classic" or total < MIN_BPE_CHARACTERS
    kind: Kind = options.tokenizer or (
        "char" if is_simple or is_logographic or is_spelling else "bpe"
    )
    useful = min(VOCAB_BY_CHARACTERS(total), VOCAB_BY_WORK(work))
    merged = (
        LARGE_TEXT_VOCAB if corpus.large else int(np.clip(128 * round(useful / 128), 384, 8192))
    )
    if is_logographic:  # each character takes up to two merges of bytes
        merged += 2 * alphabet
    size = options.vocab or {"bpe": merged, "char": MAX_CHARACTERS, "word": MAX_WORDS}[kind]
    return Tokenizer.train(kind, corpus.train, size)


def plan(
    setup: Setup[GenerateOptions],
    tokens: int,
    lengths: np.ndarray | None,
    tokenizer: Tokenizer,
    work: float,
) -> Plan:
    """`lengths` are those of the items, if the text is a list."""
    settings = setup.settings
    model = settings.model or ("gpt" if settings.recipe == "classic" else "hybrid")
    capabilities = models.find(model).capabilities
    is_table = capabilities.family == "table"
    if is_table and tokenizer.size > MAX_TABLE:
        raise SeqlabError(
            f"A bigram table of {tokenizer.size:,} tokens is too large. "
            f"Give --vocab {MAX_TABLE} or less."
        )
    if settings.recipe == "classic":
        return classic_plan(model, tokens)

    shape = _shape(model, capabilities, tokens, work)
    width, layers = settings.width or shape.width, settings.layers or shape.layers
    context = shape.context
    if lengths is not None:  # room for all but the longest items, and for BPE dropout
        context = int(min(MAX_CONTEXT, 1.2 * np.quantile(lengths, 0.999) + 2))
    context = settings.context or max(2, min(context, tokens - 2))
    step_tokens = np.clip(
        min(STEP_TOKENS_BY_TOKENS(tokens), STEP_TOKENS_BY_WORK(work)), 256, 16_384
    )
    batch = setup.batch or max(1, round(step_tokens / _example_tokens(context, lengths)))
    steps_per_epoch = epoch_steps(tokens, batch, context, lengths)
    affordable = min(work / work_per_token(width, layers, tokenizer.size) / tokens, MAX_EPOCHS)
    pace = Pace.expected(settings, steps_per_epoch, affordable)

    by_word = tokenizer.kind == "word"
    risk = pace.overfit_risk(*OVERFIT_EPOCHS)
    if "dropout" in capabilities.unused:
        risk = 0.0  # too weak to memorise anything
    elif by_word:
        risk = WORD_RISK_SCALE * pace.overfit_risk(*WORD_OVERFIT_EPOCHS)
    is_long = 0.0 if by_word or lengths is not None else np.interp(tokens, LONG_TEXT_TOKENS, (0, 1))
    dropout_share = 1 - 0.5 * float(is_long) * risk
    optimization = learning_rates(capabilities, width, pace.lr_scale(MAX_LR_SCALE))
    if not is_table:
        memory = WORD_DECAY_EPOCHS if by_word else DECAY_EPOCHS * dropout_share
        optimization = replace(
            optimization,
            weight_decay=pace.weight_decay(optimization.lr, memory, limit=1),
            normuon=True,
            squares=model == "hybrid",
            subword_lr=0 if tokenizer.is_alphabet else SUBWORD_LR,
        )
    can_tie = by_word and capabilities.family not in ("table", "recurrent")
    can_split = tokenizer.kind == "bpe" and not is_table
    return Plan(
        shape=replace(shape, context=context, dropout=round(DROPOUT * risk * dropout_share, 2)),
        optimization=optimization,
        batch=batch,
        steps=max(200, round(MAX_EPOCHS * steps_per_epoch)),
        tied=WORD_TYING if can_tie else 0,
        bpe_dropout=round(BPE_DROPOUT * risk, 3) if can_split else 0,
        bpe_dropout_fades=can_split,
        calibrated=not (by_word or is_table),
        token_dropout=round(TOKEN_DROPOUT * risk, 3) if lengths is None else 0,
    )


def epoch_steps(tokens: int, batch: int, context: int, lengths: np.ndarray | None) -> float:
    return max(1.0, tokens / (batch * _example_tokens(context, lengths)))


def _example_tokens(context: int, lengths: np.ndarray | None) -> float:
    return context if lengths is None else min(context, lengths.mean())


def work_per_token(width: int, layers: int, vocabulary: int) -> float:
    """Seconds of training, on hardware of speed 1."""
    cost = _parameters(width, layers) + width * (
        vocabulary + COST.lm_elementwise_parameters * layers
    )
    return cost / COST.lm_parameter_tokens


def _parameters(width: int, layers: int) -> int:
    """In the blocks."""
    return 10 * layers * width**2


def nearest_size(parameters: float) -> tuple[int, int]:
    """Width and layers."""
    return min(SIZES, key=lambda size: abs(math.log(_parameters(*size) / parameters)))


def _shape(model: str, capabilities: Capabilities, tokens: int, work: float) -> Shape:
    """The size nearest to what the budget can train and the text can fill."""
    width, layers = nearest_size(min(PARAMETERS_BY_WORK(work), PARAMETERS_BY_TOKENS(tokens)))
    context = 64 if work < 15 or tokens < 50_000 else 128 if work < 2000 else 256
    shape = Shape(
        model=model, width=width, hidden=2 * width, layers=layers, heads=max(2, width // 64),
        context=context, zero_init=True,
    )  # fmt: skip
    match capabilities.family:
        case "recurrent":  # one wide layer, on many short windows: positions go one at a time
            hidden = 32 * round(math.sqrt(_parameters(width, layers) / 4) / 32)
            one_layer = replace(shape, width=hidden // 2, hidden=hidden, layers=1, heads=1)
            return replace(one_layer, context=context // 2)
        case "tcn":  # four blocks reach back 60 positions
            return replace(shape, layers=min(layers + 1, 4), context=64)
        case "transformer":  # absolute positions take long to learn, so keep them few
            context = min(context, 64) if work < 200 else context
            return replace(
                shape, hidden=3 * width, layers=max(2, layers - 1), heads=4, context=context
            )
        case "table" | "one_layer":
            return replace(shape, layers=1, hidden=4 * width, heads=4, context=32)
    return shape


def learning_rates(capabilities: Capabilities, width: int, lr_scale: float) -> Optimization:
    if capabilities.family == "table":
        return TABLE
    if capabilities.family == "recurrent":
        return GATED_RNN if capabilities.gated else PLAIN_RNN
    head_lr = HEAD_LR_TIMES_WIDTH / width * lr_scale**1.3
    return Optimization(lr=LR * lr_scale, embedding_lr=EMBEDDING_LR * lr_scale, other_lr=head_lr)
