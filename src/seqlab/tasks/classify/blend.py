"""Turning several parts' scores into probabilities that mean what they say, and into answers.

    P(class) = softmax(Σ weight[part] · scores[part] + offset[class])

With one part this is temperature scaling (Guo et al. 2017). The offsets undo the lean of an SVM
of few texts towards the commonest class. Where a text may have several labels, each has a sigmoid
and a threshold of its own.
"""

from dataclasses import dataclass

import numpy as np

Parts = dict[str, np.ndarray]
"""Each part's (texts, classes) scores."""

USUAL = {
    "network": 1.0,
    "encoder": 1.0,
    "tfidf": 2.5,
    "bayes": 2.5,
    "entropy": 2.5,
}  # what calibrates each part alone, roughly
# Seldom far wrong:
SHARES = {"network": 0.25, "encoder": 1.0, "tfidf": 0.15, "bayes": 0.6, "entropy": 0.3}
TRUST = 40.0  # in those shares, in nats; it matters where few texts tune the blend
USELESS = 0.05  # of the largest share
OFFSET_PENALTY = 2.0
RARITY = 0.25  # the power of a label's frequency in its threshold, fitted on GoEmotions


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]
    offsets: list[float] | None = None
    thresholds: list[float] | None = None
    """For several labels."""
    may_be_empty: bool = False
    """Whether a text may then have none."""

    def probabilities(self, parts: Parts) -> np.ndarray:
        logits = sum(weight * parts[name].astype(float) for name, weight in self.weights.items())
        logits = logits + np.array(self.offsets or 0)
        if self.thresholds:
            return _sigmoid(logits)
        probs = np.exp(logits - np.max(logits, axis=1, keepdims=True))
        return probs / probs.sum(axis=1, keepdims=True)

    def chosen(self, probs: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """(texts, classes): the labels to give. A `threshold` replaces any of its own."""
        is_best = np.arange(probs.shape[1]) == probs.argmax(1)[:, None]
        if not self.thresholds:
            return is_best & (probs >= (threshold or 0))
        if threshold is not None:
            return probs >= threshold
        chosen = probs >= self.thresholds
        return chosen | (is_best & ~chosen.any(1, keepdims=True) & (not self.may_be_empty))


def usual_blend(names: list[str], labels: int = 0) -> Blend:
    """For one class of any number; or else for any of this many `labels`."""
    total = sum(SHARES[name] for name in names)
    weights = {name: USUAL[name] * SHARES[name] / total for name in names}
    return Blend(weights, [0.0] * labels, [0.5] * labels) if labels else Blend(weights)


def fit_blend(parts: Parts, truth: np.ndarray, is_multi_label: bool = False) -> Blend:
    """The weights, none negative, with the lowest loss on `truth` (texts, classes). A part that
    adds nothing is left out."""
    from scipy.optimize import minimize

    names, count = list(parts), len(parts)
    units = np.array([USUAL[name] for name in names])
    scores = np.stack(list(parts.values())) * units[:, None, None]
    usual = np.array([*usual_blend(names).weights.values()]) / units
    # A run of correct answers does not prove certainty, so the targets keep a little doubt.
    doubt = 1 / (len(truth) + 2)
    targets = (1 - doubt) * truth + doubt / truth.shape[1]

    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        shares, offsets, total = x[:count], x[count:], x[:count].sum()
        logits = np.einsum("p,ptc->tc", shares, scores) + offsets
        if is_multi_label:
            normalizers, probs = np.logaddexp(0, logits), _sigmoid(logits)
        else:
            logits -= logits.max(axis=1, keepdims=True)
            sums = (probs := np.exp(logits)).sum(axis=1, keepdims=True)
            normalizers, probs = np.log(sums), probs / sums
        errors, gaps = probs - targets, shares / total - usual
        spread = offsets - offsets.mean()
        unusual = TRUST * gaps @ gaps + np.log(total) ** 2 + OFFSET_PENALTY * spread @ spread
        of_shares = np.einsum("tc,ptc->p", errors, scores)
        of_shares += (TRUST * (gaps - gaps @ shares / total) + np.log(total)) / total
        of_offsets = errors.sum(0) + OFFSET_PENALTY * spread
        loss = normalizers.sum() - (targets * logits).sum() + unusual / 2
        return loss, np.concatenate([of_shares, of_offsets])

    start = np.append(usual, np.zeros(truth.shape[1]))
    # A network learns its own offsets, and then answers as its export does.
    is_free = is_multi_label or not {*names} <= {"network", "encoder"}
    bounds = [(1e-3, None)] * count + [(None, None) if is_free else (0, 0)] * truth.shape[1]
    x = minimize(cost, start, jac=True, bounds=bounds, tol=1e-7).x
    useful = x[:count] >= USELESS * x[:count].max()
    if not useful.all():
        kept = {name: parts[name] for name, is_kept in zip(names, useful, strict=True) if is_kept}
        return fit_blend(kept, truth, is_multi_label)
    weights = dict(zip(names, (x[:count] * units).tolist(), strict=True))
    if not is_multi_label:
        return Blend(weights, x[count:].tolist())
    probs = _sigmoid(np.einsum("p,ptc->tc", x[:count], scores) + x[count:])
    return Blend(weights, x[count:].tolist(), _thresholds(probs, truth), not truth.any(1).all())


def _thresholds(probs: np.ndarray, truth: np.ndarray) -> list[float]:
    """The threshold that maximises F1 is half the F1 that it reaches (Lipton et al. 2014), which
    varies far less than a search would. Each label's own serves macro-F1 and that of all serves
    micro-F1, so this is their mean. A rare label's probabilities are too timid, so its is lower."""
    trials = [probs >= threshold for threshold in np.arange(0.1, 0.6, 0.05)]
    hits = np.array([2 * (chosen & truth).sum(0) for chosen in trials])
    totals = np.array([chosen.sum(0) + truth.sum(0) for chosen in trials])
    micro = (hits.sum(1) / np.maximum(1, totals.sum(1))).max()
    own = ((hits + 2 * micro) / (totals + 2)).max(0)
    logs = np.log(counts := truth.sum(0) + 1)
    return (
        ((own + micro) / 4 * np.exp(RARITY * (logs - logs @ counts / counts.sum())))
        .clip(0.02, 0.5)
        .tolist()
    )


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(min=-700)))
