"""Training a generator."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import models
from seqlab.console import quoted
from seqlab.data.sources import Inputs, ReadContext
from seqlab.plan import Plan
from seqlab.tasks.base import Task, Verdict
from seqlab.tasks.generate import ensemble, recipe, verdict
from seqlab.tasks.generate.corpus import Corpus, characters, subsample
from seqlab.tasks.generate.data import read_corpus
from seqlab.tasks.generate.large import MAX_HASHED_ITEMS
from seqlab.tasks.generate.layout import item_hash
from seqlab.tasks.generate.meta import LargeText, Meta
from seqlab.tasks.generate.metrics import Scorer
from seqlab.tasks.generate.model import Generator
from seqlab.tasks.generate.novelty import with_novelties
from seqlab.tasks.generate.objective import EncodedCorpus, NextTokenObjective
from seqlab.tasks.generate.options import GenerateOptions
from seqlab.tasks.generate.windows import encode
from seqlab.tasks.model import Evaluation
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST
from seqlab.training.history import History

SAMPLED_CHARACTERS = 500_000  # of a large text, to plan from
REACH, MIN_REACH = 5, 1_500_000  # characters encoded, against those that it should train on
COUNTED_CHARACTERS = 1_000_000  # for the frequencies that a run keeps


class Generate(Task[GenerateOptions, Corpus, EncodedCorpus, NextTokenObjective]):
    options, model, objective = GenerateOptions, Generator, NextTokenObjective
    recipes = ("tuned", "classic")
    contenders = ("bigram", "gpt", "rnn", "gru", "lstm", "transformer", "tcn", "hybrid")
    needs_data = False  # there is always Python's own reference

    def fixed_by(self, base: Generator) -> dict[str, object]:
        return {"tokenizer": base.tokenizer.kind, "vocab": None, "members": base.plan.shape.members}

    def read(
        self, inputs: Inputs, setup: Setup[GenerateOptions], ctx: ReadContext, meta: Meta | None
    ) -> Corpus:
        options = replace(setup.options, lines=meta.layout == "lines") if meta else setup.options
        return read_corpus(inputs, options, ctx, setup.settings.seconds, meta)

    def prepare(self, data: Corpus, setup: Setup[GenerateOptions]) -> EncodedCorpus:
        work, items = setup.work(data.characters / COST.lm_characters), data.layout != "prose"
        tokenizer = setup.tokenizer(
            lambda: recipe.train_tokenizer(data, setup, work), lambda: data.train
        )
        has_lines = not items and "\n" in data.whole["alphabet"]
        start = [tokenizer.eos, *tokenizer.encode("\n" * has_lines).tolist()][-1]  # as a line does
        reach = max(MIN_REACH, REACH * work * COST.lm_characters)
        reach = reach if setup.settings.seconds and not setup.published else math.inf
        sample = subsample(data.train, data.layout, SAMPLED_CHARACTERS if data.large else reach)
        share = 1.0 if data.large else characters(sample) / characters(data.train)
        texts = encode(sample, tokenizer, start, items)
        if tokenizer.kind == "char" and setup.settings.recipe == "tuned" and not setup.published:
            texts = with_novelties(texts, tokenizer)
        return EncodedCorpus(
            data=data,
            tokenizer=tokenizer,
            tables=_tables(data, Scorer(tokenizer, data.layout, start, bool(data.labels))),
            start=start,
            texts=texts,
            tokens=data.large.tokens(tokenizer, start) if data.large else texts.tokens,
            share=share,
            work=work,
            notes=(f"There is time for at most {share:.0%} of the text.",) if share < 1 else (),
        )

    def plan(self, prepared: EncodedCorpus, setup: Setup[GenerateOptions]) -> tuple[Plan, Meta]:
        corpus = prepared.data
        large = LargeText(part.stride, part.digest, part.size) if (part := corpus.large) else None
        alphabet, longest = setup.alphabet(corpus.whole["alphabet"]), corpus.whole["longest"]
        return self.network_plan(prepared, setup), Meta(
            corpus.layout, prepared.start, alphabet, longest, corpus.dedup, large, corpus.columns,
            corpus.labels,
        )  # fmt: skip

    def network_plan(self, prepared: EncodedCorpus, setup: Setup[GenerateOptions]) -> Plan:
        corpus, tokens, settings = prepared.data, prepared.tokens, setup.settings
        lengths = None if corpus.layout == "prose" else prepared.texts.lengths
        given = setup, len(tokens), lengths, prepared.tokenizer, prepared.work
        plan = ensemble.plan(recipe.plan(*given), *given)
        plan = setup.override(plan, lambda plan: prepared.spans(plan, settings.seed).steps)
        plan = plan if setup.base else ensemble.packed(plan)
        shape, family = plan.shape, models.find(plan.shape.model).capabilities.family
        if settings.compile is None and corpus.layout == "prose" and family != "recurrent":
            width, size = shape.width // shape.members, prepared.tokenizer.size
            per_token = shape.members * recipe.work_per_token(width, shape.layers, size)
            work = plan.steps * plan.batch * shape.context * per_token
            plan = replace(plan, compile=setup.repays_compiling(work))
        if plan.only_tokens or (settings.recipe == "classic" and not setup.base):
            parts = np.array_split(tokens[:-1], 1 + len(tokens) // 10_000_000)
            present = sorted({t for part in parts for t in np.bincount(part).nonzero()[0].tolist()})
            plan = replace(
                plan,
                only_tokens=tuple(dict.fromkeys([*plan.only_tokens, *present])),
                optimization=replace(plan.optimization, subword_lr=0.0),
            )
        return plan

    def verdict(
        self, objective: NextTokenObjective, found: Evaluation, history: History
    ) -> Verdict:
        corpus, samples = objective.prepared.data, objective.samples_to_check()
        parts, where = corpus.searched(objective.setup.allowance * COST.searched_characters)
        copied = verdict.copied_share(samples, corpus.layout, parts)
        epochs = objective.prepared.share * history.step / objective.spans.steps
        members = objective.plan.shape.members
        lines = [
            *verdict.against_baseline(found.scores),
            *corpus.notes,
            verdict.advice(history, objective.train_loss(), epochs, members),
            verdict.copying(copied, samples, corpus.layout, where),
        ]
        if not objective.plan.origin:
            lines += verdict.published_advice(corpus)
        shown = "\n".join(samples[:8]) if corpus.layout == "lines" else samples[0].strip("\n")
        return Verdict(lines, shown, {"copied": copied})

    def next_command(self, model: Any, run: str) -> str:
        flags = "--length 1000" if model.meta.layout == "prose" else "-n 20 --new-only"
        label = "".join(f" --label {quoted(label)}" for label in [*model.meta.labels][:1])
        return f"seqlab generate {run}{label} {flags}"


def _tables(corpus: Corpus, scorer: Scorer) -> dict[str, Tensor]:
    """The symbols' counts, for a baseline once the text is gone; and a hash of each item,
    held out or not."""
    counted = corpus.bare(subsample(corpus.train, corpus.layout, COUNTED_CHARACTERS))
    counts = np.bincount(scorer.symbols(counted))
    tables = {"counts": torch.from_numpy(np.stack([counts.nonzero()[0], counts[counts > 0]], 1))}
    held_out = np.array([*map(item_hash, corpus.bare(corpus.val))] if scorer.items else [], int)
    if scorer.items and not corpus.large:
        trained = np.array([*map(item_hash, corpus.bare(corpus.train))])
        tables["items"] = torch.from_numpy(np.union1d(trained, held_out))
    elif scorer.items and corpus.large and corpus.whole["items"] <= MAX_HASHED_ITEMS:
        tables["items"] = torch.from_numpy(np.union1d(corpus.large.item_hashes(), held_out))
    return tables


TASK = Generate()
