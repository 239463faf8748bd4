"""A published encoder as it is: its vectors of the texts, and the linear probes on them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqlab import console
from seqlab.data.batches import Rows
from seqlab.errors import SeqlabError
from seqlab.pretrained import encoder, tuning
from seqlab.pretrained.pooling import Pooling
from seqlab.tasks.classify.data import Examples
from seqlab.tasks.classify.network import in_batches
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.classify.probe import ITERATIONS, Probe, fit_probe
from seqlab.tasks.classify.reading import Labelled
from seqlab.tasks.published import published_of, shape_of
from seqlab.tasks.setup import Setup
from seqlab.training.cost import COST

MAX_CONTEXT = 512  # for a model that states no limit of its own
TEXTS_AT_ONCE = 2000


class FrozenEncoder:
    """The model as it was published. It reads each text once."""

    def __init__(self, setup: Setup[ClassifyOptions]) -> None:
        self.published = published = published_of(setup)
        self.pooling, asked = published.pooling or Pooling(), setup.settings.context
        limit = min(self.pooling.max_length or MAX_CONTEXT, published.max_positions)
        least = len(published.tokenizer.prefix + published.tokenizer.suffix) + 1
        if asked and not least <= asked <= limit:
            raise SeqlabError(f"{published.name} takes a --context from {least} to {limit:,}.")
        self.context, self.known = asked or limit, dict[str, np.ndarray]()
        self.device = published.hardware.device
        self.backbone = published.backbone(shape_of(published, self.context)).to(self.device)

    def encode(self, texts: Sequence[str]) -> Rows:
        return encoder.encode(texts, self.published.tokenizer, self.pooling, self.context)

    def speed(self, texts: Labelled, classes: int) -> float:
        """The characters of such texts that are read and probed in a second, at speed 1."""
        sample = texts.thinned(50_000, min_count=50)
        reading = self.encode(sample.texts).lengths.sum() / tuning.reading_speed(self.published)
        probing = 4 * ITERATIONS * classes * self.published.sizes.width * len(sample)
        return sample.characters / (reading + probing / COST.pretrained_parameter_tokens)

    def vectors(self, texts: Sequence[str]) -> Tensor:
        new = [text for text in dict.fromkeys(texts) if text not in self.known]
        embed = partial(encoder.embed, self.backbone, self.pooling)
        with console.quietly(len(new) <= TEXTS_AT_ONCE), console.progress() as show:
            for start in range(0, len(new), TEXTS_AT_ONCE):
                show(start / len(new), f"the encoder is reading {len(new):,} texts")
                some = new[start : start + TEXTS_AT_ONCE]
                vectors = in_batches(embed, self.encode(some), self.device)
                self.known.update(zip(some, vectors, strict=True))
        return torch.from_numpy(np.stack([self.known[text] for text in texts]))

    def probes(
        self, data: Examples, read: Labelled, count: int, val: Labelled
    ) -> tuple[tuple[Probe, Probe], np.ndarray]:
        """One fitted on the first `count` texts that are `read`, and one on them all; and the
        validation texts' scores, by a probe that had not seen them."""
        x, truth = self.vectors(read.texts), torch.from_numpy(data.targets(read).toarray()).float()
        names = self.vectors([re.sub(r"[\W_]+", " ", name) for name in data.classes])

        def fit(rows: Any) -> Probe:
            return fit_probe(x[rows], truth[rows], names, data.is_multi_label)

        final = fit(...)
        if data.folds is None:
            scored = final if count == len(read) else fit(slice(count))
            return (scored, final), scored(self.vectors(val.texts)).numpy()
        scores = np.zeros(truth.shape, np.float32)
        for is_out in (data.folds == fold for fold in np.unique(data.folds)):
            scores[is_out] = fit(~is_out)(x[is_out]).numpy()
        return (final, final), scores
