"""Training a translator."""

from typing import Any

import numpy as np
from torch import Tensor

from seqlab import console
from seqlab.config import Search
from seqlab.data.batches import Passes, Rows, by_length, room_for_splits, rounded
from seqlab.data.feed import Feed
from seqlab.data.split import twin_rule
from seqlab.data.tokenizer import alphabet_of
from seqlab.errors import SeqlabError
from seqlab.models.contract import check_decoder
from seqlab.plan import Plan
from seqlab.run.folder import Run
from seqlab.tasks.job import Request, TextJob, token_shares
from seqlab.tasks.model import parameters
from seqlab.tasks.translate import recipes, scoring
from seqlab.tasks.translate.network import Seq2Seq
from seqlab.tasks.translate.pairs import Pair, read_split, references
from seqlab.tasks.translate.search import Searcher, encode
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.step import Batch

PROBE_TOKENS_A_SECOND = 1500  # of the allowance
NEIGHBOURS_A_SECOND = 50_000
VERDICT_COST = 22  # searching and scoring a token, against a forward pass at the nominal rate
VERDICT_SLOWDOWN = 12  # the same against a timed validation: 8 to 15 on Multi30k and CMUdict


class TranslateJob(TextJob):
    network: Seq2Seq

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        recipes.backbone(self.settings)
        twins = twin_rule(request.saved_facts)
        self.pairs = pairs = read_split(request.sources, self.settings, twins)
        self.fingerprint = pairs.fingerprint
        saved = request.saved_plan(self.fingerprint)
        console.say(
            f"Data: {len(pairs.training):,} pairs to train on, {len(pairs.held_out):,} held out."
        )
        if pairs.overlap:
            console.say(pairs.overlap)

        work = request.work(
            seconds_a_pass=sum(len(target) for _, target in pairs.training) / 150_000
        )
        self.tokenizer = request.tokenizer(
            lambda: recipes.train_tokenizer(pairs.training, self.settings, work),
            lambda: [text for pair in pairs.training for text in pair],
        )
        most = self.settings.context or recipes.MOST_TOKENS
        self.sources, self.targets = self._encoded(pairs.training, most)
        if dropped := len(pairs.training) - len(self.sources):
            console.say(
                f"Dropped {dropped:,} pairs with more than {most} tokens on a side (--context)."
            )
        self.plan = saved or request.finish(
            recipes.plan(self.settings, self.sources, self.targets, self.tokenizer, work),
            lambda plan: self._passes(plan).steps,
            used=["heads"] if self.settings.attention else [],
        )
        self.passes, context = self._passes(self.plan), self.plan.shape.context
        self.network = Seq2Seq(self.plan, self.tokenizer.size)
        check_decoder(self.network.decoder)
        self.place(self.hardware)
        limits: dict[str, Any] = {
            "alphabet": request.alphabet(alphabet_of([target for _, target in pairs.training])),
            "longest": min(context, int(1.25 * self.sources.lengths.max()) + 4),
            "growth": float(np.quantile(self.targets.lengths / self.sources.lengths, 0.999)) * 1.2,
        }
        self.searcher = Searcher(self.network, self.tokenizer, **limits)
        self.facts = {"columns": pairs.columns, "limits": limits, "twins": twins}
        self._prepare_scoring()

    def place(self, hardware: Hardware) -> None:
        super().place(hardware)
        self.feeds = self._feeds(self.sources, self.targets)

    def _prepare_scoring(self) -> None:
        """Choose as many held-out pairs as there is time to validate on, and to translate."""
        request, pairs, context = self.request, self.pairs, self.plan.shape.context
        count = request.allowance * PROBE_TOKENS_A_SECOND / self.targets.lengths.mean()
        every = max(1, round(len(pairs.held_out) / np.clip(count, 50, 2000)))
        self.probe = self._encoded(pairs.held_out[::every], context)
        self.references = references(pairs.held_out)
        cost = VERDICT_COST * parameters(self.network) / (3 * recipes.PARAMETER_TOKENS_A_SECOND)
        seconds_a_source = cost * self.targets.lengths.mean() / self.hardware.speed
        count = 1.5 * request.allowance / seconds_a_source
        every = max(1, round(len(self.references) / max(count, 100)))
        self.scored = dict(list(self.references.items())[::every])

    def _encoded(self, pairs: list[Pair], most: int) -> tuple[Rows, Rows]:
        """The sources and targets of the pairs that fit in `most` tokens."""
        left, right = zip(*pairs, strict=True)
        sources, targets = encode(left, self.tokenizer), encode(right, self.tokenizer, lead=True)
        fits = np.maximum(sources.lengths, targets.lengths - 1) <= most
        if not fits.any():
            raise SeqlabError(
                f"No pair fits in {most} tokens a side. Raise --context, or shorten them."
            )
        return sources[fits], targets[fits]

    def _passes(self, plan: Plan) -> Passes:
        lengths = room_for_splits(_longer(self.sources, self.targets), plan.token_splits)
        return Passes.by_length(lengths, plan.batch, self.settings.seed)

    def _padded(
        self, feeds: list[Feed], sources: Rows, targets: Rows, chance: float
    ) -> tuple[Tensor, Tensor]:
        """Both sides are padded to one length, which keeps the shapes of the batches few."""
        room = rounded(room_for_splits(_longer(sources, targets).max(), chance))
        room = min(int(room), self.plan.shape.context)
        return feeds[0].batch(sources, room, chance), feeds[1].batch(targets, room + 1, chance)

    def _feeds(self, *sides: Rows) -> list[Feed]:
        return [Feed(side.tokens, self.tokenizer, self.hardware.device) for side in sides]

    def batch(self, step: int) -> Batch:
        chosen, chance = self.passes[step], self.plan.token_splits
        source, target = self._padded(
            self.feeds, self.sources[chosen], self.targets[chosen], chance
        )
        return Batch((source, target), token_shares(target[:, 1:]))

    def loss(self, source: Tensor, target: Tensor) -> Tensor:
        return self.network.loss(source, target, self.plan.label_smoothing)

    def validate(self) -> float:
        sources, targets = self.probe
        feeds, counts, total = self._feeds(sources, targets), targets.lengths - 1, 0.0
        for rows in by_length(_longer(sources, targets), 2048):
            loss = self.loss(*self._padded(feeds, sources[rows], targets[rows], 0.0))
            total += loss.item() * counts[rows].sum()
        return float(total / counts.sum())

    def glimpse(self) -> str:
        source = next(iter(self.scored))
        with console.quietly():
            [[best]] = self.searcher.candidates([source], Search(beam=1))
        return f"{console.shorten(source, 45)} -> {console.shorten(best.text, 45)}"

    def describe(self) -> str:
        layers = self.network.decoder.shape.layers
        attention = "with" if self.plan.shape.attend else "without"
        decoder = f"Decoder: layers {layers}, {attention} attention."
        return f"{super().describe()}\n{decoder}"

    def next_command(self, run: str) -> str:
        return f"seqlab translate {run} texts.txt"

    def reserve(self, validation_seconds: float) -> float:
        sources = len(self.scored) / len(self.probe[0])
        return VERDICT_SLOWDOWN * validation_seconds * sources + 0.3

    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        search = Search()
        with console.quietly():
            found = self.searcher.candidates(list(self.scored), search)
        outputs = [ranked[0].text for ranked in found]
        neighbours = self.request.allowance * NEIGHBOURS_A_SECOND
        scores = scoring.scores(outputs, self.scored, self.pairs.training, neighbours)
        scores["beam"] = search.beam
        if len(self.scored) < len(self.references):
            scores["subsample"] = len(self.scored) / len(self.references)
        lines = [*history.notes(), self.pairs.overlap, *scoring.verdict(scores)]
        examples = scoring.examples(outputs, self.scored)
        return {"held_out": scores, "verdict": "\n".join(filter(None, lines)), "examples": examples}


def _longer(sources: Rows, targets: Rows) -> np.ndarray:
    return np.maximum(sources.lengths, targets.lengths - 1)
