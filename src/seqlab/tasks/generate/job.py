"""Training a generator."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import console
from seqlab.config import Sampling
from seqlab.data.batches import room_for_splits, rounded
from seqlab.data.feed import Feed
from seqlab.data.tokenizer import BOUNDARY
from seqlab.models import BUILT_IN, RECURRENT
from seqlab.models.contract import check_decoder
from seqlab.plan import Plan
from seqlab.run.folder import TABLES, Run
from seqlab.tasks.generate import batches, recipes, verdict
from seqlab.tasks.generate.corpus import characters, subsample
from seqlab.tasks.generate.large import MOST_HASHED_ITEMS
from seqlab.tasks.generate.layout import item_hash
from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.reading import read_corpus
from seqlab.tasks.generate.scoring import Scorer
from seqlab.tasks.generate.windows import Windows, encode
from seqlab.tasks.generate.writer import Writer
from seqlab.tasks.job import Request, TextJob, token_shares
from seqlab.tasks.model import parameters
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.loop import CHECKS
from seqlab.training.step import Batch

# Nominal rates on hardware of speed 1, which keep the verdict within its allowance.
NGRAM_CHARACTERS_A_SECOND = 4e6
SEARCHED_CHARACTERS_A_SECOND = 40e6
SCORING_PARAMETER_TOKENS_A_SECOND = 1.5e11
MOST_PROBE_TOKENS = 60_000


class GenerateJob(TextJob):
    network: LanguageModel

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.corpus = corpus = read_corpus(request.sources, self.settings, request.saved_facts)
        self.fingerprint, self.items = corpus.fingerprint, corpus.layout != "prose"
        saved = request.saved_plan(self.fingerprint)
        console.say("\n".join([corpus.describe(), *corpus.notes]))

        work = request.work(seconds_a_pass=corpus.characters / 130_000)
        self.tokenizer = request.tokenizer(
            lambda: recipes.train_tokenizer(corpus, self.settings, work), lambda: corpus.training
        )
        self._encode()
        self.plan = saved or self._plan(work)
        self.network = LanguageModel(self.plan, self.tokenizer.size)
        if self.plan.shape.model not in BUILT_IN:
            check_decoder(self.network.backbone)
        alphabet, start = self.facts["alphabet"], self.facts["start"]
        self.writer = Writer(self.network, self.tokenizer, alphabet, start, self.items)
        self.spans, context = self._spans(self.plan), self.plan.shape.context
        self.place(self.hardware)
        if self.items and (cut := np.count_nonzero(self.texts.lengths > context + 1)):
            console.say(
                f"{cut * corpus.whole['items'] // len(self.texts):,} items are longer than the "
                f"context of {context} tokens, and are cut into pieces for training."
            )
        self._prepare_scoring(Scorer(self.tokenizer, corpus.layout, start))

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.feed = Feed(self.tokens, self.tokenizer, hardware.device)

    def _encode(self) -> None:
        """`tokens` is all the training text, and `texts` is that or else a sample of it."""
        corpus, large = self.corpus, self.corpus.large
        # Prose starts as any of its lines does.
        has_lines = not self.items and "\n" in corpus.whole["alphabet"]
        start = int(self.tokenizer.encode("\n")[0]) if has_lines else BOUNDARY
        self.facts = {
            "layout": corpus.layout,
            "start": start,
            "alphabet": self.request.alphabet(corpus.whole["alphabet"]),
            "longest": corpus.whole["longest"],
            "large": large and {"size": large.size, "stride": large.stride, "digest": large.digest},
            "twins": corpus.twins,
        }
        texts = subsample(corpus.training, corpus.layout, 500_000) if large else corpus.training
        self.texts = encode(texts, self.tokenizer, start, self.items)
        self.tokens = large.tokens(self.tokenizer, start) if large else self.texts.tokens
        if self.tokenizer.kind != "word":  # from a loss per token to one per character
            self.loss_scale = float(1 / self.tokenizer.lengths[self.texts.tokens[:100_000]].mean())

    def _plan(self, work: float) -> Plan:
        lengths = self.texts.lengths if self.items else None
        plan = recipes.plan(self.settings, len(self.tokens), lengths, self.tokenizer, work)
        plan = self.request.finish(plan, lambda plan: self._spans(plan).steps)
        shape = plan.shape
        if self.settings.compile is None and not self.items and shape.model not in RECURRENT:
            each = recipes.work_a_token(shape.width, shape.layers, self.tokenizer.size)
            needed = plan.steps * plan.batch * shape.context * each
            plan = replace(plan, compile=self.request.repays_compiling(needed))
        if plan.only_tokens or (self.settings.recipe == "classic" and not self.request.base):
            parts = np.array_split(self.tokens[:-1], 1 + len(self.tokens) // 10_000_000)
            present = sorted({t for part in parts for t in np.bincount(part).nonzero()[0].tolist()})
            only_tokens = tuple(dict.fromkeys([*plan.only_tokens, *present]))
            rates = replace(plan.optimization, families=0.0)
            return replace(plan, only_tokens=only_tokens, optimization=rates)
        return plan

    def _spans(self, plan: Plan) -> batches.Spans:
        seed = self.settings.seed
        if not self.items:
            return batches.of_prose(self.tokens, plan, seed)
        if self.corpus.large:
            return batches.of_countless_items(self.tokens, self.corpus.whole["items"], plan, seed)
        return batches.of_items(self.texts, plan, seed)

    def _prepare_scoring(self, scorer: Scorer) -> None:
        """Choose as much held-out text as there is time to score, and score the baseline on it."""
        self.scorer, corpus, allowance = scorer, self.corpus, self.request.allowance
        cost = parameters(self.network) - self.network.embedding.weight.numel() + 200_000
        tokens = allowance * self.hardware.speed * SCORING_PARAMETER_TOKENS_A_SECOND / cost
        per_token = corpus.characters / len(self.tokens)
        readings = 1 if self.items else 2  # windows on prose overlap by half
        affordable = max(8000, tokens * per_token / readings)
        self.scored = subsample(corpus.held_out, corpus.layout, affordable)
        countable = allowance * NGRAM_CHARACTERS_A_SECOND
        counted = scorer.baseline(corpus, countable)
        nats = counted.nats(self.scored)  # now, so that the budget has it behind it
        self.baseline = counted._replace(nats=lambda texts: nats)

        held_out = encode(self.scored, self.tokenizer, scorer.start, self.items)
        probe_tokens = np.clip(0.5 * tokens / CHECKS, 2000, MOST_PROBE_TOKENS)
        self.probe = Windows.over(held_out, self.plan.shape.context).spread(probe_tokens)
        self.probes_in_verdict = (
            1 + readings * held_out.lengths.sum() / self.probe.rows.lengths.sum()
        )
        self.sample_length = int(np.clip(150 * allowance, 100, 400) * min(1, per_token / 2))

    def next_command(self, run: str) -> str:
        return f"seqlab generate {run} " + ("-n 20 --new-only" if self.items else "--length 1000")

    def save(self, run: Run) -> None:
        super().save(run)
        sample = subsample(self.corpus.training, self.corpus.layout, 1_000_000)
        counts = np.bincount(self.scorer.symbols(sample))
        tables = {
            "counts": torch.from_numpy(np.stack([counts.nonzero()[0], counts[counts > 0]], 1))
        }
        if self.items and not (large := self.corpus.large):
            tables["items"] = torch.tensor(sorted(set(map(item_hash, self.corpus.training))))
        elif self.items and large and self.corpus.whole["items"] <= MOST_HASHED_ITEMS:
            tables["items"] = torch.from_numpy(large.item_hashes())
        run.write_tensors(TABLES, tables)

    def batch(self, step: int) -> Batch:
        rows, chance, context = self.spans.of(step), self.plan.token_splits, self.plan.shape.context
        span = int(rows.lengths.max())
        if self.items:
            span = min(context, int(rounded(room_for_splits(span - 1, chance)))) + 1
        room = span if self.items else 2 * span  # prose can simply end a little sooner
        tokens = self.feed.batch(rows, room, chance)[:, :span].contiguous()
        return Batch((tokens,), token_shares(tokens[:, 1:]))

    def loss(self, tokens: Tensor) -> Tensor:
        return self.network.loss(tokens)

    def validate(self) -> float:
        return self._mean_loss(self.probe)

    def _mean_loss(self, windows: Windows) -> float:
        """Per character, so that curves compare across tokenizers; or per word."""
        nats, targets = windows.score(self.network)
        if self.tokenizer.kind == "word":
            return float(nats.mean())
        return float(nats.sum() / max(1, self.tokenizer.lengths[targets].sum()))

    def glimpse(self) -> str:
        return console.shorten(" | ".join(self._sample(6 if self.items else 1, 70)))

    def _sample(self, count: int, length: int) -> list[str]:
        rng = np.random.default_rng(self.settings.seed)
        return self.writer.continuations("", count, length, Sampling(), rng)

    def reserve(self, validation_seconds: float) -> float:
        copy_check = min(
            self.corpus.characters / SEARCHED_CHARACTERS_A_SECOND, self.request.allowance
        )
        return self.probes_in_verdict * validation_seconds + self.sample_length / 1000 + copy_check

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        corpus, layout = self.corpus, self.corpus.layout
        windows = Windows.over(self.texts, self.plan.shape.context)
        with self.hardware.autocast():
            scores = self.scorer.scores(self.network, [self.scored], self.baseline, None)
            training_loss = self._mean_loss(windows.spread(self.probe.rows.lengths.sum()))
        if self.scored is not corpus.held_out:
            scores["subsample"] = characters(self.scored) / characters(corpus.held_out)
        if self.items:
            longest = self.facts["longest"]
            samples = self._sample(int(np.clip(4000 // longest, 8, 100)), min(2 * longest, 1000))
        else:
            samples = self._sample(4, self.sample_length)
        parts, where = corpus.searched(self.request.allowance * SEARCHED_CHARACTERS_A_SECOND)
        copied = verdict.copied_share(samples, layout, parts)
        lines = [
            *history.notes(),
            *verdict.against_baseline(scores),
            *corpus.notes,
            verdict.advice(history, training_loss, history.step / self.spans.steps),
            verdict.copying(copied, samples, layout, where),
        ]
        shown = "\n".join(samples[:8]) if layout == "lines" else samples[0].strip("\n")
        return {
            "held_out": scores,
            "copied": copied,
            "verdict": "\n".join(lines),
            "examples": shown,
        }
