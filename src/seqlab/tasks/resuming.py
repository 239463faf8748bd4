"""--resume: which run a command goes on with, and whether it is the one that was asked for."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from seqlab import console
from seqlab.config import Settings, flag
from seqlab.data.sources import Inputs, ReadContext
from seqlab.errors import SeqlabError
from seqlab.run.folder import MANIFEST, RESULTS, Run, Snapshot
from seqlab.run.migrations import migrate
from seqlab.tasks.base import Dataset
from seqlab.tasks.configure import Config, Given, general_settings, task_options
from seqlab.tasks.model import saved_inputs, saved_meta, saved_options, saved_task, untrained_model
from seqlab.tasks.setup import Setup

# These say where and how a run is carried out, not what it is, so they are not saved with it.
CIRCUMSTANCES = ("out", "resume", "overwrite", "quiet", "device")


def find_run(run: Run, inputs: Inputs, given: Given) -> tuple[Snapshot, Config] | None:
    """The run to go on with, as it was started; or None, to start afresh.

    With DATA, the command that was interrupted can always be given again with --resume added.
    """
    if inputs.data and run.is_blank:
        console.say(f"Nothing was saved in {run.path} yet, so training starts afresh.")
        return None
    saved = (run.replacement if run.replacement.has(MANIFEST) else run).snapshot()
    migrate(saved, lambda run: untrained_model(run).module)
    may_replace = given.get("overwrite") and inputs.data
    try:
        task, moved, settings, options, _ = config = _as_started(saved, inputs, given)
        # An unfinished run's data is read anyway, and is checked then.
        if (inputs.data or inputs.val) and (saved.has(RESULTS) or may_replace):
            setup, ctx = Setup(settings, options), ReadContext(settings.encoding)
            check_data(saved, task.read(moved, setup, ctx, saved_meta(saved)))
    except SeqlabError:
        if may_replace:
            return None
        raise
    return saved, config


def check_data(run: Snapshot, data: Dataset) -> None:
    if run.manifest().fingerprint != data.fingerprint:
        raise SeqlabError(
            f"The data is not what {run.path} was started on, so the run cannot be "
            "resumed. Restore the data, or start a new run."
        )


def _as_started(run: Snapshot, inputs: Inputs, given: Given) -> Config:
    """Its files may have moved, and compiling is up to the machine. Nothing else may change."""
    manifest, options = run.manifest(), saved_options(run)
    was, task = manifest.settings, str(manifest.settings.task)
    asked = vars(general_settings(given)) | vars(task_options(given.get("task", task), given))
    saved = vars(was) | vars(options) | {"time": was.seconds}
    changes = {name: asked[name] for name in CIRCUMSTANCES}
    changed = ["val"] if inputs.val and not manifest.val else []
    for name in sorted((given.keys() & asked.keys()) - changes.keys()):
        if name == "compile" or (name == "init" and _is_same_base(was, asked[name])):
            changes[name] = asked[name]
        elif asked[name] != saved.get(name):
            changed.append(name)
    if changed:
        raise SeqlabError(
            f"--resume finishes the plan that {run.path} was started with, "
            f"so {flag(changed[0])} cannot change. Leave it out, or start a new run."
        )
    if not run.has(RESULTS) or inputs.data or inputs.val:
        inputs = saved_inputs(run, inputs)
    return Config(saved_task(run), inputs, replace(was, **changes), options, manifest.plan.origin)


def _is_same_base(was: Settings, init: Any) -> bool:
    return was.init is not None and Path(was.init).name in (
        Path(init).absolute().name,
        Path(init.partition("@")[0]).name,
    )
