"""A trained translator."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from seqlab.config import Search
from seqlab.console import say
from seqlab.data.sources import ReadContext, Source
from seqlab.data.split import DedupRule
from seqlab.data.text import batches, line_batches
from seqlab.data.tokenizer import EOS_ID
from seqlab.errors import SeqlabError
from seqlab.models.attention_maps import attention_maps
from seqlab.models.gpt import CrossAttention
from seqlab.tasks.model import Evaluation, Graph, Model, as_texts, column_of, example_tokens
from seqlab.tasks.translate.data import (
    Columns,
    Pair,
    Pairs,
    one_line,
    read_pairs,
    references,
)
from seqlab.tasks.translate.habits import Habits
from seqlab.tasks.translate.network import Seq2Seq
from seqlab.tasks.translate.search import Candidate, Searcher, encode

TEXTS_AT_ONCE = 2000


class Alignment(NamedTuple):
    source: list[str]
    """The tokens, as whole characters. The last on each side is the boundary, an empty string."""
    target: list[str]
    weights: np.ndarray
    """(target, source): where the decoder's last attention looked, averaged over its heads."""


@dataclass(frozen=True)
class Meta:
    columns: Columns
    alphabet: str
    """This and the two limits after it are the `Searcher`'s."""
    longest: int
    growth: float
    dedup: DedupRule
    habits: Habits = field(default_factory=Habits)


class PairSplit(NamedTuple):
    references: dict[str, list[str]]
    train: list[Pair] | None
    """For the baseline to look among, if they can still be had."""
    neighbours: float = math.inf
    """How many of them there is time for."""


class Translator(Model[Meta, PairSplit]):
    """Turns texts into others. The options are those of `seqlab.config.Search`."""

    meta_type = Meta
    headline = ("chrf", "bleu", "exact")
    module: Seq2Seq

    def translate(self, texts: Any, **options: Any) -> Any:
        """The translation of each text, or of each row of a frame; with `n_best`, a list of
        `Candidate`s for each."""
        search, texts = Search.of(**options), column_of(texts, self.meta.columns[0])
        ranked = list(self._candidates(batches(as_texts(texts), TEXTS_AT_ONCE), search))
        answers = ranked if search.n_best else [best.text for (best,) in ranked]
        return answers[0] if isinstance(texts, str) else answers

    def translate_file(
        self, path: Path | None, search: Search, encoding: str | None = None
    ) -> Iterator[list[Candidate]]:
        """The candidates for each line of the file, or of standard input."""
        return self._candidates(
            line_batches(path, ReadContext(encoding, say), TEXTS_AT_ONCE), search
        )

    def _candidates(self, groups: Iterable[list[str]], search: Search) -> Iterator[list[Candidate]]:
        search = replace(search, beam=max(search.beam, search.n_best or 1))
        for batch in groups:
            for ranked in self.searcher.candidates(batch, search):
                yield ranked[: search.n_best or 1]

    @torch.inference_mode()
    def align(self, source: str, target: str | None = None) -> Alignment:
        """Which source tokens each token of a translation, by default the model's, attends to."""
        layers = [m for m in self.module.decoder.modules() if isinstance(m, CrossAttention)]
        if not layers:
            raise SeqlabError(f"{self.path} was trained without attention, so it cannot align.")
        is_own, context = target is None, self.plan.shape.context
        target = self.translate(source) if target is None else target
        source, target = map(one_line, as_texts([source, target]))
        source = self.meta.habits.spaced(source)
        left = encode([source], self.tokenizer).padded()
        right = encode([target], self.tokenizer, lead=True).padded()
        if is_own:  # which may have run on: then it is cut, and keeps its boundary
            right = np.delete(right, slice(context, -1), axis=1)
        if max(left.size, right.size - 1) > context:
            raise SeqlabError(f"An alignment is limited to {context} tokens a side.")
        sides = (torch.tensor(s, device=self.hardware.device) for s in (left, right[:, :-1]))
        [looks] = attention_maps(layers[-1], lambda: self.module(*sides))
        (read, columns), (written, rows) = map(self.tokenizer.spelt, (left[0], right[0, 1:]))
        return Alignment(read, written, np.add.reduceat(looks.mean(0).numpy()[rows], columns, 1))

    @cached_property
    def searcher(self) -> Searcher:
        meta = self.meta
        return Searcher(
            self.module, self.tokenizer, meta.alphabet, meta.longest, meta.growth, meta.habits
        )

    def build(self) -> Seq2Seq:
        return Seq2Seq(self.plan, self.tokenizer.size)

    def split(self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None) -> PairSplit:
        data: Pairs | None = self.data
        if sources:
            pairs, _ = read_pairs(sources, "test", self.meta.columns, ctx, strict=False)
        elif data:
            pairs = data.val
        else:
            raise self._data_is_gone()
        return PairSplit(references(pairs), data.train if data else None)

    def score(self, split: PairSplit) -> Evaluation:
        from seqlab.tasks.translate import metrics  # sacreBLEU is slow to import

        outputs = self.translate(list(split.references))
        scores = metrics.scores(outputs, *split) | {"beam": Search().beam}
        return Evaluation(scores, metrics.examples(outputs, split.references))

    def sizes_used(self) -> list[str]:
        return [*dict.fromkeys(super().sizes_used() + ["heads"] * self.plan.shape.attend)]

    def export_obstacle(self, format: str) -> str | None:
        return None if format == "onnx" else super().export_obstacle(format)

    def graph(self) -> Graph:
        context = self.plan.shape.context
        inputs = {
            "source": example_tokens(context - 1, "source_time"),
            "target": example_tokens(context - 2, "target_time"),
        }
        metadata = {
            "context": context,
            "prefix": " " if self.tokenizer.kind == "bpe" else "",
            "boundary": EOS_ID,
            "banned": self.searcher.banned.nonzero()[:, 0].tolist(),
        }
        return Graph(lambda network, *sides: network(*sides), inputs, "logits", metadata)

    def example(self) -> str:
        source = data.val[0][0] if (data := self.data) else ""
        return source and f"{source} -> {self.translate(source)}"
