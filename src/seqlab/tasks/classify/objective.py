"""Predicting each text's label."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from seqlab.data.batcher import Batcher
from seqlab.data.batches import EpochSampler, Rows, padded_for_bpe_dropout, rounded
from seqlab.data.tokenizer import Tokenizer
from seqlab.plan import Plan
from seqlab.tasks.base import Objective, Prepared
from seqlab.tasks.classify.blend import Parts
from seqlab.tasks.classify.data import Examples
from seqlab.tasks.classify.fields import Fields
from seqlab.tasks.classify.linear import LinearFits
from seqlab.tasks.classify.model import Classifier, LabelledSplit
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.device import Hardware
from seqlab.training.step import Batch

TEMPERATURES = [0.8**i for i in range(8)]  # inverse ones, at which validation is tried


@dataclass(frozen=True, kw_only=True)
class EncodedExamples(Prepared[Examples]):
    tokenizer: Tokenizer
    fields: Fields
    rows: Rows
    """The first `train_count` are to train on, and any others are added for the refit."""
    targets: sparse.csr_array
    train_count: int
    val: Labelled
    test: Labelled
    """As much of these as there is time to score."""
    linear: LinearFits
    scorable: float
    """The characters that the network has time to score."""
    work: float

    def epochs(self, plan: Plan, seed: int, count: int) -> EpochSampler:
        lengths = padded_for_bpe_dropout(self.rows.lengths[:count], plan.bpe_dropout)
        return EpochSampler.by_length(lengths, plan.batch, seed)


class LabelObjective(Objective[Classifier, EncodedExamples]):
    def __init__(
        self, model: Classifier, prepared: EncodedExamples, setup: Setup[ClassifyOptions]
    ) -> None:
        super().__init__(model, prepared, setup)
        data, val, test = prepared.data, prepared.val, prepared.test
        self.epochs = prepared.epochs(self.plan, self.settings.seed, prepared.train_count)
        self.val_rows = model.encode(val.texts)
        self.val_truth = data.targets(val).toarray()
        self.probe = slice(None, None, 1 + int(8 * val.characters / prepared.scorable))
        self.test = LabelledSplit(test, model.parts, is_own=not data.is_test_given)
        self.test_share = len(test) / len(data.test)
        self.scored_weights: dict[str, Tensor] = {}
        if data.is_multi_label and not setup.base:  # each label starts as common as it is
            shares = (prepared.targets[: prepared.train_count].sum(0) + 0.5) / (
                prepared.train_count + 1
            )
            model.module.head.bias.data.copy_(torch.from_numpy(shares).logit())

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.batcher = Batcher(self.prepared.rows.tokens, self.model.tokenizer, hardware.device)

    def start_refit(self, scored_weights: dict[str, Tensor]) -> None:
        self.scored_weights = scored_weights
        self.epochs = self.prepared.epochs(self.plan, self.settings.seed, len(self.prepared.rows))

    def batch(self, step: int) -> Batch:
        chosen, p = self.epochs[step], self.plan.bpe_dropout
        rows = self.prepared.rows[chosen]
        tokens = self.batcher.batch(
            rows, int(rounded(padded_for_bpe_dropout(rows.lengths.max(), p))), p
        )
        truth = self.tensor(self.prepared.targets[chosen].toarray().astype(np.float32))
        # Batches of long texts have fewer labels, and each label must weigh the same.
        usual = max(self.plan.batch, len(chosen) / 4)
        return Batch((tokens, truth), torch.full_like(truth[:, 0], 1 / usual))

    def loss(self, tokens: Tensor, truth: Tensor) -> Tensor:
        return self._loss(self.network(tokens).float(), truth)

    def _loss(self, logits: Tensor, truth: Tensor) -> Tensor:
        if self.model.meta.multi_label:
            return F.binary_cross_entropy_with_logits(logits, truth) * truth.size(1)
        return F.cross_entropy(logits, truth)

    def val_loss(self) -> float:
        return self.calibrated_loss(self.model.module.scores(self.val_rows[self.probe]))

    def calibrated_loss(self, scores: np.ndarray) -> float:
        """The loss at the best temperature, since the logits are calibrated afterwards."""
        logits, truth = torch.from_numpy(scores), torch.from_numpy(self.val_truth[self.probe])
        return min(self._loss(logits * scale, truth.float()).item() for scale in TEMPERATURES)

    def network_parts(self) -> Parts:
        """Any network's scores of the validation texts, from before it learned them."""
        self.model.scored_weights = self.scored_weights
        if not self.model.has_network:
            return {}
        return {self.model.network_part: self.model.scored().module.scores(self.val_rows)}

    def reserve(self, validation_seconds: float) -> float:
        val, test = self.prepared.val.characters, self.test.data.characters
        probes = (
            (1 + test / val) * self.val_rows.lengths.sum() / self.val_rows.lengths[self.probe].sum()
        )
        return 2 * probes * validation_seconds + test / COST.tokenized_bytes + 0.2  # fp32 is slower

    def describe(self) -> str:
        ngrams, lines = self.model.ngram_models.vocabulary.ngrams, [super().describe()]
        letters = f" and {ngrams.characters} characters" if ngrams.characters else ""
        words = f"{ngrams.words} words" if ngrams.words > 1 else "a word"
        linear = f"linear models on n-grams of up to {words}{letters}."
        if self.model.meta.blended:
            lines = (
                [*lines, f"Blended with {linear}"]
                if self.model.has_network
                else [f"Model: {linear}"]
            )
        return "\n".join(
            [*lines, *["Letter case helps, and is used."] * self.model.meta.fields.cased]
        )
