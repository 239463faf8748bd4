"""Turning several parts' scores into probabilities that mean what they say.

    P(class) = softmax(Σ weight[part] · scores[part])

With one part this is temperature scaling (Guo et al. 2017).
"""

import numpy as np

Parts = dict[str, np.ndarray]
"""Each part's (texts, classes) scores."""

USUAL = {"network": 1.0, "tfidf": 2.5, "bayes": 2.5}  # what calibrates each part alone, roughly
SHARES = {"network": 0.25, "tfidf": 0.15, "bayes": 0.6}  # a blend that is seldom far wrong
TRUST = 40.0  # in those shares, in nats; it matters where few texts tune the blend


def usual_blend(names: list[str]) -> dict[str, float]:
    total = sum(SHARES[name] for name in names)
    return {name: USUAL[name] * SHARES[name] / total for name in names}


def probabilities(parts: Parts, weights: dict[str, float]) -> np.ndarray:
    logits = np.sum([weight * parts[name] for name, weight in weights.items()], axis=0)
    probs = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return probs / probs.sum(axis=1, keepdims=True)


def fit_blend(parts: Parts, labels: np.ndarray) -> dict[str, float]:
    """The weights, none negative, with the lowest loss. A part that adds nothing is left out."""
    from scipy.optimize import minimize

    names, scores = list(parts), np.stack(list(parts.values())).astype(np.float64)
    units = np.array([USUAL[name] for name in names])
    usual = np.array([*usual_blend(names).values()]) / units
    # A run of correct answers does not prove certainty, so the targets keep a little doubt.
    doubt = 1 / (len(labels) + 2)
    targets = (1 - doubt) * np.eye(scores.shape[2])[labels] + doubt / scores.shape[2]

    def loss(shares: np.ndarray) -> float:
        logits = np.einsum("p,ptc->tc", shares * units, scores)
        logits -= logits.max(axis=1, keepdims=True)
        surprise = np.log(np.exp(logits).sum(axis=1)).sum() - (targets * logits).sum()
        unusual = TRUST * np.square(shares / shares.sum() - usual).sum() + np.log(shares.sum()) ** 2
        return surprise + unusual / 2

    shares = minimize(loss, usual, bounds=[(1e-3, None)] * len(names), tol=1e-6).x
    useful = np.flatnonzero(shares >= 0.05 * shares.max())
    return {names[i]: float(shares[i] * units[i]) for i in useful}
