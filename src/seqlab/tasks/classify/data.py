"""Labelled texts, tidied and split three ways."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from seqlab.console import shorten
from seqlab.data.sources import Inputs, ReadContext, Source, listed
from seqlab.data.split import DedupRule, dedup_ids, folds_of, hold_out, overlap_note, text_hash
from seqlab.data.text import fingerprint, folded
from seqlab.errors import SeqlabError
from seqlab.tasks.classify import labels
from seqlab.tasks.classify.fields import Fields
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.reading import Labelled, Reader

TEST_SHARE, MAX_TEST = 0.1, 5000
VAL_SHARE, MAX_VAL = 0.1, 2000  # or twice that, where each of several labels needs a threshold
MAX_CROSS_VALIDATED, FOLDS = 1000, 5  # texts; a tenth of so few would say little
SMALL_CLASS = 10
MAX_CLASSES = 1000


class Splitting(NamedTuple):
    max_cross_validated: int
    dedup: DedupRule = "meaning"
    fields: Fields | None = None
    """Those of a run that has already accepted this data."""


@dataclass(frozen=True)
class Examples:
    classes: list[str]
    """Commonest first."""
    train: Labelled
    val: Labelled
    """Picks the weights to keep, the blend and the calibration."""
    test: Labelled
    """Gives the score, and has no part in any choice."""
    is_test_given: bool
    folds: np.ndarray | None
    """Of each text, under cross-validation. All are then in `train`, in `val`, and in `test` too
    unless that is given."""
    reader: Reader
    notes: list[str]
    overlap: str | None
    dedup: DedupRule
    fields: Fields | None

    @cached_property
    def is_multi_label(self) -> bool:
        return labels.are_several(self.everything.labels)

    @cached_property
    def everything(self) -> Labelled:
        """The rows of DATA, starting with `train`."""
        whole = self.train.take(range(len(self.train)))
        for part in (self.val, self.test)[: 2 - self.is_test_given]:
            whole.extend(Labelled() if part is self.train else part)
        return whole

    def targets(self, part: Labelled) -> sparse.csr_array:
        return labels.targets(part.labels, self.classes)

    def describe(self) -> str:
        sizes = f"{len(self.train):,} texts to train on, {len(self.val):,} to tune and calibrate on"
        if self.folds is not None:
            sizes = f"{len(self.train):,} texts, so few that they are cross-validated"
        held_out = "" if self.test is self.train else f", {len(self.test):,} held out"
        return "\n".join(filter(None, [f"Data: {sizes}{held_out}.", *self.notes, self.overlap]))

    @property
    def fingerprint(self) -> str:
        parts = self.train, self.val, self.test
        return fingerprint(*(strings for part in parts for strings in (part.texts, part.labels)))


def read_examples(
    inputs: Inputs, options: ClassifyOptions, ctx: ReadContext, how: Splitting
) -> Examples:
    reader = Reader(ctx, options.text, options.label, options.group, options.multi_label)
    data = reader.read(inputs.data, "train")
    spellings, notes = labels.usual_spellings(data.labels)
    data.labels = labels.respelt(data.labels, spellings) if spellings else data.labels
    if not how.fields:
        labels.refuse_other_jobs(labels.counted(data.labels), data.texts)
    data = _without_repeats(data, notes, how.dedup)
    counts, is_multi_label = labels.counted(data.labels), labels.are_several(data.labels)
    classes = _classes(counts, len(data), is_multi_label, notes)

    keys = np.array([*map(text_hash, data.groups)] or dedup_ids(data.texts, how.dedup))
    rarest = {c: min(labels.members(c), key=counts.__getitem__, default="") for c in {*data.labels}}
    strata = np.array([rarest[cell] for cell in data.labels], object)

    def split(rows: np.ndarray, share: float, limit: int) -> tuple[np.ndarray, Labelled]:
        mask = hold_out(keys[rows].tolist(), min(share, limit / len(rows)), strata[rows].tolist())
        return rows[~mask], data.take(rows[mask].tolist())

    rest, overlap, folds = np.arange(len(data)), None, None
    if inputs.val:
        test = read_to_score(inputs.val, reader, classes, is_multi_label, "val")
        overlap = overlap_note(test.texts, data.texts, "texts")
    else:
        rest, test = split(rest, TEST_SHARE, MAX_TEST)
        if not test:
            unit = "groups" if data.groups else "different texts"
            raise SeqlabError(f"Too few {unit} to hold any out. The minimum is 2 in a class.")
    if len(data) <= how.max_cross_validated and len({*keys}) >= FOLDS:
        folds, train = folds_of(keys.tolist(), strata.tolist(), FOLDS), data
        val, test = data, test if inputs.val else data
    else:
        rest, val = split(rest, VAL_SHARE, MAX_VAL * (1 + is_multi_label))
        train = data.take(rest.tolist())
    return Examples(
        classes, train, val or train, test, bool(inputs.val), folds, reader, notes, overlap,
        how.dedup, how.fields,
    )  # fmt: skip


def _classes(counts: Counter[str], texts: int, is_multi_label: bool, notes: list[str]) -> list[str]:
    classes = sorted(counts, key=lambda label: (-counts[label], label))
    if len(classes) < 2:
        found = f"Every text has the label {classes[0]!r}" if classes else "No text has a label"
        raise SeqlabError(f"{found}. A classifier needs two or more.")
    if len(classes) > min(MAX_CLASSES, max(2, 0.7 * texts)):
        raise SeqlabError(
            f"There are {len(classes):,} different labels for {texts:,} texts. seqlab takes up "
            f"to {MAX_CLASSES:,} classes, each with several texts. Is --label the right column?"
        )
    sizes = ", ".join(f"{shorten(label, 50)!r} ({counts[label]:,})" for label in classes[:20])
    kind = "Labels, any number for each text" if is_multi_label else "Classes"
    notes.insert(0, f"{kind} ({len(classes)}): {sizes}{', ...' if len(classes) > 20 else ''}")
    if small := [label for label in classes if counts[label] < SMALL_CLASS]:
        notes.append(
            f"Warning: too few texts (under {SMALL_CLASS}) to learn or score well: "
            + shorten(", ".join(small), 200)
        )
    return classes


def read_to_score(
    sources: tuple[Source, ...], like: Reader, classes: list[str], is_multi_label: bool, part: str
) -> Labelled:
    """Labelled texts, with their labels spelt as the model's are."""
    known, near = set(classes), {folded(label): label for label in reversed(classes)}
    data = Reader(like.ctx, like.text, like.label, None, is_multi_label, known).read(sources, part)
    found = labels.counted(data.labels)
    spellings = {x: near[folded(x)] for x in found if x not in known and folded(x) in near}
    if known.isdisjoint(found) and not spellings:
        raise SeqlabError(
            f"None of the labels in {listed(sources)} (such as {shorten(data.labels[0], 30)!r}) "
            f"is one of the training labels: {shorten(', '.join(classes), 200)}"
        )
    data.labels = labels.respelt(data.labels, spellings)
    return data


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
