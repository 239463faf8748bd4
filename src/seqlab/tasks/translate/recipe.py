"""A translator's tokenizer, sizes and optimizer, from the data and budget.

The constants were fitted on the validation sets of Multi30k, CMUdict, and the Russian and Chinese
messages of Debian's programs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from seqlab import models
from seqlab.data.batches import Rows, rounded
from seqlab.data.tokenizer import MAX_ALPHABET, Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.setup import Setup
from seqlab.tasks.translate.data import Pair
from seqlab.tasks.translate.options import TranslateOptions
from seqlab.training.cost import COST
from seqlab.training.scaling import Pace, PowerLaw

MAX_TOKENS = 512  # on either side of a training pair, unless --context says otherwise
MAX_EPOCHS = 80
MAX_SYMBOLS = 200

# Scaling rules. Each size is the lesser of what the pairs can fill and what the budget can train.
VOCAB_BY_CHARACTERS, VOCAB_BY_WORK = PowerLaw(4, 0.5), PowerLaw(1000, 0.3)
PARAMETERS_BY_TOKENS, PARAMETERS_BY_WORK = PowerLaw(1200, 0.56), PowerLaw(22_000, 0.7)
STEP_TOKENS_BY_TOKENS, STEP_TOKENS_BY_WORK = PowerLaw(4, 0.5), PowerLaw(550, 0.25)
OVERHEAD_PARAMETERS = 100_000  # what a token costs besides its matrix products

OVERFIT_EPOCHS = 7, 45  # where it begins, and where it is the limit
DROPOUT, BPE_DROPOUT = 0.2, 0.05  # at full risk of overfitting
LABEL_SMOOTHING, SUBWORD_LR, POSITIONS = 0.1, 0.4, 0.5
MAX_LR_SCALE = 1.5
SIZES = [
    (64, 2, 1), (96, 2, 1), (128, 2, 1), (128, 3, 2),
    (192, 3, 2), (192, 4, 2), (256, 4, 3), (384, 6, 3),
]  # fmt: skip
"""Width, encoder layers and decoder layers."""
SPELLING_SIZES = [
    (48, 2, 1), (64, 2, 2), (64, 4, 2), (96, 4, 2), (128, 4, 2), (192, 4, 2), (256, 6, 2),
]  # fmt: skip
"""The hybrid's, where tokens are letters: there, depth does more than width."""


class Rates(NamedTuple):
    """Peak learning rates, for a run of a thousand steps."""

    backbone: float
    embedding: float
    head_times_width: float
    min_scale: float


HYBRID_RATES, OTHER_RATES = Rates(0.02, 0.045, 1.3, 0.6), Rates(0.012, 0.03, 0.4, 0.9)


class Regularization(NamedTuple):
    decay_epochs: float
    """Over which weight decay forgets."""
    tying: float
    token_dropout: float
    """At full risk of overfitting."""


SENTENCE_HYBRID, OTHERS = Regularization(2, 0.5, 0.0), Regularization(4, 0.1, 0.08)


def backbone(setup: Setup[TranslateOptions]) -> str:
    name = setup.settings.model or "hybrid"
    if not setup.options.attention and models.find(name).capabilities.family != "recurrent":
        raise SeqlabError(f"--no-attention is for rnn, gru and lstm, not {name}.")
    return name


def train_tokenizer(pairs: Sequence[Pair], options: TranslateOptions, work: float) -> Tokenizer:
    """One vocabulary for both sides: characters where the job is spelling, and otherwise BPE."""
    texts = [text for pair in pairs for text in pair]
    sides = list(zip(*pairs[:: 1 + len(pairs) // 2000], strict=True))
    alphabets, total = [len(set("".join(side))) for side in sides], sum(map(len, texts))
    worded = [side for side, n in zip(sides, alphabets, strict=True) if n <= MAX_ALPHABET]
    # Opposite Chinese, a few words are a sentence; opposite an unspaced string, a date or a name.
    max_words = 8 if len(worded) == 2 else 3
    by_character = any(map(_is_unspaced, sides)) and all(_is_short(s, max_words) for s in worded)
    is_free = by_character and len(worded) == 2 and not (options.tokenizer or options.vocab)
    if is_free and (symbols := _symbols(sides)):
        return Tokenizer.of_symbols(symbols)
    kind = options.tokenizer or ("char" if by_character else "bpe")
    useful = min(VOCAB_BY_CHARACTERS(total), VOCAB_BY_WORK(work))
    merged = int(np.clip(128 * round(useful / 128), 384, 16_000))
    merged += 2 * sum(n for n in alphabets if n > MAX_ALPHABET)  # two merges make a character
    spaced = [" " + text for text in texts] if kind == "bpe" else texts
    return Tokenizer.train(kind, spaced, options.vocab or (merged if kind == "bpe" else 16_000))


def _symbols(sides: Sequence[Sequence[str]]) -> list[str]:
    """If one side is a few symbols with spaces between, as phonemes are: those, and the other
    side's first letters. Spelt out, that side would be twice as long."""
    for side, other in (sides, sides[::-1]):
        words = [word for text in side for word in text.split()]
        if not _is_unspaced(side) and len({*words}) <= min(MAX_SYMBOLS, len(words) / 10):
            return sorted({*words, *(text[0] for text in other)})
    return []


def _is_unspaced(side: Sequence[str]) -> bool:
    return sum(text.count(" ") for text in side) < 1.5 * len(side)


def _is_short(side: Sequence[str], max_words: int) -> bool:
    """Few words, or words no longer than a phoneme."""
    letters, words = sum(map(len, side)), sum(text.count(" ") + 1 for text in side)
    return letters < 48 * len(side) and (words < max_words * len(side) or letters < 3.5 * words)


def plan(
    setup: Setup[TranslateOptions], sources: Rows, targets: Rows, tokenizer: Tokenizer, work: float
) -> Plan:
    settings, model, tokens = setup.settings, backbone(setup), len(targets.tokens)
    wanted = min(PARAMETERS_BY_WORK(work), PARAMETERS_BY_TOKENS(tokens))
    is_spelling = tokenizer.is_alphabet or tokenizer.is_of_symbols
    if is_spelling:  # spelling rules take little memory
        wanted /= 2
    is_hybrid = model == "hybrid"
    sizes = SPELLING_SIZES if is_spelling and is_hybrid else SIZES
    size = min(sizes, key=lambda size: abs(math.log(_parameters(*size) / wanted)))
    width, layers, decoder_layers = size
    longest = max(sources.lengths.max(), targets.lengths.max())
    context = settings.context or int(min(MAX_TOKENS, rounded(int(1.5 * longest) + 8)))
    step_tokens = np.clip(min(STEP_TOKENS_BY_TOKENS(tokens), STEP_TOKENS_BY_WORK(work)), 256, 8192)
    batch = setup.batch or max(2, round(step_tokens / targets.lengths.mean()))
    cost = _parameters(*size) + width * tokenizer.size + OVERHEAD_PARAMETERS
    affordable = min(work * COST.seq2seq_parameter_tokens / cost / tokens, MAX_EPOCHS)
    pace = Pace.expected(settings, max(1.0, len(targets) / batch), affordable)
    is_worded = tokenizer.kind != "char" and not is_spelling
    regularization = SENTENCE_HYBRID if is_hybrid and is_worded else OTHERS
    risk, rates = pace.overfit_risk(*OVERFIT_EPOCHS), HYBRID_RATES if is_hybrid else OTHER_RATES
    lr_scale = max(rates.min_scale, pace.lr_scale(MAX_LR_SCALE))

    hidden = 2 * width
    if models.find(model).capabilities.family == "recurrent":
        width = hidden = 32 * round(width * 1.5 / 32)
        layers, decoder_layers = 1, 2
    shape = Shape(
        model=model, width=width, hidden=hidden, layers=layers, heads=4, context=context,
        dropout=round(DROPOUT * risk, 2), attend=setup.options.attention, zero_init=True,
    )  # fmt: skip
    if is_hybrid:
        shape = replace(shape, heads=max(2, width // 64), positions=POSITIONS)
    optimization = Optimization(
        lr=rates.backbone * lr_scale,
        embedding_lr=rates.embedding * lr_scale,
        other_lr=rates.head_times_width / width * lr_scale,
        normuon=is_hybrid,
    )
    return Plan(
        shape=shape,
        optimization=replace(
            optimization,
            weight_decay=pace.weight_decay(optimization.lr, regularization.decay_epochs, limit=0.5),
            subword_lr=0 if is_spelling else SUBWORD_LR,
        ),
        batch=batch,
        steps=max(300, round(MAX_EPOCHS * pace.steps_per_epoch)),
        decoder_layers=None if settings.layers else decoder_layers,
        tied=regularization.tying,
        label_smoothing=LABEL_SMOOTHING,
        bpe_dropout=round(BPE_DROPOUT * risk, 3) if is_worded and tokenizer.kind == "bpe" else 0,
        token_dropout=round(regularization.token_dropout * risk, 3) if is_worded else 0,
    )


def _parameters(width: int, encoder_layers: int, decoder_layers: int) -> int:
    return width**2 * (8 * encoder_layers + 12 * decoder_layers)
