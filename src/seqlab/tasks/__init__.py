"""The jobs that seqlab learns. Each owns its examples, split, loss, scores and baseline."""

from importlib import import_module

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
