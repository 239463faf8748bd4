"""Training a generator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import console
from seqlab.config import Sampling
from seqlab.data.batches import (
    Passes,
    Rows,
    by_length,
    fitted,
    rounded,
    shuffled_by_length,
    split_tokens,
)
from seqlab.data.tokenizer import BOUNDARY, code_points
from seqlab.plan import Plan
from seqlab.run import TABLES, TOKENIZER, Run
from seqlab.tasks.base import Job, Request, how_it_ended, parameters, read_tokenizer
from seqlab.tasks.generate import recipes, verdict
from seqlab.tasks.generate.corpus import characters, read_corpus, subsample
from seqlab.tasks.generate.model import item_hash
from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.scoring import Scorer
from seqlab.tasks.generate.windows import Windows, encode
from seqlab.tasks.generate.writer import Writer
from seqlab.training.loop import CHECKS, History

# Nominal rates on hardware of speed 1, which keep the verdict within its allowance.
NGRAM_CHARACTERS_A_SECOND = 6e6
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
        if request.resuming:
            self.tokenizer = read_tokenizer(request.resuming)
        else:
            self.tokenizer = recipes.train_tokenizer(corpus, self.settings, work)
        alphabet = np.flatnonzero(np.bincount(code_points("".join(corpus.training))))
        # Prose starts as any of its lines does.
        has_lines = not self.items and ord("\n") in alphabet
        start = int(self.tokenizer.encode("\n")[0]) if has_lines else BOUNDARY
        self.facts = {
            "layout": corpus.layout,
            "start": start,
            "alphabet": "".join(map(chr, alphabet)),
            "longest": max(map(len, corpus.training)),
        }
        self.texts = encode(corpus.training, self.tokenizer, start, self.items)
        self.plan = saved or request.finish(
            recipes.plan(self.settings, self.texts, self.items, self.tokenizer, work),
            self._steps_a_pass,
        )
        self.network = LanguageModel(self.plan, self.tokenizer.size).to(self.hardware.device)
        self.writer = Writer(
            self.network, self.tokenizer, self.facts["alphabet"], start, self.items
        )
        self._prepare_batches()
        self._prepare_scoring(Scorer(self.tokenizer, corpus.layout, start))

    def _steps_a_pass(self, plan: Plan) -> int:
        if self.items:
            return len(by_length(*self._item_sizes(plan)))
        return max(1, round(len(self.texts.tokens) / (plan.batch * plan.shape.context)))

    def _item_sizes(self, plan: Plan) -> tuple[np.ndarray, int]:
        """The positions that each piece of an item needs, and the positions in a batch."""
        lengths = self._room(Windows.over(self.texts, plan.shape.context).rows.lengths, plan)
        return lengths, round(plan.batch * rounded(lengths).mean())

    @staticmethod
    def _room(lengths: Any, plan: Plan) -> Any:
        return np.ceil((lengths - 1) * (1 + 1.5 * plan.token_splits)).astype(int)

    def _prepare_batches(self) -> None:
        context, steps = self.plan.shape.context, self._steps_a_pass(self.plan)
        self.windows = Windows.over(self.texts, context)
        if self.items and (cut := np.count_nonzero(self.texts.lengths > context + 1)):
            console.say(
                f"{cut:,} items are longer than the context of {context} tokens, "
                "and are cut into pieces for training."
            )
        self.span = min(context + 1, len(self.texts.tokens) - 1)

        def draw_items(rng: np.random.Generator) -> list[np.ndarray]:
            return shuffled_by_length(*self._item_sizes(self.plan), rng)

        def draw_prose(rng: np.random.Generator) -> Any:
            """The starts of windows that tile the text, from a new offset in each pass."""
            choices = len(self.texts.tokens) - self.span
            count = steps * self.plan.batch
            starts = rng.integers(choices) + np.arange(count) * choices // count
            return rng.permutation(starts % choices).reshape(steps, -1)

        self.passes = Passes(steps, self.settings.seed, draw_items if self.items else draw_prose)

    def _prepare_scoring(self, scorer: Scorer) -> None:
        corpus, allowance = self.corpus, self.request.allowance
        cost = parameters(self.network) - self.network.embedding.weight.numel() + 200_000
        tokens = allowance * self.hardware.speed * SCORING_PARAMETER_TOKENS_A_SECOND / cost
        per_token = characters(corpus.training) / len(self.texts.tokens)
        overlap = 1 if self.items else 2
        self.scorer = scorer
        self.scored = subsample(
            corpus.held_out, corpus.layout, max(8000, tokens * per_token / overlap)
        )
        self.baseline = scorer.baseline(
            corpus.training, self.scored, allowance * NGRAM_CHARACTERS_A_SECOND
        )
        held_out = encode(self.scored, self.tokenizer, scorer.start, self.items)
        probe_tokens = min(max(2000, 0.5 * tokens / CHECKS), MOST_PROBE_TOKENS)
        self.probe = Windows.over(held_out, self.plan.shape.context).spread(probe_tokens)
        self.probes_in_verdict = (
            1 + overlap * held_out.lengths.sum() / self.probe.rows.lengths.sum()
        )
        self.sample_length = int(np.clip(150 * allowance, 100, 400) * min(1, per_token / 2))

    def describe(self) -> str:
        tokens = f"Tokenizer: {self.tokenizer.kind}, {self.tokenizer.size:,} tokens."
        return f"{tokens}\n{super().describe()}"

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
        chosen = self.passes[step]
        if self.items:
            rows = self.windows.rows[chosen]
            room = rounded(self._room(rows.lengths.max(), self.plan))
            span = min(room, self.plan.shape.context) + 1
        else:
            rows = Rows(self.texts.tokens, chosen, np.full(len(chosen), self.span))
            span = self.span
        rng = np.random.default_rng([self.settings.seed, step, 1])
        tokens = split_tokens(rows.padded(), self.tokenizer, self.plan.token_splits, rng)
        return self.network.loss(torch.from_numpy(fitted(tokens, span)).to(self.hardware.device))

    def validate(self) -> float:
        return self._mean_loss(self.probe)

    def _mean_loss(self, windows: Windows) -> float:
        """Per character, so that curves compare across tokenizers; or per word."""
        nats, targets = windows.score(self.network)
        if self.tokenizer.kind == "word":
            return nats / len(targets)
        return nats / max(1, int(self.tokenizer.lengths[targets].sum()))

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
            *how_it_ended(history),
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
