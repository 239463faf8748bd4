"""The library's entry points: train, load and compare."""

import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import torch

from seqlab import console, models, tasks
from seqlab.comparison import Comparison
from seqlab.config import TASK_FLAGS, Data, Frame, Settings, SharedSettings, as_names, flag
from seqlab.data import datasets
from seqlab.data.text import TABLE_SUFFIXES, suffix
from seqlab.errors import SeqlabError
from seqlab.run import CHECKPOINT, FILES, FORMAT, MANIFEST, RESULTS, Run, new_folder
from seqlab.tasks.job import Job, Request
from seqlab.tasks.model import Model, parameters
from seqlab.training.budget import Clock
from seqlab.training.device import choose_hardware
from seqlab.training.loop import Trainer

# These say where and how a run is carried out, not what it is, so a resume may change them.
CIRCUMSTANCES = ("out", "resume", "overwrite", "quiet", "device")


def train(data: Data = None, **options: Any) -> Any:
    """Train a model on `data` and return it. The options are the flags of `seqlab train`."""
    settings = Settings.of(**options)
    return load(run_training(as_names(data), settings, Clock()), settings.device)


def load(path: str | os.PathLike[str], device: str | None = None) -> Any:
    """Open a run folder, as the `seqlab.tasks.model.Model` of its task."""
    run = Run(Path(path))
    with run.reading(MANIFEST):
        model_class = tasks.model_class(run.manifest()["settings"]["task"])
    with torch.random.fork_rng(devices=[]):  # building a network draws its initial weights
        return model_class(run, choose_hardware(device))


def opened(run: Model | str | os.PathLike[str], device: str | None = None) -> Any:
    """A model or a run folder, as a model on the given device."""
    if isinstance(run, Model) and device in (None, str(run.hardware.device)):
        return run
    return load(run.path if isinstance(run, Model) else run, device)


def compare(data: Data = None, *, models: Any = None, **options: Any) -> Comparison:
    """Train several models on one split with one budget each. Returns a list of their scores."""
    return run_comparison(as_names(data), models, SharedSettings.of(**options))


def run_training(sources: tuple[str, ...], settings: Settings, clock: Clock) -> Path:
    """Train, print the verdict, and return the run's folder."""
    with console.quietly(settings.quiet), torch.random.fork_rng(devices=[]):
        run = Run(Path(settings.out)) if settings.out else None
        if run and settings.resume:
            sources, settings = _as_started(run, sources, settings)
            if run.has(RESULTS):
                console.say(f"{run.path} is already finished.\n{run.read_json(RESULTS)['verdict']}")
                return run.path
        else:
            settings = _completed(sources, settings)
            if run:
                run.check_free(settings.overwrite)
        hardware = choose_hardware(settings.device, settings.precision)
        torch.default_generator.manual_seed(settings.seed)
        request = Request(sources, settings, hardware, run if settings.resume else None)
        job = tasks.job_class(str(settings.task))(request)
        console.say(job.describe())

        run = run or Run(new_folder(_name(sources)))
        with run.locked():
            if not settings.resume:
                _start(run, job)
            job.save(run)
            history = Trainer(job, run, settings.seed, settings.seconds, clock).fit()
            results = job.conclude(run, history)
            examples = results.pop("examples")
            timing = {"seconds": clock(), "parameters": parameters(job.network)}
            run.write_json(RESULTS, results | timing | {"history": asdict(history)})
            run.remove(CHECKPOINT)
        console.say(f"\n{examples}\n\n{results['verdict']}")
        console.say(f"\nSaved in {run.path}. Next:\n  {job.next_command(console.quoted(run.path))}")
        return run.path


def run_comparison(sources: tuple[str, ...], names: Any, shared: SharedSettings) -> Comparison:
    """Train each named model in turn, in a folder of its own."""
    settings = _completed(sources, Settings(**asdict(shared)))
    model_class = tasks.model_class(str(settings.task))
    names = names.split(",") if isinstance(names, str) else names or model_class.contenders
    names = list(dict.fromkeys(name.strip().lower() for name in names))
    for name in set(names) - set(model_class.own_models):
        models.find(name)
    datasets.locate([name for name in (*sources, *settings.val) if not isinstance(name, Frame)])

    def train_one(name: str, folder: Path) -> Any:
        one = replace(settings, model=name, out=str(folder), quiet=True)
        return load(run_training(sources, one, Clock()), settings.device)

    folder = Path(shared.out) if shared.out else new_folder(f"{_name(sources)}-comparison")
    with console.quietly(shared.quiet):
        return Comparison.race(names, train_one, folder)


def _completed(sources: tuple[str, ...], settings: Settings) -> Settings:
    """Settle the task, take a named data set's own held-out part, and check that flags fit."""
    dataset = datasets.named(sources[0]) if len(sources) == 1 else None
    task = settings.task or (dataset.task if dataset else None)
    if task is None:
        for source in sources:
            if suffix(Path(source)) in TABLE_SUFFIXES:
                raise SeqlabError(
                    f"{source} is a table. Say what to learn from it: --task classify, "
                    "--task translate or --task forecast; or --task generate to read it as text."
                )
        task = "generate"
    for name, served in TASK_FLAGS.items():
        if task not in served and getattr(settings, name) != getattr(Settings(), name):
            raise SeqlabError(f"{flag(name)} is for --task {' or '.join(served)}, not {task}.")
    if settings.recipe == "classic" and task != "generate":
        raise SeqlabError("--recipe classic is for --task generate: the tutorials give no other.")
    if task != "forecast" and any(isinstance(name, Frame) for name in (*sources, *settings.val)):
        raise SeqlabError(
            'A DataFrame is for task="forecast". For other tasks, save it as a table.'
        )
    if not sources and task != "generate":
        raise SeqlabError(f"--task {task} needs DATA to learn from.")
    val = settings.val
    if dataset and "val" in dataset.parts and not val and ":" not in sources[0]:
        val = (f"{sources[0]}:val",)
    model = settings.model and settings.model.lower()
    return replace(settings, task=task, val=val, model=model)  # type: ignore[arg-type]


def _start(run: Run, job: Job) -> None:
    run.check_free(job.settings.overwrite)  # again, now that nobody else can be writing
    run.remove(*FILES[:-1])
    settings = asdict(replace(job.settings, val=_absolute(job.settings.val)))
    manifest = {
        "seqlab_format": FORMAT,
        "data": _absolute(job.request.sources),
        "fingerprint": job.fingerprint,
        "settings": {name: value for name, value in settings.items() if name not in CIRCUMSTANCES},
        "plan": asdict(job.plan),
        "facts": job.facts,
    }
    run.write_json(MANIFEST, manifest)


def _as_started(
    run: Run, sources: tuple[str, ...], given: Settings
) -> tuple[tuple[str, ...], Settings]:
    """The data and settings of the run to resume. Data may have moved; settings may not change."""
    manifest = run.manifest()
    with run.reading(MANIFEST):
        saved, defaults = Settings(**manifest["settings"]), Settings()
    for name in (field.name for field in fields(Settings)):
        value = getattr(given, name)
        if name in CIRCUMSTANCES or (name == "val" and value):
            continue
        if value not in (getattr(defaults, name), getattr(saved, name)):
            raise SeqlabError(
                f"--resume finishes the plan that {run.path} was started with, "
                f"so {flag(name)} cannot change. Leave it out, or start a new run."
            )
    changes = {name: getattr(given, name) for name in CIRCUMSTANCES}
    return sources or tuple(manifest["data"]), replace(saved, val=given.val or saved.val, **changes)


def _absolute(sources: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name if datasets.named(name) else str(Path(name).absolute()) for name in sources)


def _name(sources: tuple[str, ...]) -> str:
    return Path(sources[0]).name.partition(".")[0] if sources else "python-reference"
