"""A task's part of a report. Its `views.sections(model, share)` gives the sections, where `share`
is of the report's time and size; and its `views.measures(model)` says how runs are ranked."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

EXAMPLES = 5
BLOCKS = 20  # parts of the held-out data, over which a lead must hold to count


class Section(NamedTuple):
    title: str
    note: str
    body: Markup
    leads: bool = False
    """Whether it answers the user's question, and so comes before the verdict."""


Sections = tuple[list[Section], bool]
"""With whether any of them quotes the user's data."""


class Metric(NamedTuple):
    title: str
    spec: str = ".3f"
    higher_is_better: bool = False


class Measures(NamedTuple):
    metrics: Mapping[str, Metric]
    """By their keys among the scores. The first ranks the runs."""
    loss: str
    """The unit of the learning curve."""
    basis: Mapping[str, object]
    """What two runs must share besides their data, for their scores to compare."""
    blocks: Callable[[], Sequence[float]]
    """The first metric on each of some parts of the held-out data, which must be in place."""
