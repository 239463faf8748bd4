"""The exceptions that seqlab raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class SeqlabError(Exception):
    """A mistake that the user can mend. The message says what is wrong and what to do."""


class NeedsFlag(SeqlabError):
    """A file is unclear, and one of `train`'s flags would settle it."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem = problem


@contextmanager
def as_later_file() -> Iterator[None]:
    """For reading a trained model's input, where those flags cannot be given."""
    try:
        yield
    except NeedsFlag as error:
        raise SeqlabError(f"{error.problem} Save it in the form of the training data.") from None


class Diverged(SeqlabError):
    """The loss ran away, and would again if the run were resumed."""


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and the run was saved."""
