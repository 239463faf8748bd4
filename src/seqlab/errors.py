"""The exceptions that seqlab raises on purpose."""


class SeqlabError(Exception):
    """A mistake that the user can mend. The message says what is wrong and what to do."""


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and the run was saved."""
