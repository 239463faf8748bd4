"""A classifier's scores in words."""

import math
from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np

from seqlab import console
from seqlab.pretrained.names import EXAMPLES, is_latin
from seqlab.tasks.classify.labels import members
from seqlab.tasks.classify.metrics import Answers, confidences
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.classify.recipe import SHORT_TEXT
from seqlab.tasks.classify.weaknesses import weakest_first
from seqlab.tasks.model import Scores

PART_NAMES = {
    "network": "the network",
    "encoder": "the encoder",
    "bayes": "naive-Bayes n-grams",
    "entropy": "entropy-weighted n-grams",
    "tfidf": "TF-IDF n-grams",
}
MAX_MATRIX, MAX_LISTED, WORST = 18, 30, 15  # classes
FEW_TEXTS = 10_000
NAME_WIDTH, HEADING_WIDTH = 40, 4


def verdict(scores: Scores, blended: bool) -> str:
    baseline, majority, count = scores["baseline"], scores["majority"], scores["texts"]
    kind = f"Cross-validated ({scores['folds']} folds)" if scores.get("folds") else "Held-out"
    if "micro_f1" in scores:
        key, lead = "micro_f1", f"{kind} micro-F1: {scores['micro_f1']:.1%}"
        rest = f"every label is right for {scores['accuracy']:.1%}"
    else:
        # Agresti and Coull's interval, which stays honest for few texts and near 100%.
        middle = (scores["accuracy"] * count + 2) / (count + 4)
        margin = 100 * 1.96 * math.sqrt(middle * (1 - middle) / (count + 4))
        key = "accuracy"
        lead = f"{kind} accuracy: {scores[key]:.1%} (give or take {margin:.1f})"
        rest = f"calibration error {scores['calibration_error']:.3f}"
    lines = [
        f"{lead} on {count:,} texts; macro-F1 {scores['macro_f1']:.1%}; {rest}.",
        f"That {outcome(scores)} the baseline, a {baseline['name']}: {baseline[key]:.1%}, "
        f"macro-F1 {baseline['macro_f1']:.1%}.",
        f"Always answering {majority['name']!r}, the commonest class, gets {majority[key]:.1%}.",
    ]
    if untouched := scores.get("untouched"):
        lines.append(
            f"Untouched, {untouched['name']} with a linear head gets {untouched[key]:.1%}, "
            f"macro-F1 {untouched['macro_f1']:.1%}."
        )
    if scores.get("subsample"):
        lines.append(f"All were scored on {scores['subsample']:.0%} of the held-out texts.")
    if blended and len(scores["parts"]) > 1:
        rows = [["part of the blend", "accuracy alone", "weight"]]
        for name, part in scores["parts"].items():
            rows.append([PART_NAMES[name], f"{part['accuracy']:.1%}", f"{part['weight']:.2f}"])
        lines += ["", console.table(rows)]
    return "\n".join([*lines, "", details(scores)])


def published_advice(data: Labelled) -> list[str]:
    """For a few texts that are made of words, unlike names or codes."""
    if len(data) > FEW_TEXTS:
        return []
    sample = "".join(data.thinned(20_000, min_count=1).texts)
    if is_latin(sample) and data.characters < SHORT_TEXT * len(data):
        return []
    name = EXAMPLES["encoder" if is_latin(sample) else "multilingual"]
    return [f"\nWith so few texts, next try a published encoder: --init {name}"]


def outcome(scores: Scores) -> str:
    if "lead" in scores:
        is_ahead, is_behind = scores["lead"][0] > 0, scores["lead"][1] < 0
    else:  # McNemar's exact test: could a fair coin have shared out the texts that they differ on?
        from scipy.special import bdtr

        wins, losses = scores["only_right"].values()
        is_clear = wins + losses and 2 * bdtr(min(wins, losses), wins + losses, 0.5) < 0.05
        is_ahead, is_behind = is_clear and wins > losses, is_clear and wins < losses
    return "beats" if is_ahead else "does not beat" if is_behind else "is within chance of"


def details(scores: Scores) -> str:
    return "\n\n".join(
        filter(None, [console.table(threshold_rows(scores, "--threshold")), _by_class(scores)])
    )


def threshold_rows(scores: Scores, title: str) -> list[list[str]]:
    """What each threshold gives, under a header; or nothing, if none is reached."""
    key = "precision" if "micro_f1" in scores else "accuracy"
    rows = [
        [f"{row['threshold']:g}", f"{row['answered']:.0%}", f"{row[key]:.1%}"]
        for row in scores.get("by_threshold", [])
    ]
    return rows and [[title, "texts answered", f"{key} on those"], *rows]


def _by_class(scores: Scores) -> str:
    """Each class's scores, beside its row of the confusion matrix where that is narrow enough."""
    figures, matrix = [*scores["classes"].values()], np.array(scores.get("confusion", []))
    names, order, title = short_names([*scores["classes"]]), [*range(len(figures))], "class"
    if len(names) > MAX_LISTED:
        order = weakest_first(scores)[:WORST]
        title = f"the worst {len(order)} of {len(names):,} classes"
    headings = names if 0 < len(matrix) <= MAX_MATRIX else []
    if any(len(name) > HEADING_WIDTH for name in headings):
        headings = [*ascii_uppercase[: len(names)]]
        names = [f"{letter}: {name}" for letter, name in zip(headings, names, strict=True)]
    rows = [[title, "texts", "precision", "recall", "F1", *(f"as {name}" for name in headings)]]
    for i in order:
        shares = [f"{figures[i][key]:.0%}" for key in ("precision", "recall", "f1")]
        counts = map(str, matrix[i]) if headings else ()
        rows.append([names[i], f"{figures[i]['texts']:,}", *shares, *counts])
    if headings or not len(matrix):
        return console.table(rows)
    np.fill_diagonal(matrix, 0)
    worst = zip(*np.unravel_index(np.argsort(-matrix, axis=None)[:5], matrix.shape), strict=True)
    confused = [f"{names[a]} as {names[b]} ({matrix[a, b]})" for a, b in worst if matrix[a, b]]
    return f"{console.table(rows)}\nMost confused: {', '.join(confused) or 'none'}."


def short_names(names: Sequence[str]) -> list[str]:
    """Shortened, unless that would make two alike."""
    short = [console.shorten(name, NAME_WIDTH) for name in names]
    return short if len(set(short)) == len(short) else [" ".join(name.split()) for name in names]


def confident_mistakes(
    data: Labelled, found: Answers, classes: list[str], is_multi_label: bool
) -> str:
    sureness, lines = confidences(found.probs, found.chosen, is_multi_label), []
    for row in np.argsort(-sureness):
        given, true = (
            [classes[i] for i in found.chosen[row].nonzero()[0]],
            members(data.labels[row]),
        )
        if set(given) != set(true):
            lines.append(
                f"  {'|'.join(given) or 'none'} ({sureness[row]:.0%}), labelled "
                f"{'|'.join(true) or 'none'}: {console.shorten(data.texts[row])}"
            )
        if len(lines) == 5:
            break
    return "\n".join(["Most confident mistakes:", *lines]) if lines else "No held-out mistakes."
