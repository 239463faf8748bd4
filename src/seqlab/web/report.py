"""One self-contained HTML file about one run, or about several side by side."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from seqlab import console
from seqlab.api import opened
from seqlab.comparison import Comparison, runs_in
from seqlab.data.sources import Data
from seqlab.errors import SeqlabError
from seqlab.files import new_output, refuse_existing, user_path
from seqlab.pages.charts import Line, chart
from seqlab.pages.render import page
from seqlab.pages.sections import Sections
from seqlab.run.folder import TOKENIZER
from seqlab.tasks import registry
from seqlab.tasks.model import Model, parameters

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
    found: list[Model | Path] = []
    failures: list[str] = []
    for source, path in zip(given, paths, strict=True):
        inside, failed = ([], []) if isinstance(source, Model) else runs_in(path)
        found += [source] if isinstance(source, Model) else inside
        failures += failed
    if not 0 < len(found) <= MAX_RUNS:
        raise SeqlabError(f"A report takes from 1 to {MAX_RUNS} runs, not {len(found)}.")
    title = ", ".join(path.resolve().name for path in paths)
    target = user_path(out) if out else _free_name(paths[0].resolve().name)
    refuse_existing(target)
    models = [opened(run, device) for run in found]
    if data is not None or val is not None:
        models = [model.with_data(data, val) for model in models]
    if len(tasks := sorted({model.task for model in models})) > 1:
        raise SeqlabError(f"Runs side by side must share a task, not {' and '.join(tasks)}.")
    with console.quietly():
        html = _page(title, models, failures)
    with new_output(target) as path:
        path.write_text(html, "utf-8")
    return target


def _page(title: str, models: list[Model], failures: list[str]) -> str:
    views = registry.part(models[0].task, "views")
    made: list[Sections] = [
        views.sections(m, 1 / len(models)) if views else ([], False) for m in models
    ]
    sections, quotes = zip(*made, strict=True)
    names = [model.path.resolve().name for model in models]
    if len(set(names)) < len(names):
        names = [f"{i}. {name}" for i, name in enumerate(names, 1)]
    settings = [_settings(model) for model in models]
    keys = dict.fromkeys(key for entry in settings for key in entry)
    by_title: dict[str, dict[str, Any]] = {}
    for name, parts in zip(names, sections, strict=True):
        for section in parts:
            by_title.setdefault(section.title, {})[name] = section
    return page(
        "report.html", ["views.js"], title=title, task=models[0].task, names=names,
        quotes=any(quotes), failures=failures, verdicts=[model.verdict for model in models],
        same_data=len({model.manifest.fingerprint for model in models}) == 1,
        scores=_scores(models), curves=_curves(names, models), sections=by_title,
        settings={key: [entry.get(key, "") for entry in settings] for key in keys},
    )  # fmt: skip


def _scores(models: list[Model]) -> dict[str, list[str]]:
    """The headline scores, with the baseline's. Perplexity is per token, so it is a last resort."""
    found = [model.results.get("held_out", {}) for model in models]
    keys = [key for key in models[0].headline if any(s.get(key) is not None for s in found)]
    keys = keys[:1] if "perplexity" in keys else keys

    def row(key: str, entries: list[dict[str, Any]]) -> list[str]:
        return ["" if entry.get(key) is None else f"{entry[key]:.3f}" for entry in entries]

    rows = {key: row(key, found) for key in keys}
    others = {"untouched": "untouched model's"} if any("untouched" in s for s in found) else {}
    return rows | {
        f"{whose} {key}": row(key, [s.get(other, {}) for s in found])
        for other, whose in (others | {"baseline": "baseline's"}).items()
        for key in keys[:1]
    }


def _curves(names: list[str], models: list[Model]) -> Markup | None:
    lines = []
    for colour, (name, model) in enumerate(zip(names, models, strict=True), 1):
        checks = model.history["checks"][1:]  # the loss before training would squash the rest
        seconds, held_out, training = (
            np.array([check[key] for check in checks])
            for key in ("seconds", "held_out", "training")
        )
        if checks and len(models) == 1:
            lines += [
                Line("training", seconds, training, 0),
                Line("held-out", seconds, held_out, 1),
            ]
        elif checks:
            lines.append(Line(name, seconds, held_out, colour))
    caption = "Loss against seconds" if len(models) == 1 else "Held-out loss against seconds"
    return chart(lines, caption) if lines else None


def _settings(model: Model) -> dict[str, str]:
    plan, shape, history = model.plan, model.plan.shape, model.history
    settings: dict[str, Any] = {
        # Names only: a path can say who wrote the report, and where they work.
        "data": console.shorten(
            ", ".join(Path(name or "data in memory").name for name in model.manifest.data)
        )
        or "Python's language reference",
        "model": model.name,
        "parameters": f"{parameters(model.module):,}",
        **{key: getattr(shape, key) for key in ("layers", "width", "heads", "context", "dropout")},
        "batch": plan.batch,
        "learning rate": f"{plan.optimization.lr:.3g}",
        "weight decay": plan.optimization.weight_decay,
        "recipe": model.settings.recipe,
        "seed": model.settings.seed,
        "steps": f"{history['step']:,}",
        "time": console.duration(model.results.get("seconds", history["seconds"])),
    }
    if plan.shape.members > 1:
        settings["ensemble"] = f"{plan.shape.members} networks"
    if model.run.has(TOKENIZER):
        settings["tokenizer"] = f"{model.tokenizer.kind}, {model.tokenizer.size:,} tokens"
    shown = settings if plan.steps else ("data", "model", "time")  # the rest are a network's
    rows = {key: str(settings[key]) for key in shown}
    if origin := plan.origin:
        rows = {key: value for key, value in rows.items() if key not in ("heads", "dropout")}
        rows |= {"revision": origin.revision, "licence": origin.license or "not stated"}
    return rows


def _free_name(stem: str) -> Path:
    names = (Path(f"{stem}-report-{n}.html" if n > 1 else f"{stem}-report.html") for n in count(1))
    return next(name for name in names if not name.exists())
