"""The `seqlab` command."""

import errno
import gc
import io
import os
import signal
import sys

from seqlab.errors import SeqlabError

INTERRUPTED = 130  # the shell's convention for Ctrl-C


def main() -> None:
    # Importing PyTorch makes a million objects, and the default would sweep them again and again.
    gc.set_threshold(100_000, 50, 100)
    from seqlab.cli.commands import app
    from seqlab.console import say
    from seqlab.host import tune_process

    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        app(sys.argv[1:])
        sys.stdout.flush()
    except (SeqlabError, OSError) as error:
        if not _is_closed_pipe(error):  # whose reader, such as `head`, has all that it wants
            say(f"seqlab: {error}")
            sys.exit(1)
    except KeyboardInterrupt as interruption:
        say(str(interruption) or "Stopped.")
        sys.exit(INTERRUPTED)
    finally:
        _drop_unwritable_output()
        gc.freeze()  # or Python spends a quarter of a second sweeping PyTorch's objects at exit


def _is_closed_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def _drop_unwritable_output() -> None:
    """Or Python tries again as it exits, and changes the exit status when that fails."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
