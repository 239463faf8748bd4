"""A forecaster's scores in words. Each claim is made on figures that are printed with it."""

from collections.abc import Mapping

from seqlab import console
from seqlab.tasks.forecast.baseline import LAST, MEAN
from seqlab.tasks.forecast.blend import BLEND
from seqlab.tasks.forecast.intervals import LEVEL
from seqlab.tasks.forecast.metrics import FEW_SERIES
from seqlab.tasks.forecast.predictors import NETWORK
from seqlab.tasks.model import Scores


def backtest_lines(scores: Scores, horizon: int) -> list[str]:
    part = f" ({scores['subsample']:.0%} of all)" if scores.get("subsample") else ""
    lines = [
        f"Backtest on {scores['windows']:,} held-out windows{part}, {horizon} steps ahead:",
        _table(scores),
        *_by_series(scores),
        _skill(scores),
        *_against_baselines(scores),
    ]
    if blind := scores.get("without_inputs"):
        measure = scores["measure"]
        gain = 1 - scores[measure] / blind[measure] if blind[measure] else 0
        outcome = f"cut the error by {gain:.0%}" + (
            "" if blind["is_beaten"] else ", which may be chance"
        )
        outcome = outcome if gain >= 0.005 else "gain nothing"
        lines.append(
            f"The known inputs {outcome}: {measure.upper()} {blind[measure]:.3f} without them."
        )
    return [*lines, f"Its {LEVEL}% intervals held {scores['coverage']:.0%} of the held-out values."]


def shares(weights: Mapping[str, float]) -> str:
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    return ", ".join(f"{weight:.0%} {name}" for name, weight in ranked if weight >= 0.005)


def _table(scores: Scores) -> str:
    """With MAE only for one series, since several may have different units."""
    measure = scores["measure"]
    columns = {measure: (measure.upper(), ".3f"), "mse_scaled": ("scaled MSE", ".3f")}
    columns = ({"mae": ("MAE", ".4g")} if scores["series"] == 1 else {}) | columns
    rows = [["", *(title for title, _ in columns.values())]]
    for name, figures in scores["predictors"].items():
        cells = [format(figures[key], spec) for key, (_, spec) in columns.items()]
        rows.append([name + " *" * (name == scores["predictor"]), *cells])
    return console.table(rows)


def _by_series(scores: Scores) -> list[str]:
    measure, count = scores["measure"], scores["series"]
    if count == 1:
        return []
    title = "By series" if count <= FEW_SERIES else "The worst series"
    rows = [[title, measure.upper(), LAST, MEAN]]
    for name, figures in scores["by_series"].items():
        rows.append(
            [console.shorten(name, 40), *(f"{figures[key]:.3f}" for key in (measure, LAST, MEAN))]
        )
    return ["", console.table(rows), ""]


def _skill(scores: Scores) -> str:
    count, both = scores["series"], "the last value and the mean"
    skilled = [name for name, figures in scores["by_series"].items() if figures["has_skill"]]
    if count > FEW_SERIES and scores["has_skill"]:
        return f"It beats {both}, and does so on {scores['series_better']:,} of {count:,} series."
    if count <= FEW_SERIES and len(skilled) == count:
        return f"It beats {both}{'' if count == 1 else ' on every series'}."
    if count <= FEW_SERIES and skilled:
        others = ", ".join(name for name in scores["by_series"] if name not in skilled)
        share = f"{len(skilled)} of {count} series"
        return f"It beats {both} on {share}. No skill is shown on {console.shorten(others)}."
    if not scores["beats_last_value"]:
        return "It does not beat the last value by more than chance: no skill is shown."
    return "It does not beat both the last value and the mean: no skill is shown beyond chance."


def _against_baselines(scores: Scores) -> list[str]:
    measure, name, lines = scores["measure"], scores["predictor"], []
    errors = {n: round(figures[measure], 3) for n, figures in scores["predictors"].items()}
    rivals = [n for n in errors if n not in (name, NETWORK)]
    if better := [n for n in rivals if errors[n] < errors[name]]:
        lines.append(f"On these rows it loses to: {', '.join(better)}.")
    elif (baseline := scores["baseline"]["name"]) not in (LAST, MEAN):
        lead = "more than" if scores["beats_baseline"] else "no more than"
        lines.append(f"No baseline does better, and it leads {baseline} by {lead} chance would.")
    if name == BLEND and (better := [n for n in rivals if errors[n] < errors[NETWORK]]):
        lines.append(f"The network alone loses to: {', '.join(better)}.")
    if part := scores.get("where_smoothed"):
        listed = ", ".join(
            f"{n} {figures[measure]:.3f}" for n, figures in part["predictors"].items()
        )
        lines.append(
            f"ETS and Theta were backtested on {part['series']:,} of the {scores['series']:,} "
            f"series, with {measure.upper()} there: {listed}."
        )
    return lines
