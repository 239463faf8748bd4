"""Labelled texts, tidied and split three ways."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from seqlab.console import shorten
from seqlab.data.sources import Inputs, ReadContext, Source, listed
from seqlab.data.split import DedupRule, dedup_ids, hold_out, overlap_note, text_hash
from seqlab.data.text import fingerprint, folded
from seqlab.errors import SeqlabError
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.reading import Labelled, Reader

TEST_SHARE, MAX_TEST = 0.1, 5000
VAL_SHARE, MAX_VAL = 0.1, 2000
SMALL_CLASS = 10
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Examples:
    classes: list[str]
    """Commonest first."""
    train: Labelled
    val: Labelled
    """Picks the weights to keep, the blend and the calibration."""
    test: Labelled
    """Gives the score, and has no part in any choice."""
    reader: Reader
    notes: list[str]
    overlap: str | None
    dedup: DedupRule

    def ids(self, part: Labelled) -> np.ndarray:
        index = {label: i for i, label in enumerate(self.classes)}
        return np.array([index[label] for label in part.labels])

    def describe(self) -> str:
        sizes = (
            f"Data: {len(self.train):,} texts to train on, {len(self.val):,} to tune "
            f"and calibrate on, {len(self.test):,} held out."
        )
        return "\n".join(filter(None, [sizes, *self.notes, self.overlap]))

    @property
    def fingerprint(self) -> str:
        parts = self.train, self.val, self.test
        return fingerprint(*(strings for part in parts for strings in (part.texts, part.labels)))


def read_examples(
    inputs: Inputs, options: ClassifyOptions, ctx: ReadContext, dedup: DedupRule = "meaning"
) -> Examples:
    reader = Reader(ctx, options.text, options.label, options.group)
    data = reader.read(inputs.data, "train")
    notes = _merge_spellings(data)
    data = _without_repeats(data, notes, dedup)
    counts = Counter(data.labels)
    classes = sorted(counts, key=lambda label: (-counts[label], label))
    if len(classes) == 1:
        raise SeqlabError(
            f"Every text has the label {classes[0]!r}. A classifier needs two or more."
        )
    if len(classes) > min(MAX_CLASSES, max(2, 0.7 * len(data))):
        raise SeqlabError(
            f"There are {len(classes):,} different labels for {len(data):,} texts. seqlab takes up "
            f"to {MAX_CLASSES:,} classes, each with several texts. Is --label the right column?"
        )
    listed = ", ".join(f"{shorten(label, 30)} {counts[label]:,}" for label in classes[:20])
    notes.insert(0, f"Classes ({len(classes)}): {listed}{', ...' if len(classes) > 20 else ''}")
    if small := [label for label in classes if counts[label] < SMALL_CLASS]:
        notes.append(
            f"Warning: too few texts (under {SMALL_CLASS}) to learn or score well: "
            + shorten(", ".join(small), 200)
        )

    overlap, labels = None, np.array(data.labels, object)
    keys = np.array([*map(text_hash, data.groups)] or dedup_ids(data.texts, dedup))

    def split(rows: np.ndarray, share: float, limit: int) -> tuple[np.ndarray, Labelled]:
        mask = hold_out(keys[rows].tolist(), min(share, limit / len(rows)), labels[rows].tolist())
        return rows[~mask], data.take(rows[mask].tolist())

    rest = np.arange(len(data))
    if inputs.val:
        test = read_to_score(inputs.val, reader, classes, "val")
        overlap = overlap_note(test.texts, data.texts, "texts")
    else:
        rest, test = split(rest, TEST_SHARE, MAX_TEST)
        if not test:
            unit = "groups" if data.groups else "different texts"
            raise SeqlabError(f"Too few {unit} to hold any out. The minimum is 2 in a class.")
    rest, val = split(rest, VAL_SHARE, MAX_VAL)
    train = data.take(rest.tolist())
    return Examples(classes, train, val or train, test, reader, notes, overlap, dedup)


def read_to_score(
    sources: tuple[Source, ...], like: Reader, classes: list[str], part: str
) -> Labelled:
    """Labelled texts, with their labels spelt as the model's are."""
    data = Reader(like.ctx, like.text, like.label, classes=set(classes)).read(sources, part)
    known, near = set(classes), {folded(label): label for label in reversed(classes)}
    data.labels = [x if x in known else near.get(folded(x), x) for x in data.labels]
    if set(data.labels).isdisjoint(classes):
        raise SeqlabError(
            f"None of the labels in {listed(sources)} (such as {shorten(data.labels[0], 30)!r}) "
            f"is one of the training labels: {shorten(', '.join(classes), 200)}"
        )
    return data


def _merge_spellings(data: Labelled) -> list[str]:
    """Give each label its commonest spelling, and return notes on what was found."""
    counts, spellings = Counter(data.labels), defaultdict(list)
    for label, _ in counts.most_common():
        spellings[folded(label)].append(label)
    notes = []
    usual: dict[str, str] = {}
    for plain, (first, *others) in spellings.items():
        if others:
            # In a code such as Am or AM the case may be the meaning, if neither form is rare.
            is_code = len(plain) <= 2 and 3 * counts[others[0]] >= counts[first]
            usual |= {} if is_code else dict.fromkeys(others, first)
            done, listed = "kept apart" if is_code else "merged", ", ".join([first, *others])
            notes.append(f"Labels that differ only in case or form, {done}: {listed}")
    data.labels = [usual.get(label, label) for label in data.labels]
    return notes[:10]


def _without_repeats(data: Labelled, notes: list[str], dedup: DedupRule) -> Labelled:
    """One row for each text, unless its labels conflict: then their counts are evidence."""
    rows = defaultdict(list)
    for row, text in enumerate(data.texts):
        rows[text].append(row)
    kept, conflicts = [], 0
    for same in rows.values():
        conflicting = len(same) > 1 and len({data.labels[row] for row in same}) > 1
        kept += same if conflicting else same[:1]
        conflicts += conflicting
    if len(kept) < len(data):
        notes.append(f"Dropped {len(data) - len(kept):,} repeated rows.")
    if conflicts:
        notes.append(f"Texts with conflicting labels, all kept: {conflicts:,}.")
    if data.groups:  # a dropped row still ties its group to the others that have its text
        data.groups = _linked(dedup_ids(data.texts, dedup), data.groups)
    return data.take(sorted(kept))


def _linked(dedup: list[int], groups: list[str]) -> list[str]:
    """One name for all the rows that a chain of duplicates and shared groups connects."""
    ids: dict[tuple[bool, str | int], int] = {}
    ends = [
        (
            ids.setdefault((False, twin), len(ids)),
            ids.setdefault((bool(group), group or twin), len(ids)),
        )
        for twin, group in zip(dedup, groups, strict=True)
    ]
    left, right = np.array(ends).T
    links = sparse.coo_array((np.ones(len(ends)), (left, right)), shape=(len(ids), len(ids)))
    return [str(part) for part in connected_components(links, directed=False)[1][left]]
