"""Runs side by side: which is best, by how much, and whether that is chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from seqlab import console
from seqlab.pages.render import view
from seqlab.pages.sections import Measures, Metric
from seqlab.tasks.model import Model, Scores, parameters

SIGNIFICANCE = 0.05


class Entrant(NamedTuple):
    name: str
    model: Model
    scores: Scores
    """Empty for a run that has not finished."""
    measures: Measures


def difference(entrants: Sequence[Entrant]) -> str | None:
    """What keeps their scores from comparing, if anything does."""
    bases = [
        {"data or its split": e.model.manifest.fingerprint, **e.measures.basis} for e in entrants
    ]
    unlike = [key for key in bases[0] if any(basis[key] != bases[0][key] for basis in bases)]
    return (
        f"These runs differ in their {unlike[0]}, so their scores do not compare."
        if unlike
        else None
    )


def standings(entrants: Sequence[Entrant]) -> Markup:
    """For runs that compare."""
    metrics = entrants[0].measures.metrics
    key, metric = next(iter(metrics.items()))
    sign = -1 if metric.higher_is_better else 1
    ranked = sorted((e for e in entrants if e.scores), key=lambda e: sign * e.scores[key])
    if not ranked:
        return view("note", "None of these runs has finished.")
    best, baseline = ranked[0], next(e.scores["baseline"] for e in entrants if e.scores)
    lines = [f"{best.name} is best, at {best.scores[key]:{metric.spec}} ({metric.title})."]
    if len(ranked) > 1:
        lines.append(_margin(best, ranked[1], key, metric))
    outcome = "is" if sign * best.scores[key] < sign * baseline[key] else "is not"
    lines.append(
        f"It {outcome} ahead of the baseline ({baseline['name']}), which scores "
        f"{baseline[key]:{metric.spec}}."
    )

    def cells(scores: Scores) -> list[str]:
        return [format(scores[k], m.spec) if k in scores else "" for k, m in metrics.items()]

    def cost(model: Model) -> list[str]:
        return [f"{parameters(model.module):,}", console.duration(model.results["seconds"])]

    rows = [[e.name, *cells(e.scores), *cost(e.model)] for e in ranked]
    untouched = (e for e in ranked if "untouched" in e.scores)
    rows += [[f"{e.name}, untouched", *cells(e.scores["untouched"]), "", ""] for e in untouched]
    rows.append(["baseline", *cells(baseline), "", ""])
    titles = [
        f"{m.title} ({'higher' if m.higher_is_better else 'lower'} is better)"
        for m in metrics.values()
    ]
    return view("lead", lines) + view("table", ["run", *titles, "parameters", "time"], rows)


def _margin(best: Entrant, second: Entrant, key: str, metric: Metric) -> str:
    gap = format(abs(best.scores[key] - second.scores[key]), metric.spec).replace("%", " points")
    lead = f"It leads {second.name} by {gap}"
    if best.model.data is None or second.model.data is None:
        return f"{lead}. Without their data, there is no telling whether that is chance."
    gains = np.subtract(best.measures.blocks(), second.measures.blocks())
    if is_clear(gains if metric.higher_is_better else -gains):
        return f"{lead}, which is more than chance on this held-out data. Another seed may differ."
    return f"{lead}, which could be chance."


def is_clear(gains: np.ndarray) -> bool:
    """Whether the mean gain is above zero, by Student's paired t-test."""
    from scipy.special import stdtr

    if len(gains) < 2:
        return False
    t = gains.mean() / (gains.std(ddof=1) / len(gains) ** 0.5 + 1e-12)
    return bool(2 * stdtr(len(gains) - 1, -t) < SIGNIFICANCE)
