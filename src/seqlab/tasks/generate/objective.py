"""Predicting each token from those before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from seqlab import console, models
from seqlab.config import Sampling
from seqlab.data.batcher import Batcher
from seqlab.data.batches import Rows, padded_for_bpe_dropout, rounded
from seqlab.data.tokenizer import Tokenizer
from seqlab.models.contract import check_decoder
from seqlab.plan import Plan
from seqlab.tasks.base import Objective, Prepared, token_shares
from seqlab.tasks.generate import batches, calibration
from seqlab.tasks.generate.corpus import Corpus, characters, subsample
from seqlab.tasks.generate.metrics import TextSplit
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.options import GenerateOptions
from seqlab.tasks.generate.windows import Windows, encode
from seqlab.tasks.model import parameters
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.device import Hardware
from seqlab.training.loop import CHECKS
from seqlab.training.step import Batch

MIN_TEST_CHARACTERS = 8000
MIN_PROBE_TOKENS, MAX_PROBE_TOKENS = 2000, 60_000
LABEL_QUANTILES = 1 / 6, 1 / 2, 5 / 6
FADING = 0.5, 0.8  # the part of the run over which BPE dropout fades
OVERHEAD_PARAMETERS = 200_000  # what scoring a token costs besides its matrix products


@dataclass(frozen=True, kw_only=True)
class EncodedCorpus(Prepared[Corpus]):
    tokenizer: Tokenizer
    start: int
    tokens: np.ndarray
    """All the training text, or all that there could be time for."""
    share: float
    """Of the training text, that those are."""
    texts: Rows
    """The same by text, or else a sample of it."""
    work: float

    def spans(self, plan: Plan, seed: int) -> batches.Spans:
        if self.data.layout == "prose":
            return batches.of_prose(self.tokens, plan, seed)
        if self.data.large:
            items = self.data.whole["items"]
            return batches.of_countless_items(self.tokens, self.start, items, plan, seed)
        return batches.of_items(self.texts, plan, seed)


class NextTokenObjective(Objective[Generator, EncodedCorpus]):
    def __init__(
        self, model: Generator, prepared: EncodedCorpus, setup: Setup[GenerateOptions]
    ) -> None:
        if model.plan.shape.model not in models.BUILT_IN and not model.plan.origin:
            check_decoder(model.module.backbone)
        super().__init__(model, prepared, setup)
        self.items = model.meta.layout != "prose"
        self.spans = prepared.spans(self.plan, self.settings.seed)
        if model.tokenizer.kind != "word":  # from a loss per token to one per character
            self.loss_scale = float(
                1 / model.tokenizer.lengths[prepared.texts.tokens[:100_000]].mean()
            )
        self._size_scoring()

    def _size_scoring(self) -> None:
        """Choose as much held-out text as there is time to score, and score the baseline on it."""
        model, corpus, allowance = self.model, self.prepared.data, self.setup.allowance
        per_token = self.prepared.share * corpus.characters / len(self.prepared.tokens)
        readings = 1 if self.items else 2  # windows on prose overlap by half
        affordable, probe_tokens = self.scoring_sizes(per_token / readings)
        texts = subsample(corpus.val, corpus.layout, affordable)
        baseline = model.scorer.baseline(corpus, allowance * COST.counted_characters)
        self.test = TextSplit([(texts, baseline.nats(texts))], baseline.name)
        self.test_share = characters(texts) / characters(corpus.val)

        rows = encode(texts, model.tokenizer, model.meta.start, self.items)
        self.probe = Windows.over(rows, self.plan.shape.context).spread(probe_tokens)
        probed = self.probe.rows.lengths.sum()
        validated = probed + (min(probed, calibration.TOKENS) if self.plan.calibrated else 0)
        self.probes_in_verdict = (probed + readings * rows.lengths.sum()) / validated
        self.sample_length = int(np.clip(150 * allowance, 100, 400) * min(1, per_token / 2))

    def scoring_sizes(self, characters_per_token: float) -> tuple[float, float]:
        """The characters for the verdict to score, and the tokens for each validation."""
        network, setup = self.model.module, self.setup
        cost = parameters(network) - network.embedding.weight.numel() + OVERHEAD_PARAMETERS
        tokens = setup.allowance * setup.speed * COST.lm_scored_parameter_tokens / cost
        probe_tokens = np.clip(0.5 * tokens / CHECKS, MIN_PROBE_TOKENS, MAX_PROBE_TOKENS)
        return max(MIN_TEST_CHARACTERS, tokens * characters_per_token), probe_tokens

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.batcher = Batcher(self.prepared.tokens, self.model.tokenizer, hardware.device)

    def batch(self, step: int) -> Batch:
        rows, p, context = self.spans.of(step), self.plan.bpe_dropout, self.plan.shape.context
        span = int(rows.lengths.max())
        if self.items:
            span = min(context, int(rounded(padded_for_bpe_dropout(span - 1, p)))) + 1
        room = span if self.items else 2 * span  # prose can simply end a little sooner
        if self.plan.bpe_dropout_fades:
            p *= float(np.interp(self.progress, FADING, (1, 0)))
        tokens = self.batcher.batch(rows, room, p)[:, :span].contiguous()
        return Batch((tokens,), token_shares(tokens[:, 1:]))

    def loss(self, tokens: Tensor) -> Tensor:
        return self.model.module.loss(tokens)

    def val_loss(self) -> float:
        """Weights are judged, and kept, with the temperature that suits them."""
        if self.plan.calibrated:
            calibration.calibrate(self.model.module, self.probe)
        return self._mean_loss(self.probe)

    def train_loss(self) -> float:
        """Measured as `val_loss` is, on as much of the training text."""
        windows = Windows.over(self.prepared.texts, self.plan.shape.context)
        with self.hardware.autocast():
            return self._mean_loss(windows.spread(self.probe.rows.lengths.sum()))

    def _mean_loss(self, windows: Windows) -> float:
        """Per character, so that curves compare across tokenizers; or per word."""
        (nats, targets), tokenizer = windows.score(self.model.module), self.model.tokenizer
        if tokenizer.kind == "word":
            return float(nats.mean())
        return float(nats.sum() / max(1, tokenizer.lengths[targets].sum()))

    def reserve(self, validation_seconds: float) -> float:
        copy_check = min(
            self.prepared.data.characters / COST.searched_characters, self.setup.allowance
        )
        return self.probes_in_verdict * validation_seconds + self.sampling_seconds() + copy_check

    def sampling_seconds(self) -> float:
        return len(self._sampled_labels()) * self.sample_length / COST.sampled_characters

    def preview(self) -> str | None:
        samples = self._sample(6 if self.items else 1, 70, self._sampled_labels()[0])
        return console.shorten(" | ".join(samples))

    def samples_to_check(self) -> list[str]:
        """For the verdict to look for in the training text."""
        if not self.items:
            return self._sample(4, self.sample_length)
        longest, labels = self.model.meta.longest, self._sampled_labels()
        count, length = int(np.clip(4000 // longest, 8, 100)) // len(labels), min(2 * longest, 1000)
        return [sample for label in labels for sample in self._sample(count, length, label)]

    def _sampled_labels(self) -> Sequence[str | None]:
        """Each is written apart, so a few stand for all: from the commonest to the rarer."""
        if not (sizes := self.model.meta.labels):
            return [None]
        shares = np.cumsum([*sizes.values()]) / sum(sizes.values())
        return [[*sizes][place] for place in shares.searchsorted(LABEL_QUANTILES)]

    def _sample(self, count: int, length: int, label: str | None = None) -> list[str]:
        rng = np.random.default_rng(self.settings.seed)
        return self.model.sampler.continuations("", count, length, Sampling(label=label), rng)

    def describe(self) -> str:
        texts, context = self.prepared.texts, self.plan.shape.context
        if not (self.items and (cut := np.count_nonzero(texts.lengths > context + 1))):
            return super().describe()
        count = cut * self.prepared.data.whole["items"] // len(texts)
        return (
            f"{super().describe()}\n{count:,} items are longer than the context of {context} "
            "tokens, and are cut into pieces for training."
        )
