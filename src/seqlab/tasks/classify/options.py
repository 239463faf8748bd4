"""The options of `--task classify`."""

from dataclasses import dataclass

from seqlab.config import TextOptions, option


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(TextOptions):
    text: tuple[str, ...] = option(
        (), "the names or numbers of the columns of text, read together. Default: inferred."
    )
    label: tuple[str, ...] = option(
        (), "the column of labels, or a column of 0 and 1 for each. Default: inferred."
    )
    multi_label: bool | None = option(
        None,
        "whether a cell such as a|b holds several labels. Default: inferred.",
        "--no-multi-label",
    )
    group: str | None = option(
        None, "a column, such as the author, whose rows must stay on one side of the split."
    )


OPTIONS = ClassifyOptions
