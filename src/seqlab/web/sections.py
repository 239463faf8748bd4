"""Each task's part of a report."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from seqlab.console import shorten
from seqlab.errors import SeqlabError
from seqlab.web import views
from seqlab.web.pages import view

SHOWN_CHARACTERS = 900
CHECKED_CHARACTERS = 400_000  # of held-out texts, in which to look for mistakes
SEARCHED_CHARACTERS = 40e6  # of training text, for copies
LARGEST_MATRIX = 24
EXAMPLES = 5


class Section(NamedTuple):
    title: str
    note: str
    body: Markup


Sections = tuple[list[Section], bool]
"""With whether any of them quotes the user's data."""

GONE = Markup("<p class='note'>The run's data has moved or changed, so this cannot be shown.</p>")


def _generator(model: Any, share: float) -> Sections:
    from seqlab.tasks.generate.verdict import COPIED_SPAN, copied_characters

    corpus, items, length = model.data, model.writer.items, int(SHOWN_CHARACTERS * share**0.5)
    if items:
        count = int(np.clip(length // model.facts["longest"], 4, 24))
        samples = model.samples(n=count, seed=0, length=min(length, 2 * model.facts["longest"]))
        marks = [np.full(len(s), model.is_known(s)) for s in samples]
        copying = "Items that are in the training data are marked."
    else:
        samples = [text.strip("\n") for text in model.samples(n=3, length=length // 3, seed=0)]
        parts, where = corpus.searched(SEARCHED_CHARACTERS * share) if corpus else ([], "")
        marks = copied_characters(samples, parts)
        copying = f"Runs of {COPIED_SPAN} bytes or more that are in {where} are marked."
        copying = copying if corpus else "The training text is gone, so copying is not checked."
    texts = corpus.held_out if corpus else samples
    texts = texts[:: max(1, len(texts) // len(samples))][: len(samples)] if items else texts[:1]
    readings = [model.inspect(text[:length]) for text in texts if text]
    source = "Held-out text" if corpus else "The run's data is gone, so this is its own sample"
    sections = [
        Section("Samples", copying, view("texts", map(views.marked, samples, marks), items)),
        Section(
            "Surprise",
            f"{source}. The stronger the colour, the less the model expected it.",
            view("texts", map(views.surprise, readings), items),
        ),
    ]
    if readings:
        sections.append(
            Section("Inside", "", views.workings(max(readings, key=lambda r: len(r.tokens))))
        )
    return sections, True  # a sample can be a copy, even where that cannot be checked


def _classifier(model: Any, share: float) -> Sections:
    examples = model.data
    scores = model.evaluate() if model.results or examples else None
    matrix, explained = GONE, [GONE, GONE]
    if scores:
        names, counts = list(scores["classes"]), np.array(scores["confusion"])
        if len(names) > LARGEST_MATRIX:
            cuts = np.arange(LARGEST_MATRIX)
            counts = np.add.reduceat(np.add.reduceat(counts, cuts, 0), cuts, 1)
            names = [*names[: LARGEST_MATRIX - 1], f"({len(names) - LARGEST_MATRIX + 1} others)"]
        matrix = view("confusion", names, counts, counts / np.maximum(1, counts.sum(1))[:, None])
    among = "held-out texts"
    if examples:
        held_out = examples.held_out.thinned(CHECKED_CHARACTERS * share, fewest=EXAMPLES)
        among = f"{len(held_out):,} of the {among}" if held_out is not examples.held_out else among
        answers = model.classify(held_out.texts)
        surest = sorted(range(len(answers)), key=lambda i: -answers[i].confidence)
        wrong = [i for i in surest if answers[i].label != held_out.labels[i]]
        right = [i for i in surest if answers[i].label == held_out.labels[i]]
        explained = [
            _explained(model, held_out, rows[:EXAMPLES], 60_000 * share)
            for rows in (wrong, right[:: max(1, len(right) // EXAMPLES)])
        ]
    pulls = views.PULLS
    return [
        Section("Confusion matrix", "Rows are labels, and columns the model's answers.", matrix),
        Section("Worst mistakes", f"The most confident, among {among}. {pulls}", explained[0]),
        Section("Which words moved a decision", f"Right answers. {pulls}", explained[1]),
    ], examples is not None


def _explained(model: Any, data: Any, rows: list[int], characters: float) -> Markup:
    """Explaining reads a text some sixty times, so the texts past the budget are only quoted."""
    parts: list[Markup] = []
    for row in rows:
        text, label = data.texts[row], data.labels[row]
        cost = len(text) * min(60, len(text) / 4)
        if cost <= characters or (not parts and len(text) < 5000):
            parts.append(views.explanation(model.explain(text), label))
            characters -= cost
        else:
            parts.append(view("answer", model.classify(text), label, shorten(text, 400)))
    return Markup().join(parts) or view("note", "None.")


def _translator(model: Any, share: float) -> Sections:
    from seqlab.tasks.translate.pairs import references

    body, pairs = GONE, model.data
    if pairs:
        wanted, count = references(pairs.held_out), max(2, round(EXAMPLES * share**0.5))
        sources = [source for source in wanted if len(source) < 300] or [min(wanted, key=len)]
        sources = sources[:: max(1, len(sources) // count)][:count]
        made = zip(sources, model.translate(sources), strict=True)
        body = Markup().join(views.translation(model, s, target, wanted[s]) for s, target in made)
    note = "Held-out sources. Each row of a grid shows where the model looked to write that token."
    return [Section("Examples", note, body)], pairs is not None


def _forecaster(model: Any, share: float) -> Sections:
    panel = model.data
    try:
        body = views.forecasts(model, panel, most=max(2, round(views.MOST_SERIES * share)))
    except SeqlabError:  # an unfinished run has no forecast of its own
        body = GONE
    note = "The backtest is a chain of forecasts of held-out rows, each from the rows before it."
    return [Section("Forecast", note, body)], panel is not None


SECTIONS: dict[str, Callable[[Any, float], Sections]] = {
    "generate": _generator,
    "classify": _classifier,
    "translate": _translator,
    "forecast": _forecaster,
}
"""Each takes a model, and its share of the report's time and size."""
