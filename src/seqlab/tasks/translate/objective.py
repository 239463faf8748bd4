"""Predicting each target token from the source and the true tokens before it."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from seqlab import console
from seqlab.data.batcher import Batcher
from seqlab.data.batches import EpochSampler, Rows, by_length, padded_for_bpe_dropout, rounded
from seqlab.data.split import spread
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.models.contract import check_decoder
from seqlab.plan import Plan
from seqlab.tasks.base import Objective, Prepared, token_shares
from seqlab.tasks.model import parameters
from seqlab.tasks.setup import Setup
from seqlab.tasks.translate.data import Pair, Pairs, references
from seqlab.tasks.translate.model import PairSplit, Translator
from seqlab.tasks.translate.options import TranslateOptions
from seqlab.tasks.translate.search import encode
from seqlab.training.cost import COST
from seqlab.training.device import Hardware
from seqlab.training.step import Batch

PROBE_TOKENS = 1500  # for each second of the allowance
MIN_TEST_SOURCES, MAX_TEST_SOURCES = 100, 2000
# Translating a source, against validating on it: 8 to 15 on Multi30k and CMUdict.
VERDICT_SLOWDOWN = 12


@dataclass(frozen=True, kw_only=True)
class EncodedPairs(Prepared[Pairs]):
    tokenizer: Tokenizer
    sources: Rows
    targets: Rows
    work: float

    def epochs(self, plan: Plan, seed: int) -> EpochSampler:
        lengths = padded_for_bpe_dropout(_longer(self.sources, self.targets), plan.bpe_dropout)
        return EpochSampler.by_length(lengths, plan.batch, seed)


def encode_pairs(pairs: list[Pair], tokenizer: Tokenizer, limit: int) -> tuple[Rows, Rows]:
    """The sources and targets of the pairs that fit in `limit` tokens."""
    left, right = zip(*pairs, strict=True)
    sources, targets = encode(left, tokenizer), encode(right, tokenizer, lead=True)
    if not (fits := _longer(sources, targets) <= limit).any():
        raise SeqlabError(
            f"No pair fits in {limit} tokens a side. Raise --context, or shorten them."
        )
    return sources[fits], targets[fits]


class TeacherForcing(Objective[Translator, EncodedPairs]):
    keeps_last = True  # on few pairs the loss rises while the translations go on improving

    def __init__(
        self, model: Translator, prepared: EncodedPairs, setup: Setup[TranslateOptions]
    ) -> None:
        check_decoder(model.module.decoder)
        super().__init__(model, prepared, setup)
        self.epochs = prepared.epochs(self.plan, self.settings.seed)

        # As many held-out pairs as there is time to validate on, and to translate.
        val, length = prepared.data.val, prepared.targets.lengths.mean()
        count = np.clip(setup.allowance * PROBE_TOKENS / length, 50, 2000)
        probed = val[:: max(1, round(len(val) / count))]
        self.probe = encode_pairs(probed, model.tokenizer, self.plan.shape.context)
        forward = parameters(model.module) / (3 * COST.seq2seq_parameter_tokens) / setup.speed
        count = 1.5 * setup.allowance / (COST.beam_search_forward_passes * forward * length)
        wanted = list(references(val).items())
        test = dict(spread(wanted, np.clip(count, MIN_TEST_SOURCES, MAX_TEST_SOURCES)))
        self.test = PairSplit(test, prepared.data.train, setup.allowance * COST.neighbours)
        self.test_share = len(test) / len(wanted)

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.batchers = self._batchers(self.prepared.sources, self.prepared.targets)

    def _batchers(self, *sides: Rows) -> list[Batcher]:
        return [Batcher(side.tokens, self.model.tokenizer, self.hardware.device) for side in sides]

    def _padded(
        self, batchers: list[Batcher], sources: Rows, targets: Rows, p: float
    ) -> tuple[Tensor, Tensor]:
        """Both sides are padded to one length, which keeps the shapes of the batches few."""
        room = rounded(padded_for_bpe_dropout(_longer(sources, targets).max(), p))
        room = min(int(room), self.plan.shape.context)
        return batchers[0].batch(sources, room, p), batchers[1].batch(targets, room + 1, p)

    def batch(self, step: int) -> Batch:
        chosen, p = self.epochs[step], self.plan.bpe_dropout
        sides = self.prepared.sources[chosen], self.prepared.targets[chosen]
        source, target = self._padded(self.batchers, *sides, p)
        return Batch((source, target), token_shares(target[:, 1:]))

    def loss(self, source: Tensor, target: Tensor) -> Tensor:
        return self.model.module.loss(source, target, self.plan.label_smoothing)

    def val_loss(self) -> float:
        sources, targets = self.probe
        batchers, counts, total = self._batchers(sources, targets), targets.lengths - 1, 0.0
        for rows in by_length(_longer(sources, targets), 2048):
            loss = self.loss(*self._padded(batchers, sources[rows], targets[rows], 0.0))
            total += loss.item() * counts[rows].sum()
        return float(total / counts.sum())

    def reserve(self, validation_seconds: float) -> float:
        probes = len(self.test.references) / len(self.probe[0])
        return VERDICT_SLOWDOWN * validation_seconds * probes + 0.4

    def preview(self) -> str:
        source = next(iter(self.test.references))
        with console.quietly():
            target = self.model.translate(source, beam=1)
        return f"{console.shorten(source, 45)} -> {console.shorten(target, 45)}"

    def describe(self) -> str:
        layers = self.model.module.decoder.shape.layers
        attention = "with" if self.plan.shape.attend else "without"
        return f"{super().describe()}\nDecoder: layers {layers}, {attention} attention."


def _longer(sources: Rows, targets: Rows) -> np.ndarray:
    return np.maximum(sources.lengths, targets.lengths - 1)
