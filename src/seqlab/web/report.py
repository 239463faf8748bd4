"""One self-contained HTML file about one run, or about several side by side."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
from markupsafe import Markup

from seqlab import console
from seqlab.api import opened
from seqlab.comparison import Comparison, comparable_scores, runs_in
from seqlab.data.sources import Data
from seqlab.errors import SeqlabError
from seqlab.files import new_output, refuse_existing, user_path
from seqlab.pages.charts import Axes, Line, chart
from seqlab.pages.render import page
from seqlab.pages.sections import Section, Sections
from seqlab.tasks import registry
from seqlab.tasks.model import Model, Scores
from seqlab.web import ranking
from seqlab.web.settings import settings_of

MAX_RUNS = 16
Source = Model | Comparison | str | os.PathLike[str]


def report(
    runs: Source | Iterable[Source],
    out: str | os.PathLike[str] | None = None,
    device: str | None = "cpu",
    *,
    data: Data = None,
    val: Data = None,
) -> Path:
    """Write a report on runs, models or a comparison, and return its path. `data` and `val` are
    what they were trained on, if that was in memory or has moved."""
    given = [runs] if isinstance(runs, Model | Comparison | str | os.PathLike) else list(runs)
    paths = [s.path if isinstance(s, Model | Comparison) else user_path(s) for s in given]
    found: list[tuple[Model | Path, Scores | None]] = []
    failures: list[str] = []
    for source, path in zip(given, paths, strict=True):
        inside, failed = ({}, []) if isinstance(source, Model) else runs_in(path)
        found += [(source, None)] if isinstance(source, Model) else inside.items()
        failures += failed
    if not 0 < len(found) <= MAX_RUNS:
        raise SeqlabError(f"A report takes from 1 to {MAX_RUNS} runs, not {len(found)}.")
    title = ", ".join(path.resolve().name for path in paths)
    target = user_path(out) if out else _free_name(paths[0].resolve().name)
    refuse_existing(target)
    models = [opened(run, device) for run, _ in found]
    if data is not None or val is not None:
        models = [model.with_data(data, val) for model in models]
    if len(tasks := sorted({model.task for model in models})) > 1:
        raise SeqlabError(f"Runs side by side must share a task, not {' and '.join(tasks)}.")
    with console.quietly():
        html = _page(title, models, [scores for _, scores in found], failures)
    with new_output(target) as path:
        path.write_text(html, "utf-8")
    return target


def _page(title: str, models: list[Model], saved: list[Scores | None], failures: list[str]) -> str:
    """`saved` are the scores that a comparison printed."""
    views, names = registry.part(models[0].task, "views"), [m.path.resolve().name for m in models]
    if len(set(names)) < len(names):
        names = [f"{i}. {name}" for i, name in enumerate(names, 1)]
    measures = [views.measures(model) for model in models] if views else []
    standings = difference = None
    if len(measures) > 1:
        scores = [own or comparable_scores(m) for own, m in zip(saved, models, strict=True)]
        entrants = [*map(ranking.Entrant, names, models, scores, measures)]
        difference = ranking.difference(entrants)
        standings = None if difference else ranking.standings(entrants)
    losses = [f"loss, {each.loss}" for each in measures] or ["loss"] * len(models)
    runs = [*zip(names, models, strict=True)]
    together = [[run] for run in runs] if difference else [runs]

    made: list[Sections] = [views.sections(m, 1 / len(models)) for m in models] if views else []
    by_title: dict[str, dict[str, Section]] = {}
    for name, (sections, _) in zip(names, made, strict=False):
        for section in sections:
            by_title.setdefault(section.title, {})[name] = section
    settings = [settings_of(model) for model in models]
    keys = dict.fromkeys(key for entry in sorted(settings, key=len)[::-1] for key in entry)
    return page(
        "report.html", ["views.js"], title=title, task=models[0].task, names=names,
        quotes=any(quotes for _, quotes in made), warnings=filter(None, [difference, *failures]),
        standings=standings, verdicts=[model.verdict for model in models], sections=by_title,
        curves=Markup().join(map(_curves, together, losses)),
        settings=[[key, *(entry.get(key, "") for entry in settings)] for key in keys],
    )  # fmt: skip


def _curves(runs: list[tuple[str, Model]], loss: str) -> Markup:
    lines = []
    for colour, (name, model) in enumerate(runs, 1):
        checks = model.history["checks"][1:]  # the loss before training would squash the rest
        seconds, held_out, training = (
            np.array([check[key] for check in checks])
            for key in ("seconds", "held_out", "training")
        )
        if checks and len(runs) == 1:
            lines += [
                Line("training", seconds, training, 0),
                Line("validation", seconds, held_out, 1),
            ]
        elif checks:
            lines.append(Line(name, seconds, held_out, colour))
    caption = runs[0][0] if len(runs) == 1 else "Validation loss"
    return chart(lines, caption, Axes("seconds", loss)) if lines else Markup()


def _free_name(stem: str) -> Path:
    names = (Path(f"{stem}-report-{n}.html" if n > 1 else f"{stem}-report.html") for n in count(1))
    return next(name for name in names if not name.exists())
