"""Training a classifier."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from seqlab.data.sources import Inputs, ReadContext
from seqlab.plan import Plan
from seqlab.run.folder import SCORED_WEIGHTS
from seqlab.run.manifest import to_json
from seqlab.tasks.base import Task, Verdict
from seqlab.tasks.classify import metrics, recipe, verdict
from seqlab.tasks.classify.blend import Parts, fit_blend
from seqlab.tasks.classify.data import MAX_CROSS_VALIDATED, Examples, Splitting, read_examples
from seqlab.tasks.classify.fields import Fields
from seqlab.tasks.classify.linear import LinearFits, fields_of, fit_linear
from seqlab.tasks.classify.model import OUT_OF_FOLD, Classifier, Meta
from seqlab.tasks.classify.network import encode, plain
from seqlab.tasks.classify.objective import EncodedExamples, LabelObjective
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.predictor import SCORED, cut_notes
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.inherit import take_weights
from seqlab.tasks.model import Evaluation
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.history import History

# Of the budget, the most that the linear models may take: as parts of the blend, or as a baseline.
BLEND_SHARE, BASELINE_SHARE = 0.6, 0.1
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
        options, how = setup.options, Splitting(self.max_cross_validated(setup))
        if meta:
            text, label = meta.columns
            several = meta.multi_label and options.multi_label
            options = replace(options, text=text, label=label, multi_label=several)
            how = Splitting(MAX_CROSS_VALIDATED * meta.cross_validated, meta.dedup, meta.fields)
        return read_examples(inputs, options, ctx, how)

    def max_cross_validated(self, setup: Setup[ClassifyOptions]) -> int:
        return MAX_CROSS_VALIDATED if recipe.leaves_the_choice(setup.settings) else 0

    def prepare(self, data: Examples, setup: Setup[ClassifyOptions]) -> EncodedExamples:
        train, is_timed = data.train, setup.settings.seconds is not None
        blended, notes = setup.settings.model in (None, recipe.BLEND), []
        recipe.backbone(setup.settings)
        work = setup.work(train.characters / COST.classifier_characters)
        if is_timed and data.folds is None:
            work = max(0.5, work - train.characters / COST.labelled_characters)
            reach = work * COST.classifier_characters * (BLENDED_REACH if blended else LONE_REACH)
            train = train.thinned(reach, min_count=1000)
        if len(train) < len(data.train):
            notes.append(f"The network has time for {len(train):,} of the training texts.")
        scorable = 4 * setup.allowance * setup.speed * COST.classifier_characters
        val = data.val if data.folds is not None else data.val.thinned(scorable, min_count=500)
        test = data.test.thinned(scorable, min_count=MAX_CROSS_VALIDATED)
        share = BLEND_SHARE if blended else BASELINE_SHARE
        fields, linear = self.fit_linear(data, val, setup, share * work if is_timed else math.inf)
        learn = partial(recipe.train_tokenizer, train.texts, setup.options, fields.cased)
        tokenizer = setup.tokenizer(learn, lambda: plain(train.texts, fields.cased))
        read = data.everything if train is data.train else train
        rows = encode(read.texts, tokenizer, fields.cased)
        return EncodedExamples(
            data=data, tokenizer=tokenizer, tables=linear_tables(data, linear, {}), fields=fields,
            notes=(*notes, *cut_notes(rows.lengths)), rows=rows, targets=data.targets(read),
            train_count=len(train), val=val, test=test, linear=linear, scorable=scorable, work=work,
        )  # fmt: skip

    def fit_linear(
        self, data: Examples, val: Labelled, setup: Setup[ClassifyOptions], seconds: float
    ) -> tuple[Fields, LinearFits]:
        fields = data.fields or fields_of(data)
        if setup.base and not data.fields:  # whose tokenizer was made for that
            fields = replace(fields, cased=setup.base.meta.fields.cased)
        blended = setup.settings.model in (None, recipe.BLEND)
        seconds = max(2.0, seconds) if data.folds is None else math.inf
        return fields, fit_linear(data, val, fields, blended, seconds)

    def network_plan(self, prepared: EncodedExamples, setup: Setup[ClassifyOptions]) -> Plan:
        data, count = prepared.data, prepared.train_count
        plan = recipe.plan(
            setup, prepared.rows[:count], prepared.tokenizer, len(data.classes), prepared.work
        )
        plan = setup.override(plan, lambda p: prepared.epochs(p, 0, count).steps, used=["dropout"])
        return plan if data.folds is None else replace(plan, steps=0)

    def plan(self, prepared: EncodedExamples, setup: Setup[ClassifyOptions]) -> tuple[Plan, Meta]:
        data, share = prepared.data, prepared.linear.share
        plan = self.network_plan(prepared, setup)
        has_more = len(prepared.rows) > prepared.train_count
        return replace(plan, refit=plan.refit * has_more), Meta(
            classes=data.classes,
            blended=setup.settings.model in (None, recipe.BLEND),
            columns=(data.reader.text, data.reader.label),
            baseline="TF-IDF linear model" + (f" on {share:.0%} of the texts" if share < 1 else ""),
            dedup=data.dedup,
            fields=prepared.fields,
            multi_label=data.is_multi_label,
            cross_validated=data.folds is not None,
        )

    def inherit(self, model: Classifier, base: Classifier) -> None:
        """A class that the base had keeps its row of the head, and any other starts afresh."""
        weights, old = base.module.state_dict(), base.classes
        rows = [old.index(name) if name in old else len(old) for name in model.classes]
        for name in ("head.weight", "head.bias"):
            weights[name] = torch.cat([weights[name], 0 * weights[name][:1]])[rows]
        take_weights(model.module, weights)

    def finalize(self, objective: LabelObjective) -> None:
        """The blend is fitted to the parts as they were before they saw the validation texts."""
        model, data, truth = objective.model, objective.prepared.data, objective.val_truth
        parts = objective.prepared.linear.val_parts
        own = objective.network_parts() | (parts if model.meta.blended else {})
        model.scored_weights = objective.scored_weights
        model.blend = fit_blend(own, truth, data.is_multi_label)
        model.baseline_blend = metrics.baseline_blend(parts, truth, data.is_multi_label)
        if model.scored_weights and not data.is_test_given:
            model.run.write_tensors(SCORED_WEIGHTS, model.scored_weights)

    def verdict(self, objective: LabelObjective, found: Evaluation, history: History) -> Verdict:
        model, cut = objective.model, objective.prepared
        lines = [cut.data.overlap, verdict.verdict(found.scores, model.meta.blended)]
        has_refit = cut.linear.share == 1 if model.meta.blended else model.scored_weights
        if has_refit and not cut.data.is_test_given:
            lines.append("\nAfter these scores, it has learned from all the texts.")
        if not model.plan.origin:
            lines += verdict.published_advice(cut.data.everything)
        blends = {"blend": to_json(model.blend), "baseline_blend": to_json(model.baseline_blend)}
        return Verdict([line for line in lines if line], found.examples, blends)

    def next_command(self, model: Any, run: str) -> str:
        return f"seqlab classify {run} texts.txt"


def linear_tables(data: Examples, linear: LinearFits, other_parts: Parts) -> dict[str, Tensor]:
    """With what it takes to score the held-out texts again, as they were before the refit."""
    tables = linear.final.tables()
    if data.folds is not None:
        arrays = linear.val_parts | other_parts | {"folds": data.folds}
        tables |= {OUT_OF_FOLD + name: torch.from_numpy(a) for name, a in arrays.items()}
    elif linear.scored is not linear.final and not data.is_test_given:
        tables |= linear.scored.tables(SCORED)
    return tables


TASK = Classify()
