"""Training a classifier from a published text encoder.

A linear probe is fitted first. Where there is time it becomes the head, and the encoder is tuned
under it, which spoils less of what the encoder knows than a new head would (Kumar et al. 2022).
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab.data.batches import Rows
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan, Tuning
from seqlab.pretrained import encoder, tuning
from seqlab.pretrained.pooling import Pooling
from seqlab.run.folder import WEIGHTS
from seqlab.tasks.base import Verdict
from seqlab.tasks.classify import metrics, recipe
from seqlab.tasks.classify.blend import Parts, fit_blend
from seqlab.tasks.classify.data import MAX_CROSS_VALIDATED, Examples
from seqlab.tasks.classify.encoder import ENCODER, EncoderClassifier, EncoderNetwork
from seqlab.tasks.classify.network import in_batches
from seqlab.tasks.classify.objective import EncodedExamples, LabelObjective
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.probe import ITERATIONS, Probe, fit_probe
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.classify.task import Classify, linear_tables
from seqlab.tasks.model import Evaluation, Scores
from seqlab.tasks.published import MAY_HAVE_SEEN, published_of, shape_of
from seqlab.tasks.setup import UNTIMED_SECONDS, Setup
from seqlab.training.cost import COST
from seqlab.training.history import History

# Of the budget, the most that these may take. Scoring is of the validation and the held-out texts.
LINEAR_SHARE, READING_SHARE, SCORING_SHARE = 0.35, 0.45, 0.05
MIN_TUNED_TEXTS, MIN_TUNING_WORK = 200, 10  # with fewer texts, too few could show that it helps
MIN_SCORED, MAX_CONTEXT = 200, 512
# Fitted with all-MiniLM-L6-v2, by validation accuracy on SST-2 and Banking77.
BATCH, STEP_TOKENS, RANK = 64, 2048, 32
EPOCH_STEPS, MIN_STEPS, MAX_EPOCHS, CHECKS = 20, 30, 10, 4
# With time for so many epochs, the refit starts again on every text, and takes this share of them.
AMPLE_EPOCHS, RESTART = 6, 0.55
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


class FrozenEncoder:
    """The model as it was published. It reads each text once."""

    def __init__(self, setup: Setup[ClassifyOptions]) -> None:
        self.published = published = published_of(setup)
        self.pooling, asked = published.pooling or Pooling(), setup.settings.context
        limit = min(self.pooling.max_length or MAX_CONTEXT, published.max_positions)
        least = len(published.tokenizer.prefix + published.tokenizer.suffix) + 1
        if asked and not least <= asked <= limit:
            raise SeqlabError(f"{published.name} takes a --context from {least} to {limit:,}.")
        self.context, self.known = asked or limit, dict[str, np.ndarray]()
        self.device = published.hardware.device
        self.backbone = published.backbone(shape_of(published, self.context)).to(self.device)

    def encode(self, texts: Sequence[str]) -> Rows:
        return encoder.encode(texts, self.published.tokenizer, self.pooling, self.context)

    def vectors(self, texts: Sequence[str]) -> Tensor:
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            embed = partial(encoder.embed, self.backbone, self.pooling)
            self.known |= zip(new, in_batches(embed, self.encode(new), self.device), strict=True)
        return torch.from_numpy(np.stack([self.known[text] for text in texts]))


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
            if self.calibrated_loss(tuned[ENCODER]) < self.calibrated_loss(frozen):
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
        sample = train.thinned(50_000, min_count=50)
        tokens = frozen.encode(sample.texts).lengths.sum()
        probing = 4 * ITERATIONS * len(data.classes) * frozen.published.sizes.width * len(sample)
        seconds = tokens / tuning.reading_speed(frozen.published)
        speed = sample.characters / (seconds + probing / COST.pretrained_parameter_tokens)
        work, scorable = math.inf, SCORING_SHARE * UNTIMED_SECONDS * setup.speed * speed
        if setup.settings.seconds:
            startup = setup.speed * COST.pretrained_startup
            work = max(1.0, setup.work(0) - startup - train.characters / COST.labelled_characters)
            scorable = SCORING_SHARE * work * speed
        val = test = data.val
        if data.folds is None:
            train = train.thinned(min(READING_SHARE * work * speed, train.characters), MIN_SCORED)
            val = val.thinned(scorable, MIN_SCORED)
        if data.folds is None or data.is_test_given:
            test = data.test.thinned(
                scorable, MIN_SCORED if data.folds is None else MAX_CROSS_VALIDATED
            )
        fields, linear = self.fit_linear(data, val, setup, LINEAR_SHARE * work)
        read = data.everything if train is data.train else train
        probes, val_scores = _probes(data, read, len(train), val, frozen)
        probe = probes[data.is_test_given]
        test_scores = val_scores if test is val else probe(frozen.vectors(test.texts)).numpy()
        rows, notes = frozen.encode(read.texts), []
        if len(train) < len(data.train):
            notes.append(f"The encoder has time for {len(train):,} of the training texts.")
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
        batch = setup.batch or int(
            np.clip(min(STEP_TOKENS / length, count / EPOCH_STEPS), 8, BATCH)
        )
        validation = len(prepared.val) * length / tuning.reading_speed(published)
        work = prepared.work - (CHECKS + 3) * validation
        chosen = tuning.choose(published, work, count * length, batch * length, RANK, setup.base)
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
        found.scores["untouched"] = {
            "name": objective.plan.shape.model
        } | objective.prepared.untouched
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


def _probes(
    data: Examples, read: Labelled, count: int, val: Labelled, frozen: FrozenEncoder
) -> tuple[tuple[Probe, Probe], np.ndarray]:
    """The scored probe and the final one; and the validation texts' scores, by one that had not
    seen them. The first `count` texts that were `read` are the training texts."""
    x, truth = frozen.vectors(read.texts), torch.from_numpy(data.targets(read).toarray()).float()
    names = frozen.vectors([re.sub(r"[\W_]+", " ", name) for name in data.classes])

    def fit(rows: Any) -> Probe:
        return fit_probe(x[rows], truth[rows], names, data.is_multi_label)

    final = fit(...)
    if data.folds is None:
        scored = final if count == len(read) else fit(slice(count))
        return (scored, final), scored(frozen.vectors(val.texts)).numpy()
    scores = np.zeros(truth.shape, np.float32)
    for is_out in (data.folds == fold for fold in np.unique(data.folds)):
        scores[is_out] = fit(~is_out)(x[is_out]).numpy()
    return (final, final), scores


def _alone(
    data: Examples, val: Labelled, val_scores: np.ndarray, test: Labelled, scores: np.ndarray
) -> Scores:
    blend = fit_blend({ENCODER: val_scores}, data.targets(val).toarray(), data.is_multi_label)
    found = metrics.answers({ENCODER: scores}, blend, blend)
    return metrics.scores(found, test.labels, data.classes, data.is_multi_label)["baseline"]


TASK = ClassifyFromPublished()
