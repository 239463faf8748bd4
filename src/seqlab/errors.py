"""The exceptions that seqlab raises on purpose."""


class SeqlabError(Exception):
    """A mistake that the user can mend. The message says what is wrong and what to do."""


class Diverged(SeqlabError):
    """The loss ran away, and would again if the run were resumed."""


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and the run was saved."""
