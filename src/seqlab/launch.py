"""One training, from its settings to a finished run folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

import torch

from seqlab import console, tasks
from seqlab.config import TASK_FLAGS, Frame, Settings, flag
from seqlab.data import datasets
from seqlab.data.text import TABLE_SUFFIXES, suffix
from seqlab.errors import Diverged, SeqlabError
from seqlab.files import user_path
from seqlab.host import torch_defaults
from seqlab.resuming import CIRCUMSTANCES, find_run
from seqlab.run.folder import CHECKPOINT, MANIFEST, RESULTS, FollowedRun, Run, Snapshot, new_folder
from seqlab.run.manifest import FORMAT, Manifest, to_json
from seqlab.tasks import inherit
from seqlab.tasks.job import Job, Request
from seqlab.tasks.model import Model, parameters
from seqlab.training.budget import Clock
from seqlab.training.crowding import Crowding, sharing_cores
from seqlab.training.device import choose_hardware, has_mps, is_out_of_memory
from seqlab.training.history import History
from seqlab.training.loop import Trainer
from seqlab.training.metrics import Callback
from seqlab.training.team import Team
from seqlab.training.trial import choose_device


def run_training(
    sources: tuple[str, ...],
    settings: Settings,
    clock: Clock,
    callback: Callback | None = None,
    base: Model | None = None,
) -> Run:
    """Train, and print the verdict. `base` is the model of --init, if it is already loaded."""
    team, run = Team.find(), Run(Path(settings.out)) if settings.out else None
    with console.quietly(settings.quiet or not team.leads), torch_defaults():
        resuming = None
        if run and settings.resume:
            resuming, sources, settings = find_run(run, sources, settings)
        if run and resuming and resuming.has(RESULTS):
            if team.leads:
                with suppress(SeqlabError), run.locked():  # which tidies up after a late kill
                    pass
            verdict = resuming.read_json(RESULTS)["verdict"]
            console.say(f"{run.path} is already finished.\n{verdict}")
            return run
        if run and not resuming and team.leads:
            run.check_free(settings.overwrite)
        try:
            with sharing_cores() as crowding:
                job, settings = _prepare(sources, settings, resuming, base, clock, team)
                return _train(job, settings, run, clock, team, callback, crowding)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise SeqlabError(
                "Out of memory. Give --accumulate with a smaller --batch, or lower --width, "
                "--layers or --context. Whatever was saved before is intact."
            ) from error


def _prepare(
    sources: tuple[str, ...],
    settings: Settings,
    resuming: Snapshot | None,
    base: Model | None,
    clock: Clock,
    team: Team,
) -> tuple[Job, Settings]:
    """The job, and the settings to save with it."""
    has_checkpoint = bool(resuming and resuming.has(CHECKPOINT))
    if settings.init and not has_checkpoint:
        base = base or tasks.load(settings.init, "cpu")
        if settings.out and Path(settings.out).resolve() == base.path.resolve():
            raise SeqlabError("--init starts a new run, so it needs another --out.")
        settings = inherit.settings_from(base, settings)
    else:
        base = None
    if not resuming:
        settings = completed(sources, settings)
    download(sources, settings, clock)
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
    if team.size == 1 and settings.device in (None, "auto", "mps") and has_mps():
        _try_mps(job, settings)
    ours = job.fingerprint, job.plan, has_checkpoint
    if team.most(ours != team.leaders(ours))[0]:
        raise SeqlabError(
            "The processes differ in their data, their flags or the run that they resume."
        )
    console.say(job.describe() + f"\nProcesses: {team.size}, sharing each batch." * (team.size > 1))
    return job, settings


def _try_mps(job: Job, settings: Settings) -> None:
    cpu, mps = (choose_hardware(name, settings.precision) for name in ("cpu", "mps"))
    choose_device(job, cpu, mps, is_named=settings.device == "mps")
    if job.hardware == mps:  # compiling was judged to repay on the CPU
        job.plan = replace(job.plan, compile=bool(settings.compile))


def _train(
    job: Job,
    settings: Settings,
    run: Run | None,
    clock: Clock,
    team: Team,
    callback: Callback | None,
    crowding: Crowding,
) -> Run:
    with job.hardware.in_use(), ExitStack() as stack:
        if team.leads:
            run = run or Run(new_folder(name_for(job.request.sources)))
            target = stack.enter_context(_building(run, job, settings))
            job.save(target)
        path, folder = team.leaders((target.path, target.folder) if team.leads else (Path(), None))
        if not team.leads:
            target = FollowedRun(path, folder)
        history = Trainer(job, target, clock, team, callback).fit()
        if team.leads:
            _conclude(target, job, history, clock, crowding.notes() if settings.seconds else [])
    console.say(f"\nSaved in {path}. Next:\n  {job.next_command(console.quoted(path))}")
    team.leaders(None)  # the others wait here until the run is whole
    return run or Run(path)


@contextmanager
def _building(run: Run, job: Job, settings: Settings) -> Iterator[Run]:
    """Where to train: the run's folder, or beside a run there, which stays until this is done."""
    with run.locked():
        if resuming := job.request.resuming:
            target = run.replacement if resuming.is_replacement else run
            if target.state() != resuming.taken_in:
                raise SeqlabError(f"Another seqlab command has changed {run.path}. Try again.")
        else:
            run.check_free(settings.overwrite)  # again, now that nobody else can be writing
            target = run.new_replacement() if run.has(MANIFEST) else run
        try:
            if not resuming:
                target.write_json(MANIFEST, to_json(_manifest(job, settings)))
            elif target.header()["seqlab_format"] < FORMAT:
                for name in reversed(resuming.files):  # the manifest last
                    target.write(name, resuming.read(name))
            yield target
        except Exception as error:
            is_worth_resuming = target.has(CHECKPOINT) and not isinstance(error, Diverged)
            if target.is_replacement and not is_worth_resuming:
                run.discard_replacement()
            raise
        run.settle()


def _conclude(run: Run, job: Job, history: History, clock: Clock, notes: list[str]) -> None:
    results = job.conclude(run, history)
    results["verdict"] = "\n".join([*notes, results["verdict"]])
    examples = results.pop("examples")
    timing = {"seconds": clock(), "parameters": parameters(job.network)}
    run.write_json(RESULTS, results | timing | {"history": asdict(history)})
    console.say(f"\n{examples}\n\n{results['verdict']}")


def download(sources: tuple[str, ...], settings: Settings, clock: Clock) -> None:
    """Fetch any named data sets, with the clock stopped, and refuse names that lead nowhere."""
    for names, part in ((sources, "train"), (settings.val, "val")):
        datasets.locate([name for name in names if not isinstance(name, Frame)], part, clock.paused)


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
    return replace(settings, task=task, val=val)  # type: ignore[arg-type]


def _manifest(job: Job, given: Settings) -> Manifest:
    init = given.init and str(Path(given.init).absolute())
    usual = {name: getattr(Settings(), name) for name in CIRCUMSTANCES}
    return Manifest(
        data=_absolute(job.request.sources),
        val=_absolute(given.val),
        fingerprint=job.fingerprint,
        settings=replace(given, val=_absolute(given.val), init=init, **usual),
        options={},
        plan=job.plan,
        meta=job.facts,
    )


def _absolute(sources: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(s if datasets.named(s) else str(user_path(s).absolute()) for s in sources)


def name_for(sources: tuple[str, ...]) -> str:
    return Path(sources[0]).name.partition(".")[0] if sources else "python-reference"
