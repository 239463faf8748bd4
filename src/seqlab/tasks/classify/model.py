"""A trained classifier."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from seqlab import console
from seqlab.data.sources import ReadContext, Source
from seqlab.data.split import DedupRule
from seqlab.data.tables.table import read_parts
from seqlab.data.text import TABLE_SUFFIXES, batches, line_batches, suffix
from seqlab.data.tokenizer import EOS_ID
from seqlab.errors import SeqlabError
from seqlab.tasks.classify import explanation, metrics
from seqlab.tasks.classify.blend import Parts, probabilities, usual_blend
from seqlab.tasks.classify.columns import text_column
from seqlab.tasks.classify.data import read_to_score
from seqlab.tasks.classify.explanation import Explanation
from seqlab.tasks.classify.network import MAX_TOKENS, TextClassifier
from seqlab.tasks.classify.predictor import NgramModels, network_scores
from seqlab.tasks.classify.reading import Labelled, Reader
from seqlab.tasks.model import Evaluation, Graph, Model, Scores, as_texts, example_tokens

TEXTS_AT_ONCE = 5000


class Prediction(NamedTuple):
    label: str
    confidence: float
    """Calibrated: of the answers given with 0.8, about 80% are right."""


@dataclass(frozen=True)
class Meta:
    classes: list[str]
    blended: bool
    columns: tuple[str | None, str | None]
    """Of the text and the label, if the data was a table."""
    baseline: str
    dedup: DedupRule


class LabelledSplit(NamedTuple):
    data: Labelled
    parts: Collection[str]
    """Those to score, each alone as well."""


class Classifier(Model[Meta, LabelledSplit]):
    """Gives each text one of `classes`."""

    meta_type = Meta
    headline = ("accuracy", "macro_f1")
    module: TextClassifier

    @property
    def classes(self) -> list[str]:
        return self.meta.classes

    def classify(self, texts: str | Iterable[str], *, top: int | None = None) -> Any:
        """A `Prediction` for each text; with `top`, a list of the likeliest for each."""
        if top is not None and not (isinstance(top, int) and top > 0):
            raise SeqlabError(f"--top must be a whole number, 1 or more, not {top!r}.")
        probs = self.probabilities(texts)
        order = np.argsort(-probs, axis=1, kind="stable")[:, : top or 1]
        labels = np.array(self.classes, dtype=object)[order].tolist()
        confidences = np.take_along_axis(probs, order, 1).tolist()
        ranked = [list(map(Prediction, *row)) for row in zip(labels, confidences, strict=True)]
        answers = ranked if top else [best for (best,) in ranked]
        return answers[0] if isinstance(texts, str) else answers

    def probabilities(self, texts: str | Iterable[str]) -> np.ndarray:
        """(texts, classes), in the order of `classes`."""
        probs = [np.empty((0, len(self.classes)))]
        for batch in batches(as_texts(texts), TEXTS_AT_ONCE):
            probs.append(probabilities(self._parts(batch, self.blend), self.blend))
        return np.concatenate(probs)

    def explain(self, text: str) -> Explanation:
        """Which words moved the decision: how its log odds fall when each one is left out."""
        [text] = as_texts([text])
        words = explanation.words_of(text)
        probs = self.probabilities([text, *explanation.without_each(words)])
        best = int(probs[0].argmax())
        pulls = explanation.pulls(probs, best)
        return Explanation(self.classes[best], float(probs[0, best]), words, pulls)

    def classify_file(
        self, path: Path | None, top: int = 1, text: str | None = None, encoding: str | None = None
    ) -> Iterator[list[str]]:
        """A header, then a row for each line or row of the file, or of standard input."""
        self.classify([], top=top)
        ctx = ReadContext(encoding, console.say)
        endings = ["", *(f"_{rank}" for rank in range(2, min(top, len(self.classes)) + 1))]
        header = [name + ending for ending in endings for name in Prediction._fields]

        def answers(texts: list[str]) -> Iterator[list[str]]:
            for ranked in self.classify(texts, top=top):
                yield [
                    cell for label, confidence in ranked for cell in (label, f"{confidence:.4f}")
                ]

        if path is None or not (text or suffix(path) in TABLE_SUFFIXES):
            lines = line_batches(path, ctx, TEXTS_AT_ONCE)
            first = next(lines, [])  # so that an unreadable file fails before anything is written
            yield header
            yield from answers(first)
            yield from (row for batch in lines for row in answers(batch))
            return
        trained_on = self.meta.columns[0]
        expected = [text, *self.meta.columns]
        parts = read_parts(path, ctx, expected, TEXTS_AT_ONCE, keep_blanks=True)
        for number, table in enumerate(parts):
            if number == 0:
                known = trained_on and not trained_on.isdigit() and table.find(trained_on)
                column = text_column(table, text or known or None, set())
                console.say(f"{path}: classifying the column {column!r}.")
                while any(table.find(name) for name in header):
                    header = [f"predicted_{name}" for name in header]
                yield [*table.names, *header]
            for row, answer in zip(table.rows, answers(table[column]), strict=True):
                yield [*row, *answer]

    @cached_property
    def blend(self) -> dict[str, float]:
        """The weight of each part. An unfinished run has not been calibrated yet."""
        parts = ["network", "bayes", "tfidf"] if self.meta.blended else ["network"]
        return self.results.get("blend") or usual_blend(parts)

    @cached_property
    def ngram_models(self) -> NgramModels:
        return NgramModels.from_tables(self.tables)

    def _parts(self, texts: Sequence[str], names: Collection[str]) -> Parts:
        parts = {}
        if "network" in names:
            parts["network"] = network_scores(self.module, self.tokenizer, texts)
        return parts | self.ngram_models.scores(texts, names)

    def build(self) -> TextClassifier:
        return TextClassifier(self.plan, self.tokenizer.size, len(self.classes))

    def split(
        self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None
    ) -> LabelledSplit:
        if sources:
            data = read_to_score(sources, Reader(ctx, *self.meta.columns), self.classes, "test")
        elif examples := self.data:
            data = examples.test
        else:
            raise self._data_is_gone()
        return LabelledSplit(data, {"tfidf", *self.blend})

    def score(self, split: LabelledSplit) -> Evaluation:
        data = split.data
        pieces = [self._parts(batch, split.parts) for batch in batches(data.texts, TEXTS_AT_ONCE)]
        parts = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        return Evaluation(
            metrics.scores(parts, self.blend, data.labels, self.classes, self.meta.baseline),
            metrics.confident_mistakes(data, probabilities(parts, self.blend), self.classes),
        )

    @property
    def name(self) -> str:
        return f"{super().name} with n-grams" if self.meta.blended else super().name

    def export_obstacle(self, format: str) -> str | None:
        if format != "onnx":
            return super().export_obstacle(format)
        return "it is a blend with n-gram models" if self.meta.blended else None

    def graph(self) -> Graph:
        def calibrated(network: TextClassifier, tokens: Tensor) -> Tensor:
            return (network(tokens) * self.blend["network"]).softmax(-1)

        # An example of several passages, so that the graph can read a text of any length.
        inputs = {"tokens": example_tokens(2 * self.plan.shape.context + 1)}
        metadata = {"classes": self.classes, "boundary": EOS_ID, "most_tokens": MAX_TOKENS}
        return Graph(calibrated, inputs, "probabilities", metadata)

    def details(self, scores: Scores) -> str:
        return metrics.class_table(scores)
