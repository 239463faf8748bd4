"""The library's entry points: train, load and compare."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from seqlab import console
from seqlab.comparison import Comparison, entrants_of
from seqlab.config import SharedSettings
from seqlab.data.sources import Data, Inputs, as_sources, in_memory
from seqlab.errors import SeqlabError
from seqlab.run.folder import new_folder
from seqlab.tasks import model, pipeline
from seqlab.tasks.configure import configure, given_options
from seqlab.tasks.model import AnyModel, Model, trained_model
from seqlab.training.budget import Clock
from seqlab.training.distributed import Distributed
from seqlab.training.metrics import Callback

if TYPE_CHECKING:
    from seqlab.tasks.classify.model import Classifier
    from seqlab.tasks.forecast.model import Forecaster
    from seqlab.tasks.generate.model import Generator
    from seqlab.tasks.model import SomeModel
    from seqlab.tasks.translate.model import Translator

RunPath = str | os.PathLike[str]


@overload
def train(data: Data = None, *, task: Literal["generate"], **options: object) -> "Generator": ...
@overload
def train(data: Data = None, *, task: Literal["classify"], **options: object) -> "Classifier": ...
@overload
def train(data: Data = None, *, task: Literal["translate"], **options: object) -> "Translator": ...
@overload
def train(data: Data = None, *, task: Literal["forecast"], **options: object) -> "Forecaster": ...
@overload
def train(data: Data = None, *, task: None = None, **options: object) -> "SomeModel": ...
@overload
def train(data: Data = None, *, task: str, **options: object) -> AnyModel: ...
def train(  # type: ignore[misc]
    data: Data = None, *, val: Data = None, callback: Callback | None = None, **options: object
) -> AnyModel:
    """Train a model on `data` and return it. The options are the flags of `seqlab train`.

    `callback` is called with each record that is written to the run's metrics.jsonl.
    """
    return _trained(Inputs(as_sources(data), as_sources(val)), options, callback)


def _trained(
    inputs: Inputs, options: Mapping[str, object], callback: Callback | None = None
) -> AnyModel:
    run, device = pipeline.train(inputs, options, Clock(), callback), options.get("device")
    model = trained_model(run.snapshot(), None if device is None else str(device))
    model.inputs = Inputs(*(part if in_memory(part) else () for part in (inputs.data, inputs.val)))
    return model


@overload
def load(run: RunPath, device: str | None = None, *, task: Literal["generate"]) -> "Generator": ...
@overload
def load(run: RunPath, device: str | None = None, *, task: Literal["classify"]) -> "Classifier": ...
@overload
def load(
    run: RunPath, device: str | None = None, *, task: Literal["translate"]
) -> "Translator": ...
@overload
def load(run: RunPath, device: str | None = None, *, task: Literal["forecast"]) -> "Forecaster": ...
@overload
def load(run: RunPath, device: str | None = None, *, task: None = None) -> "SomeModel": ...
@overload
def load(run: RunPath, device: str | None = None, *, task: str) -> AnyModel: ...
def load(run: RunPath, device: str | None = None, *, task: str | None = None) -> AnyModel:
    """Open a run folder. With a `task`, a run of any other is refused."""
    loaded = model.load(run, device)
    if task not in (None, loaded.task):
        raise model.WrongTask(f"{run} was trained to {loaded.task}, so it cannot {task}.")
    return loaded


def opened(run: AnyModel | RunPath, device: str | None = None) -> AnyModel:
    """A model or a run folder, as a model on the given device."""
    if not isinstance(run, Model):
        return load(run, device)
    if device in (None, str(run.hardware.device)):
        return run
    moved = trained_model(run.run, device)
    moved.inputs = run.inputs
    return moved


def compare(
    data: Data = None,
    *,
    models: str | Iterable[str] | None = None,
    val: Data = None,
    init: RunPath | Iterable[RunPath] | None = None,
    **options: object,
) -> Comparison:
    """Train several models on one split with one budget each. Returns a list of their scores.

    Each run or published model in `init` joins the race. So does a path or OWNER/MODEL in `models`.
    """
    if Distributed.find().world_size > 1:
        raise SeqlabError("compare runs in one process. Start it without torchrun.")
    given = given_options(options, SharedSettings)
    task, inputs, settings, *_ = configure(Inputs(as_sources(data), as_sources(val)), given)
    entrants = entrants_of(task, models, init)

    def train_one(name: str, folder: Path) -> AnyModel:
        return _trained(inputs, {**given, **entrants[name], "out": folder, "quiet": True})

    with console.quietly(settings.quiet):
        pipeline.download(inputs, Clock())
        out = settings.out or new_folder(f"{pipeline.name_for(inputs)}-comparison")
        return Comparison.race([*entrants], train_one, Path(out))
