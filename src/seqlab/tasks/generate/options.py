"""The options of `--task generate`."""

from dataclasses import dataclass

from seqlab.config import TextOptions, option
from seqlab.errors import SeqlabError


@dataclass(frozen=True, kw_only=True)
class GenerateOptions(TextOptions):
    lines: bool | None = option(
        None, "whether each line is an item, such as a name. Default: detected.", "--no-lines"
    )
    records: bool = option(
        False, "the text between blank lines is an item, such as a tune or a recipe."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lines and self.records:
            raise SeqlabError("Give only one of --lines and --records.")


OPTIONS = GenerateOptions
