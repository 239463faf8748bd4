"""Where a training writes, so that a run that is already there stays whole until it is done."""

from collections.abc import Iterator
from contextlib import contextmanager

from seqlab.errors import Diverged, SeqlabError
from seqlab.run.folder import CHECKPOINT, FILES, MANIFEST, Run, Snapshot
from seqlab.run.manifest import FORMAT


@contextmanager
def staged(run: Run, new: Snapshot, resuming: Snapshot | None, overwrite: bool) -> Iterator[Run]:
    """The run's folder, or a replacement beside its run, holding the `new` files to start with."""
    with run.locked():
        if resuming:
            target = run.replacement if resuming.is_replacement else run
            if target.state() != resuming.taken_in:
                raise SeqlabError(f"Another seqlab command has changed {run.path}. Try again.")
        else:
            run.check_free(overwrite)  # again, now that nobody else can be writing
            target = run.new_replacement() if run.has(MANIFEST) else run
        try:
            if resuming and target.header()["seqlab_format"] < FORMAT:
                for name in filter(resuming.has, reversed(FILES)):  # migrated; the manifest last
                    target.write(name, resuming.read(name))
            for name in filter(new.has, FILES):
                if not (resuming and name == MANIFEST):
                    target.write(name, new.read(name))
            yield target
        except Exception as error:
            is_worth_resuming = target.has(CHECKPOINT) and not isinstance(error, Diverged)
            if target.is_replacement and not is_worth_resuming:
                run.discard_replacement()
            raise
        run.settle()
