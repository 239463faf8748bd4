"""A classifier's scores, with one label for each text or with several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqlab.tasks.classify import labels
from seqlab.tasks.classify.blend import Blend, Parts, fit_blend, usual_blend
from seqlab.tasks.model import Scores

THRESHOLDS = (0.5, 0.7, 0.9, 0.99)
RESAMPLES = 400


class Answers(NamedTuple):
    """Each is (texts, classes)."""

    probs: np.ndarray
    chosen: np.ndarray
    baseline: np.ndarray
    """What it chose."""


def answers(parts: Parts, blend: Blend, baseline: Blend) -> Answers:
    probs = blend.probabilities(parts)
    return Answers(probs, blend.chosen(probs), baseline.chosen(baseline.probabilities(parts)))


def baseline_blend(parts: Parts, truth: np.ndarray, is_multi_label: bool) -> Blend:
    """With several labels it too needs thresholds."""
    alone = {"tfidf": parts["tfidf"]}
    return fit_blend(alone, truth, True) if is_multi_label else usual_blend([*alone])


def cross_fitted(
    parts: Parts, truth: np.ndarray, folds: np.ndarray, is_multi_label: bool
) -> Answers:
    """Each fold's answers, by a blend that was fitted on the other folds."""
    whole = Answers(np.zeros(truth.shape), np.zeros_like(truth), np.zeros_like(truth))
    for is_out in (folds == fold for fold in np.unique(folds)):
        rest, own = ({n: part[rows] for n, part in parts.items()} for rows in (~is_out, is_out))
        found = answers(
            own, *(fit(rest, truth[~is_out], is_multi_label) for fit in (fit_blend, baseline_blend))
        )
        for array, part in zip(whole, found, strict=True):
            array[is_out] = part
    return whole


def confidences(probs: np.ndarray, chosen: np.ndarray, is_multi_label: bool) -> np.ndarray:
    """That of the least sure label that is given; or, with none, that the likeliest is wrong."""
    if not is_multi_label:
        return probs.max(1)
    return np.where(chosen.any(1), np.where(chosen, probs, 1).min(1), 1 - probs.max(1))


def scores(
    found: Answers, cells: Sequence[str], classes: list[str], is_multi_label: bool
) -> Scores:
    """A label that the model never saw gets a class of its own, and counts as a mistake."""
    names = list(dict.fromkeys([*classes, *labels.counted(cells)]))
    truth, unseen = labels.targets(cells, names).toarray(), ((0, 0), (0, len(names) - len(classes)))
    chosen, theirs = np.pad(found.chosen, unseen), np.pad(found.baseline, unseen)
    commonest = np.broadcast_to(np.arange(len(names)) == 0, truth.shape)
    is_right, is_theirs_right = (chosen == truth).all(1), (theirs == truth).all(1)
    sureness = confidences(found.probs, found.chosen, is_multi_label)
    by_class = {key: values.tolist() for key, values in _by_class(truth, chosen).items()}

    def summary(chosen: np.ndarray) -> Scores:
        f1 = _by_class(truth, chosen)["f1"][(truth | chosen).any(0)]
        micro = {"micro_f1": _micro_f1(*_hits(truth, chosen).sum(1))} if is_multi_label else {}
        exact = float((chosen == truth).all(1).mean())
        return micro | {"accuracy": exact, "macro_f1": float(f1.sum() / max(1, len(f1)))}

    result = summary(chosen) | {
        "calibration_error": calibration_error(found.probs[found.chosen], truth[chosen]),
        "texts": len(truth),
        "baseline": summary(theirs),
        "majority": {"name": classes[0]} | summary(commonest),
        "only_right": {
            "model": int((is_right & ~is_theirs_right).sum()),
            "baseline": int((is_theirs_right & ~is_right).sum()),
        },
        "classes": {
            name: {key: by_class[key][i] for key in by_class} for i, name in enumerate(names)
        },
    }
    if is_multi_label:
        probs = np.pad(found.probs, unseen)
        result["by_threshold"] = [_at(t, probs >= t, truth) for t in THRESHOLDS if probs.max() >= t]
        return result | {"lead": _lead(truth, chosen, theirs)}
    result["by_threshold"] = [
        {"threshold": t, "answered": float(rows.mean()), "accuracy": float(is_right[rows].mean())}
        for t in THRESHOLDS
        if (rows := sureness >= t).any()
    ]
    pairs = truth.argmax(1) * len(names) + chosen.argmax(1)
    matrix = np.bincount(pairs, minlength=len(names) ** 2).reshape(len(names), -1)
    return result | {"confusion": matrix.tolist()}


def part_scores(parts: Parts, blend: Blend, cells: Sequence[str], classes: list[str]) -> Scores:
    """How often each part's first choice is one of the labels."""
    own = [set(labels.members(cell)) for cell in cells]
    guesses = {name: np.array(classes, object)[part.argmax(1)] for name, part in parts.items()}
    return {
        name: {
            "weight": blend.weights.get(name, 0.0),
            "accuracy": float(np.mean([g in right for g, right in zip(guess, own, strict=True)])),
        }
        for name, guess in guesses.items()
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bands of confidence."""
    bands = np.minimum((10 * confidence).astype(int), 9)
    return float(np.abs(np.bincount(bands, confidence - correct)).sum() / max(1, len(correct)))


def _by_class(truth: np.ndarray, chosen: np.ndarray) -> dict[str, np.ndarray]:
    right, guessed, true = (truth & chosen).sum(0), chosen.sum(0), truth.sum(0)
    return {
        "precision": right / np.maximum(guessed, 1),
        "recall": right / np.maximum(true, 1),
        "f1": 2 * right / np.maximum(guessed + true, 1),
        "texts": true,
    }


def _hits(truth: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(2, texts): the labels that are right; and those that are true plus those that are given."""
    return np.stack([(truth & chosen).sum(1), truth.sum(1) + chosen.sum(1)])


def _micro_f1(hits: float, total: float) -> float:
    return float(2 * hits / max(1, total))


def _at(threshold: float, chosen: np.ndarray, truth: np.ndarray) -> Scores:
    answered, right = float(chosen.any(1).mean()), float(truth[chosen].mean())
    return {"threshold": threshold, "answered": answered, "precision": right}


def _lead(truth: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> list[float]:
    """A 95% interval of the lead in micro-F1, by a paired bootstrap."""
    counts, rng = np.vstack([_hits(truth, ours), _hits(truth, theirs)]), np.random.default_rng(0)
    sums = (counts[:, rng.integers(len(truth), size=len(truth))].sum(1) for _ in range(RESAMPLES))
    leads = [_micro_f1(*drawn[:2]) - _micro_f1(*drawn[2:]) for drawn in sums]
    return np.quantile(leads, [0.025, 0.975]).tolist()
