"""IWSLT's files of TED talks, as they are distributed."""

import html
import re
from pathlib import Path

from seqlab.data.text import split_lines, suffix

ABOUT_A_TALK = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b"
)
SEGMENT = re.compile(r"<seg\b[^<>]*>(.*?)</seg>")


def sentences(path: Path, text: str) -> list[str] | None:
    """Those of a training file, or of a development or test file. None for any other file."""
    if path.name.lower().startswith("train.tags."):
        return [line for line in split_lines(text) if not ABOUT_A_TALK.match(line)]
    if suffix(path) == ".xml" and "<mteval" in text[:1000]:
        return [html.unescape(segment) for segment in SEGMENT.findall(text)]
    return None
