"""The options of `--task classify`."""

from dataclasses import dataclass

from seqlab.config import TextOptions, option


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(TextOptions):
    text: str | None = option(None, "the name or number of the column of texts. Default: inferred.")
    label: str | None = option(None, "the column of labels. Default: inferred.")
    group: str | None = option(
        None, "a column, such as the author, whose rows must stay on one side of the split."
    )


OPTIONS = ClassifyOptions
