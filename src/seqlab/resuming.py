"""--resume: which run a command goes on with, and whether it is the one that was asked for."""

from dataclasses import replace
from pathlib import Path

from seqlab import console, tasks
from seqlab.config import Settings, flag
from seqlab.errors import SeqlabError
from seqlab.run.folder import MANIFEST, RESULTS, Run, Snapshot
from seqlab.run.migrations import migrate
from seqlab.tasks.job import check_data

# These say where and how a run is carried out, not what it is, so they are not saved with it.
CIRCUMSTANCES = ("out", "resume", "overwrite", "quiet", "device")


def find_run(
    run: Run, sources: tuple[str, ...], given: Settings
) -> tuple[Snapshot | None, tuple[str, ...], Settings]:
    """The run to go on with, and its data and settings; or None, to start afresh with those given.

    With DATA, the command that was interrupted can always be given again with --resume added.
    """
    afresh = None, sources, given
    if sources and run.is_blank:
        console.say(f"Nothing was saved in {run.path} yet, so training starts afresh.")
        return afresh
    saved = (run.replacement if run.replacement.has(MANIFEST) else run).snapshot()
    migrate(saved, lambda run: tasks.model_of(run, "cpu").module)
    manifest, may_replace = saved.manifest(), given.overwrite and bool(sources)
    try:
        settings = _as_started(saved, given)
        # An unfinished run's data is read anyway, and is checked then.
        if (sources or given.val) and (saved.has(RESULTS) or may_replace):
            model_class = tasks.model_class(str(settings.task))
            data = sources or tuple(map(str, manifest.data))
            with console.quietly():
                check_data(saved, model_class.read_data(data, settings, manifest.meta).fingerprint)
    except SeqlabError:
        if may_replace:
            return afresh
        raise
    return saved, sources or tuple(map(str, manifest.data)), settings


def _as_started(run: Snapshot, given: Settings) -> Settings:
    """The run's settings. Its files may have moved, and compiling is a matter of the machine."""
    saved = run.manifest().settings
    changes = {name: getattr(given, name) for name in CIRCUMSTANCES}
    for name in sorted(given.given - changes.keys()):
        value, was = getattr(given, name), getattr(saved, name)
        is_moved_base = name == "init" and was and Path(was).name == Path(value).absolute().name
        if name == "compile" or (name == "val" and was) or is_moved_base:
            changes[name] = value
        elif value != was and not (name == "time" and value == saved.seconds):
            raise SeqlabError(
                f"--resume finishes the plan that {run.path} was started with, "
                f"so {flag(name)} cannot change. Leave it out, or start a new run."
            )
    return replace(saved, **changes)
