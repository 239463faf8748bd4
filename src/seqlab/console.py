"""Messages and progress, on standard error: a bar on a terminal or in Jupyter, else lines."""

import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from rich.cells import cell_len

LINE_EVERY = 5.0  # seconds between progress lines in a log; it grows as the run goes on
_quiet = ContextVar("quiet", default=False)
_notes = ContextVar[list[str] | None]("notes", default=None)

Update = Callable[[float, str], None]
"""Shows the share done and a line of detail."""


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Within this block, print nothing."""
    token = _quiet.set(quiet or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Within this block, whatever is said is added to `notes`, and is not printed."""
    token = _notes.set(notes)
    try:
        with quietly():
            yield
    finally:
        _notes.reset(token)


def say(text: str = "") -> None:
    """Tell the user something. Control characters from their data are shown, not obeyed."""
    if (notes := _notes.get()) is not None:
        notes.append(text)
    if not _quiet.get():
        # Jupyter paints standard error red, as if something had gone wrong.
        stream = sys.stdout if _in_jupyter() else sys.stderr
        with suppress(OSError):  # the work goes on when its reader, such as `head`, has left
            print(harmless(text), file=stream, flush=True)


def harmless(text: str) -> str:
    """`text` with its terminal control characters spelt out."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def shorten(text: str, length: int = 70) -> str:
    """`text` on one line of at most `length` characters."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 3] + "..."


def quoted(path: object) -> str:
    """A path as it must be typed in a shell."""
    text = str(path)
    if re.fullmatch(r"[\w./:-]+", text):
        return text
    if not re.search(r"""[$`"“”„!%\n]|\\(\\|$)""", text):
        return f'"{text}"'  # which sh, cmd.exe and PowerShell all read alike
    if sys.platform != "win32":
        return shlex.quote(text)
    # No quoting stops both cmd.exe from expanding %name% and PowerShell from running $(this).
    return "RUN" if re.search(r'[$`"“”„%\n]', text) else f'"{text}"'


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns, the first to the left and the others to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip()

    return "\n".join(map(line, rows))


@contextmanager
def progress() -> Iterator[Update]:
    """A progress display that suits where the output is going."""
    if _in_jupyter() and not _quiet.get():
        update = _notebook_bar()
        yield update
        update(1.0, "done")
    elif sys.stderr.isatty() and not _quiet.get():
        with _terminal_bar() as update:
            yield update
    else:
        yield _log_lines()


@contextmanager
def _terminal_bar() -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = BarColumn(24), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    # No refreshing thread: it would take turns with training for the interpreter and a core.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda done, text: bar.update(task, completed=done, description=text, refresh=True)


def _notebook_bar() -> Update:
    display = sys.modules["IPython.display"]
    handle = display.display(display.HTML(""), display_id=True)
    return lambda done, text: handle.update(
        display.HTML(f'<progress value="{done:.3f}"></progress> {text}')
    )


def _log_lines() -> Update:
    started = time.monotonic()
    due = 0.0

    def update(done: float, text: str) -> None:
        nonlocal due
        if (elapsed := time.monotonic() - started) >= due:
            due = elapsed + max(LINE_EVERY, min(elapsed / 5, 300))
            say(f"{done:4.0%}  {text}")

    return update


def _in_jupyter() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")
