"""A classifier's scores, and its verdict."""

import math
from collections.abc import Sequence

import numpy as np

from seqlab import console
from seqlab.tasks.classify.blend import Parts, probabilities
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.model import Scores

PART_NAMES = {"network": "the network", "bayes": "naive-Bayes n-grams", "tfidf": "TF-IDF n-grams"}
MAX_MATRIX = 18


def scores(
    parts: Parts,
    weights: dict[str, float],
    labels: Sequence[str],
    classes: list[str],
    baseline: str,
) -> Scores:
    """A label that the model never saw gets a class of its own, and counts as a mistake."""
    names = list(dict.fromkeys([*classes, *labels]))
    index = {name: i for i, name in enumerate(names)}
    truth = np.array([index[label] for label in labels])
    probs = probabilities(parts, weights)
    guess, linear = probs.argmax(1), parts["tfidf"].argmax(1)
    matrix = _confusion(truth, guess, len(names))

    def summary(guess: np.ndarray) -> Scores:
        matrix = _confusion(truth, guess, len(names))
        occurs = matrix.sum(0) + matrix.sum(1) > 0
        f1 = _by_class(matrix)["f1"][occurs]
        return {"accuracy": float(np.mean(guess == truth)), "macro_f1": float(f1.mean())}

    by_class = {key: values.tolist() for key, values in _by_class(matrix).items()}
    ours, theirs = guess == truth, linear == truth
    return summary(guess) | {
        "calibration_error": calibration_error(probs.max(1), ours),
        "texts": len(truth),
        "baseline": {"name": baseline} | summary(linear),
        "majority": {"name": classes[0]} | summary(np.zeros_like(truth)),
        "only_right": {
            "model": int((ours & ~theirs).sum()),
            "baseline": int((theirs & ~ours).sum()),
        },
        "parts": {
            name: {"weight": weights.get(name, 0.0)} | summary(s.argmax(1))
            for name, s in parts.items()
        },
        "classes": {
            name: {key: by_class[key][i] for key in by_class} for i, name in enumerate(names)
        },
        "confusion": matrix.tolist(),
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bands of confidence."""
    bands = np.minimum((10 * confidence).astype(int), 9)
    return float(np.abs(np.bincount(bands, confidence - correct)).sum() / len(correct))


def _confusion(truth: np.ndarray, guess: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(truth * size + guess, minlength=size * size).reshape(size, size)


def _by_class(matrix: np.ndarray) -> dict[str, np.ndarray]:
    right, guessed, true = matrix.diagonal(), matrix.sum(0), matrix.sum(1)
    return {
        "precision": right / np.maximum(guessed, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(guessed + true, 1),
        "texts": true,
    }


def verdict(scores: Scores, blended: bool) -> str:
    baseline, majority, count = scores["baseline"], scores["majority"], scores["texts"]
    # Agresti and Coull's interval, which stays honest for few texts and near 100%.
    middle = (scores["accuracy"] * count + 2) / (count + 4)
    margin = 1.96 * math.sqrt(middle * (1 - middle) / (count + 4))
    wins, losses = scores["only_right"].values()
    if abs(wins - losses) <= 1.96 * math.sqrt(wins + losses):  # McNemar's test
        outcome = "is within chance of"
    else:
        outcome = "beats" if wins > losses else "does not beat"
    lines = [
        f"Held-out accuracy: {scores['accuracy']:.1%} (give or take {100 * margin:.1f}) "
        f"on {count:,} texts; macro-F1 {scores['macro_f1']:.1%}; "
        f"calibration error {scores['calibration_error']:.3f}.",
        f"That {outcome} the baseline, a {baseline['name']}: {baseline['accuracy']:.1%}, "
        f"macro-F1 {baseline['macro_f1']:.1%}.",
        f"Always answering {majority['name']!r}, the commonest class, gets "
        f"{majority['accuracy']:.1%}.",
    ]
    if scores.get("subsample"):
        lines.append(f"All were scored on {scores['subsample']:.0%} of the held-out texts.")
    if blended:
        rows = [["part of the blend", "accuracy alone", "weight"]]
        for name, part in scores["parts"].items():
            rows.append([PART_NAMES[name], f"{part['accuracy']:.1%}", f"{part['weight']:.2f}"])
        lines += ["", console.table(rows)]
    return "\n".join([*lines, "", class_table(scores)])


def class_table(scores: Scores) -> str:
    """Each class's scores, beside its row of the confusion matrix where that is narrow enough."""
    shown = len(scores["classes"]) if len(scores["classes"]) <= MAX_MATRIX else 0
    rows = [["class", "texts", "precision", "recall", "F1", *(f"as {i + 1}" for i in range(shown))]]
    for i, (name, row) in enumerate(scores["classes"].items()):
        figures = [f"{row[key]:.0%}" for key in ("precision", "recall", "f1")]
        counts = map(str, scores["confusion"][i][:shown])
        rows.append(
            [f"{i + 1} {console.shorten(name, 24)}", f"{row['texts']:,}", *figures, *counts]
        )
    if shown:
        return console.table(rows)
    names, matrix = list(scores["classes"]), np.array(scores["confusion"])
    np.fill_diagonal(matrix, 0)
    worst = zip(*np.unravel_index(np.argsort(-matrix, axis=None)[:5], matrix.shape), strict=True)
    confused = [f"{names[a]} as {names[b]} ({matrix[a, b]})" for a, b in worst if matrix[a, b]]
    return f"{console.table(rows[:41])}\nMost confused: {', '.join(confused) or 'none'}."


def confident_mistakes(data: Labelled, probs: np.ndarray, classes: list[str]) -> str:
    guesses, sureness = [classes[i] for i in probs.argmax(1)], probs.max(1)
    wrong = [i for i in np.argsort(-sureness) if guesses[i] != data.labels[i]][:5]
    lines = [
        f"  {guesses[i]} ({sureness[i]:.0%}), labelled {data.labels[i]}: "
        f"{console.shorten(data.texts[i])}"
        for i in wrong
    ]
    return "\n".join(["Most confident mistakes:", *lines]) if lines else "No held-out mistakes."
