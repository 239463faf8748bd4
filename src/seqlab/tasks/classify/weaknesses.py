"""Which classes a classifier gets wrong, and how."""

import numpy as np

from seqlab.console import shorten
from seqlab.tasks.model import Scores

FEW_TEXTS = 10  # held out, with which a class's figures are rough


def weakest_first(scores: Scores) -> list[int]:
    """The places of the classes that have held-out texts, by F1."""
    figures = [*scores["classes"].values()]
    present = (i for i, each in enumerate(figures) if each["texts"])
    return sorted(present, key=lambda i: (figures[i]["f1"], -figures[i]["texts"]))


def reason(scores: Scores, place: int, known: list[str]) -> str:
    """Whichever costs this class more: the texts that it misses, or those that it takes."""
    names = [*scores["classes"]]
    figures = scores["classes"][names[place]]
    if names[place] not in known:
        return "It is not among the training labels."
    if figures["f1"] == 1:
        return "No mistakes."
    if misses := figures["recall"] <= figures["precision"] or not figures["recall"]:
        said = f"It is missed on {1 - figures['recall']:.0%} of its texts"
    else:
        said = f"It is wrong {1 - figures['precision']:.0%} of the times that it is given"
    if "confusion" in scores:
        matrix = np.array(scores["confusion"])
        counts = (matrix[place] if misses else matrix[:, place]) * (np.arange(len(names)) != place)
        if counts.max() > 1:
            other = f"“{shorten(names[counts.argmax()], 200)}”"
            said += f"; {counts.max():,} of those {'are taken for' if misses else 'are'} {other}"
    rough = " With so few texts, that is rough." if figures["texts"] < FEW_TEXTS else ""
    return f"{said}.{rough}"


def confusion_among(scores: Scores, count: int) -> tuple[list[str], np.ndarray]:
    """The names and the matrix. With over `count` classes, it has the weakest, each followed by
    what it is most taken for; and one more column, for the answers that are none of those."""
    names, matrix = [*scores["classes"]], np.array(scores["confusion"])
    if len(names) <= count:
        return names, matrix
    mistakes = matrix - np.diag(matrix.diagonal())
    pairs = ((i, mistakes[i].argmax() if mistakes[i].any() else i) for i in weakest_first(scores))
    kept = [*dict.fromkeys(int(i) for pair in pairs for i in pair)][:count]
    others = np.delete(matrix[kept], kept, axis=1).sum(1, keepdims=True)
    return [names[i] for i in kept], np.hstack([matrix[np.ix_(kept, kept)], others])
