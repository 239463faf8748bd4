"""The exceptions that seqlab raises on purpose."""

from pathlib import Path


class SeqlabError(Exception):
    """A mistake that the user can mend. The message says what is wrong and what to do."""


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and the run was saved."""


def refuse_existing(path: Path | None) -> None:
    """No output replaces a file that was there."""
    if path is not None and path.exists():
        raise SeqlabError(f"{path} already exists. Remove it, or choose another name.")
