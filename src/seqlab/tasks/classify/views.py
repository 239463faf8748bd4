"""What a classifier does, as HTML, for the report and the playground."""

import numpy as np
from markupsafe import Markup

from seqlab.console import shorten
from seqlab.pages.render import view
from seqlab.pages.sections import EXAMPLES, GONE, Section, Sections
from seqlab.tasks.classify.explanation import Explanation
from seqlab.tasks.classify.model import Classifier
from seqlab.tasks.classify.reading import Labelled

CHECKED_CHARACTERS = 400_000  # of held-out texts, in which to look for mistakes
MAX_MATRIX = 24
PULLS = "Blue words pull towards the answer, and orange ones away from it."


def sections(model: Classifier, share: float) -> Sections:
    examples = model.data
    scores = model.evaluate() if model.results or examples else None
    matrix, explained = GONE, [GONE, GONE]
    if scores:
        names, counts = list(scores["classes"]), np.array(scores["confusion"])
        if len(names) > MAX_MATRIX:
            cuts = np.arange(MAX_MATRIX)
            counts = np.add.reduceat(np.add.reduceat(counts, cuts, 0), cuts, 1)
            names = [*names[: MAX_MATRIX - 1], f"({len(names) - MAX_MATRIX + 1} others)"]
        matrix = view("confusion", names, counts, counts / np.maximum(1, counts.sum(1))[:, None])
    among = "held-out texts"
    if examples:
        test = examples.test.thinned(CHECKED_CHARACTERS * share, min_count=EXAMPLES)
        among = f"{len(test):,} of the {among}" if test is not examples.test else among
        answers = model.classify(test.texts)
        surest = sorted(range(len(answers)), key=lambda i: -answers[i].confidence)
        wrong = [i for i in surest if answers[i].label != test.labels[i]]
        right = [i for i in surest if answers[i].label == test.labels[i]]
        explained = [
            _explained(model, test, rows[:EXAMPLES], 60_000 * share)
            for rows in (wrong, right[:: max(1, len(right) // EXAMPLES)])
        ]
    return [
        Section("Confusion matrix", "Rows are labels, and columns the model's answers.", matrix),
        Section("Worst mistakes", f"The most confident, among {among}. {PULLS}", explained[0]),
        Section("Which words moved a decision", f"Right answers. {PULLS}", explained[1]),
    ], examples is not None


def _explained(model: Classifier, data: Labelled, rows: list[int], characters: float) -> Markup:
    """Explaining reads a text some sixty times, so the texts past the budget are only quoted."""
    parts: list[Markup] = []
    for row in rows:
        text, label = data.texts[row], data.labels[row]
        cost = len(text) * min(60, len(text) / 4)
        if cost <= characters or (not parts and len(text) < 5000):
            parts.append(explanation(model.explain(text), label))
            characters -= cost
        else:
            parts.append(view("answer", model.classify(text), label, shorten(text, 400)))
    return Markup().join(parts) or view("note", "None.")


def explanation(found: Explanation, truth: str | None = None) -> Markup:
    pulls = np.array(found.pulls)
    shades = pulls / max(1.0, np.abs(pulls).max(initial=0))
    return view("explanation", found, shades, [f"{pull:+.2f}" for pull in pulls], truth)
