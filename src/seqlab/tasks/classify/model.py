"""A trained classifier."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from seqlab import console
from seqlab.data.batches import Rows
from seqlab.data.sources import ReadContext, Source
from seqlab.data.split import DedupRule
from seqlab.data.tables.columns import text_column
from seqlab.data.tables.table import Table, read_parts
from seqlab.data.text import TABLE_SUFFIXES, batches, check_format, line_batches, suffix
from seqlab.data.tokenizer import EOS_ID
from seqlab.errors import SeqlabError
from seqlab.run.folder import SCORED_WEIGHTS, Snapshot
from seqlab.run.manifest import from_json
from seqlab.tasks.classify import explanation, metrics, verdict
from seqlab.tasks.classify.blend import Blend, Parts, usual_blend
from seqlab.tasks.classify.data import FOLDS, read_to_score
from seqlab.tasks.classify.explanation import Explanation
from seqlab.tasks.classify.fields import MARK, Fields, by_row
from seqlab.tasks.classify.labels import targets
from seqlab.tasks.classify.metrics import Answers
from seqlab.tasks.classify.network import MAX_TOKENS, ClassifierNetwork, encode
from seqlab.tasks.classify.predictor import SCORED, NgramModels, cut_notes
from seqlab.tasks.classify.reading import Labelled, Reader
from seqlab.tasks.model import Evaluation, Graph, Model, Scores, as_table, as_texts, example_tokens
from seqlab.training.device import Hardware

OUT_OF_FOLD = "out_of_fold."
"""Before the names of the tables that hold a cross-validation's scores, and its `folds`."""
TEXTS_AT_ONCE = 5000


class Prediction(NamedTuple):
    label: str
    """Several are joined by `|`, likeliest first. It is empty where there is none."""
    confidence: float
    """Calibrated: of the answers given with 0.8, about 80% are right. Of several labels, it is
    that of the least sure."""


@dataclass(frozen=True, kw_only=True)
class Meta:
    classes: list[str]
    blended: bool
    columns: tuple[tuple[str, ...], tuple[str, ...]]
    """Of the text and the labels, if the data was a table."""
    baseline: str
    dedup: DedupRule
    fields: Fields = field(default_factory=Fields)
    multi_label: bool = False
    cross_validated: bool = False


class LabelledSplit(NamedTuple):
    data: Labelled
    parts: Collection[str]
    """Those to score, each alone as well."""
    is_own: bool = False
    """Whether these are texts that were held out, and that the model has since learned from."""


class Classifier(Model[Meta, LabelledSplit]):
    """Gives each text one of `classes`, or any number of them. Wherever it takes texts, a frame or
    records with the training columns will do."""

    meta_type = Meta
    module: ClassifierNetwork
    network_part = "network"

    def __init__(self, run: Snapshot, hardware: Hardware) -> None:
        super().__init__(run, hardware)
        self.headline = "micro_f1" if self.meta.multi_label else "accuracy", "macro_f1"
        self.scored_weights = run.read_tensors(SCORED_WEIGHTS)[0] if run.has(SCORED_WEIGHTS) else {}

    @property
    def classes(self) -> list[str]:
        return self.meta.classes

    @property
    def fields(self) -> tuple[str, ...]:
        """The columns that it reads, if it was trained on a table."""
        return self.meta.columns[0]

    def classify(
        self, texts: Any, *, top: int | None = None, threshold: float | None = None
    ) -> Any:
        """A `Prediction` for each text; with `top`, a list of the likeliest labels for each.
        A label that is less likely than `threshold` is left blank."""
        if top is not None and not (isinstance(top, int) and top > 0):
            raise SeqlabError(f"--top must be a whole number, 1 or more, not {top!r}.")
        if threshold is not None and not (
            isinstance(threshold, int | float) and 0 <= threshold <= 1
        ):
            raise SeqlabError(f"--threshold is a probability from 0 to 1, not {threshold!r}.")
        probs = self.probabilities(texts)
        answers: list[Any] = (
            self.ranked(probs, top, threshold)
            if top
            else self.predictions(probs, self.blend.chosen(probs, threshold))
        )
        return answers[0] if isinstance(texts, str) else answers

    def ranked(
        self, probs: np.ndarray, top: int, threshold: float | None
    ) -> list[list[Prediction]]:
        order = np.argsort(-probs, axis=1, kind="stable")[:, :top]
        sureness = np.take_along_axis(probs, order, 1)
        labels = np.where(sureness >= (threshold or 0), np.array(self.classes, object)[order], "")
        rows = zip(labels.tolist(), sureness.tolist(), strict=True)
        return [list(map(Prediction, *row)) for row in rows]

    def predictions(self, probs: np.ndarray, chosen: np.ndarray) -> list[Prediction]:
        given: list[list[str]] = [[] for _ in probs]
        order = np.argsort(-probs[chosen], kind="stable")
        for row, label in np.argwhere(chosen)[order].tolist():
            given[row].append(self.classes[label])
        sureness = metrics.confidences(probs, chosen, self.meta.multi_label)
        return list(map(Prediction, map("|".join, given), sureness.tolist()))

    def probabilities(self, texts: Any) -> np.ndarray:
        """(texts, classes), in the order of `classes`."""
        if table := as_table(texts):
            texts = by_row([table[name] for name in self._text_columns(table)])
        probs = [np.empty((0, len(self.classes)))]
        for batch in batches(map(self.meta.fields.completed, as_texts(texts)), TEXTS_AT_ONCE):
            probs.append(self.blend.probabilities(self._parts(batch, self.blend.weights)))
        return np.concatenate(probs)

    def _text_columns(self, table: Table, wanted: Sequence[str] = ()) -> list[str]:
        """Those that are `wanted`; or else those of the training data, by name or else in order."""
        count, has_header = self.meta.fields.count, not all(map(str.isdigit, table.names))
        known = [table.find(name) for name in self.fields if not (name.isdigit() and count == 1)]
        if wanted:
            names = [table.column(name, "--text") for name in wanted]
        elif known and all(known):
            names = [*map(str, known)]
        elif count == 1:
            names = [table.names[0] if len(table.names) == 1 else text_column(table, set())]
        else:
            names = [] if has_header else table.names
        if len(names) != count:
            raise SeqlabError(
                f"The model reads {count} of a table's columns{': ' * bool(self.fields)}"
                f"{', '.join(self.fields)}. {table.name} has: "
                f"{console.shorten(', '.join(table.names))}."
            )
        return names

    def explain(self, text: str) -> Explanation:
        """Which words moved the likeliest label: how its log odds fall as each one is left out."""
        [text] = as_texts([text])
        words = explanation.words_of(self.meta.fields.completed(text))
        probs = self.probabilities([text, *explanation.without_each(words)])
        best = int(probs[0].argmax())
        pulls = explanation.pulls(probs, best, self.meta.multi_label)
        return Explanation(self.classes[best], float(probs[0, best]), words, pulls)

    def classify_file(
        self,
        path: Path | None,
        top: int = 1,
        text: str | Sequence[str] | None = None,
        encoding: str | None = None,
        threshold: float | None = None,
    ) -> Iterator[list[str]]:
        """A header, then a row for each line or row of the file, or of standard input."""
        self.classify([], top=top, threshold=threshold)
        ctx, wanted = (
            ReadContext(encoding, console.say),
            [text] if isinstance(text, str) else text or (),
        )
        endings = ["", *(f"_{rank}" for rank in range(2, min(top, len(self.classes)) + 1))]
        header = [name + ending for ending in endings for name in Prediction._fields]

        def answers(texts: list[str]) -> Iterator[list[str]]:
            for answer in self.classify(texts, top=top if top > 1 else None, threshold=threshold):
                ranked = answer if top > 1 else [answer]
                yield [cell for label, sure in ranked for cell in (label, f"{sure:.4f}")]

        if path:
            check_format(path, is_table=True)
        if path is None or not (wanted or suffix(path) in TABLE_SUFFIXES):
            lines = line_batches(path, ctx, TEXTS_AT_ONCE)
            first = next(lines, [])  # so that an unreadable file fails before anything is written
            yield header
            yield from answers(first)
            yield from (row for batch in lines for row in answers(batch))
            return
        expected = [*wanted, *self.fields, *self.meta.columns[1]]
        for number, table in enumerate(read_parts(path, ctx, expected, TEXTS_AT_ONCE, True)):
            if number == 0:
                columns = self._text_columns(table, wanted)
                console.say(f"{path}: classifying the column {', '.join(map(repr, columns))}.")
                while any(table.find(name) for name in header):
                    header = [f"predicted_{name}" for name in header]
                yield [*table.names, *header]
            texts = by_row([table[name] for name in columns])
            for row, answer in zip(table.rows, answers(texts), strict=True):
                yield [*row, *answer]

    @property
    def parts(self) -> list[str]:
        """Those that were trained, whether or not the blend keeps them."""
        return [self.network_part] * self.has_network + [*self.ngram_models.linear]

    @property
    def has_network(self) -> bool:
        return bool(self.plan.steps)

    @cached_property
    def blend(self) -> Blend:
        return self._saved_blend("blend", self.parts if self.meta.blended else ["network"])

    @cached_property
    def baseline_blend(self) -> Blend:
        return self._saved_blend("baseline_blend", ["tfidf"])

    def _saved_blend(self, key: str, parts: list[str]) -> Blend:
        """An unfinished run has not been calibrated yet."""
        if saved := self.results.get(key):
            return from_json(saved, Blend)
        return usual_blend(parts, len(self.classes) * self.meta.multi_label)

    @cached_property
    def ngram_models(self) -> NgramModels:
        return NgramModels.from_tables(self.tables, self.meta.fields)

    def scored(self) -> Self:
        """The model as it was before it learned from the held-out texts."""
        model = copy.copy(self)
        if (earlier := NgramModels.from_tables(self.tables, self.meta.fields, SCORED)).linear:
            model.ngram_models = earlier
        if self.scored_weights:
            shared = {id(p): p for p in self.module.parameters() if not p.requires_grad}
            model.module = copy.deepcopy(self.module, shared)
            model.module.load_state_dict(self.scored_weights)
        return model

    def _parts(self, texts: Sequence[str], names: Collection[str]) -> Parts:
        parts = {}
        if self.network_part in names:
            rows = self.encode(texts)
            for note in cut_notes(rows.lengths):
                console.say(note)
            parts[self.network_part] = self.module.scores(rows)
        return parts | self.ngram_models.scores(texts, names)

    def encode(self, texts: Sequence[str]) -> Rows:
        return encode(texts, self.tokenizer, self.meta.fields.cased)

    def build(self) -> ClassifierNetwork:
        return ClassifierNetwork(self.plan, self.tokenizer.size, len(self.classes))

    def split(
        self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None
    ) -> LabelledSplit:
        parts, meta = {"tfidf", *self.blend.weights}, self.meta
        if sources:
            like = Reader(ctx, *meta.columns)
            return LabelledSplit(
                read_to_score(sources, like, self.classes, meta.multi_label, "test"), parts
            )
        if not (examples := self.data):
            raise self._data_is_gone()
        return LabelledSplit(examples.test, parts, is_own=not examples.is_test_given)

    def answers(self, split: LabelledSplit) -> tuple[Answers, Parts]:
        """Each by a model that had not seen the text."""
        if split.is_own and self.meta.cross_validated:
            parts = {name: self.tables[OUT_OF_FOLD + name].numpy() for name in self.parts}
            truth = targets(split.data.labels, self.classes).toarray()
            folds = self.tables[OUT_OF_FOLD + "folds"].numpy()
            return metrics.cross_fitted(parts, truth, folds, self.meta.multi_label), parts
        model = self.scored() if split.is_own else self
        texts = map(self.meta.fields.completed, split.data.texts)
        pieces = [model._parts(batch, split.parts) for batch in batches(texts, TEXTS_AT_ONCE)]
        parts = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        return metrics.answers(parts, self.blend, self.baseline_blend), parts

    def score(self, split: LabelledSplit) -> Evaluation:
        (found, parts), data, meta = self.answers(split), split.data, self.meta
        scores = metrics.scores(found, data.labels, self.classes, meta.multi_label)
        scores["baseline"] = {"name": meta.baseline} | scores["baseline"]
        scores["parts"] = metrics.part_scores(parts, self.blend, data.labels, self.classes)
        scores |= {"folds": FOLDS} if split.is_own and meta.cross_validated else {}
        mistakes = verdict.confident_mistakes(data, found, self.classes, meta.multi_label)
        return Evaluation(scores, mistakes)

    @property
    def name(self) -> str:
        if not self.has_network:
            return "n-grams"
        return f"{super().name} with n-grams" if self.meta.blended else super().name

    def export_obstacle(self, format: str) -> str | None:
        if format != "onnx":
            return super().export_obstacle(format)
        return "it is a blend with n-gram models" if self.meta.blended else None

    def export_note(self) -> str:
        case = "Keep the letter case of its texts." * self.meta.fields.cased
        return f"{case} {self.fields_note()}".strip()

    def fields_note(self) -> str:
        return f"Join the fields with ' {MARK} '." if len(self.fields) > 1 else ""

    def graph(self) -> Graph:
        blend = self.blend

        def calibrated(network: ClassifierNetwork, tokens: Tensor) -> Tensor:
            logits = network(tokens) * blend.weights["network"]
            return (
                (logits + logits.new_tensor(blend.offsets)).sigmoid()
                if blend.thresholds
                else logits.softmax(-1)
            )

        # An example of several passages, so that the graph can read a text of any length.
        inputs = {"tokens": example_tokens(2 * self.plan.shape.context + 1)}
        metadata = {
            "classes": self.classes, "boundary": EOS_ID, "most_tokens": MAX_TOKENS,
            "cased": self.meta.fields.cased, "fields": self.fields, "thresholds": blend.thresholds,
        }  # fmt: skip
        return Graph(calibrated, inputs, "probabilities", metadata)

    def details(self, scores: Scores) -> str:
        return verdict.details(scores)
