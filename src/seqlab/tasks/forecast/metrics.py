"""Rolling backtests: forecast from many origins, and compare with what happened."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqlab import console
from seqlab.tasks.forecast.baseline import BASELINES, LAST
from seqlab.tasks.forecast.predictors import NETWORK, Intervals, Predictors
from seqlab.tasks.forecast.windows import Origins, Series
from seqlab.tasks.model import Scores

KEYS = ("mae", "mse", "mase", "mae_scaled", "mse_scaled")
BLOCKS = 8  # stretches of time, over which a lead must hold to count
T_VALUE = 2.4  # two-sided 95% for eight blocks
LEVEL = 80


@dataclass(frozen=True)
class Backtest:
    """Each predictor's summed errors, by block of time: (BLOCKS, KEYS + covered)."""

    sums: dict[str, np.ndarray]
    counts: np.ndarray
    windows: int
    horizons: float
    """How many horizons the span holds: about the number of independent forecasts a series."""

    def figures(self, name: str) -> Scores:
        *means, covered = (self.sums[name].sum(0) / self.counts.sum()).tolist()
        return dict(zip(KEYS, means, strict=True)) | {
            "coverage": None if np.isnan(covered) else covered
        }

    def loss(self, name: str) -> float:
        figures = self.figures(name)
        return figures["mae_scaled"] + figures["mse_scaled"] ** 0.5

    @property
    def luck(self) -> float:
        """The share by which one predictor can lead another by chance, in so few horizons."""
        return min(0.25, 0.4 / self.horizons**0.5)

    def beats(self, name: str, other: str) -> bool:
        """Whether the lead is more than luck, and is steady through time."""
        used, key = self.counts > 0, KEYS.index("mae_scaled")
        ours, theirs = (self.sums[n][used, key] / self.counts[used] for n in (name, other))
        lead = theirs - ours
        if len(lead) < 2 or lead.mean() <= self.luck * theirs.mean() + 1e-5:
            return False
        return bool(lead.mean() > T_VALUE * lead.std(ddof=1) / len(lead) ** 0.5)


def backtest(
    predictors: Predictors,
    names: Sequence[str],
    series: Series,
    origins: Origins,
    intervals: dict[str, Intervals],
) -> Backtest:
    """Coverage is measured for the predictors that have `intervals`."""
    first, span = origins.times.min(), np.ptp(origins.times) + 1
    sums, counts = {name: np.zeros((BLOCKS, len(KEYS) + 1)) for name in names}, np.zeros(BLOCKS)
    for chunk in origins.chunks():
        past, truth = series.past(chunk), series.future(chunk, raw=True)
        known, blocks = ~np.isnan(truth), (chunk.times - first) * BLOCKS // span
        unit = series.scales.naive_error[chunk.series]
        deviation = series.scales.deviation[chunk.series]
        np.add.at(counts, blocks, known.sum(1))
        for name, scaled in predictors(past, names).items():
            errors = np.where(known, np.abs(series.unscaled(scaled, chunk) - truth), 0)
            absolute, squared = errors.sum(1), np.einsum("ij,ij->i", errors, errors)
            covered = np.full(len(errors), np.nan)
            if name in intervals:
                half = intervals[name].half_width(past, LEVEL)
                lower, upper = (series.unscaled(scaled + sign * half, chunk) for sign in (-1, 1))
                covered = ((lower <= truth) & (truth <= upper)).sum(1)
            relative = absolute / unit, absolute / deviation, squared / deviation**2
            np.add.at(sums[name], blocks, np.stack([absolute, squared, *relative, covered], axis=1))
    return Backtest(sums, counts, origins.count, (origins.end - first) / series.horizon)


def winner(validation: Backtest) -> str:
    """The lowest loss; but the last value stands until something beats it by more than luck."""
    # An average is the safer bet on new data, so each further part is worth a little.
    best = min(validation.sums, key=lambda name: validation.loss(name) * 0.995 ** name.count("+"))
    return best if validation.loss(best) < (1 - validation.luck) * validation.loss(LAST) else LAST


def scores(
    predictors: Predictors,
    predictor: str,
    baseline: str,
    series: Series,
    origins: Origins,
    intervals: dict[str, Intervals],
) -> Scores:
    names = list(dict.fromkeys([*predictors.names, predictor]))
    test = backtest(predictors, names, series, origins, intervals)
    return test.figures(predictor) | {
        "predictor": predictor,
        "windows": test.windows,
        "beats_last_value": test.beats(predictor, LAST),
        "beats_baseline": test.beats(predictor, baseline),
        "baseline": {"name": baseline} | test.figures(baseline),
        "predictors": {name: test.figures(name) for name in test.sums},
    }


def verdict(scores: Scores, horizon: int, chosen: bool) -> list[str]:
    predictor, baseline, all_of = (
        scores["predictor"],
        scores["baseline"]["name"],
        scores["predictors"],
    )
    rows = [["", "MAE", "MASE", "scaled MSE"]]
    for name, figures in all_of.items():
        cells = f"{figures['mae']:.4g}", f"{figures['mase']:.3f}", f"{figures['mse_scaled']:.3f}"
        rows.append([name + " *" * (name == predictor), *cells])
    part = f" ({scores['subsample']:.0%} of all)" if scores.get("subsample") else ""
    why = "chosen on earlier rows" if chosen else "as --model asks"
    lines = [
        f"Backtest on {scores['windows']:,} held-out windows{part}, {horizon} steps ahead:",
        console.table(rows),
        f"* The forecast comes from: {predictor}, {why}.",
    ]
    if not scores["beats_last_value"]:
        lines.append("It does not beat the last value by more than chance: no skill is shown.")
    elif predictor == baseline or baseline == LAST:
        lines.append("It beats repeating the last value.")
    else:
        outcome = "and" if scores["beats_baseline"] else "but does not clearly beat"
        lines.append(f"It beats repeating the last value, {outcome} the best baseline, {baseline}.")
    tried = [name for name in BASELINES if name in all_of]
    if better := [name for name in tried if all_of[name]["mase"] < all_of[NETWORK]["mase"]]:
        lines.append(f"The network alone loses to: {', '.join(better)}.")
    return [*lines, f"Its {LEVEL}% intervals held {scores['coverage']:.0%} of the held-out values."]
