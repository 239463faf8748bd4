"""Training a classifier."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab import console
from seqlab.data.batches import Passes, room_for_splits, rounded, split_tokens
from seqlab.data.ngrams import narrowed
from seqlab.plan import Plan
from seqlab.run import TABLES, TOKENIZER, Run
from seqlab.tasks.classify import recipes, scoring
from seqlab.tasks.classify.blend import Parts, fit_blend, probabilities
from seqlab.tasks.classify.examples import read_examples
from seqlab.tasks.classify.linear import Linear, choose_ngrams
from seqlab.tasks.classify.network import TextClassifier, encode
from seqlab.tasks.classify.predictor import NgramModels, report_cuts
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.job import Job, Request, how_it_ended
from seqlab.training.loop import History

BLEND_SHARE = 0.5  # of the budget, the most that the blend's linear models may take
BASELINE_SHARE = 0.1


class ClassifyJob(Job):
    network: TextClassifier

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        recipes.backbone(self.settings)
        self.blended = self.settings.model in (None, recipes.BLEND)
        self.examples = examples = read_examples(request.sources, self.settings)
        self.fingerprint, self.classes = examples.fingerprint, examples.classes
        saved = request.saved_plan(self.fingerprint)
        console.say(
            f"Data: {len(examples.training):,} texts to train on, {len(examples.tuning):,} to tune "
            f"and calibrate on, {len(examples.held_out):,} held out."
        )
        console.say("\n".join(filter(None, [*examples.notes, examples.overlap])))

        total = sum(map(len, examples.training.texts))
        work = request.work(seconds_a_pass=total / recipes.NETWORK_CHARACTERS_A_SECOND)
        # Scoring runs at several times the speed of training, and the tuning texts go eleven times.
        affordable = (
            2 * request.allowance * self.hardware.speed * recipes.NETWORK_CHARACTERS_A_SECOND
        )
        self.tuning, self.scored = (
            _thinned(part, 2 * affordable, 500) for part in (examples.tuning, examples.held_out)
        )
        used = self._fit_linear(work if self.settings.seconds else 1e9)
        self.facts = {
            "classes": self.classes,
            "blended": self.blended,
            "columns": [examples.reader.text, examples.reader.label],
            "baseline": "TF-IDF linear model"
            + (f" on {used:.0%} of the texts" if used < 1 else ""),
        }

        # Encoding text that the network will have no time to read would only shorten its training.
        reach = work * recipes.NETWORK_CHARACTERS_A_SECOND * (0.4 if self.blended else 1.5)
        training = _thinned(examples.training, reach if self.settings.seconds else total, 1000)
        if len(training) < len(examples.training):
            console.say(f"The network has time for {len(training):,} of the training texts.")
        self.tokenizer = request.tokenizer(
            lambda: recipes.train_tokenizer(training.texts, self.settings)
        )
        self.texts, self.labels = encode(training.texts, self.tokenizer), self._ids(training)
        report_cuts(self.texts.lengths)
        self.tuning_rows = encode(self.tuning.texts, self.tokenizer)
        self.scored_rows = encode(self.scored.texts, self.tokenizer)
        self.probe = slice(None, None, 1 + int(4 * sum(map(len, self.tuning.texts)) / affordable))

        self.plan = saved or request.finish(
            recipes.plan(self.settings, self.texts, self.tokenizer, work),
            lambda plan: self._passes(plan).steps,
        )
        self.network = TextClassifier(self.plan, self.tokenizer.size, len(self.classes))
        self.network.to(self.hardware.device)
        self.passes = self._passes(self.plan)

    def _ids(self, data: Labelled) -> np.ndarray:
        index = {label: i for i, label in enumerate(self.classes)}
        return np.array([index[label] for label in data.labels])

    def _passes(self, plan: Plan) -> Passes:
        lengths = room_for_splits(self.texts.lengths, plan.token_splits)
        return Passes.by_length(lengths, plan.batch, self.settings.seed)

    def _fit_linear(self, work: float) -> float:
        """Fit the linear models, and return the share of the training texts that they used.

        A part of the blend is fitted twice: without the tuning texts, to be judged on them, and
        then with them.
        """
        training, classes = self.examples.training, len(self.classes)
        seconds = work * (BLEND_SHARE if self.blended else 3 * BASELINE_SHARE)
        ngrams, share = recipes.choose_ngrams(training.texts, classes, max(seconds, 2.0))
        first = _thinned(training, share * sum(map(len, training.texts)), 100)
        both = Labelled(first.texts + self.tuning.texts, first.labels + self.tuning.labels)
        found = ngrams.of(both.texts)
        hashes = choose_ngrams(found, classes)
        present, labels, n = narrowed(found, hashes), self._ids(both), len(first)
        del found
        kinds = ["bayes", "tfidf"] if self.blended else ["tfidf"]
        self.tuning_parts: Parts = {}
        fit = partial(Linear.fit, classes=classes, words=ngrams.are_words(hashes))
        if self.blended:
            self.tuning_parts = {
                kind: fit(kind, present[:n], labels[:n])(present[n:]) for kind in kinds
            }
        linear = {kind: fit(kind, present, labels) for kind in kinds}
        self.ngram_models = NgramModels(ngrams, hashes, linear)
        self.scored_parts = self.ngram_models.scores(self.scored.texts, kinds)
        return len(first) / len(training)

    def describe(self) -> str:
        ngrams = self.ngram_models.ngrams
        blend = f"\nBlended with linear models of up to {ngrams.words} words"
        blend += f" and {ngrams.characters} characters." if ngrams.characters else "."
        return f"{self.tokenizer.describe()}\n{super().describe()}{blend * self.blended}"

    def next_command(self, run: str) -> str:
        return f"seqlab classify {run} texts.txt"

    def save(self, run: Run) -> None:
        run.write(TOKENIZER, self.tokenizer.to_json().encode())
        run.write_tensors(TABLES, self.ngram_models.tables())

    def loss(self, step: int) -> Tensor:
        chosen = self.passes[step]
        rows, chance = self.texts[chosen], self.plan.token_splits
        room = rounded(room_for_splits(rows.lengths.max(), chance))
        tokens = split_tokens(rows.padded(), room, self.tokenizer, chance, self.rng(step))
        logits, labels = self.network(self.tensor(tokens)), self.tensor(self.labels[chosen])
        # Batches of long texts have fewer labels, and each label must weigh the same.
        return F.cross_entropy(logits, labels, reduction="sum") / max(
            self.plan.batch, len(chosen) / 4
        )

    def validate(self) -> float:
        """The loss at the best temperature, since the logits are calibrated afterwards."""
        logits = torch.from_numpy(self.network.scores(self.tuning_rows[self.probe]))
        labels = torch.from_numpy(self._ids(self.tuning)[self.probe])
        return min(F.cross_entropy(logits * 0.8**i, labels).item() for i in range(8))

    def reserve(self, validation_seconds: float) -> float:
        remaining = self.tuning_rows.lengths.sum() + self.scored_rows.lengths.sum()
        rate = validation_seconds / self.tuning_rows.lengths[self.probe].sum()
        return min(2 * rate * remaining, 3 * self.request.allowance) + 0.3

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        tuning = {"network": self.network.scores(self.tuning_rows)} | self.tuning_parts
        weights = fit_blend(tuning, self._ids(self.tuning))
        parts = {"network": self.network.scores(self.scored_rows)} | self.scored_parts
        scores = scoring.scores(
            parts, weights, self.scored.labels, self.classes, self.facts["baseline"]
        )
        if len(self.scored) < len(self.examples.held_out):
            scores["subsample"] = len(self.scored) / len(self.examples.held_out)
        overlap = [self.examples.overlap] if self.examples.overlap else []
        lines = [*how_it_ended(history), *overlap, *scoring.verdict(scores, self.blended)]
        mistakes = scoring.confident_mistakes(
            self.scored, probabilities(parts, weights), self.classes
        )
        return {
            "held_out": scores,
            "blend": weights,
            "verdict": "\n".join(lines),
            "examples": mistakes,
        }


def _thinned(data: Labelled, characters: float, fewest: int) -> Labelled:
    """A random part of about this many characters, the same in every run."""
    count = max(fewest, round(len(data) * characters / sum(map(len, data.texts))))
    if count >= len(data):
        return data
    return data.take(sorted(np.random.default_rng(0).choice(len(data), count, replace=False)))
