"""What a trained generator must know of its text."""

from dataclasses import dataclass, field

from seqlab.data.split import DedupRule
from seqlab.tasks.generate.layout import Layout


@dataclass(frozen=True)
class LargeText:
    """Which part of a text that is too large for memory was taken."""

    stride: int
    digest: str
    size: int | None = None
    """In bytes. Without it, a packed file is taken to be a third of its text."""


@dataclass(frozen=True)
class Meta:
    layout: Layout
    start: int
    """The token that a sample begins from."""
    alphabet: str
    longest: int
    """The characters in the longest item."""
    dedup: DedupRule
    large: LargeText | None = None
    columns: tuple[tuple[str, ...], str | None] | None = None
    """Of the text and the label, unless the data was plain text."""
    labels: dict[str, int] = field(default_factory=dict)
    """How many training items each has, commonest first."""
