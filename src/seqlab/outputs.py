"""Files that a command writes for the user: always new, and whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqlab.errors import SeqlabError, refuse_existing


@contextmanager
def new_path(out: Path) -> Iterator[Path]:
    """A place to make a file or folder, which becomes `out` once it is complete."""
    refuse_existing(out)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".seqlab-", dir=out.parent) as scratch:
            yield Path(scratch, out.name)
            refuse_existing(out)
            Path(scratch, out.name).rename(out)
    except OSError as error:
        raise SeqlabError(f"Cannot write {out}: {error.strerror or error}.") from error


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Say how to install the optional libraries that this block imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SeqlabError(
            f"This needs {error.name}, which comes with seqlab's {name} extra. "
            f'In a clone of seqlab: pip install ".[{name}]"'
        ) from error
