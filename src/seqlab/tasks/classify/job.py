"""Training a classifier."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seqlab import console
from seqlab.data.batches import Passes, room_for_splits, rounded
from seqlab.data.feed import Feed
from seqlab.data.ngrams import narrowed
from seqlab.data.split import twin_rule
from seqlab.plan import Plan
from seqlab.run.folder import TABLES, Run
from seqlab.tasks.classify import recipes, scoring
from seqlab.tasks.classify.blend import fit_blend, probabilities
from seqlab.tasks.classify.examples import read_examples
from seqlab.tasks.classify.linear import Linear, choose_ngrams
from seqlab.tasks.classify.network import TextClassifier, encode, plain
from seqlab.tasks.classify.predictor import NgramModels, report_cuts
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.inherit import take_weights
from seqlab.tasks.job import Request, TextJob
from seqlab.tasks.model import Model
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.step import Batch

BLEND_SHARE = 0.5  # of the budget, the most that the blend's linear models may take
BASELINE_SHARE = 0.1


class ClassifyJob(TextJob):
    network: TextClassifier

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        recipes.backbone(self.settings)
        self.blended = self.settings.model in (None, recipes.BLEND)
        twins = twin_rule(request.saved_facts)
        self.examples = examples = read_examples(request.sources, self.settings, twins)
        self.fingerprint, self.classes = examples.fingerprint, examples.classes
        saved = request.saved_plan(self.fingerprint)
        console.say(
            f"Data: {len(examples.training):,} texts to train on, {len(examples.tuning):,} to tune "
            f"and calibrate on, {len(examples.held_out):,} held out."
        )
        console.say("\n".join(filter(None, [*examples.notes, examples.overlap])))

        seconds_a_pass = examples.training.characters / recipes.NETWORK_CHARACTERS_A_SECOND
        work = request.work(seconds_a_pass)
        if self.settings.seconds:
            work = max(0.5, work - examples.training.characters / recipes.READ_CHARACTERS_A_SECOND)
        # Scoring is about four times as fast as training.
        scorable = 4 * request.allowance * self.hardware.speed * recipes.NETWORK_CHARACTERS_A_SECOND
        self.tuning = examples.tuning.thinned(scorable, fewest=500)
        self.scored = examples.held_out.thinned(scorable, fewest=500)
        self.probe = slice(None, None, 1 + int(8 * self.tuning.characters / scorable))
        self.facts = {
            "classes": self.classes,
            "blended": self.blended,
            "twins": twins,
            "columns": [examples.reader.text, examples.reader.label],
            "baseline": self._fit_linear(work if self.settings.seconds else math.inf),
        }
        self._prepare_network(work, saved)

    def _prepare_network(self, work: float, saved: Plan | None) -> None:
        training, settings = self.examples.training, self.settings
        if settings.seconds:  # encoding text that there is no time to read would only cost time
            reach = work * recipes.NETWORK_CHARACTERS_A_SECOND * (0.4 if self.blended else 1.5)
            training = training.thinned(reach, fewest=1000)
        if len(training) < len(self.examples.training):
            console.say(f"The network has time for {len(training):,} of the training texts.")
        learn = partial(recipes.train_tokenizer, training.texts, settings)
        self.tokenizer = self.request.tokenizer(learn, lambda: plain(training.texts))
        self.texts, self.labels = encode(training.texts, self.tokenizer), self._ids(training)
        report_cuts(self.texts.lengths)
        self.tuning_rows = encode(self.tuning.texts, self.tokenizer)
        self.scored_rows = encode(self.scored.texts, self.tokenizer)
        self.plan = saved or self.request.finish(
            recipes.plan(settings, self.texts, self.tokenizer, work),
            lambda plan: self._passes(plan).steps,
            used=["dropout"],
        )
        self.network = TextClassifier(self.plan, self.tokenizer.size, len(self.classes))
        self.passes = self._passes(self.plan)
        self.place(self.hardware)

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.feed = Feed(self.texts.tokens, self.tokenizer, hardware.device)

    def _ids(self, data: Labelled) -> np.ndarray:
        index = {label: i for i, label in enumerate(self.classes)}
        return np.array([index[label] for label in data.labels])

    def _passes(self, plan: Plan) -> Passes:
        lengths = room_for_splits(self.texts.lengths, plan.token_splits)
        return Passes.by_length(lengths, plan.batch, self.settings.seed)

    def _fit_linear(self, work: float) -> str:
        """Fit the linear models, and return the baseline's name.

        A part of the blend is fitted twice: without the tuning texts, to be judged on them, and
        then with them.
        """
        training, tuning, classes = self.examples.training, self.examples.tuning, len(self.classes)
        kinds = ["bayes", "tfidf"] if self.blended else ["tfidf"]
        seconds = max(2.0, work * (BLEND_SHARE if self.blended else BASELINE_SHARE))
        ngrams, share = recipes.choose_ngrams(
            training.texts, classes, 4 if self.blended else 1, seconds
        )
        used = training.thinned(share * training.characters, fewest=100)
        found = ngrams.of(used.texts + tuning.texts)
        hashes = choose_ngrams(found, classes)
        present, labels = narrowed(found, hashes), np.append(self._ids(used), self._ids(tuning))
        del found  # the largest thing in memory
        fit = partial(Linear.fit, classes=classes, words=ngrams.are_words(hashes))
        first = {
            k: fit(k, present[: len(used)], labels[: len(used)]) for k in kinds if self.blended
        }
        self.tuning_parts = NgramModels(ngrams, hashes, first).scores(self.tuning.texts, kinds)
        self.ngram_models = NgramModels(ngrams, hashes, {k: fit(k, present, labels) for k in kinds})
        self.scored_parts = self.ngram_models.scores(self.scored.texts, kinds)
        part = "" if used is training else f" on {len(used) / len(training):.0%} of the texts"
        return f"TF-IDF linear model{part}"

    def describe(self) -> str:
        lines, ngrams = [super().describe()], self.ngram_models.ngrams
        if self.blended:
            letters = f" and {ngrams.characters} characters" if ngrams.characters else ""
            lines.append(f"Blended with linear models of up to {ngrams.words} words{letters}.")
        return "\n".join(lines)

    def next_command(self, run: str) -> str:
        return f"seqlab classify {run} texts.txt"

    def save(self, run: Run) -> None:
        super().save(run)
        run.write_tensors(TABLES, self.ngram_models.tables())

    def inherit(self, base: Model) -> None:
        """A class that the base had keeps its row of the head, and any other starts afresh."""
        weights, old = base.module.state_dict(), base.facts["classes"]
        rows = [old.index(name) if name in old else len(old) for name in self.classes]
        for name in ("head.weight", "head.bias"):
            weights[name] = torch.cat([weights[name], 0 * weights[name][:1]])[rows]
        take_weights(self.network, weights)

    def batch(self, step: int) -> Batch:
        chosen = self.passes[step]
        rows, chance = self.texts[chosen], self.plan.token_splits
        room = int(rounded(room_for_splits(rows.lengths.max(), chance)))
        tokens, labels = self.feed.batch(rows, room, chance), self.tensor(self.labels[chosen])
        # Batches of long texts have fewer labels, and each label must weigh the same.
        usual = max(self.plan.batch, len(chosen) / 4)
        return Batch((tokens, labels), torch.full_like(labels, 1 / usual, dtype=torch.float32))

    def loss(self, tokens: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.network(tokens), labels)

    def validate(self) -> float:
        """The loss at the best temperature, since the logits are calibrated afterwards."""
        logits = torch.from_numpy(self.network.scores(self.tuning_rows[self.probe]))
        labels = torch.from_numpy(self._ids(self.tuning)[self.probe])
        return min(F.cross_entropy(logits * 0.8**i, labels).item() for i in range(8))

    def reserve(self, validation_seconds: float) -> float:
        remaining = self.tuning_rows.lengths.sum() + self.scored_rows.lengths.sum()
        rate = validation_seconds / self.tuning_rows.lengths[self.probe].sum()
        return 2 * rate * remaining + 0.2

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        tuning = {"network": self.network.scores(self.tuning_rows)} | self.tuning_parts
        weights = fit_blend(tuning, self._ids(self.tuning))
        parts = {"network": self.network.scores(self.scored_rows)} | self.scored_parts
        scored, classes = self.scored, self.classes
        scores = scoring.scores(parts, weights, scored.labels, classes, self.facts["baseline"])
        if scored is not self.examples.held_out:
            scores["subsample"] = len(scored) / len(self.examples.held_out)
        lines = [
            *history.notes(),
            self.examples.overlap,
            scoring.verdict(scores, self.blended),
        ]
        return {
            "held_out": scores,
            "blend": weights,
            "verdict": "\n".join(filter(None, lines)),
            "examples": scoring.confident_mistakes(scored, probabilities(parts, weights), classes),
        }
