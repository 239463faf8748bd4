"""Training a generator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import console
from seqlab.config import Sampling
from seqlab.data.batches import Passes, Rows, room_for_splits, rounded, split_tokens
from seqlab.data.tokenizer import BOUNDARY, alphabet_of
from seqlab.plan import Plan
from seqlab.run import TABLES, TOKENIZER, Run
from seqlab.tasks.generate import recipes, verdict
from seqlab.tasks.generate.corpus import characters, read_corpus, subsample
from seqlab.tasks.generate.model import item_hash
from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.scoring import Scorer
from seqlab.tasks.generate.windows import Windows, encode
from seqlab.tasks.generate.writer import Writer
from seqlab.tasks.job import Job, Request
from seqlab.tasks.model import parameters
from seqlab.training.history import History
from seqlab.training.loop import CHECKS

# Nominal rates on hardware of speed 1, which keep the verdict within its allowance.
NGRAM_CHARACTERS_A_SECOND = 4e6
SCORING_PARAMETER_TOKENS_A_SECOND = 1.5e11
MOST_PROBE_TOKENS = 60_000


class GenerateJob(Job):
    network: LanguageModel

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.corpus = corpus = read_corpus(request.sources, self.settings)
        self.fingerprint, self.items = corpus.fingerprint, corpus.layout != "prose"
        saved = request.saved_plan(self.fingerprint)
        console.say("\n".join([corpus.describe(), *corpus.notes]))

        work = request.work(seconds_a_pass=characters(corpus.training) / 130_000)
        self.tokenizer = request.tokenizer(
            lambda: recipes.train_tokenizer(corpus, self.settings, work)
        )
        alphabet = alphabet_of(corpus.training)
        # Prose starts as any of its lines does.
        has_lines = not self.items and "\n" in alphabet
        start = int(self.tokenizer.encode("\n")[0]) if has_lines else BOUNDARY
        self.facts = {
            "layout": corpus.layout,
            "start": start,
            "alphabet": alphabet,
            "longest": max(map(len, corpus.training)),
        }
        self.texts = encode(corpus.training, self.tokenizer, start, self.items)
        if self.tokenizer.kind != "word":  # from a loss per token to one per character
            self.loss_scale = float(1 / self.tokenizer.lengths[self.texts.tokens[:100_000]].mean())
        self.plan = saved or request.finish(
            recipes.plan(self.settings, self.texts, self.items, self.tokenizer, work),
            lambda plan: self._passes(plan).steps,
        )
        self.network = LanguageModel(self.plan, self.tokenizer.size).to(self.hardware.device)
        self.writer = Writer(self.network, self.tokenizer, alphabet, start, self.items)
        self.passes, context = self._passes(self.plan), self.plan.shape.context
        self.windows = Windows.over(self.texts, context)
        if self.items and (cut := np.count_nonzero(self.texts.lengths > context + 1)):
            console.say(
                f"{cut:,} items are longer than the context of {context} tokens, "
                "and are cut into pieces for training."
            )
        self._prepare_scoring(Scorer(self.tokenizer, corpus.layout, start))

    def _passes(self, plan: Plan) -> Passes:
        """Batches of pieces of items; or, for prose, of the places where windows start."""
        context, seed, size = plan.shape.context, self.settings.seed, len(self.texts.tokens)
        if self.items:
            targets = Windows.over(self.texts, context).rows.lengths - 1
            return Passes.by_length(room_for_splits(targets, plan.token_splits), plan.batch, seed)
        steps = max(1, round(size / (plan.batch * context)))
        count, choices = steps * plan.batch, max(1, size - context - 1)

        def tile(rng: np.random.Generator) -> Any:
            starts = rng.integers(choices) + np.arange(count) * choices // count
            return rng.permutation(starts % choices).reshape(steps, -1)

        return Passes(steps, seed, tile)

    def _prepare_scoring(self, scorer: Scorer) -> None:
        """Choose as much held-out text as there is time to score, and score the baseline on it."""
        self.scorer, corpus, allowance = scorer, self.corpus, self.request.allowance
        cost = parameters(self.network) - self.network.embedding.weight.numel() + 200_000
        tokens = allowance * self.hardware.speed * SCORING_PARAMETER_TOKENS_A_SECOND / cost
        per_token = characters(corpus.training) / len(self.texts.tokens)
        readings = 1 if self.items else 2  # windows on prose overlap by half
        affordable = max(8000, tokens * per_token / readings)
        self.scored = subsample(corpus.held_out, corpus.layout, affordable)
        countable = allowance * NGRAM_CHARACTERS_A_SECOND
        self.baseline = scorer.baseline(corpus.training, self.scored, countable)

        held_out = encode(self.scored, self.tokenizer, scorer.start, self.items)
        probe_tokens = np.clip(0.5 * tokens / CHECKS, 2000, MOST_PROBE_TOKENS)
        self.probe = Windows.over(held_out, self.plan.shape.context).spread(probe_tokens)
        self.probes_in_verdict = (
            1 + readings * held_out.lengths.sum() / self.probe.rows.lengths.sum()
        )
        self.sample_length = int(np.clip(150 * allowance, 100, 400) * min(1, per_token / 2))

    def describe(self) -> str:
        return f"{self.tokenizer.describe()}\n{super().describe()}"

    def next_command(self, run: str) -> str:
        return f"seqlab generate {run} " + ("-n 20 --new-only" if self.items else "--length 1000")

    def save(self, run: Run) -> None:
        run.write(TOKENIZER, self.tokenizer.to_json().encode())
        sample = subsample(self.corpus.training, self.corpus.layout, 1_000_000)
        counts = np.bincount(self.scorer.symbols(sample))
        tables = {
            "counts": torch.from_numpy(np.stack([counts.nonzero()[0], counts[counts > 0]], 1))
        }
        if self.items:
            tables["items"] = torch.tensor(sorted(set(map(item_hash, self.corpus.training))))
        run.write_tensors(TABLES, tables)

    def loss(self, step: int) -> Tensor:
        chosen, chance, context = self.passes[step], self.plan.token_splits, self.plan.shape.context
        if self.items:
            rows = self.windows.rows[chosen]
            span = min(context, rounded(room_for_splits(rows.lengths.max() - 1, chance))) + 1
        else:
            span = min(context + 1, len(self.texts.tokens) - 1)
            rows = Rows(self.texts.tokens, chosen, np.full(len(chosen), span))
        room = span if self.items else 2 * span  # prose can simply end a little sooner
        tokens = split_tokens(rows.padded(), room, self.tokenizer, chance, self.rng(step))
        return self.network.loss(self.tensor(tokens[:, :span]))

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
        generator = torch.Generator().manual_seed(self.settings.seed)
        return self.writer.continuations("", count, length, Sampling(), generator)

    def reserve(self, validation_seconds: float) -> float:
        copy_check = characters(self.corpus.training) / 40e6
        return self.probes_in_verdict * validation_seconds + self.sample_length / 1000 + copy_check

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        corpus, layout = self.corpus, self.corpus.layout
        with self.hardware.autocast():
            scores = self.scorer.scores(self.network, self.scored, self.baseline, None)
            training_loss = self._mean_loss(self.windows.spread(self.probe.rows.lengths.sum()))
        if self.scored is not corpus.held_out:
            scores["subsample"] = characters(self.scored) / characters(corpus.held_out)
        if self.items:
            longest = self.facts["longest"]
            samples = self._sample(int(np.clip(4000 // longest, 8, 100)), min(2 * longest, 1000))
        else:
            samples = self._sample(4, self.sample_length)
        copied = verdict.copied_share(samples, corpus)
        lines = [
            *history.notes(),
            *verdict.against_baseline(scores),
            *corpus.notes,
            verdict.advice(history, training_loss, history.step / self.passes.steps),
            verdict.copying(copied, samples, corpus),
        ]
        shown = "\n".join(samples[:8]) if layout == "lines" else samples[0].strip("\n")
        return {
            "held_out": scores,
            "copied": copied,
            "verdict": "\n".join(lines),
            "examples": shown,
        }
