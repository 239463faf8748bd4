"""A generator that starts from a published language model."""

import json
import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from seqlab import console
from seqlab.config import Sampling
from seqlab.data.batches import Rows
from seqlab.errors import SeqlabError
from seqlab.plan import Optimization, Plan
from seqlab.pretrained import tuning
from seqlab.pretrained.causal import CausalNetwork
from seqlab.run.folder import WEIGHTS
from seqlab.tasks.base import Verdict, token_shares
from seqlab.tasks.generate.corpus import Corpus, subsample
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.objective import (
    MAX_PROBE_TOKENS,
    MIN_PROBE_TOKENS,
    EncodedCorpus,
    NextTokenObjective,
)
from seqlab.tasks.generate.options import GenerateOptions
from seqlab.tasks.generate.task import Generate
from seqlab.tasks.model import Evaluation
from seqlab.tasks.published import MAY_HAVE_SEEN, PublishedModel, published_of, shape_of
from seqlab.tasks.setup import UNTIMED_SECONDS, Setup
from seqlab.training.cost import COST
from seqlab.training.history import History
from seqlab.training.loop import CHECKS
from seqlab.training.scaling import PowerLaw
from seqlab.training.step import Batch

# Fitted with SmolLM2-135M, by validation loss on 45 KB each of Shakespeare and WikiText-2.
CONTEXT, STEP_TOKENS, MAX_STEP_TOKENS, STEPS = 256, 512, 4096, 400
MAX_EPOCHS, MIN_STEPS, RANK = 3, 16, 16
ADAPTER_LR, MATRIX_LR = 3e-3, 2e-4
LR_BY_STEPS = PowerLaw(2.6, -0.3)
SCORING_SHARE, CHECKING_SHARE, SAMPLING_SHARE = 0.06, 0.06, 0.04  # of the budget
MIN_TEST_CHARACTERS, MIN_CHECKED_TOKENS, MIN_CHECKS = 1000, 500, 2
OPENING, OPENINGS_EVERY = 16, 4  # tokens; steps
PREVIEWED_SECONDS = 120  # in a shorter run, a sample costs too much of it


class PublishedGenerator(PublishedModel, Generator):
    published_kind = "causal"

    def build(self) -> Any:
        backbone = self.published.backbone(self.plan.shape, self.plan.tuning)
        return CausalNetwork(backbone, self.tokenizer, self.meta.layout != "prose")

    def new_in(self, prompt: str) -> list[str]:
        return []

    def complete_export(self, folder: Path) -> None:
        ends = {"bos_token_id": self.tokenizer.bos, "eos_token_id": self.tokenizer.eos}
        sampling = {"do_sample": True, "temperature": Sampling().temperature, "top_k": 0}
        settings = sampling | ends | {"pad_token_id": self.tokenizer.eos}
        (folder / "generation_config.json").write_text(json.dumps(settings, indent=1), "utf-8")

    def export_note(self) -> str:
        tokenizer, note = self.tokenizer, super().export_note()
        if not self.sampler.items or tokenizer.prefix:
            return note
        return f"Each item comes after {tokenizer.inner.id_to_token(tokenizer.bos)}. {note}".strip()


class TuningObjective(NextTokenObjective):
    """Each token costs hundreds of times what it does in a small model, so scoring is rationed."""

    model: PublishedGenerator

    def __init__(
        self, model: PublishedGenerator, prepared: EncodedCorpus, setup: Setup[GenerateOptions]
    ) -> None:
        self.seconds = setup.settings.seconds or UNTIMED_SECONDS
        self.tokens_per_second = setup.speed * tuning.reading_speed(model.published)
        super().__init__(model, prepared, setup)
        affordable = CHECKING_SHARE * self.seconds * self.tokens_per_second
        self.checks = int(np.clip(affordable / self.probe.rows.lengths.sum(), MIN_CHECKS, CHECKS))
        self.sampling_speed = (
            setup.speed * COST.pretrained_sampled_parameters / model.published.sizes.parameters
        )
        tokens = np.clip(SAMPLING_SHARE * self.seconds * self.sampling_speed, 16, 120)
        self.sample_length = int(tokens / self.loss_scale)
        with model.module.backbone.untouched():  # type: ignore[operator]
            self.untouched = model.score(self.test).scores

    def scoring_sizes(self, characters_per_token: float) -> tuple[float, float]:
        tokens = SCORING_SHARE * self.seconds * self.tokens_per_second
        checked = max(min(tokens / 4, MIN_PROBE_TOKENS), tokens / CHECKS, MIN_CHECKED_TOKENS)
        return max(MIN_TEST_CHARACTERS, tokens * characters_per_token), min(
            checked, MAX_PROBE_TOKENS
        )

    def batch(self, step: int) -> Batch:
        """With no prompt, a sample follows only the start token, after which a published model
        writes anything at all. So some steps of prose are many short openings."""
        tokens, length = self.prepared.texts.tokens, min(OPENING, self.plan.shape.context)
        if self.items or step % OPENINGS_EVERY != 1 or len(tokens) <= length + 1:
            return super().batch(step)
        count = self.plan.batch * self.plan.shape.context // length
        places = self.line_ends if len(self.line_ends) >= count else len(tokens) - length - 1
        starts = np.random.default_rng([self.settings.seed, step]).choice(places, count)
        rows = Rows(tokens, starts, np.full(count, length + 1)).padded()
        rows[:, 0] = self.prepared.start
        return Batch((openings := self.tensor(rows),), token_shares(openings[:, 1:]))

    @cached_property
    def line_ends(self) -> np.ndarray:
        ends_line = np.array([piece.endswith(b"\n") for piece in self.model.tokenizer.pieces])
        return np.flatnonzero(ends_line[self.prepared.texts.tokens[: -OPENING - 1]])

    def sampling_seconds(self) -> float:
        return (1 + self.items) * self.sample_length * self.loss_scale / self.sampling_speed

    def preview(self) -> str | None:
        return super().preview() if self.seconds >= PREVIEWED_SECONDS else None

    def samples_to_check(self) -> list[str]:
        if not self.items:
            return super().samples_to_check()
        label = next(iter(self.model.labels), None)  # each would be sampled in turn
        length = min(2 * self.model.meta.longest, 2 * self.sample_length)
        return self._sample(8 if length > self.sample_length / 2 else 24, length, label)


class GenerateFromPublished(Generate):
    model = PublishedGenerator
    objective: Any = TuningObjective

    def prepare(self, data: Corpus, setup: Setup[GenerateOptions]) -> EncodedCorpus:
        """A tokenizer that drops part of the text would make its loss look better than it is."""
        tokenizer, sample = (
            published_of(setup).tokenizer,
            subsample(data.train, data.layout, 20_000),
        )
        given = sum(len(text.encode()) for text in sample)
        kept = sum(len(tokenizer.pieces[t]) for ids in tokenizer.encode_all(sample) for t in ids)
        if kept < 0.9 * given:
            raise SeqlabError(
                f"The tokenizer of {published_of(setup).name} cannot spell {1 - kept / given:.0%} "
                "of this text. Choose a model that knows its script."
            )
        return super().prepare(data, setup)

    def network_plan(self, prepared: EncodedCorpus, setup: Setup[GenerateOptions]) -> Plan:
        published, settings, tokens = published_of(setup), setup.settings, len(prepared.tokens)
        limit = published.max_positions - len(published.tokenizer.prefix)
        if (settings.context or 0) > limit:
            raise SeqlabError(f"{published.name} reads at most {limit:,} tokens. Lower --context.")
        context = settings.context or min(CONTEXT, limit)
        is_prose = prepared.data.layout == "prose"
        example = min(context, tokens if is_prose else prepared.texts.lengths.mean())
        work = math.inf
        if settings.seconds:
            work = setup.work(0) - setup.speed * COST.pretrained_startup
            work = max(1.0, work * (1 - 2 * SCORING_SHARE - CHECKING_SHARE - SAMPLING_SHARE))
        planned = min(
            work * tuning.training_speed(published), (settings.epochs or MAX_EPOCHS) * tokens
        )
        step_tokens = np.clip(planned / STEPS, STEP_TOKENS, MAX_STEP_TOKENS)
        batch = setup.batch or max(1, round(min(step_tokens, planned / MIN_STEPS) / example))
        steps = settings.steps or planned / (batch * example)
        seen = min(tokens, steps * batch * example) if settings.steps else tokens
        chosen = tuning.choose(published, work, seen, batch * example, RANK, setup.base)
        lr = (ADAPTER_LR if chosen.rank else MATRIX_LR) * min(1.0, float(LR_BY_STEPS(steps)))
        plan = Plan(
            shape=shape_of(published, context),
            optimization=replace(Optimization.adam(lr, clip=1.0), **tuning.SCHEDULE),
            batch=batch,
            steps=max(MIN_STEPS // 2, round(MAX_EPOCHS * tokens / (batch * example))),
            origin=published.origin,
            tuning=chosen,
        )
        return setup.override(plan, lambda p: prepared.spans(p, settings.seed).steps)

    def evaluate(self, objective: Any) -> Evaluation:
        """The loop kept the best weights by a part of this text. All of it has the last word."""
        model, untouched = objective.model, objective.untouched
        scores = super().evaluate(objective).scores
        if scores["nats_per_char"] >= untouched["nats_per_char"]:
            model.module.backbone.reset()
            model.run.write_tensors(WEIGHTS, model.module.state_dict())
            scores = untouched
        figures = {key: untouched[key] for key in scores["baseline"] if key != "name"}
        return Evaluation(scores | {"untouched": {"name": model.name} | figures})

    def verdict(
        self, objective: NextTokenObjective, found: Evaluation, history: History
    ) -> Verdict:
        usual, untouched = super().verdict(objective, found, history), found.scores["untouched"]
        gain = 1 - found.scores["nats_per_char"] / untouched["nats_per_char"]
        outcome = f"tuning took {gain:.1%} off" if gain else "tuning gained nothing, and was undone"
        name = console.shorten(untouched["name"])
        ours = [
            f"Untouched, {name} scores {untouched['nats_per_char']:.3f}: {outcome}.",
            f"{MAY_HAVE_SEEN} These are validation scores: the text also chose the weights.",
        ]
        return replace(usual, lines=[*usual.lines[:2], *ours, *usual.lines[2:]])


TASK = GenerateFromPublished()
