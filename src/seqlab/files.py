"""Paths that a user gives, and the one way that a file or folder is written."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from seqlab.errors import SeqlabError

SCRATCH_NAME = re.compile(r"\.seqlab-[0-9a-f]{8}\.partial")
RETRY_DELAYS = (0.01, 0.03, 0.1, 0.3, 1.0, 2.0)  # seconds
T = TypeVar("T")


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder, which Python and Windows's shells leave as it is."""
    return Path(path).expanduser() if re.match(r"~([\\/]|$)", os.fspath(path)) else Path(path)


def refuse_existing(path: Path | None) -> None:
    """No output replaces a file that was there."""
    if path is not None and os.path.lexists(path):
        raise SeqlabError(f"{path} already exists. Remove it, or choose another name.")


def with_retries(action: Callable[[], T]) -> T:
    """On Windows a virus scanner or an indexer can hold any file for a moment."""
    for delay in RETRY_DELAYS:
        try:
            return action()
        except PermissionError:
            time.sleep(delay)
    return action()


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An unused path of the same name on the same disk. Whatever is left there is removed."""
    # Not `tempfile`, whose private folders on Windows keep their files private once moved out.
    folder = path.absolute().with_name(f".seqlab-{os.urandom(4).hex()}.partial")
    folder.mkdir()
    try:
        yield folder / path.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_write(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """A place to make a file or folder, which becomes `path` in one step once the block ends."""
    with scratch_beside(path) as scratch:
        yield scratch
        if scratch.is_file():
            with_retries(lambda: _flush_to_disk(scratch))
        if not replace:
            refuse_existing(path)
        with_retries(lambda: scratch.replace(path))


@contextmanager
def new_output(path: Path) -> Iterator[Path]:
    """`atomic_write` for what the user asked for, which never replaces anything."""
    refuse_existing(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as scratch:
            yield scratch
    except OSError as error:
        raise SeqlabError(f"Cannot write {path}: {error.strerror or error}.") from error


def remove_folder(path: Path) -> None:
    """In one step, so that a kill cannot leave a part of it under its name."""
    with scratch_beside(path) as scratch:
        with_retries(lambda: path.replace(scratch))


def _flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
