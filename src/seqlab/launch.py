"""One training, from its settings to a finished run folder."""

from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from pathlib import Path

import torch

from seqlab import console, tasks
from seqlab.config import TASK_FLAGS, Frame, Settings, flag
from seqlab.data import datasets
from seqlab.data.text import TABLE_SUFFIXES, suffix
from seqlab.errors import SeqlabError
from seqlab.run import CHECKPOINT, FILES, FORMAT, MANIFEST, RESULTS, FollowedRun, Run, new_folder
from seqlab.tasks import inherit
from seqlab.tasks.job import Job, Request
from seqlab.tasks.model import parameters
from seqlab.training.budget import Clock
from seqlab.training.device import choose_hardware, is_out_of_memory
from seqlab.training.history import History
from seqlab.training.loop import Trainer
from seqlab.training.metrics import Callback
from seqlab.training.team import Team

# These say where and how a run is carried out, not what it is, so a resume may change them.
CIRCUMSTANCES = ("out", "resume", "overwrite", "quiet", "device")


def run_training(
    sources: tuple[str, ...], settings: Settings, clock: Clock, callback: Callback | None = None
) -> Path:
    """Train, print the verdict, and return the run's folder."""
    team, run = Team.find(), Run(Path(settings.out)) if settings.out else None
    with console.quietly(settings.quiet or not team.leads), torch.random.fork_rng(devices=[]):
        if run and settings.resume and sources and run.is_blank:
            console.say(f"Nothing was saved in {run.path} yet, so training starts afresh.")
            settings = replace(settings, resume=False)
        if run and settings.resume:
            sources, settings = _as_started(run, sources, settings)
            if run.has(RESULTS):
                console.say(f"{run.path} is already finished.\n{run.read_json(RESULTS)['verdict']}")
                return run.path
        elif run and team.leads:
            run.check_free(settings.overwrite)
        try:
            return _train(*_prepare(sources, settings, run, team), run, clock, team, callback)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise SeqlabError(
                "Out of memory. Give --accumulate with a smaller --batch, or lower --width, "
                "--layers or --context. Whatever was saved before is intact."
            ) from error


def _prepare(
    sources: tuple[str, ...], settings: Settings, run: Run | None, team: Team
) -> tuple[Job, Settings]:
    """The job, and the settings to save with it."""
    resuming, base = run if settings.resume else None, None
    if settings.init and not (resuming and resuming.has(CHECKPOINT)):
        base = tasks.load(settings.init, "cpu")
        if run and run.path.exists() and run.path.samefile(base.path):
            raise SeqlabError("--init starts a new run, so it needs another --out.")
        settings = inherit.settings_from(base, settings)
    if not resuming:
        settings = completed(sources, settings)
    hardware = choose_hardware(settings.device, settings.precision)
    team.connect(hardware.device)
    hardware = replace(hardware, speed=team.leaders(hardware.speed))  # so that all plan alike
    whole = replace(
        settings, batch=settings.batch and settings.batch * settings.accumulate * team.size
    )
    torch.default_generator.manual_seed(settings.seed)
    job = tasks.job_class(str(settings.task))(
        Request(sources, whole, hardware, resuming, base, team.size)
    )
    if base:
        job.inherit(base)
    ours = job.fingerprint, job.plan, bool(resuming and resuming.has(CHECKPOINT))
    if team.most(ours != team.leaders(ours))[0]:
        raise SeqlabError(
            "The processes differ in their data, their flags or the run that they resume."
        )
    console.say(job.describe() + f"\nProcesses: {team.size}, sharing each batch." * (team.size > 1))
    return job, settings


def _train(
    job: Job,
    settings: Settings,
    run: Run | None,
    clock: Clock,
    team: Team,
    callback: Callback | None,
) -> Path:
    with ExitStack() as stack:
        if team.leads:
            run = run or Run(new_folder(name_for(job.request.sources)))
            stack.enter_context(run.locked())
            if not settings.resume:
                _start(run, job, settings)
            job.save(run)
        path = team.leaders(run.path if run else Path())
        run = Run(path) if team.leads else FollowedRun(path)
        history = Trainer(job, run, clock, team, callback).fit()
        if team.leads:
            _conclude(run, job, history, clock)
    return team.leaders(path)  # the others wait here until the run is whole


def _conclude(run: Run, job: Job, history: History, clock: Clock) -> None:
    results = job.conclude(run, history)
    examples = results.pop("examples")
    timing = {"seconds": clock(), "parameters": parameters(job.network)}
    run.write_json(RESULTS, results | timing | {"history": asdict(history)})
    run.remove(CHECKPOINT)
    console.say(f"\n{examples}\n\n{results['verdict']}")
    console.say(f"\nSaved in {run.path}. Next:\n  {job.next_command(console.quoted(run.path))}")


def completed(sources: tuple[str, ...], settings: Settings) -> Settings:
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


def _start(run: Run, job: Job, given: Settings) -> None:
    run.check_free(given.overwrite)  # again, now that nobody else can be writing
    run.remove(*FILES[:-1])
    init = given.init and str(Path(given.init).absolute())
    settings = asdict(replace(given, val=_absolute(given.val), init=init))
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
        if name in CIRCUMSTANCES or (name in ("val", "init") and value):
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


def name_for(sources: tuple[str, ...]) -> str:
    return Path(sources[0]).name.partition(".")[0] if sources else "python-reference"
