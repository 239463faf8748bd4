"""A translator's tokenizer, sizes and optimizer, from the data and budget."""

import math
from collections.abc import Sequence

import numpy as np

from seqlab import models
from seqlab.config import Settings
from seqlab.data.batches import Rows, rounded
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Shape
from seqlab.tasks.translate.pairs import Pair

RECURRENT = ("rnn", "gru", "lstm")
CANNOT_DECODE = ("bigram", "attention", "multihead", "feedforward", "tcn")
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
    if name in CANNOT_DECODE:
        raise SeqlabError(f"{name} cannot translate. Choose transformer, rnn, gru or lstm.")
    if not settings.attention and name not in RECURRENT:
        raise SeqlabError(f"--no-attention is for rnn, gru and lstm, not {name}.")
    return name


def train_tokenizer(pairs: Sequence[Pair], settings: Settings, work: float) -> Tokenizer:
    """One vocabulary for both sides: characters where the job is spelling, and otherwise BPE."""
    texts = [text for pair in pairs for text in pair]
    sides = list(zip(*pairs[:: 1 + len(pairs) // 2000], strict=True))
    alphabets = [len(set("".join(side))) for side in sides]
    total = sum(map(len, texts))
    by_character = any(map(_is_unspaced, sides)) and all(map(_is_short, sides, alphabets))
    kind = settings.tokenizer or ("char" if by_character else "bpe")
    useful = min(4 * total**0.5, 500 * work**0.4)
    merged = int(np.clip(128 * round(useful / 128), 384, 16_000)) + 2 * sum(
        n for n in alphabets if n > 500
    )
    spaced = [" " + text for text in texts] if kind == "bpe" else texts
    return Tokenizer.train(kind, spaced, settings.vocab or (merged if kind == "bpe" else 16_000))


def _is_unspaced(side: Sequence[str]) -> bool:
    return sum(text.count(" ") for text in side) < 1.5 * len(side)


def _is_short(side: Sequence[str], alphabet: int) -> bool:
    """Few words, or words no longer than a phoneme, or a script in which a sign is a word."""
    letters, words = sum(map(len, side)), sum(text.count(" ") + 1 for text in side)
    return alphabet > 500 or (
        letters < 40 * len(side) and (words < 4.5 * len(side) or letters < 3.5 * words)
    )


def plan(
    settings: Settings, sources: Rows, targets: Rows, tokenizer: Tokenizer, work: float
) -> Plan:
    model, tokens = backbone(settings), len(targets.tokens)

    def body(size: tuple[int, int, int]) -> int:
        return size[0] ** 2 * (8 * size[1] + 12 * size[2])

    wanted = min(22_000 * work**0.7, 1200 * tokens**0.56)
    if tokenizer.kind == "char" and tokenizer.size < 757:  # spelling rules take little memory
        wanted /= 2
    width, layers, decoder_layers = size = min(
        SIZES, key=lambda size: abs(math.log(body(size) / wanted))
    )
    longest = max(sources.lengths.max(), targets.lengths.max())
    context = settings.context or int(min(MOST_TOKENS, rounded(int(1.5 * longest) + 8)))
    step_tokens = np.clip(min(4 * tokens**0.5, 550 * work**0.25), 256, 8192)
    batch = settings.batch or max(2, round(step_tokens / targets.lengths.mean()))
    steps_a_pass = max(1.0, len(targets) / batch)
    cost = body(size) + width * tokenizer.size + 100_000
    passes = settings.epochs or work * PARAMETER_TOKENS_A_SECOND / cost / tokens
    passes = settings.steps / steps_a_pass if settings.steps else min(passes, MOST_PASSES)
    caution = float(np.clip(math.log(passes / 5) / math.log(8), 0, 1))
    haste = float(np.clip((1000 / (passes * steps_a_pass)) ** 0.4, 0.6, 1.5))
    lr, hidden = 0.012 * haste, 2 * width
    if model in RECURRENT:
        width = hidden = 32 * round(width * 1.5 / 32)
        layers, decoder_layers = 1, 2
    shape = Shape(
        model=model, width=width, hidden=hidden, layers=layers, heads=4, context=context,
        dropout=round(0.2 * caution, 2), attend=settings.attention, zero_init=True,
    )  # fmt: skip
    memory = min(4 * steps_a_pass, max(600, passes * steps_a_pass / 2))
    optimization = Optimization(
        lr=lr, embedding_lr=0.03 * haste, other_lr=0.4 / width * haste,
        weight_decay=round(float(np.clip(1 / (lr * memory), 0.01, 0.5)), 3),
    )  # fmt: skip
    return Plan(
        shape=shape,
        optimization=optimization,
        batch=batch,
        steps=max(300, round(MOST_PASSES * steps_a_pass)),
        decoder_layers=None if settings.layers else decoder_layers,
        tied=0.1,
        label_smoothing=0.1,
        token_splits=round(0.05 * caution, 3) * (tokenizer.kind == "bpe"),
        token_dropout=round(0.08 * caution, 3) * (tokenizer.kind != "char"),
    )
