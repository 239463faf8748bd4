"""A task's part of a report. Its `views.sections(model, share)` gives them, where `share` is of
the report's time and size."""

from typing import NamedTuple

from markupsafe import Markup

EXAMPLES = 5


class Section(NamedTuple):
    title: str
    note: str
    body: Markup


Sections = tuple[list[Section], bool]
"""With whether any of them quotes the user's data."""

GONE = Markup("<p class='note'>The run's data has moved or changed, so this cannot be shown.</p>")
