"""The order of a training, from a caller's options to a finished run folder, for every task."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from seqlab import console
from seqlab.config import Settings
from seqlab.data import datasets
from seqlab.data.sources import Inputs, ReadContext, Source, in_memory
from seqlab.errors import Interrupted, SeqlabError
from seqlab.files import user_path
from seqlab.host import torch_defaults
from seqlab.plan import Origin, Plan
from seqlab.pretrained.names import published_name
from seqlab.run.folder import (
    CHECKPOINT,
    MANIFEST,
    RESULTS,
    TABLES,
    TOKENIZER,
    FollowedRun,
    Run,
    Snapshot,
    new_folder,
)
from seqlab.run.manifest import Manifest, to_json
from seqlab.run.staging import staged
from seqlab.tasks.base import AnyTask, Dataset, Objective
from seqlab.tasks.configure import Config, configure, general_settings, given_options
from seqlab.tasks.model import Model, load, parameters, read_tokenizer, saved_meta, untrained_model
from seqlab.tasks.resuming import CIRCUMSTANCES, check_data, find_run
from seqlab.tasks.setup import Setup
from seqlab.training.budget import Clock
from seqlab.training.crowding import sharing_cores
from seqlab.training.device import Hardware, choose_hardware, has_mps, is_out_of_memory
from seqlab.training.distributed import Distributed
from seqlab.training.history import History
from seqlab.training.loop import Trainer
from seqlab.training.metrics import Callback
from seqlab.training.speed import measured_speed
from seqlab.training.trial import choose_device

if TYPE_CHECKING:
    from seqlab.pretrained.published import Published

AnyObjective = Objective[Any, Any]


def train(
    inputs: Inputs, keywords: Mapping[str, object], clock: Clock, callback: Callback | None = None
) -> Run:
    """Train, and print the verdict. `keywords` are the options that the caller named."""
    given, distributed = given_options(keywords), Distributed.find()
    asked = general_settings(given)
    run = Run(Path(asked.out)) if asked.out else None
    with ExitStack() as stack:
        stack.enter_context(console.quietly(asked.quiet or not distributed.is_main))
        stack.enter_context(torch_defaults())
        stack.enter_context(_explaining_lack_of_memory())
        crowding = stack.enter_context(sharing_cores())

        if run and asked.resume and (found := find_run(run, inputs, given)):
            resuming, config = found
            if resuming.has(RESULTS):
                return _already_finished(run, resuming, distributed)
            origin = resuming.manifest().plan.origin
            is_run = not (origin and origin.name == config.settings.init)
            needs_base = is_run and not resuming.has(CHECKPOINT)
            base = _base(config.settings, given.get("init")) if needs_base else None
        else:
            if run and distributed.is_main:
                run.check_free(asked.overwrite)
            is_run = not published_name(given.get("init"))
            resuming, base = None, _base(asked, given.get("init")) if is_run else None
            config = configure(inputs, given, base)
        download(config.inputs, clock)
        objective = _objective(config, resuming, base, distributed, clock)

        stack.enter_context(objective.hardware.in_use())
        with ExitStack() as writing:
            if distributed.is_main:
                run = run or Run(new_folder(name_for(config.inputs)))
                new = objective.model.run
                target = writing.enter_context(staged(run, new, resuming, asked.overwrite))
            path, folder = distributed.broadcast(
                (target.path, target.folder) if distributed.is_main else (Path(), None)
            )
            target = target if distributed.is_main else FollowedRun(path, folder)
            with _saying_how_to_resume(config.inputs, path):
                history = Trainer(objective, target, clock, distributed, callback).fit()
            if distributed.is_main:
                notes = crowding.notes() if config.settings.seconds else []
                _conclude(config.task, objective, history, target, clock, notes)
        command = config.task.next_command(objective.model, console.quoted(path))
        console.say(f"\nSaved in {path}. Next:\n  {command}")
        distributed.broadcast(None)  # the others wait here until the run is whole
        return run or Run(path)


def _objective(
    config: Config,
    resuming: Snapshot | None,
    base: Model[Any, Any] | None,
    distributed: Distributed,
    clock: Clock,
) -> AnyObjective:
    """Read, prepare, plan and build."""
    task, inputs, settings, options, _ = config
    hardware = choose_hardware(settings.device, settings.precision)
    distributed.connect(hardware.device)
    speed = resuming and resuming.manifest().speed  # which chose how much of the data to take
    speed = speed or (measured_speed(hardware) if settings.seconds else hardware.speed)
    speed = distributed.broadcast(speed)  # so that all plan alike
    tokenizer = read_tokenizer(resuming) if resuming and resuming.has(TOKENIZER) else None
    setup = Setup(
        settings, options, speed, hardware.device.type, distributed.world_size, base, tokenizer
    )

    meta = saved_meta(resuming) if resuming else None
    data = task.read(inputs, setup, ReadContext(settings.encoding, console.say), meta)
    if resuming:
        check_data(resuming, data)
    console.say(data.describe())
    if config.published:
        setup = replace(setup, published=_published(config, hardware, clock))

    prepared = task.prepare(data, setup)
    for note in prepared.notes:
        console.say(note)
    if resuming:
        plan = resuming.manifest().plan
        plan = plan if settings.compile is None else replace(plan, compile=settings.compile)
    else:
        plan, meta = task.plan(prepared, setup)

    # The model that trains is made from the files that are saved, as a loaded one will be.
    files = Snapshot(Path(settings.out or ""), Path(), {}, None)
    files.write_json(MANIFEST, to_json(_manifest(config, data, speed, plan, meta)))
    if prepared.tokenizer and not setup.published:
        if plan.steps:
            console.say(prepared.tokenizer.describe())
        files.write(TOKENIZER, prepared.tokenizer.to_json().encode())
    if prepared.tables:
        files.write_tensors(TABLES, prepared.tables)
    torch.default_generator.manual_seed(settings.seed)
    model = untrained_model(files, hardware)
    if base:
        task.inherit(model, base)
    objective: AnyObjective = task.objective(model, prepared, setup)

    if distributed.world_size == 1 and settings.device in (None, "auto", "mps") and has_mps():
        _try_mps(objective, settings)
    ours = data.fingerprint, plan, bool(resuming and resuming.has(CHECKPOINT))
    if distributed.all_reduce_max(ours != distributed.broadcast(ours))[0]:
        raise SeqlabError(
            "The processes differ in their data, their flags or the run that they resume."
        )
    console.say(objective.describe())
    if distributed.world_size > 1:
        console.say(f"Processes: {distributed.world_size}, sharing each batch.")
    return objective


def _conclude(
    task: AnyTask,
    objective: AnyObjective,
    history: History,
    run: Run,
    clock: Clock,
    notes: list[str],
) -> None:
    """Finalize, score and save the results."""
    model, saved = objective.model, set(objective.model.run.files)
    task.finalize(objective)
    with console.quietly():
        found = task.evaluate(objective)
    for name in model.run.files.keys() - saved:
        run.write(name, model.run.read(name))
    if objective.test_share < 1:
        found.scores["subsample"] = objective.test_share
    verdict = task.verdict(objective, found, history)
    text = "\n".join([*notes, *history.notes(objective.plan.shape.members == 1), *verdict.lines])
    results = {"held_out": found.scores, **verdict.results, "verdict": text, "seconds": clock()}
    results |= {"parameters": parameters(model.module), "history": asdict(history)}
    run.write_json(RESULTS, results)
    console.say(f"\n{verdict.examples}\n\n{text}")


def download(inputs: Inputs, clock: Clock) -> None:
    """Fetch any named data sets, with the clock stopped, and refuse names that lead nowhere."""
    for sources, part in ((inputs.data, "train"), (inputs.val, "val")):
        datasets.locate(sources, part, clock.paused)


def name_for(inputs: Inputs) -> str:
    if not inputs.data:
        return "python-reference"
    return "data" if in_memory(inputs.data) else Path(str(inputs.data[0])).name.partition(".")[0]


def _base(settings: Settings, given: object) -> Model[Any, Any] | None:
    if settings.init is None:
        return None
    base = given if isinstance(given, Model) else load(settings.init, "cpu")
    if settings.out and Path(settings.out).resolve() == base.path.resolve():
        raise SeqlabError("--init starts a new run, so it needs another --out.")
    return base


def _published(config: Config, hardware: Hardware, clock: Clock) -> "Published":
    from seqlab.pretrained.published import obtain, reopen

    start, kind = config.published, config.task.model.published_kind  # type: ignore[attr-defined]
    if isinstance(start, Origin):
        published = reopen(start, kind, hardware)
    else:
        published = obtain(str(start), kind, hardware, clock.paused)
    console.say(published.describe())
    return published


def _already_finished(run: Run, saved: Snapshot, distributed: Distributed) -> Run:
    if distributed.is_main:
        with suppress(SeqlabError), run.locked():  # which tidies up after a late kill
            pass
    console.say(f"{run.path} is already finished.\n{saved.read_json(RESULTS)['verdict']}")
    return run


def _try_mps(objective: AnyObjective, settings: Settings) -> None:
    cpu, mps = (choose_hardware(name, settings.precision) for name in ("cpu", "mps"))
    choose_device(objective, cpu, mps, is_named=settings.device == "mps")
    if objective.hardware == mps:  # compiling was judged to repay on the CPU
        objective.plan = replace(objective.plan, compile=bool(settings.compile))


def _manifest(config: Config, data: Dataset, speed: float, plan: Plan, meta: object) -> Manifest:
    def place(source: Source) -> str | None:
        if not isinstance(source, str):
            return None
        return source if datasets.named(source) else str(user_path(source).absolute())

    usual = {name: getattr(Settings(), name) for name in CIRCUMSTANCES}
    init = config.settings.init and str(Path(config.settings.init).absolute())
    init = plan.origin.name if plan.origin and isinstance(config.published, str) else init
    return Manifest(
        data=tuple(map(place, config.inputs.data)),
        val=tuple(map(place, config.inputs.val)),
        fingerprint=data.fingerprint,
        settings=replace(config.settings, init=init, **usual),
        options=to_json(config.options),
        speed=speed,
        plan=plan,
        meta=to_json(meta),
    )


@contextmanager
def _explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise SeqlabError(
            "Out of memory. Give --accumulate with a smaller --batch, or lower --width, "
            "--layers or --context. Whatever was saved before is intact."
        ) from error


@contextmanager
def _saying_how_to_resume(inputs: Inputs, path: Path) -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        given = ["data"] * bool(in_memory(inputs.data)) + ["val=val"] * bool(in_memory(inputs.val))
        call = ", ".join([*given, f"out={str(path)!r}", "resume=True"])
        how = f"seqlab train --resume --out {console.quoted(path)}"
        how = f"seqlab.train({call})  # with the same data" if given else how
        raise Interrupted(f"{stop}\n  {how}") from None
