"""The jobs that seqlab learns. Each owns its examples, split, loss, scores and baseline."""

import os
from importlib import import_module
from typing import Any

from seqlab.files import user_path
from seqlab.host import torch_defaults
from seqlab.run.folder import Run, Snapshot
from seqlab.run.migrations import migrate
from seqlab.tasks.job import Job
from seqlab.tasks.model import Model

CLASSES = {
    "generate": ("GenerateJob", "Generator"),
    "classify": ("ClassifyJob", "Classifier"),
    "translate": ("TranslateJob", "Translator"),
    "forecast": ("ForecastJob", "Forecaster"),
}


def job_class(task: str) -> type[Job]:
    # A task is imported only when used, so that none waits for another's libraries.
    return getattr(import_module(f"seqlab.tasks.{task}.job"), CLASSES[task][0])


def model_class(task: str) -> type[Model]:
    return getattr(import_module(f"seqlab.tasks.{task}.model"), CLASSES[task][1])


def load(path: str | os.PathLike[str], device: str | None = None) -> Any:
    """Open a run folder, as the `seqlab.tasks.model.Model` of its task."""
    return model_of(Run(user_path(path)).snapshot(), device)


def model_of(run: Snapshot, device: str | None) -> Any:
    migrate(run)
    kind = model_class(str(run.manifest().settings.task))
    with torch_defaults():
        return kind(run, device)
