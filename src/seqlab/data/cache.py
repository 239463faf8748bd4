"""What is slow to work out from a large text or a model, kept in the user's cache folder."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import filelock

from seqlab.errors import SeqlabError

KEPT = {"corpora": 4, "graphs": 16}  # the most recently used entries on each shelf


def root() -> Path:
    """SEQLAB_CACHE, or the system's usual place."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("SEQLAB_CACHE") or user_cache_path("seqlab"))


def has(kind: str, key: str, name: str) -> bool:
    return os.path.exists(root() / kind / key / name)  # noqa: PTH110 (False if it may not be read)


def cached(kind: str, key: str, name: str, make: Callable[[Path], object]) -> Path:
    """A file of the entry `key`, which `make` writes unless it is there. One process makes it
    while any others wait, and it appears only when it is whole."""
    shelf = root() / kind
    file, partial = shelf / key / name, shelf / key / f".{name}.partial"
    try:
        shelf.mkdir(0o700, parents=True, exist_ok=True)  # it holds the user's data
        file.parent.mkdir(exist_ok=True)
        os.utime(file.parent)
        with filelock.FileLock(file.parent / f".{name}.lock"):
            if not file.exists():
                for stale in sorted(shelf.iterdir(), key=os.path.getmtime)[: -KEPT[kind]]:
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
