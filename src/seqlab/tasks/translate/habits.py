"""How the training sources were written, so that new ones can be put the same way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

SAMPLE = 5000
NEARLY_ALL = 0.95
HAN = "[\u3040-\u30ff\u3400-\u9fff]"
# After a word of three letters or more, so not after Mr. or an initial; and before two words.
SENTENCE_END = re.compile(
    r"(?:(?<=[^\W\d]{3}\.)(?<!Mrs\.)(?<!Prof\.)|(?<= \.)|(?<=[!?]))\s+(?=\S+\s+\S)"
    r"|(?<=[。！？])\s*(?=[^\s。！？”」』）])"
)


@dataclass(frozen=True)
class Habits:
    spacing: Literal["characters", "none"] | None = None
    """Whether there is a space after every character, or never one within Chinese or Japanese."""
    single_sentences: bool = False

    @classmethod
    def of(cls, sources: Sequence[str]) -> Self:
        sample = sources[:: 1 + len(sources) // SAMPLE]

        def mostly_lacks(pattern: str | re.Pattern[str]) -> bool:
            return sum(not re.search(pattern, text) for text in sample) >= NEARLY_ALL * len(sample)

        spacing: Literal["characters", "none"] | None = None
        if mostly_lacks(r"\S\S") and not mostly_lacks(" "):
            spacing = "characters"
        elif mostly_lacks(f"{HAN} ") and not mostly_lacks(HAN * 2):
            spacing = "none"
        are_sentences = sum(text.endswith((*".!?。！？",)) for text in sample) > len(sample) / 2
        return cls(spacing, are_sentences and mostly_lacks(SENTENCE_END))

    def spaced(self, text: str) -> str:
        if self.spacing == "characters":
            return " ".join("".join(text.split()))
        return re.sub(rf"(?<={HAN}) +(?={HAN})", "", text) if self.spacing else text

    def sentences(self, text: str) -> list[str]:
        """What to translate one at a time."""
        parts = SENTENCE_END.split(text) if self.single_sentences else [text]
        return [self.spaced(part) for part in parts if part]
