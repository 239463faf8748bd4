"""How far to widen or narrow predicted intervals, so that they hold what they say."""

import numpy as np

LEVEL = 80
LEVELS = np.linspace(0, 1, 201)
PRIOR_FACTOR = 1.1  # widths that were fitted to the past are too narrow for the future
PRIOR_ERRORS = 8.0  # what the prior counts for, in independent errors
CALM_ERRORS = 50.0  # and against narrowing, since a calm spell says little of the next
MAX_ERRORS = 300_000


def factors(
    errors: np.ndarray, widths: np.ndarray, horizons: float, prior: np.ndarray
) -> np.ndarray:
    """Conformal: the quantiles of the errors (windows, horizon), in `widths`, at each of `LEVELS`.
    They hold about this many independent `horizons`. A tail that has few errors in it takes its
    shape from the `prior` factors."""
    errors = errors / (np.where(errors < 0, *widths) + 1e-6)
    count, sizes = horizons * _independent_steps(errors), np.abs(errors[~np.isnan(errors)])
    seen = np.quantile(sizes[:: 1 + len(sizes) // MAX_ERRORS], LEVELS)
    ratios = np.log((seen[1:-1] / prior[1:-1]).clip(0.02, 1e4))
    overall = np.interp(LEVEL / 100, LEVELS[1:-1], ratios)
    in_tail = count * np.minimum(LEVELS, 1 - LEVELS)[1:-1]
    size = overall * count / (count + (PRIOR_ERRORS if overall > 0 else CALM_ERRORS))
    shape = (ratios - overall) * in_tail / (in_tail + PRIOR_ERRORS)
    return np.maximum.accumulate(prior * np.exp(np.pad(size + shape, 1, "edge")))


def prior_factors() -> np.ndarray:
    """Student's t with four degrees of freedom, whose quantiles have a closed form (Shaw 2006)."""
    alpha = 1 - LEVELS.clip(max=0.999) ** 2
    t = 2 * np.sqrt((np.cos(np.arccos(alpha**0.5) / 3) / alpha**0.5 - 1).clip(min=0))
    return PRIOR_FACTOR * t / np.interp(LEVEL / 100, LEVELS, t)


def _independent_steps(errors: np.ndarray) -> float:
    """Of one horizon, given how alike each error is to the next step's."""
    later, earlier = errors[:, 1:].clip(-3, 3), errors[:, :-1].clip(-3, 3)
    likeness = np.nansum(later * earlier) / (np.nansum(later**2) + 1e-12)
    return max(1, errors.shape[1] * (1 - likeness) / (1 + abs(likeness)))
