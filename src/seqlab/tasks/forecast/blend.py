"""A weighted average of the predictors, and intervals around it, fitted on past origins.

Both start from a prior and move as far as the evidence warrants. Weights that are fitted freely on
a short span mostly fit its noise, and so lose to a plain average (Smith and Wallis 2009).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from seqlab.tasks.forecast import intervals
from seqlab.tasks.forecast.baseline import LAST, LINEAR, MEAN, NAIVE
from seqlab.tasks.forecast.intervals import LEVELS
from seqlab.tasks.forecast.predictors import NETWORK, Forecasts
from seqlab.tasks.forecast.smoothing import ETS, SMOOTHERS, THETA
from seqlab.tasks.forecast.windows import Origins

BLEND = "blend"
PRIOR = {LAST: 0.02, MEAN: 0.02, NAIVE: 0.03, ETS: 0.4, THETA: 0.5}
TRUST, TRUSTED_WINDOWS = (0.05, 2.0), 4000
"""The network's prior weight with no windows to learn from and with many; and the midpoint."""
LINEAR_TRUST = 0.4  # as a share of that
REFIT_GAIN = 1.25  # to its weight, which is judged before it has learned from the newest rows
LENGTHS, WIDENING = (100, 500), (0.92, 1.03)
"""To the intervals. A short series gains much from those rows; a long one mostly changes."""
PRIOR_HORIZONS = 6.0  # what the prior weights count for, in independent forecasts
MAX_FITTED = 60_000  # values
NEGLIGIBLE = 0.01  # of the weight
HOPELESS = 2.0  # times the best loss, from which a simple predictor gets none


@dataclass(frozen=True)
class Blend:
    name: str
    """`BLEND`, or the one predictor that it has."""
    weights: dict[str, float]
    width_weights: dict[str, float]
    factors: dict[str, list[float]]
    """For itself and for its baseline: what the widths are multiplied by, at each of `LEVELS`."""
    baseline: str = LAST

    @property
    def smooths(self) -> bool:
        return any(name in SMOOTHERS for name in (*self.weights, *self.width_weights))

    def middle(self, made: Forecasts) -> np.ndarray:
        return average(made.middles, self.weights)

    def widths(self, made: Forecasts) -> np.ndarray:
        return average(made.widths, self.width_weights)

    def after_refit(self, length: float) -> "Blend":
        """`length` is that of a typical series."""
        widening = float(np.interp(length, LENGTHS, WIDENING))
        weights = {n: w * (REFIT_GAIN if n == NETWORK else 1) for n, w in self.weights.items()}
        weights = {name: weight / sum(weights.values()) for name, weight in weights.items()}
        factors = {n: [widening * f for f in factors] for n, factors in self.factors.items()}
        return replace(self, weights=weights, factors=factors)

    def recalibrated(self, made: Forecasts, origins: Origins, future: np.ndarray) -> "Blend":
        """With its intervals scaled to how its newer forecasts have turned out."""
        horizons = independent_horizons(origins, future.shape[1])
        errors, prior = future - self.middle(made), np.array(self.factors[self.name])
        factors = intervals.factors(errors, self.widths(made), horizons, prior)
        return replace(self, factors=self.factors | {self.name: factors.tolist()})

    def factor(self, name: str, level: float) -> float:
        return float(np.interp(level / 100, LEVELS, self.factors[name]))


class Evidence(NamedTuple):
    """Forecasts from past origins, and what came of them."""

    made: Forecasts
    origins: Origins
    future: np.ndarray
    is_intermittent: np.ndarray  # for each window
    has_inputs: bool = False

    def joined(self, other: "Evidence") -> "Evidence":
        origins = Origins(*map(np.concatenate, zip(self.origins, other.origins, strict=True)))
        future, sparse = map(np.concatenate, zip(self[2:4], other[2:4], strict=True))
        return Evidence(self.made.joined(other.made), origins, future, sparse, self.has_inputs)


def average(parts: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """Of those that ran on each window."""
    totals = [weight * np.nan_to_num(parts[name]) for name, weight in weights.items()]
    shares = [np.float32(weight) * ~np.isnan(parts[name]) for name, weight in weights.items()]
    return reduce(np.add, totals) / reduce(np.add, shares)


def unfitted(network: str) -> Blend:
    factors = intervals.prior_factors().tolist()
    return Blend(network, {network: 1}, {network: 1}, {network: factors, LAST: factors})


def fit(evidence: Evidence, network: str, windows: int, is_alone: bool) -> Blend:
    """`windows` is how many the network learned from. If it `is_alone`, it has all the weight."""
    made = evidence.made
    trust = float(np.interp(windows / (windows + TRUSTED_WINDOWS), (0, 1), TRUST))
    prior = PRIOR | {network: trust, LINEAR: trust * LINEAR_TRUST}
    if evidence.has_inputs:  # which these ignore, and which a short span may not show at work
        prior |= {name: prior[name] / 10 for name in (LAST, MEAN, NAIVE, LINEAR)}
    prior[MEAN] += evidence.is_intermittent.mean()  # which is hard to beat on sparse demand
    weights = {network: 1.0} if is_alone else _weights(evidence, prior)
    # ETS knows its own uncertainty from a few values, where a network would only flatter itself.
    classical = sum(weights.get(name, 0) for name in SMOOTHERS)
    width_weights = {network: 1.0}
    if not is_alone and (classical or windows < TRUSTED_WINDOWS):
        share = (classical + TRUSTED_WINDOWS / (windows + TRUSTED_WINDOWS)) / 2
        width_weights = {network: 1 - share, ETS: share}
    widths, name = average(made.widths, width_weights), network if is_alone else BLEND
    rivals = [n for n in made.middles if n != network and not np.isnan(made.middles[n]).any()]
    baseline = min(rivals, key=lambda rival: _loss(made.middles[rival], evidence))
    middles = {name: average(made.middles, weights), baseline: made.middles[baseline]}
    horizons, usual = (
        independent_horizons(evidence.origins, widths.shape[2]),
        intervals.prior_factors(),
    )
    factors = {
        n: intervals.factors(evidence.future - middle, widths, horizons, usual).tolist()
        for n, middle in middles.items()
    }
    return Blend(name, weights, width_weights, factors, baseline)


def independent_horizons(origins: Origins, horizon: int, sharing: float = 0.75) -> float:
    """About how many independent forecasts these origins hold. Series share their surprises."""
    count = len(np.unique(origins.series))
    firsts = origins.firsts(origins.series.max() + 1, origins.ends.max())
    span = np.max(origins.ends - firsts[origins.series])
    return float(min(origins.size, span / horizon * count**sharing))


def _loss(middle: np.ndarray, evidence: Evidence) -> float:
    errors = np.abs(middle - evidence.future)
    return float(np.nanmean(np.where(evidence.is_intermittent[:, None], errors**2 / 2, errors)))


def _weights(evidence: Evidence, prior: Mapping[str, float]) -> dict[str, float]:
    """Minimise horizons × log(loss) + KL(weights ‖ prior)."""
    names = [name for name, middle in evidence.made.middles.items() if not np.isnan(middle).all()]
    losses = {name: _loss(evidence.made.middles[name], evidence) for name in names}
    hopeless = HOPELESS * min(losses.values())
    names = [name for name in names if losses[name] <= hopeless or name in (NETWORK, *SMOOTHERS)]
    rows, steps = np.nonzero(~np.isnan(evidence.future))
    sample = np.random.default_rng(0).permutation(len(rows))[:MAX_FITTED]
    rows, steps = rows[sample], steps[sample]
    made = np.stack([evidence.made.middles[name][rows, steps] for name in names])
    errors, ran = np.nan_to_num(made - evidence.future[rows, steps]), ~np.isnan(made)
    is_squared, ran = evidence.is_intermittent[rows], ran.astype(np.float32)
    strength = independent_horizons(evidence.origins, evidence.future.shape[1]) / PRIOR_HORIZONS
    start = np.log([prior[name] for name in names])

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(logits - logits.max())
        weights = (weights / weights.sum()).astype(np.float32)
        totals = np.einsum("c,cn->n", weights, ran)
        error = np.einsum("c,cn->n", weights, errors) / totals
        loss = np.where(is_squared, error**2 / 2, np.abs(error)).mean(dtype=float) + 1e-6
        slopes = np.where(is_squared, error, np.sign(error)) / totals / len(error)
        gradient = np.einsum("cn,n->c", errors, slopes) - np.einsum("cn,n->c", ran, slopes * error)
        distance = np.log(weights) - start
        gradient = strength * gradient / loss + distance - weights @ distance
        return strength * np.log(loss) + weights @ distance, weights * gradient

    from scipy.optimize import minimize

    bounds = [(-15, 15)] * len(names)
    logits = minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 40, "maxfun": 60}).x
    weights = np.exp(logits) / np.exp(logits).sum()
    # The network stays, since it runs on every series.
    kept = {
        n: float(w) for n, w in zip(names, weights, strict=True) if w > NEGLIGIBLE or n == NETWORK
    }
    return {name: weight / sum(kept.values()) for name, weight in kept.items()}
