"""The options of `--task translate`."""

from dataclasses import dataclass

from seqlab.config import TextOptions, option
from seqlab.errors import SeqlabError


@dataclass(frozen=True, kw_only=True)
class TranslateOptions(TextOptions):
    source: str | None = option(None, "a table's column to translate from. Default: inferred.")
    target: tuple[str, ...] = option((), "the column to translate into.")
    attention: bool = option(
        True, "whether a recurrent decoder attends to the source.", "--no-attention"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.target) > 1:
            raise SeqlabError("To translate, --target takes one column.")


OPTIONS = TranslateOptions
