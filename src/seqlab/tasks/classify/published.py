"""Training a classifier from a published text encoder.

A linear probe is fitted first. Where there is time it becomes the head, and the encoder is tuned
under it, which spoils less of what the encoder knows than a new head would (Kumar et al. 2022).
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab.plan import Optimization, Plan, Tuning
from seqlab.pretrained import tuning
from seqlab.run.folder import WEIGHTS
from seqlab.tasks.base import Verdict
from seqlab.tasks.classify import metrics, recipe
from seqlab.tasks.classify.blend import Parts, fit_blend
from seqlab.tasks.classify.data import MAX_CROSS_VALIDATED, Examples
from seqlab.tasks.classify.encoder import ENCODER, EncoderClassifier, EncoderNetwork
from seqlab.tasks.classify.frozen import FrozenEncoder
from seqlab.tasks.classify.objective import EncodedExamples, LabelObjective
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.probe import Probe
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.classify.task import Classify, linear_tables
from seqlab.tasks.model import Evaluation, Scores
from seqlab.tasks.published import MAY_HAVE_SEEN, published_of, shape_of
from seqlab.tasks.setup import UNTIMED_SECONDS, Setup
from seqlab.training.cost import COST
from seqlab.training.history import History

# Of the budget, the most that these may take. Scoring is of the validation and the held-out texts.
LINEAR_SHARE, READING_SHARE, SCORING_SHARE = 0.35, 0.4, 0.04
MIN_TUNED_TEXTS, MIN_TUNING_WORK = 200, 10  # with fewer texts, too few could show that it helps
MIN_SCORED = 200
PART_SHARES = 0.15, 0.3  # where not all can be read: for the probe, and to tune on
FROZEN_SHARES = 0.55, 0.55  # and where there would be no time to tune
# Fitted with all-MiniLM-L6-v2, by validation accuracy on SST-2 and Banking77.
MIN_BATCH, MAX_BATCH, STEP_TOKENS, RANK = 8, 64, 1280, 32
EPOCH_STEPS, MIN_STEPS, MAX_EPOCHS, CHECKS = 20, 30, 10, 4
# With time for so many epochs, the refit starts again on every text, and takes this share of them.
AMPLE_EPOCHS, RESTART = 6, 0.55
MIN_GAIN = 0.995  # of the loss: any less could be rounding
FOR_ADAPTERS = Optimization(lr=3e-3, other_lr=1e-2, momentum=0.9, weight_decay=0, **tuning.SCHEDULE)
FOR_MATRICES = replace(FOR_ADAPTERS, muon=False, lr=1e-4, other_lr=1e-4, clip=1.0)


@dataclass(frozen=True, kw_only=True)
class ProbedExamples(EncodedExamples):
    context: int
    probes: tuple[Probe, Probe]
    """Fitted on the training texts alone; and on all that were read."""
    val_scores: np.ndarray
    untouched: Scores
    """Of the frozen encoder alone, on the held-out texts."""


class EncoderObjective(LabelObjective):
    checks = CHECKS
    prepared: ProbedExamples
    network: EncoderNetwork

    def __init__(
        self, model: EncoderClassifier, prepared: ProbedExamples, setup: Setup[ClassifyOptions]
    ) -> None:
        super().__init__(model, prepared, setup)
        self.probe, self.is_tuned = slice(None), bool(self.plan.steps)
        if self.is_tuned:
            self.network.head.load_state_dict(prepared.probes[0]._asdict())
        else:
            self.freeze()

    def start_refit(self, scored_weights: dict[str, Tensor]) -> None:
        """The head gains at once what the probe did from the further texts."""
        super().start_refit(scored_weights)
        head, before, after = self.network.head, *self.prepared.probes
        if not torch.equal(head.weight, scored_weights["head.weight"]):
            return  # it is resuming
        if self.plan.refit == RESTART:
            self.network.backbone.reset()
            head.load_state_dict(before._asdict())
        head.weight.data += (after.weight - before.weight).to(self.hardware.device)
        head.bias.data += (after.bias - before.bias).to(self.hardware.device)

    def freeze(self) -> None:
        """Make the network the untouched encoder under its probe."""
        head, (scored, final) = self.network.head, self.prepared.probes
        self.network.backbone.reset()
        self.is_tuned, self.scored_weights = False, {}
        if scored is not final:
            head.load_state_dict(scored._asdict())
            self.scored_weights = {n: t.clone() for n, t in self.network.state_dict().items()}
        head.load_state_dict(final._asdict())

    def network_parts(self) -> Parts:
        """Tuning is undone unless it helps on the validation texts."""
        frozen = self.prepared.val_scores
        if self.is_tuned:
            tuned = super().network_parts()
            if self.calibrated_loss(tuned[ENCODER]) < MIN_GAIN * self.calibrated_loss(frozen):
                return tuned
            self.freeze()
            self.model.run.write_tensors(WEIGHTS, self.network.state_dict())
        return {ENCODER: frozen}

    def reserve(self, validation_seconds: float) -> float:
        val, test = self.prepared.val.characters, self.test.data.characters
        return (1 + test / val) * validation_seconds + 0.5


class ClassifyFromPublished(Classify):
    model = EncoderClassifier
    objective: Any = EncoderObjective

    def max_cross_validated(self, setup: Setup[ClassifyOptions]) -> int:
        """Only a frozen encoder can be. Tuning gains more than a surer score is worth."""
        settings = replace(setup.settings, init=None, context=None)
        if setup.base or not recipe.leaves_the_choice(settings):
            return 0
        return MAX_CROSS_VALIDATED if setup.work(0) < MIN_TUNING_WORK else MIN_TUNED_TEXTS

    def prepare(self, data: Examples, setup: Setup[ClassifyOptions]) -> ProbedExamples:
        frozen, train = FrozenEncoder(setup), data.train
        speed = frozen.speed(train, len(data.classes))
        work, scorable = math.inf, SCORING_SHARE * UNTIMED_SECONDS * setup.speed * speed
        if setup.settings.seconds:
            startup = setup.speed * COST.pretrained_startup
            work = max(1.0, setup.work(0) - startup - train.characters / COST.labelled_characters)
            scorable = SCORING_SHARE * work * speed
        val, test, probed = data.val, data.test, train
        if data.folds is None:
            val, test = (part.thinned(scorable, MIN_SCORED) for part in (val, test))
            if data.everything.characters > READING_SHARE * work * speed:
                shares = PART_SHARES if work >= MIN_TUNING_WORK else FROZEN_SHARES
                probed, train = (train.thinned(s * work * speed, MIN_SCORED) for s in shares)
        elif data.is_test_given:
            test = test.thinned(scorable, MAX_CROSS_VALIDATED)
        fields, linear = self.fit_linear(data, val, setup, LINEAR_SHARE * work)
        read = data.everything if train is data.train else train
        seen = read if probed is train else probed
        probes, val_scores = frozen.probes(data, seen, len(probed), val)
        probe = probes[data.is_test_given]
        test_scores = val_scores if test is val else probe(frozen.vectors(test.texts)).numpy()
        rows, notes = frozen.encode(read.texts), []
        if len(probed) < len(data.train):
            notes.append(f"The encoder has time for at most {len(train):,} of the training texts.")
        if cut := np.count_nonzero(rows.lengths == frozen.context):
            notes.append(
                f"The encoder reads only the first {frozen.context} tokens of {cut:,} texts."
            )
        characters = sum(map(len, frozen.known))
        return ProbedExamples(
            data=data, tokenizer=frozen.published.tokenizer, notes=tuple(notes), fields=fields,
            tables=linear_tables(data, linear, {ENCODER: val_scores}), rows=rows,
            targets=data.targets(read), train_count=len(train), val=val, test=test, linear=linear,
            scorable=scorable, work=work - characters / speed - linear.seconds,
            context=frozen.context, probes=probes,
            val_scores=val_scores, untouched=_alone(data, val, val_scores, test, test_scores),
        )  # fmt: skip

    def network_plan(self, prepared: Any, setup: Setup[ClassifyOptions]) -> Plan:
        published, settings, count = published_of(setup), setup.settings, prepared.train_count
        length = prepared.rows.lengths[:count].mean()
        wanted = min(STEP_TOKENS / length, count / EPOCH_STEPS)
        batch = setup.batch or int(np.clip(wanted, MIN_BATCH, MAX_BATCH))
        validation = len(prepared.val) * length / tuning.reading_speed(published)
        work = prepared.work - (CHECKS + 3) * validation
        tokens = min(count, (settings.steps or math.inf) * batch) * length
        chosen = tuning.choose(published, work, tokens, batch * length, RANK, setup.base)
        steps = work * tuning.training_speed(published, chosen) / (batch * length)
        is_ample = settings.seconds and not setup.base and steps * batch > AMPLE_EPOCHS * count
        plan = Plan(
            shape=shape_of(published, prepared.context),
            optimization=FOR_ADAPTERS if chosen.rank else FOR_MATRICES,
            batch=batch,
            steps=max(MIN_STEPS, MAX_EPOCHS * count // batch),
            origin=published.origin,
            refit=RESTART if is_ample else recipe.REFIT,
            tuning=chosen,
        )
        is_asked = settings.lr or (setup.base and setup.base.plan.tuning.layers)
        if prepared.data.folds is not None or (steps < MIN_STEPS and not is_asked):
            return replace(plan, steps=0, tuning=Tuning())
        return setup.override(plan, lambda p: prepared.epochs(p, 0, count).steps)

    def inherit(self, model: Any, base: Any) -> None:
        """The head is the new probe's."""
        if base.plan.tuning.layers:
            model.module.backbone.load_state_dict(base.module.backbone.state_dict())

    def evaluate(self, objective: Any) -> Evaluation:
        found = super().evaluate(objective)
        name = {"name": objective.plan.shape.model}
        found.scores["untouched"] = name | objective.prepared.untouched
        return found

    def verdict(self, objective: Any, found: Evaluation, history: History) -> Verdict:
        usual = super().verdict(objective, found, history)
        state = "The encoder was tuned."
        if objective.prepared.data.folds is not None:
            state = "The encoder was left frozen, so that these few texts could be cross-validated."
        elif not objective.plan.steps:
            state = "The encoder was left frozen. With more --time it is also tuned."
        elif not objective.is_tuned:
            state = "Tuning the encoder gained nothing on the validation texts, and was undone."
        return replace(usual, lines=[*usual.lines, f"\n{state} {MAY_HAVE_SEEN}"])


def _alone(
    data: Examples, val: Labelled, val_scores: np.ndarray, test: Labelled, scores: np.ndarray
) -> Scores:
    blend = fit_blend({ENCODER: val_scores}, data.targets(val).toarray(), data.is_multi_label)
    found = metrics.answers({ENCODER: scores}, blend, blend)
    return metrics.scores(found, test.labels, data.classes, data.is_multi_label)["baseline"]


TASK = ClassifyFromPublished()
