"""What a classifier does, as HTML, for the report and the playground."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from seqlab.console import shorten
from seqlab.pages.render import view
from seqlab.pages.sections import BLOCKS, EXAMPLES, Measures, Metric, Section, Sections
from seqlab.tasks.classify.data import Examples
from seqlab.tasks.classify.explanation import Explanation
from seqlab.tasks.classify.labels import members
from seqlab.tasks.classify.model import Classifier, LabelledSplit, Prediction
from seqlab.tasks.classify.verdict import threshold_rows
from seqlab.tasks.classify.weaknesses import confusion_among, reason, weakest_first
from seqlab.tasks.model import Scores

CHECKED_CHARACTERS = 400_000  # of held-out texts, in which to look for mistakes
COMPARED_CHARACTERS = 2_000_000
MAX_MATRIX, WEAKEST = 24, 8
PULLS = "Blue words pull towards the answer, and orange ones away from it."


class Case(NamedTuple):
    text: str
    truth: str
    answer: Prediction

    @property
    def true_labels(self) -> set[str]:
        return {*self.truth.split("|")} - {""}

    @property
    def given_labels(self) -> set[str]:
        return {*self.answer.label.split("|")} - {""}

    @property
    def is_right(self) -> bool:
        return self.true_labels == self.given_labels


def measures(model: Classifier) -> Measures:
    first = "micro-F1" if model.meta.multi_label else "accuracy"
    titles = zip(model.headline, (first, "macro-F1"), strict=True)

    def blocks() -> list[float]:
        """Of micro-F1, which with one label for each text is the accuracy."""
        cases = _cases(model, model.data, COMPARED_CHARACTERS)
        sets = [(case.true_labels, case.given_labels) for case in cases]
        counts = np.array([(2 * len(a & b), len(a) + len(b)) for a, b in sets])
        sums = (counts[i::BLOCKS].sum(0) for i in range(min(BLOCKS, len(counts))))
        return [hits / max(1, total) for hits, total in sums]

    metrics = {key: Metric(title, ".1%", higher_is_better=True) for key, title in titles}
    return Measures(metrics, "nats a text", {}, blocks)


def sections(model: Classifier, share: float) -> Sections:
    examples = model.data
    made = _from_scores(model, model.evaluate()) if model.results or examples else []
    if not examples:
        return [*made, Section("Worst mistakes", model.why_no_data, Markup())], False
    cases = _cases(model, examples, CHECKED_CHARACTERS * share)
    among = f"{len(cases):,} of the " * (len(cases) < len(examples.test)) + "held-out texts"
    cases.sort(key=lambda case: -case.answer.confidence)
    wrong, right = ([c for c in cases if c.is_right == wanted] for wanted in (False, True))
    scored = model if examples.is_test_given else model.scored()
    mistakes, decisions = (
        _explained(scored, some[:EXAMPLES], 60_000 * share)
        for some in (wrong, right[:: max(1, len(right) // EXAMPLES)])
    )
    return [
        *made,
        Section("Worst mistakes", f"The most confident, among {among}. {PULLS}", mistakes),
        Section("Which words moved a decision", f"Right answers. {PULLS}", decisions),
    ], True


def _cases(model: Classifier, examples: Examples, characters: float) -> list[Case]:
    test, is_own = examples.test, not examples.is_test_given
    if not model.meta.cross_validated:
        test = test.thinned(characters, min_count=EXAMPLES)
    found, _ = model.answers(LabelledSplit(test, {"tfidf", *model.blend.weights}, is_own))
    truths = ("|".join(members(cell)) for cell in test.labels)
    return [*map(Case, test.texts, truths, model.predictions(found.probs, found.chosen))]


def _from_scores(model: Classifier, scores: Scores) -> list[Section]:
    sections = [Section("Weakest classes", "", _weakest(model, scores), leads=True)]
    if "confusion" in scores:
        names, counts = confusion_among(scores, MAX_MATRIX)
        note = "Rows are labels, and columns the model's answers."
        if len(names) < len(scores["classes"]):
            note += f" Of {len(scores['classes']):,} classes, these are the weakest, each followed"
            note += " by the one that it is most taken for."
        shares = counts / np.maximum(1, counts.sum(1))[:, None]
        sections.append(Section("Confusion matrix", note, view("confusion", names, counts, shares)))
    if rows := threshold_rows(scores, "threshold"):
        table = view("table", rows[0], rows[1:])
        note = (
            "A label that is less likely than the threshold is left blank, for a person to check."
        )
        sections.append(Section("Thresholds", note, table))
    return sections


def _weakest(model: Classifier, scores: Scores) -> Markup:
    entries, places = [*scores["classes"].items()], weakest_first(scores)[:WEAKEST]
    thresholds = dict(zip(model.classes, model.blend.thresholds or [], strict=False))
    rows = []
    for place in places:
        name, figures = entries[place]
        own = [f"{thresholds[name]:.2f}" if name in thresholds else ""] * bool(thresholds)
        why = reason(scores, place, model.classes)
        rows.append([name, f"{figures['texts']:,}", f"{figures['f1']:.0%}", *own, why])
    if not rows:
        return view("note", "No held-out text has a label.")
    key, metric = next(iter(measures(model).metrics.items()))
    lead = [f"Its held-out {metric.title} is {scores[key]:.1%}."]
    if entries[places[0]][1]["f1"] < 1:
        lead.append(f"The weakest class is “{rows[0][0]}”. {rows[0][-1]}")
    header = ["class", "texts", "F1", *["threshold"] * bool(thresholds), "what goes wrong"]
    return view("lead", lead) + view("table", header, rows, "reasons")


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
