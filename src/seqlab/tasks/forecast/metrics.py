"""Rolling backtests: forecast from many origins, and compare with what happened."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from seqlab.tasks.forecast.baseline import LAST, MEAN
from seqlab.tasks.forecast.blend import Blend, independent_horizons
from seqlab.tasks.forecast.intervals import LEVEL
from seqlab.tasks.forecast.predictors import Forecasts
from seqlab.tasks.forecast.smoothing import SMOOTHERS
from seqlab.tasks.forecast.windows import Origins, Series
from seqlab.tasks.model import Scores

KEYS = ("mae", "mse", "mase", "rmsse", "mae_scaled", "mse_scaled", "coverage")
BLIND = "without inputs"
BLOCKS = 8  # stretches of time, over which a lead must hold to count
T_VALUE = 2.4  # two-sided 95% for eight blocks
FEW_SERIES, WORST = 8, 3
Batch = tuple[Origins, Forecasts, Forecasts | None]
"""Some origins; the forecasts from them; and, if there are known inputs, those made without."""


@dataclass(frozen=True)
class Backtest:
    """Each predictor's errors, summed over each window: (windows, KEYS)."""

    sums: Mapping[str, np.ndarray]
    counts: np.ndarray
    origins: Origins
    horizon: int
    measure: str

    def take(self, rows: np.ndarray) -> "Backtest":
        sums = {name: sums[rows] for name, sums in self.sums.items()}
        return Backtest(
            sums, self.counts[rows], self.origins.take(rows), self.horizon, self.measure
        )

    def figures(self, name: str) -> Scores:
        means = dict(
            zip(KEYS, (self.sums[name].sum(0, float) / self.counts.sum()).tolist(), strict=True)
        )
        coverage = None if np.isnan(means["coverage"]) else means["coverage"]
        return means | {"rmsse": means["rmsse"] ** 0.5, "coverage": coverage}

    def by(self, groups: np.ndarray, name: str) -> np.ndarray:
        """The `measure` of each group that has any windows."""
        counts = np.bincount(groups, self.counts)
        means = (
            np.bincount(groups, self.sums[name][:, KEYS.index(self.measure)])[counts > 0]
            / counts[counts > 0]
        )
        return means**0.5 if self.measure == "rmsse" else means

    def over_time(self, name: str) -> np.ndarray:
        """The `measure` in each stretch of time."""
        before_end = self.origins.ends - self.origins.times
        return self.by((before_end - before_end.min()) * BLOCKS // (np.ptp(before_end) + 1), name)

    def beats(self, name: str, other: str) -> bool:
        """Whether the lead is more than luck gives in so few horizons, and is steady in time."""
        ours, theirs = (self.figures(n)[self.measure] for n in (name, other))
        luck = min(0.25, 0.4 / independent_horizons(self.origins, self.horizon, 0.5) ** 0.5)
        lead = np.log((self.over_time(other) + 1e-9) / (self.over_time(name) + 1e-9))
        if len(lead) < 2 or ours >= (1 - luck) * theirs - 1e-5:
            return False
        return bool(lead.mean() > T_VALUE * lead.std(ddof=1) / len(lead) ** 0.5)

    def has_skill(self, name: str) -> bool:
        """Nothing beats the last value on a random walk, or the mean on noise."""
        return self.beats(name, LAST) and self.beats(name, MEAN)


def backtest(series: Series, origins: Origins, batches: Iterable[Batch], blend: Blend) -> Backtest:
    """The `batches` make up the `origins`."""
    # Where horizons run past the end, the early steps are scored more often, so each counts less.
    reached = np.bincount(
        (origins.ends - origins.times).clip(max=series.horizon), minlength=series.horizon + 1
    )
    step_weights = origins.size / np.maximum(1, reached[::-1].cumsum()[::-1][1:])
    parts, counts = [], []
    for chunk, made, blind in batches:
        truth, scales = series.truth(chunk), series.scales.take(chunk.series)
        weights, floors = ~np.isnan(truth) * step_weights, series.floors(chunk)
        middles = made.middles | {blend.name: blend.middle(made)}
        middles |= {BLIND: blend.middle(blind)} if blind else {}
        truth, (below, above), sums = np.nan_to_num(truth), blend.widths(made), {}
        for name, middle in middles.items():
            errors = np.abs(scales.back(middle, floors) - truth)
            absolute = np.einsum("ij,ij->i", errors, weights)
            squared = np.einsum("ij,ij,ij->i", errors, errors, weights)
            covered = np.full(chunk.size, np.nan)
            if name in blend.factors:
                factor = blend.factor(name, LEVEL)
                lower, upper = (scales.back(middle + factor * w, floors) for w in (-below, above))
                covered = (weights * ((lower <= truth) & (truth <= upper))).sum(1)
            relative = (
                absolute / scales.naive_error,
                squared / scales.naive_squared,
                absolute / scales.deviation,
                squared / scales.deviation**2,
            )
            sums[name] = np.stack([absolute, squared, *relative, covered], 1)
        parts.append(sums)
        counts.append(weights.sum(1))
    first_times = origins.firsts(len(series.panel.names), len(series.panel))
    is_sparse = series.is_intermittent(first_times)[origins.series].mean() >= 0.5
    sums = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Backtest(
        sums, np.concatenate(counts), origins, series.horizon, "rmsse" if is_sparse else "mase"
    )


def scores(test: Backtest, blend: Blend, names: list[str]) -> Scores:
    name, rows = blend.name, np.unique(test.origins.series)
    whole = [n for n, sums in test.sums.items() if n != BLIND and not np.isnan(sums[:, 0]).any()]
    baseline = blend.baseline if blend.baseline in whole else LAST
    ours, last, mean = (test.by(test.origins.series, n) for n in (name, LAST, MEAN))
    plain = np.minimum(last, mean)
    is_better, by_series = ours < plain, {}
    # The worst first: a series that is only hard has large errors too, but so have plain guesses.
    worst = np.argsort(-ours / (plain + 1e-9), kind="stable")
    for i in worst[: WORST if len(rows) > FEW_SERIES else None].tolist():
        has_skill = test.take(test.origins.series == rows[i]).has_skill(name)
        by_series[names[rows[i]]] = {
            test.measure: ours[i],
            LAST: last[i],
            MEAN: mean[i],
            "has_skill": has_skill,
        }
    if len(rows) <= FEW_SERIES:
        has_skill = np.mean([each["has_skill"] for each in by_series.values()]) > 0.5
    else:
        has_skill = test.has_skill(name) and is_better.mean() > 0.5
    found = test.figures(name) | {
        "predictor": name,
        "weights": blend.weights,
        "measure": test.measure,
        "windows": test.origins.size,
        "series": len(rows),
        "series_better": int(is_better.sum()),
        "has_skill": bool(has_skill),
        "beats_last_value": test.beats(name, LAST) and bool(np.mean(ours < last) > 0.5),
        "beats_baseline": test.beats(name, baseline),
        "baseline": {"name": baseline} | test.figures(baseline),
        "predictors": {n: test.figures(n) for n in whole},
        "by_series": by_series,
    }
    if BLIND in test.sums:
        found["without_inputs"] = test.figures(BLIND) | {"is_beaten": test.beats(name, BLIND)}
    if SMOOTHERS[0] not in whole and (ran := ~np.isnan(test.sums[SMOOTHERS[0]][:, 0])).any():
        part = test.take(ran)
        found["where_smoothed"] = {
            "series": len(np.unique(part.origins.series)),
            "predictors": {n: part.figures(n) for n in (*SMOOTHERS, name)},
        }
    return found
