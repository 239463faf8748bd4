"""The library's entry points: train, load and compare."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from seqlab import console, models, tasks
from seqlab.comparison import Comparison
from seqlab.config import Data, Settings, SharedSettings, as_names
from seqlab.errors import SeqlabError
from seqlab.launch import completed, download, name_for, run_training
from seqlab.run.folder import new_folder
from seqlab.tasks import load, model_of
from seqlab.tasks.model import Model
from seqlab.training.budget import Clock
from seqlab.training.metrics import Callback
from seqlab.training.team import Team


def train(data: Data = None, *, callback: Callback | None = None, **options: Any) -> Any:
    """Train a model on `data` and return it. The options are the flags of `seqlab train`.

    `callback` is called with each record that is written to the run's metrics.jsonl.
    """
    settings = Settings.of(**options)
    base = init if isinstance(init := options.get("init"), Model) else None
    run = run_training(as_names(data), settings, Clock(), callback, base)
    return model_of(run.snapshot(), settings.device)


def opened(run: Model | str | os.PathLike[str], device: str | None = None) -> Any:
    """A model or a run folder, as a model on the given device."""
    if not isinstance(run, Model):
        return load(run, device)
    return run if device in (None, str(run.hardware.device)) else model_of(run.run, device)


def compare(data: Data = None, *, models: Any = None, **options: Any) -> Comparison:
    """Train several models on one split with one budget each. Returns a list of their scores."""
    return run_comparison(as_names(data), models, SharedSettings.of(**options))


def run_comparison(sources: tuple[str, ...], names: Any, shared: SharedSettings) -> Comparison:
    """Train each named model in turn, in a folder of its own."""
    if Team.find().size > 1:
        raise SeqlabError("compare runs in one process. Start it without torchrun.")
    settings = completed(sources, Settings(**asdict(shared)))
    model_class = tasks.model_class(str(settings.task))
    names = names.split(",") if isinstance(names, str) else names or model_class.contenders
    names = list(dict.fromkeys(name.strip().lower() for name in names))
    for name in set(names) - set(model_class.own_models):
        models.find(name)
    with console.quietly(shared.quiet):
        download(sources, settings, Clock())

    def train_one(name: str, folder: Path) -> Any:
        one = replace(settings, model=name, out=str(folder), quiet=True)
        return model_of(run_training(sources, one, Clock()).snapshot(), settings.device)

    folder = Path(shared.out) if shared.out else new_folder(f"{name_for(sources)}-comparison")
    with console.quietly(shared.quiet):
        return Comparison.race(names, train_one, folder)
