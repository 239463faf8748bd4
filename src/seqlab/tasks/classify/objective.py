"""Predicting each text's label."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab.data.batcher import Batcher
from seqlab.data.batches import EpochSampler, Rows, padded_for_bpe_dropout, rounded
from seqlab.data.tokenizer import Tokenizer
from seqlab.plan import Plan
from seqlab.tasks.base import Objective, Prepared
from seqlab.tasks.classify.blend import Parts
from seqlab.tasks.classify.data import Examples
from seqlab.tasks.classify.model import Classifier, LabelledSplit
from seqlab.tasks.classify.network import encode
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
    train_rows: Rows
    train_labels: np.ndarray
    val: Labelled
    """As much of the validation set as there is time to score."""
    val_parts: Parts
    """From linear models that have not seen it."""
    baseline: str
    scorable: float
    """The characters that the network has time to score."""
    work: float

    def epochs(self, plan: Plan, seed: int) -> EpochSampler:
        lengths = padded_for_bpe_dropout(self.train_rows.lengths, plan.bpe_dropout)
        return EpochSampler.by_length(lengths, plan.batch, seed)


class LabelObjective(Objective[Classifier, EncodedExamples]):
    def __init__(
        self, model: Classifier, prepared: EncodedExamples, setup: Setup[ClassifyOptions]
    ) -> None:
        super().__init__(model, prepared, setup)
        self.epochs, data, val = (
            prepared.epochs(self.plan, self.settings.seed),
            prepared.data,
            prepared.val,
        )
        self.val_rows, self.val_labels = encode(val.texts, model.tokenizer), data.ids(val)
        self.probe = slice(None, None, 1 + int(8 * val.characters / prepared.scorable))
        test = data.test.thinned(prepared.scorable, min_count=500)
        self.test = LabelledSplit(test, {"network", *model.ngram_models.linear})
        self.test_share = len(test) / len(data.test)

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.batcher = Batcher(
            self.prepared.train_rows.tokens, self.model.tokenizer, hardware.device
        )

    def batch(self, step: int) -> Batch:
        chosen, p = self.epochs[step], self.plan.bpe_dropout
        rows = self.prepared.train_rows[chosen]
        tokens = self.batcher.batch(
            rows, int(rounded(padded_for_bpe_dropout(rows.lengths.max(), p))), p
        )
        labels = self.tensor(self.prepared.train_labels[chosen])
        # Batches of long texts have fewer labels, and each label must weigh the same.
        usual = max(self.plan.batch, len(chosen) / 4)
        return Batch((tokens, labels), torch.full_like(labels, 1 / usual, dtype=torch.float32))

    def loss(self, tokens: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.network(tokens), labels)

    def val_loss(self) -> float:
        """The loss at the best temperature, since the logits are calibrated afterwards."""
        logits = torch.from_numpy(self.model.module.scores(self.val_rows[self.probe]))
        labels = torch.from_numpy(self.val_labels[self.probe])
        return min(F.cross_entropy(logits * scale, labels).item() for scale in TEMPERATURES)

    def reserve(self, validation_seconds: float) -> float:
        val, test = self.prepared.val.characters, self.test.data.characters
        probes = (
            (1 + test / val) * self.val_rows.lengths.sum() / self.val_rows.lengths[self.probe].sum()
        )
        return 2 * probes * validation_seconds + test / COST.tokenized_bytes + 0.2  # fp32 is slower

    def describe(self) -> str:
        if not self.model.meta.blended:
            return super().describe()
        ngrams = self.model.ngram_models.ngrams
        letters = f" and {ngrams.characters} characters" if ngrams.characters else ""
        blend = f"Blended with linear models of up to {ngrams.words} words{letters}."
        return f"{super().describe()}\n{blend}"
