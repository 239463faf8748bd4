"""How good a generator is, in plain words."""

import math
from collections.abc import Iterable

import numpy as np

from seqlab.pretrained.names import EXAMPLES, is_latin
from seqlab.tasks.generate.baseline import MIXER
from seqlab.tasks.generate.corpus import Corpus, subsample
from seqlab.tasks.generate.layout import SHORT_ITEM, Layout
from seqlab.tasks.model import Scores
from seqlab.training.history import History

COPIED_SPAN = 32  # bytes: about six English words, or eleven Chinese characters
FEW_CHARACTERS, SMALL_TEXT = 2000, 500_000
SMALL_GAP, LARGE_GAP = 0.1, 0.25  # how much lower the training loss is, as a share


def against_baseline(scores: Scores) -> list[str]:
    baseline = scores["baseline"]
    if scores["nats_per_char"] is None:
        ours, theirs = scores["perplexity"], baseline["perplexity"]
        lead = f"Held-out perplexity: {ours:.1f} a word ({scores['unknown_rate']:.1%} are <unk>)."
        versus = f"{theirs:.1f}"
    else:
        ours, theirs = scores["nats_per_char"], baseline["nats_per_char"]
        lead = f"Held-out loss: {ours:.3f} nats a character ({scores['bits_per_char']:.2f} bits)."
        versus = f"{theirs:.3f}"
    if math.isclose(ours, theirs, rel_tol=0.005):
        outcome = "is level with"
    else:
        outcome = "beats" if ours < theirs else "does not beat"
    lines = [lead, f"That {outcome} the baseline, a {baseline['name']}, which scores {versus}."]
    if scores.get("subsample"):
        lines.append(f"Both were scored on {scores['subsample']:.0%} of the held-out text.")
    if scores["characters"] < FEW_CHARACTERS:
        lines.append(f"With only {scores['characters']:,} characters held out, the score is rough.")
    return lines


def advice(history: History, train_loss: float, epochs: float, members: int = 1) -> str:
    """Whether time or data is the limit, from the held-out curve and its gap to training."""
    gap = 1 - train_loss / max(history.best_loss, 1e-9)
    evidence = f"after {epochs:.2g} passes" if epochs < 10 else f"after {epochs:.0f} passes"
    evidence += f", the loss on training text is {abs(gap):.0%} {'lower' if gap > 0 else 'higher'}"
    if members > 1 and history.ending != "budget":
        return f"More data would help, and more time would not: {evidence}."
    if members > 1 and gap > SMALL_GAP:
        return f"More time would help a little, and more data would help more: {evidence}."
    if not history.was_falling() and gap < SMALL_GAP:
        return f"The held-out loss has levelled off, so more time would not help: {evidence}."
    if epochs < 1 and history.ending == "budget":  # the gap is then not from overfitting
        return f"More time would help: after {epochs:.2g} passes, some of the text is still unread."
    if not history.was_falling() or gap > LARGE_GAP:
        return f"More data would help, and more time would not: {evidence}."
    more = "steps (--steps)" if history.ending == "converged" else "time"
    if gap < SMALL_GAP:
        return f"More {more} would help: the held-out loss was still falling, and {evidence}."
    return f"More {more} would help a little, and more data would help more: {evidence}."


def published_advice(corpus: Corpus) -> list[str]:
    """For a small text that is made of words, unlike a list of names or a genome."""
    sample = "".join(corpus.bare(subsample(corpus.train, corpus.layout, 20_000)))
    is_worded = corpus.layout == "prose" or corpus.characters > SHORT_ITEM * corpus.whole["items"]
    if corpus.characters > SMALL_TEXT or not is_worded or len({*sample}) < 20:
        return []
    start = f"--init {EXAMPLES['causal']} for English" if is_latin(sample) else "--init OWNER/MODEL"
    return [f"With so little text, next try a published model that knows its language: {start}."]


def copied_share(samples: list[str], layout: Layout, train: Iterable[list[str]]) -> float:
    """The share of items that are training items, or of prose that is in long copied runs."""
    if layout != "prose":
        known = set().union(*(set(samples).intersection(items) for items in train))
        return sum(sample in known for sample in samples) / len(samples)
    marks = np.concatenate(copied_characters(samples, train))
    return float(marks.sum() / max(1, len(marks)))


def copied_characters(samples: list[str], train: Iterable[list[str]]) -> list[np.ndarray]:
    """For each sample, whether each character is in a long run that the training text has."""
    sample = "\0".join(samples).encode().ljust(COPIED_SPAN, b"\0")
    spans, block = _span_hashes(sample), 1 << 20
    copied = np.zeros(len(spans), dtype=bool)
    suspect = np.zeros(1 << 20, dtype=bool)  # by a hash's top 20 bits, to skip most comparisons
    suspect[spans >> np.uint64(44)] = True
    for text in ("\0".join(texts).encode() for texts in train):
        for start in range(0, len(text), block):
            hashes = _span_hashes(text[start : start + block + COPIED_SPAN])
            copied |= np.isin(spans, hashes[suspect[hashes >> np.uint64(44)]])
    begins = np.frombuffer(sample, np.uint8) & 0xC0 != 0x80
    marks = (np.convolve(copied, np.ones(COPIED_SPAN)) > 0)[begins]
    ends = np.cumsum([len(sample) + 1 for sample in samples])
    return [marks[end - 1 - len(s) : end - 1] for s, end in zip(samples, ends, strict=True)]


def copying(share: float, samples: list[str], layout: Layout, where: str) -> str:
    if layout != "prose":
        return f"Copied: {share:.0%} of {len(samples)} sampled items are in {where}."
    return (
        f"Copied: {share:.0%} of {sum(map(len, samples)):,} sampled characters, counting runs of "
        f"{COPIED_SPAN} bytes or more that are in {where}."
    )


def _span_hashes(text: bytes) -> np.ndarray:
    """A hash of each run of `COPIED_SPAN` bytes, built by doubling the length of the runs."""
    hashes, length = np.frombuffer(text, dtype=np.uint8).astype(np.uint64), 1
    while length < COPIED_SPAN:
        hashes = (hashes[:-length] * MIXER ^ hashes[:-length] >> np.uint64(29)) + hashes[length:]
        length *= 2
    return hashes * MIXER
