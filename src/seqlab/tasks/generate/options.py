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
    text: tuple[str, ...] = option((), "a table's columns, whose cells make an item of each row.")
    label: tuple[str, ...] = option(
        (), "a column of categories to learn the style of, or `file` if each file is one."
    )
    members: int | None = option(
        None,
        "networks in the ensemble, each of --width. Default: what a small text's --time allows.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("members")
        if self.lines and self.records:
            raise SeqlabError("Give only one of --lines and --records.")
        if len(self.label) > 1:
            raise SeqlabError("To generate, --label takes one column.")


OPTIONS = GenerateOptions
