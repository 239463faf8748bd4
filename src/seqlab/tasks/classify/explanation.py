"""Which words moved a decision, found by leaving each one out (Li, Monroe and Jurafsky 2016).

It asks the whole classifier, blend and all, so it needs to know nothing of what is inside.
"""

import re
from typing import NamedTuple

import numpy as np

from seqlab.tasks.classify.fields import MARK

MAX_PARTS = 60  # a longer text is taken a phrase at a time
WORD = re.compile(r"\s*(?:[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+)")


class Explanation(NamedTuple):
    label: str
    confidence: float
    words: list[str]
    """The text, in parts: words, or the letters of a single word, or phrases of a long text."""
    pulls: list[float]
    """How much each part adds to the log odds of the label."""


def words_of(text: str) -> list[str]:
    words = WORD.findall(text.strip())
    words = list(words[0]) if len(words) == 1 else words
    size = max(1, -(-len(words) // MAX_PARTS))
    return ["".join(words[i : i + size]) for i in range(0, len(words), size)]


def without_each(words: list[str]) -> list[str]:
    """The marks between fields stay."""
    gaps = [f" {MARK}" * word.count(MARK) for word in words]
    return ["".join([*words[:i], gap, *words[i + 1 :]]) for i, gap in enumerate(gaps)]


def pulls(probs: np.ndarray, label: int, is_multi_label: bool) -> list[float]:
    """From the probabilities of the whole text, and then of the text without each part."""
    against = 1 - probs[:, label] if is_multi_label else np.delete(probs, label, 1).sum(1)
    log_odds = np.log(probs[:, label] + 1e-300) - np.log(against + 1e-300)
    return (log_odds[0] - log_odds[1:]).tolist()
