"""Training a classifier."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from seqlab.data.ngrams import narrowed
from seqlab.data.sources import Inputs, ReadContext
from seqlab.plan import Plan
from seqlab.tasks.base import Task, Verdict
from seqlab.tasks.classify import metrics, recipe
from seqlab.tasks.classify.baseline import Linear, choose_ngrams
from seqlab.tasks.classify.blend import Parts, fit_blend
from seqlab.tasks.classify.data import Examples, read_examples
from seqlab.tasks.classify.model import Classifier, Meta
from seqlab.tasks.classify.network import encode, plain
from seqlab.tasks.classify.objective import EncodedExamples, LabelObjective
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.predictor import NgramModels, cut_notes
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.inherit import take_weights
from seqlab.tasks.model import Evaluation
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.history import History

# Of the budget, the most that the linear models may take: as parts of the blend, or as a baseline.
BLEND_SHARE, BASELINE_SHARE = 0.5, 0.1
# The texts that are encoded for the network, against those that it has time to read once.
BLENDED_REACH, LONE_REACH = 0.4, 1.5


class Classify(Task[ClassifyOptions, Examples, EncodedExamples, LabelObjective]):
    options, model, objective = ClassifyOptions, Classifier, LabelObjective
    contenders = (recipe.BLEND, "rnn", "gru", "lstm", "tcn", "transformer", "hybrid")
    own_models = (recipe.BLEND,)

    def fixed_by(self, base: Classifier) -> dict[str, object]:
        return {"tokenizer": base.tokenizer.kind, "vocab": None}

    def read(
        self, inputs: Inputs, setup: Setup[ClassifyOptions], ctx: ReadContext, meta: Meta | None
    ) -> Examples:
        return read_examples(inputs, setup.options, ctx, meta.dedup if meta else "meaning")

    def prepare(self, data: Examples, setup: Setup[ClassifyOptions]) -> EncodedExamples:
        train, is_timed = data.train, setup.settings.seconds is not None
        blended, notes = setup.settings.model in (None, recipe.BLEND), []
        recipe.backbone(setup.settings)
        work = setup.work(train.characters / COST.classifier_characters)
        if is_timed:
            work = max(0.5, work - train.characters / COST.labelled_characters)
            reach = work * COST.classifier_characters * (BLENDED_REACH if blended else LONE_REACH)
            train = train.thinned(reach, min_count=1000)
        if len(train) < len(data.train):
            notes.append(f"The network has time for {len(train):,} of the training texts.")
        scorable = 4 * setup.allowance * setup.speed * COST.classifier_characters
        val = data.val.thinned(scorable, min_count=500)
        linear, val_parts, baseline = _fit_linear(
            data, val, blended, work if is_timed else math.inf
        )

        learn = partial(recipe.train_tokenizer, train.texts, setup.options)
        tokenizer = setup.tokenizer(learn, lambda: plain(train.texts))
        texts = encode(train.texts, tokenizer)
        return EncodedExamples(
            data=data,
            tokenizer=tokenizer,
            tables=linear.tables(),
            notes=(*notes, *cut_notes(texts.lengths)),
            train_rows=texts,
            train_labels=data.ids(train),
            val=val,
            val_parts=val_parts,
            baseline=baseline,
            scorable=scorable,
            work=work,
        )

    def plan(self, prepared: EncodedExamples, setup: Setup[ClassifyOptions]) -> tuple[Plan, Meta]:
        plan = recipe.plan(setup, prepared.train_rows, prepared.tokenizer, prepared.work)
        plan = setup.override(plan, lambda p: prepared.epochs(p, 0).steps, used=["dropout"])
        data, blended = prepared.data, setup.settings.model in (None, recipe.BLEND)
        columns = data.reader.text, data.reader.label
        return plan, Meta(data.classes, blended, columns, prepared.baseline, data.dedup)

    def inherit(self, model: Classifier, base: Classifier) -> None:
        """A class that the base had keeps its row of the head, and any other starts afresh."""
        weights, old = base.module.state_dict(), base.classes
        rows = [old.index(name) if name in old else len(old) for name in model.classes]
        for name in ("head.weight", "head.bias"):
            weights[name] = torch.cat([weights[name], 0 * weights[name][:1]])[rows]
        take_weights(model.module, weights)

    def finalize(self, objective: LabelObjective) -> None:
        logits = objective.model.module.scores(objective.val_rows)
        parts = {"network": logits} | objective.prepared.val_parts
        objective.model.blend = fit_blend(parts, objective.val_labels)

    def verdict(self, objective: LabelObjective, found: Evaluation, history: History) -> Verdict:
        model = objective.model
        lines = [objective.prepared.data.overlap, metrics.verdict(found.scores, model.meta.blended)]
        return Verdict([line for line in lines if line], found.examples, {"blend": model.blend})

    def next_command(self, model: Any, run: str) -> str:
        return f"seqlab classify {run} texts.txt"


def _fit_linear(
    data: Examples, val: Labelled, blended: bool, work: float
) -> tuple[NgramModels, Parts, str]:
    """The linear models, their scores on `val`, and the baseline's name.

    A part of the blend is fitted twice: without the validation texts, to be judged on them, and
    then with them.
    """
    train, classes = data.train, len(data.classes)
    kinds = ["bayes", "tfidf"] if blended else ["tfidf"]
    seconds = max(2.0, work * (BLEND_SHARE if blended else BASELINE_SHARE))
    ngrams, share = recipe.choose_ngrams(train.texts, classes, 4 if blended else 1, seconds)
    used = train.thinned(share * train.characters, min_count=100)
    found = ngrams.of(used.texts + data.val.texts)
    hashes = choose_ngrams(found, classes)
    present, labels = narrowed(found, hashes), np.append(data.ids(used), data.ids(data.val))
    del found  # the largest thing in memory
    fit: Callable[..., Linear] = partial(
        Linear.fit, classes=classes, words=ngrams.are_words(hashes)
    )
    first = {k: fit(k, present[: len(used)], labels[: len(used)]) for k in kinds if blended}
    val_parts = NgramModels(ngrams, hashes, first).scores(val.texts, kinds)
    final = NgramModels(ngrams, hashes, {kind: fit(kind, present, labels) for kind in kinds})
    part = "" if used is train else f" on {len(used) / len(train):.0%} of the texts"
    return final, val_parts, f"TF-IDF linear model{part}"


TASK = Classify()
