"""run.json: all that was asked for and decided before training began."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from seqlab.config import Settings
from seqlab.plan import Plan

FORMAT = 3
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    seqlab_format: int = FORMAT
    data: tuple[str | None, ...]
    """Absolute paths and names of data sets. None stands for data that was in memory."""
    val: tuple[str | None, ...]
    fingerprint: str
    """A hash of the data, as it was read and split."""
    settings: Settings
    options: dict[str, Any]
    """The task's own, as is `meta`. Each task gives them their types."""
    speed: float | None = None
    """Of the hardware, as the plan took it: see `Hardware.speed`."""
    plan: Plan
    meta: dict[str, Any]
    """What the trained model must know of its data."""


def from_json(value: object, kind: type[T]) -> T:
    """Dataclasses from plain values, whose types are checked."""
    return msgspec.convert(value, kind)


def to_json(value: object) -> Any:
    return msgspec.to_builtins(value)
