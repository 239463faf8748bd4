"""What is taken out of a series before it is smoothed, and put back afterwards: the growth of its
swings with its level, the effects of known inputs, and any number of seasons of any length."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from seqlab.tasks.forecast.scales import INTERMITTENT
from seqlab.tasks.forecast.seasons import profile

DEGREE = 10  # of a `Root`: nearly a logarithm, whose trends would overshoot
PLAIN_DOUBT = 5  # nats, by which taking no root must fit better
OFFSET, ZERO_OFFSET = 0.01, 4  # in means; they keep small counts from looking like deep falls
ROUNDS, SPIKE = 3, 3  # and mean residuals


class Root(NamedTuple):
    """What is never negative mostly changes in proportion to its size. Its root has seasons and
    effects that add up, and trends that run straight (Box and Cox 1964)."""

    degree: int
    offset: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        if values.min() < 0 or (zeros := np.mean(values == 0)) > INTERMITTENT:
            return cls(*PLAIN)
        return cls(DEGREE, values.mean() * (OFFSET + ZERO_OFFSET * zeros**0.5))

    def forward(self, values: np.ndarray) -> np.ndarray:
        if self.degree == 1:
            return values
        return (values.clip(min=0) + self.offset) ** (1 / self.degree)

    def back(self, roots: np.ndarray) -> np.ndarray:
        return roots**self.degree - self.offset

    def slope(self, roots: np.ndarray) -> np.ndarray:
        """Of `back`."""
        return self.degree * roots ** (self.degree - 1)

    def misfit(self, values: np.ndarray, effects: np.ndarray) -> float:
        """In nats: how unlikely the changes are that the `effects` leave unexplained."""
        roots = self.forward(values)
        changes = np.diff(roots - effects)
        spread = np.abs(changes - np.median(changes)).mean() + 1e-9
        return np.log(spread * self.slope(roots[1:])).sum() + PLAIN_DOUBT * (self.degree == 1)


PLAIN = Root(1, 0.0)


def adjustment(
    values: np.ndarray, inputs: np.ndarray, penalties: Sequence[float], seasons: list[int]
) -> tuple[Root, np.ndarray]:
    """The root that fits best; and, in its units, the effects at each period of `inputs`."""
    effects = {
        root: _effects(root.forward(values), inputs, penalties, seasons)
        for root in (Root.of(values), PLAIN)
    }
    root = min(effects, key=lambda root: root.misfit(values, effects[root][: len(values)]))
    return root, effects[root]


def _effects(
    values: np.ndarray, inputs: np.ndarray, penalties: Sequence[float], seasons: list[int]
) -> np.ndarray:
    count, effects = len(values), np.zeros(len(inputs))
    if inputs.shape[1]:
        lag = seasons[0] if seasons and count >= 4 * seasons[0] else 1
        x, y = inputs[lag:count] - inputs[: count - lag], values[lag:] - values[:-lag]
        effects = inputs @ _coefficients(x, y - y.mean(), penalties)
    for season in seasons + seasons[:-1]:  # a longer cycle puts back some of the shorter ones
        effects += np.resize(profile(values - effects[:count], season), len(inputs))
    return effects


def _coefficients(x: np.ndarray, y: np.ndarray, penalties: Sequence[float]) -> np.ndarray:
    """Ridge regression, made robust to spikes by fitting again with the residuals cut short."""
    solver, target = np.linalg.solve(x.T @ x + np.diag(penalties), x.T), y
    for _ in range(ROUNDS):
        fitted = x @ (solver @ target)
        limit = SPIKE * np.abs(y - fitted).mean()
        target = fitted + (y - fitted).clip(-limit, limit)
    return solver @ target
