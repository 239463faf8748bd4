"""A race between models: their scores, a table and a plot."""

import base64
import html
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from seqlab import console
from seqlab.errors import SeqlabError
from seqlab.pretrained.names import published_name
from seqlab.run.folder import Run
from seqlab.run.manifest import FORMAT
from seqlab.tasks.base import AnyTask
from seqlab.tasks.configure import check_model
from seqlab.tasks.model import Model, Scores

SUMMARY, PLOT = "comparison.json", "curves.png"


def runs_in(path: Path) -> tuple[dict[Path, Scores | None], list[str]]:
    """A comparison's runs with their scores, and what failed in it. Any other folder stands for
    itself."""
    if not (folder := Run(path)).has(SUMMARY):
        return {path: None}, []
    with folder.reading(SUMMARY):
        entries = folder.read_json(SUMMARY)["models"]
        runs = {path / Path(e["model"]).name: e for e in entries if "error" not in e}
        return runs, [f"{e['model']} failed: {e['error']}" for e in entries if "error" in e]


def comparable_scores(model: Model) -> Scores:
    """On all the held-out data, since how much of it a verdict takes depends on the model."""
    scores = model.results.get("held_out", {})
    if "subsample" in scores:
        with suppress(SeqlabError):  # a pipe cannot be read again
            return model.rescore()
    return scores


def entrants_of(task: AnyTask, models: Any, init: Any) -> dict[str, dict[str, object]]:
    """The options that set each apart, by the name of its folder."""
    starts = [init] if isinstance(init, str | os.PathLike) else [*(init or ())]
    usual = (task.own_models[:1] or task.contenders[-1:]) if starts else task.contenders
    names = [n.strip() for n in (models.split(",") if isinstance(models, str) else models or usual)]
    starts = [*(name for name in names if Path(name).name != name), *starts]
    entrants: dict[str, dict[str, object]] = {}
    for name in (name.lower() for name in names if name not in starts):
        check_model(task, name)
        entrants[name] = {"model": name}
    for start in starts:
        published = published_name(start)
        name = re.sub(r"[^\w.-]+", "-", Path(published or start).absolute().name)
        while name.lower() in map(str.lower, entrants):
            name += "-2"
        # Naming its model keeps a classifier to the split that the others have.
        own = task.own_models[0] if published and task.own_models else None
        entrants[name] = {"init": start, "model": own}
    return entrants


class Comparison(list[Scores]):
    """Each model's held-out scores, with its `model` name. One that failed has an `error`."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path.absolute()
        self.headline: Sequence[str] = ()
        self.curves: dict[str, list[dict[str, float]]] = {}
        self.picture = b""

    @classmethod
    def race(cls, names: Sequence[str], train: Callable[[str, Path], Model], path: Path) -> Self:
        """Train each model in turn. What is finished is saved before the next begins."""
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise SeqlabError(f"{path} is not an empty folder. Choose another --out.")
        comparison, failures = cls(path), []
        for number, name in enumerate(names, 1):
            console.say(f"Training {name} ({number} of {len(names)})")
            try:
                comparison._add(name, train(name, path / name))
            except Exception as error:  # a user's own backbone can raise anything
                failures.append(error)
                kind = "" if isinstance(error, SeqlabError) else f"{type(error).__name__}: "
                comparison.append({"model": name, "error": f"{kind}{error}"})
                console.say(f"{name} failed: {kind}{error}")
            if comparison.curves:
                # A sample can quote the data, which a folder that may be shared must not.
                entries = [{k: v for k, v in e.items() if k != "sample"} for e in comparison]
                summary = {"seqlab_format": FORMAT, "models": entries}
                Run(path, comparison.path).write_json(SUMMARY, summary)
        if not comparison.curves:
            with suppress(OSError):
                path.rmdir()
            raise SeqlabError(f"No model could be trained. {comparison[0]['error']}") from failures[
                0
            ]
        comparison._plot()
        console.say(f"Saved the runs and {PLOT} in {path}.")
        return comparison

    def _add(self, name: str, model: Model) -> None:
        results = model.results
        history, scores = results["history"], comparable_scores(model)
        self.headline = model.headline
        self.curves[name] = history["checks"]
        about = {
            "parameters": results["parameters"],
            "steps": history["step"],
            "seconds": results["seconds"],
            "steps_per_second": history["step"] / (history["stepping_seconds"] or 1),
            "run": str(model.run.path),
            "sample": model.example(),
        }
        self.append({"model": name} | scores | about)

    def _plot(self) -> None:
        from seqlab.plots import learning_curves

        learning_curves(self.curves, self.path / PLOT)
        self.picture = (self.path / PLOT).read_bytes()

    def __str__(self) -> str:
        finished = [entry for entry in self if "error" not in entry]
        # Perplexity is per token, so it ranks models only where there is nothing per character.
        keys = [key for key in self.headline if finished[0][key] is not None]
        keys = keys[:1] if "perplexity" in keys else keys

        def scores(entry: dict[str, Any]) -> list[str]:
            return [f"{entry[key]:.3f}" for key in keys]

        rows = [["model", *keys, "parameters", "steps/s", "seconds"]]
        for entry in finished:
            cost = f"{entry['parameters']:,} {entry['steps_per_second']:.0f} {entry['seconds']:.0f}"
            rows.append([entry["model"], *scores(entry), *cost.split()])
        baseline = finished[0]["baseline"]
        rows.append(["baseline", *scores(baseline), "", "", ""])
        parts = [f"{console.table(rows)}\nThe baseline is: {baseline['name']}."]
        parts += [
            f"{entry['model']} failed: {entry['error']}" for entry in self if "error" in entry
        ]
        parts += [
            f"--- {entry['model']}\n{entry['sample']}" for entry in finished if entry["sample"]
        ]
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        picture = base64.b64encode(self.picture).decode()
        return f'<pre>{html.escape(str(self))}</pre><img src="data:image/png;base64,{picture}">'
