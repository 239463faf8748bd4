"""What a classifier does, as HTML, for the report and the playground."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from seqlab.console import shorten
from seqlab.pages.render import view
from seqlab.pages.sections import EXAMPLES, GONE, Section, Sections
from seqlab.tasks.classify.explanation import Explanation
from seqlab.tasks.classify.labels import members
from seqlab.tasks.classify.model import Classifier, LabelledSplit, Prediction
from seqlab.tasks.model import Scores

CHECKED_CHARACTERS = 400_000  # of held-out texts, in which to look for mistakes
MAX_MATRIX = 24
PULLS = "Blue words pull towards the answer, and orange ones away from it."


class Case(NamedTuple):
    text: str
    truth: str
    answer: Prediction

    @property
    def is_right(self) -> bool:
        return {*self.truth.split("|")} == {*self.answer.label.split("|")}


def sections(model: Classifier, share: float) -> Sections:
    examples = model.data
    scores = model.evaluate() if model.results or examples else None
    explained, among = [GONE, GONE], "held-out texts"
    if examples:
        test, is_own = examples.test, not examples.is_test_given
        if not model.meta.cross_validated:
            test = test.thinned(CHECKED_CHARACTERS * share, min_count=EXAMPLES)
        among = f"{len(test):,} of the {among}" if test is not examples.test else among
        found, _ = model.answers(LabelledSplit(test, {"tfidf", *model.blend.weights}, is_own))
        answers = model.predictions(found.probs, found.chosen)
        cases = [
            Case(text, "|".join(members(cell)), answer)
            for text, cell, answer in zip(test.texts, test.labels, answers, strict=True)
        ]
        cases.sort(key=lambda case: -case.answer.confidence)
        wrong, right = ([c for c in cases if c.is_right == wanted] for wanted in (False, True))
        scored = model.scored() if is_own else model
        explained = [
            _explained(scored, some[:EXAMPLES], 60_000 * share)
            for some in (wrong, right[:: max(1, len(right) // EXAMPLES)])
        ]
    matrix = Section(
        "Confusion matrix",
        "Rows are labels, and columns the model's answers.",
        _confusion(scores) if scores and "confusion" in scores else GONE,
    )
    return [
        *([] if model.meta.multi_label else [matrix]),
        Section("Worst mistakes", f"The most confident, among {among}. {PULLS}", explained[0]),
        Section("Which words moved a decision", f"Right answers. {PULLS}", explained[1]),
    ], examples is not None


def _confusion(scores: Scores) -> Markup:
    names, counts = list(scores["classes"]), np.array(scores["confusion"])
    if len(names) > MAX_MATRIX:
        cuts = np.arange(MAX_MATRIX)
        counts = np.add.reduceat(np.add.reduceat(counts, cuts, 0), cuts, 1)
        names = [*names[: MAX_MATRIX - 1], f"({len(names) - MAX_MATRIX + 1} others)"]
    return view("confusion", names, counts, counts / np.maximum(1, counts.sum(1))[:, None])


def _explained(model: Classifier, cases: list[Case], characters: float) -> Markup:
    """Explaining reads a text some sixty times, so the texts past the budget are only quoted. So
    is a mistake that only a fold of a cross-validation made."""
    parts: list[Markup] = []
    for case in cases:
        text, cost = case.text, len(case.text) * min(60, len(case.text) / 4)
        is_affordable = cost <= characters or (not parts and len(text) < 5000)
        if is_affordable and model.classify(text).label == case.answer.label:
            truth = None if case.is_right else case.truth
            parts.append(explanation(model.explain(text), case.answer, truth))
            characters -= cost
        else:
            parts.append(
                view(
                    "answer", case.answer, None if case.is_right else case.truth, shorten(text, 400)
                )
            )
    return Markup().join(parts) or view("note", "None.")


def explanation(found: Explanation, answer: Prediction, truth: str | None = None) -> Markup:
    pulls = np.array(found.pulls)
    shades = pulls / max(1.0, np.abs(pulls).max(initial=0))
    words = view("shaded", found.words, shades, [f"{pull:+.2f}" for pull in pulls])
    return view("answer", answer, truth, words)
