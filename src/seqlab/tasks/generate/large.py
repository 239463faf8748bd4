"""A text too large to hold in memory: read a block at a time, and encoded once into a cache.

Each block has a place from 0 to 1, and neighbours' places are far apart, so any range of places is
an even sample of the text. The lowest are held out, the next are the sample that stays in memory,
and training takes as wide a range as there is time to prepare.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from seqlab import console
from seqlab.data.cache import cached
from seqlab.data.sources import ReadContext
from seqlab.data.text import text_blocks
from seqlab.data.tokenizer import Tokenizer
from seqlab.tasks.generate.layout import SEAMS, Layout, item_hash, items_of
from seqlab.tasks.generate.windows import encode
from seqlab.training.cost import COST

SAMPLE_BYTES = 6_000_000
CHARACTERS_AT_ONCE = 2_000_000
MAX_HASHED_ITEMS = 10_000_000
GOLDEN = (5**0.5 - 1) / 2
PREPARATION_SHARE = 0.15  # of the budget

Block = tuple[float, bool, str]
"""Its place, whether it begins a file, and its text."""


def choose_stride(size: int, seconds: float | None, ctx: ReadContext) -> int:
    """Training takes 1 block in this many: all that there is time to prepare. Says so at once."""
    reading = size / COST.read_bytes
    encoding = size / (COST.tokenized_bytes * min(os.cpu_count() or 1, 8))
    whole = f"Preparing all {size / 1e6:,.0f} MB takes about {console.duration(reading + encoding)}"
    if seconds is None or encoding <= PREPARATION_SHARE * seconds:
        ctx.note(f"{whole} the first time, and is then cached.")
        return 1
    stride = 2 ** math.ceil(math.log2(encoding / (PREPARATION_SHARE * seconds)))
    cost = "would use up" if reading + encoding > seconds else "is too much of"
    ctx.note(f"{whole}, which {cost} --time. Training on 1 part in {stride}, spread evenly.")
    if reading > seconds / 2:
        ctx.note(
            f"Even reading it takes about {console.duration(reading)}, so --time may be overrun."
        )
    return stride


@dataclass(frozen=True)
class Large:
    files: list[Path]
    encoding: str | None
    layout: Layout
    size: int
    digest: str
    """Of the files' bytes."""
    val_share: float
    stride: int

    def sample(self) -> tuple[list[str], list[str]]:
        """The held-out texts, and an even sample of the training texts."""
        val: list[str] = []
        train: list[str] = []
        end = self.val_share + min(SAMPLE_BYTES / self.size, 1 / self.stride)
        for place, _, block in self._blocks(0, end):
            (val if place < self.val_share else train).extend(items_of(block, self.layout))
        return val, train

    def parts(self) -> Iterator[list[str]]:
        """All the training texts, a few megabytes at a time."""
        return (texts for texts, _ in self._groups())

    def tokens(self, tokenizer: Tokenizer, start: int) -> np.ndarray:
        """The training text's ids, as `encode` lays them out, mapped from the cache."""
        kind, items = np.int16 if tokenizer.size < 2**15 else np.int32, self.layout != "prose"

        def write(path: Path) -> None:
            with path.open("wb") as file, console.progress() as show:
                done = 0
                for texts, begin_files in self._groups():
                    rows = encode(texts, tokenizer, start, items)
                    continuing = [] if items else rows.starts[~np.array(begin_files)]
                    file.write(np.delete(rows.tokens[:-1], continuing).astype(kind).data)
                    done += sum(len(text.encode()) for text in texts)
                    show(min(1, done * self.stride / self.size), f"encoded {done / 1e6:,.0f} MB")
                file.write(np.array([tokenizer.eos], kind).data)

        name = hashlib.sha256(f"{start} {tokenizer.to_json()}".encode()).hexdigest()[:16]
        # Copy-on-write, because PyTorch wants an array that it could write to.
        return np.memmap(cached("corpora", self.key, f"{name}.tokens", write), kind, "c")

    def item_hashes(self) -> np.ndarray:
        def write(path: Path) -> None:
            parts = [np.unique(np.fromiter(map(item_hash, p), np.int64)) for p in self.parts()]
            path.write_bytes(np.unique(np.concatenate(parts)).data)

        return np.fromfile(cached("corpora", self.key, "items", write), np.int64)

    @cached_property
    def key(self) -> str:
        """Names the cache's entry, and changes with anything that would change its contents."""
        parts = self.digest, self.encoding, self.layout, self.val_share, self.stride
        return json.dumps([*parts, self.size])

    def _groups(self) -> Iterator[tuple[list[str], list[bool]]]:
        """Training texts, with whether each block among them begins a file."""
        texts: list[str] = []
        begins, size = [], 0
        for _, is_first, block in self._blocks(self.val_share, self.val_share + 1 / self.stride):
            texts += items_of(block, self.layout)
            begins.append(is_first)
            if (size := size + len(block)) > CHARACTERS_AT_ONCE and texts:
                yield texts, begins
                texts, begins, size = [], [], 0
        if texts:
            yield texts, begins

    def _blocks(self, low: float, high: float) -> Iterator[Block]:
        blocks = self._all_blocks() if self.stride == 1 else self._taken_blocks()
        return (block for block in blocks if low <= block[0] < high)

    def _all_blocks(self) -> Iterator[Block]:
        numbers = count()
        for file in self.files:
            for i, text in enumerate(text_blocks(file, self.encoding, SEAMS[self.layout])):
                yield next(numbers) * GOLDEN % 1, i == 0, text

    def _taken_blocks(self) -> Iterator[Block]:
        """Copied to the cache, so that the rest of the text need be passed over only once."""

        def write(path: Path) -> None:
            end = self.val_share + 1 / self.stride
            with path.open("w", encoding="ascii") as file:
                file.writelines(json.dumps(b) + "\n" for b in self._all_blocks() if b[0] < end)

        with cached("corpora", self.key, "blocks", write).open(encoding="ascii") as file:
            yield from map(json.loads, file)
