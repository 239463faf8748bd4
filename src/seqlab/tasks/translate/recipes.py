"""A translator's tokenizer, sizes and optimizer, from the data and budget."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.data.batches import Rows, rounded
from seqlab.data.tokenizer import LARGEST_ALPHABET, Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.translate.pairs import Pair
from seqlab.training.tuning import Pace

MOST_TOKENS = 512  # on either side of a training pair, unless --context says otherwise
MOST_PASSES = 80
PARAMETER_TOKENS_A_SECOND = 3.6e10  # in training, on hardware of speed 1
SIZES = [
    (64, 2, 1), (96, 2, 1), (128, 2, 1), (128, 3, 2),
    (192, 3, 2), (192, 4, 2), (256, 4, 3), (384, 6, 3),
]  # fmt: skip
"""Width, encoder layers and decoder layers."""


def backbone(settings: Settings) -> str:
    name = settings.model or "transformer"
    models.find(name)
    if not settings.attention and name not in models.RECURRENT:
        raise SeqlabError(f"--no-attention is for rnn, gru and lstm, not {name}.")
    return name


def train_tokenizer(pairs: Sequence[Pair], settings: Settings, work: float) -> Tokenizer:
    """One vocabulary for both sides: characters where the job is spelling, and otherwise BPE."""
    texts = [text for pair in pairs for text in pair]
    sides = list(zip(*pairs[:: 1 + len(pairs) // 2000], strict=True))
    alphabets, total = [len(set("".join(side))) for side in sides], sum(map(len, texts))
    worded = [side for side, n in zip(sides, alphabets, strict=True) if n <= LARGEST_ALPHABET]
    # Opposite Chinese, a few words are a sentence; opposite an unspaced string, a date or a name.
    most_words = 8 if len(worded) == 2 else 3
    by_character = any(map(_is_unspaced, sides)) and all(_is_short(s, most_words) for s in worded)
    kind = settings.tokenizer or ("char" if by_character else "bpe")
    useful = min(4 * total**0.5, 720 * work**0.3)
    merged = int(np.clip(128 * round(useful / 128), 384, 16_000))
    merged += 2 * sum(n for n in alphabets if n > LARGEST_ALPHABET)  # two merges make a character
    spaced = [" " + text for text in texts] if kind == "bpe" else texts
    return Tokenizer.train(kind, spaced, settings.vocab or (merged if kind == "bpe" else 16_000))


def _is_unspaced(side: Sequence[str]) -> bool:
    return sum(text.count(" ") for text in side) < 1.5 * len(side)


def _is_short(side: Sequence[str], most_words: int) -> bool:
    """Few words, or words no longer than a phoneme."""
    letters, words = sum(map(len, side)), sum(text.count(" ") + 1 for text in side)
    return letters < 48 * len(side) and (words < most_words * len(side) or letters < 3.5 * words)


def plan(
    settings: Settings, sources: Rows, targets: Rows, tokenizer: Tokenizer, work: float
) -> Plan:
    model, tokens = backbone(settings), len(targets.tokens)
    wanted = min(22_000 * work**0.7, 1200 * tokens**0.56)
    if tokenizer.is_alphabet:  # spelling rules take little memory
        wanted /= 2
    size = min(SIZES, key=lambda size: abs(math.log(_body(*size) / wanted)))
    width, layers, decoder_layers = size
    longest = max(sources.lengths.max(), targets.lengths.max())
    context = settings.context or int(min(MOST_TOKENS, rounded(int(1.5 * longest) + 8)))
    step_tokens = np.clip(min(4 * tokens**0.5, 550 * work**0.25), 256, 8192)
    batch = settings.batch or max(2, round(step_tokens / targets.lengths.mean()))
    cost = _body(*size) + width * tokenizer.size + 100_000
    affordable = min(work * PARAMETER_TOKENS_A_SECOND / cost / tokens, MOST_PASSES)
    pace = Pace.expected(settings, max(1.0, len(targets) / batch), affordable)
    caution, haste = pace.caution(7, 45), max(0.9, pace.haste(1.5))

    hidden = 2 * width
    if model in models.RECURRENT:
        width = hidden = 32 * round(width * 1.5 / 32)
        layers, decoder_layers = 1, 2
    shape = Shape(
        model=model, width=width, hidden=hidden, layers=layers, heads=4, context=context,
        dropout=round(0.2 * caution, 2), attend=settings.attention, zero_init=True,
    )  # fmt: skip
    rates = Optimization(lr=0.012 * haste, embedding_lr=0.03 * haste, other_lr=0.4 / width * haste)
    return Plan(
        shape=shape,
        optimization=replace(
            rates,
            weight_decay=pace.weight_decay(rates.lr, 4, most=0.5),
            families=0 if tokenizer.is_alphabet else 0.4,
        ),
        batch=batch,
        steps=max(300, round(MOST_PASSES * pace.steps_a_pass)),
        decoder_layers=None if settings.layers else decoder_layers,
        tied=0.1,
        label_smoothing=0.1,
        token_splits=round(0.05 * caution, 3) if tokenizer.kind == "bpe" else 0,
        token_dropout=0 if tokenizer.kind == "char" else round(0.08 * caution, 3),
    )


def _body(width: int, encoder_layers: int, decoder_layers: int) -> int:
    return width**2 * (8 * encoder_layers + 12 * decoder_layers)
