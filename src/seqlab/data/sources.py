"""Where data comes from, and what every reader is given with it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from seqlab.errors import SeqlabError

Data = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
"""One or several files, folders or names of data sets. To forecast, also a DataFrame."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """A pandas DataFrame or Series."""

    value: object

    def __str__(self) -> str:
        return "<DataFrame>"


Source = str | InMemory
"""A string names a file, a folder or a data set."""


@dataclass(frozen=True)
class Inputs:
    """What a run is trained on, and what the user has held out."""

    data: tuple[Source, ...] = ()
    val: tuple[Source, ...] = ()


@dataclass
class ReadContext:
    """A reader prints nothing. What it infers or skips goes in `notes`."""

    encoding: str | None = None
    listener: Callable[[str], object] | None = None
    """Hears each note at once, for a caller that should not wait for the end of a long file."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SeqlabError(f"--encoding {self.encoding} is not a text encoding.") from None

    def note(self, text: str) -> None:
        self.notes.append(text)
        if self.listener:
            self.listener(text)


def as_sources(data: Data) -> tuple[Source, ...]:
    if data is None:
        return ()
    if hasattr(data, "iloc"):
        return (InMemory(data),)
    is_one = isinstance(data, str | os.PathLike) or not isinstance(data, Iterable)
    return (str(data),) if is_one else tuple(map(str, data))  # type: ignore[arg-type]


def listed(sources: Iterable[Source]) -> str:
    return ", ".join(map(str, sources))
