"""What is slow to work out from a large text, kept in the user's cache folder."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import filelock

from seqlab.errors import SeqlabError

KEPT = 4  # the most recently used entries


def root() -> Path:
    """SEQLAB_CACHE, or the system's usual place."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SEQLAB_CACHE") or user_cache_path("seqlab"))


def cached(key: str, name: str, make: Callable[[Path], object]) -> Path:
    """A file of the entry `key`, which `make` writes unless it is there. One process makes it
    while any others wait, and it appears only when it is whole."""
    shelf = root() / "corpora"
    file, partial = shelf / key / name, shelf / key / f".{name}.partial"
    try:
        shelf.mkdir(0o700, parents=True, exist_ok=True)  # it holds the user's text
        file.parent.mkdir(exist_ok=True)
        os.utime(file.parent)
        with filelock.FileLock(file.parent / ".lock"):
            if not file.exists():
                for stale in sorted(shelf.iterdir(), key=os.path.getmtime)[:-KEPT]:
                    shutil.rmtree(stale, ignore_errors=True)
                try:
                    make(partial)
                    partial.replace(file)
                finally:
                    partial.unlink(missing_ok=True)
    except OSError as error:
        raise SeqlabError(
            f"Cannot write the cache in {shelf}: {error.strerror or error}. "
            "Make room, or name another folder in SEQLAB_CACHE."
        ) from error
    return file
