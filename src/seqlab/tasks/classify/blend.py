"""Turning several parts' scores into probabilities that mean what they say.

    P(class) = softmax(Σ weight[part] · scores[part])

With one part this is temperature scaling (Guo et al. 2017).
"""

import numpy as np

Parts = dict[str, np.ndarray]
"""Each part's (texts, classes) scores."""

USUAL = {"network": 1.0, "tfidf": 2.5, "bayes": 2.5}  # what calibrates each part alone, roughly
TRUST = 3.0  # texts' worth of belief in an even blend; it matters where few texts tune it


def even_blend(names: list[str]) -> dict[str, float]:
    return {name: USUAL[name] / len(names) for name in names}


def probabilities(parts: Parts, weights: dict[str, float]) -> np.ndarray:
    logits = np.sum([weight * parts[name] for name, weight in weights.items()], axis=0)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(axis=1, keepdims=True)


def fit_blend(parts: Parts, labels: np.ndarray) -> dict[str, float]:
    """The weights, none negative, with the lowest loss. A part that adds nothing is left out."""
    from scipy.optimize import minimize

    names, scores = list(parts), np.stack(list(parts.values())).astype(np.float64)
    usual = np.array([USUAL[name] for name in names])
    # A run of correct answers does not prove certainty, so the targets keep a little doubt.
    doubt = 1 / (len(labels) + 2)
    targets = (1 - doubt) * np.eye(scores.shape[2])[labels] + doubt / scores.shape[2]

    def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(shares * usual, scores, 1)
        logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        away = shares - 1 / len(names)
        slope = usual * np.tensordot(scores, np.exp(logs) - targets, 2) + TRUST * away
        return -(targets * logs).sum() + TRUST * (away @ away) / 2, slope

    start = np.full(len(names), 1 / len(names))
    shares = minimize(loss, start, jac=True, bounds=[(1e-3, None)] * len(names)).x
    useful = shares >= 0.05 * shares.max()
    return {
        name: float(w) for name, w, keep in zip(names, shares * usual, useful, strict=True) if keep
    }
