"""What is slow to work out from a large text, kept in the user's cache folder."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock

import seqlab
from seqlab.errors import SeqlabError
from seqlab.files import atomic_write, remove_folder, user_path

KEPT = {"corpora": 4, "archives": 4}  # the most recently used entries on each shelf
# The cache may be any folder of the user's, so only what is named like this is ever evicted.
ENTRY_NAME = re.compile(r"seqlab-[0-9a-f]{32}")


def root() -> Path:
    """SEQLAB_CACHE, or the system's usual place."""
    from platformdirs import user_cache_path

    return user_path(os.environ.get("SEQLAB_CACHE") or user_cache_path("seqlab")).absolute()


def cached(shelf: str, key: str, name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder of the entry `key`, which `make` writes unless it is there. One process
    makes it while any others wait, and it appears only when it is whole."""
    entry = _entry(shelf, key)
    try:
        entry.mkdir(0o700, parents=True, exist_ok=True)  # it holds the user's data
        os.utime(entry)
        with filelock.FileLock(entry / f".{name}.lock"):
            if not (entry / name).exists():
                _evict(entry, KEPT[shelf])
                with atomic_write(entry / name) as scratch:
                    make(scratch)
    except OSError as error:
        raise unwritable(entry.parent, error) from error
    return entry / name


def unwritable(folder: Path, error: OSError) -> SeqlabError:
    return SeqlabError(
        f"Cannot write the cache in {folder}: {error.strerror or error}. "
        "Make room, or name another folder in SEQLAB_CACHE."
    )


def _entry(shelf: str, key: str) -> Path:
    """Another release may work a thing out differently, so it does not share the entry."""
    digest = hashlib.sha256(f"{seqlab.__version__} {key}".encode()).hexdigest()
    return root() / shelf / f"seqlab-{digest[:32]}"


def _evict(newest: Path, kept: int) -> None:
    others = (e for e in newest.parent.iterdir() if ENTRY_NAME.fullmatch(e.name) and e != newest)
    with suppress(OSError):  # another process may be using it, or evicting it too
        for stale in sorted(others, key=os.path.getmtime, reverse=True)[kept - 1 :]:
            remove_folder(stale)
