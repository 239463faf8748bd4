"""Where data comes from, and what every reader is given with it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqlab.data.catalogue import DATASETS
from seqlab.errors import SeqlabError

Data = str | os.PathLike[str] | Iterable[Any] | None
"""One or several files, folders or names of data sets; or data in memory: a frame, a Hugging Face
data set, a dict of columns, or a list of strings, pairs or records."""
FEW = 8  # strings, which are taken for names unless they have spaces
FILE_NAME = re.compile(r"(?i).{0,255}\.(txt|md|[ct]sv|jsonl?|xlsx?|ods|parquet|gz)")


class Name(str):
    """A string that is known to name a file, a folder or a data set, and not to be a text."""


@dataclass(frozen=True, eq=False)
class InMemory:
    value: object

    def __str__(self) -> str:
        return f"<{type(self.value).__name__}>"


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
    if isinstance(data, str | os.PathLike):
        return (str(data),)
    data = list(data) if isinstance(data, Iterator) else data
    if isinstance(data, list | tuple | set) and _are_names([*data]):
        return tuple(map(str, data))
    if isinstance(data, int | float | bytes):
        raise SeqlabError(f"DATA is a file, a frame or a list, not {data!r:.40}.")
    return (InMemory(data),)


def _are_names(items: Sequence[object]) -> bool:
    """Files, even if some are missing, as against texts."""
    if any(isinstance(item, Name | os.PathLike) for item in items[:100]):
        return True
    names = [item for item in items[:100] if isinstance(item, str)]
    if len(names) < len(items[:100]):
        return False
    is_terse = len(items) < FEW and all(re.fullmatch(r"[!-~]*", name) for name in names)
    return is_terse or 2 * sum(map(_is_a_name, names)) >= len(names)


def _is_a_name(text: str) -> bool:
    is_there = os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (they take any string)
    return is_there or text.partition(":")[0] in DATASETS or bool(FILE_NAME.fullmatch(text))


def in_memory(sources: Sequence[Source]) -> InMemory | None:
    """Data in memory comes alone."""
    return next((source for source in sources if isinstance(source, InMemory)), None)


def listed(sources: Iterable[Source]) -> str:
    return ", ".join(map(str, sources))
