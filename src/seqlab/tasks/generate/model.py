"""A trained text generator."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from seqlab import console
from seqlab.config import Sampling
from seqlab.data.sources import ReadContext, Source
from seqlab.data.tokenizer import EOS_ID, WORD
from seqlab.errors import SeqlabError
from seqlab.models.hybrid import Hybrid
from seqlab.tasks.generate import inside
from seqlab.tasks.generate.corpus import Corpus
from seqlab.tasks.generate.data import read_parts
from seqlab.tasks.generate.inside import NextToken, Reading
from seqlab.tasks.generate.labels import heading, known_label
from seqlab.tasks.generate.large import MAX_HASHED_ITEMS
from seqlab.tasks.generate.layout import item_hash
from seqlab.tasks.generate.meta import Meta
from seqlab.tasks.generate.metrics import Scorer, TextSplit
from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.sampler import Sampler
from seqlab.tasks.model import Evaluation, Graph, Model, as_texts, example_tokens

PROSE_LENGTH = 500
MAX_REJECTED = 2000  # copies in a row, after which `new_only` gives up


class Generator(Model[Meta, TextSplit]):
    """Writes text like its training data. The options are those of `seqlab.config.Sampling`."""

    meta_type = Meta
    headline = ("nats_per_char", "perplexity")
    takes_window = True
    module: LanguageModel

    @property
    def labels(self) -> list[str]:
        """What `label=` takes, commonest first."""
        return list(self.meta.labels)

    def generate(self, prompt: str = "", **options: Any) -> str:
        """The prompt and its continuation. Several samples are joined as the command does."""
        return "".join(self.stream(prompt, **options))

    def stream(self, prompt: str = "", **options: Any) -> Iterator[str]:
        """The text of `generate`, in pieces as it is written."""
        return filter(None, self.pieces(prompt, self.checked(prompt, Sampling.of(**options))))

    def samples(self, prompt: str = "", **options: Any) -> list[str]:
        """`n` samples, each the prompt and a continuation."""
        found = self.found(prompt, self.checked(prompt, Sampling.of(**options)))
        return [sample for sample in found if sample is not None]

    def next_tokens(self, prompt: str = "", count: int = 10, **options: Any) -> list[NextToken]:
        """The likeliest tokens to follow the prompt, with their chances under these options."""
        return inside.next_tokens(
            self.sampler, prompt, count, self.checked(prompt, Sampling.of(**options))
        )

    def inspect(self, text: str) -> Reading:
        """How surprising each token of a text is, and what the network attends to or holds."""
        [text] = as_texts([text])
        return inside.read(self.sampler, text)

    def pieces(self, prompt: str, settings: Sampling) -> Iterator[str]:
        """`stream`, with an empty piece wherever a step of work gives no text."""
        if settings.n > 1 or settings.new_only:
            gaps = chain([""], repeat("\n" if self.meta.layout == "lines" else "\n\n"))
            for sample in self.found(prompt, settings):
                yield "" if sample is None else next(gaps) + sample
            return
        yield prompt
        drafts = self.sampler.drafts(prompt, 1, self.length(settings), settings.stops)
        for _, piece in self.sampler.write(
            prompt, drafts, settings, np.random.default_rng(settings.seed)
        ):
            yield piece

    def found(self, prompt: str, settings: Sampling) -> Iterator[str | None]:
        """`samples`, with None after each step of work, so that a caller can pause or give up."""
        length, rng = self.length(settings), np.random.default_rng(settings.seed)
        missing, rejected = settings.n, 0
        while missing > 0:
            drafts = self.sampler.drafts(
                prompt, missing + min(rejected, 256), length, settings.stops
            )
            yield from (None for _ in self.sampler.write(prompt, drafts, settings, rng))
            drawn = (prompt + draft.text for draft in drafts)
            fresh = [
                sample for sample in drawn if not (settings.new_only and self.is_known(sample))
            ]
            yield from fresh[:missing]
            missing, rejected = missing - len(fresh), 0 if fresh else rejected + len(drafts)
            if rejected > MAX_REJECTED:
                raise SeqlabError(
                    f"Found only {settings.n - missing} new items of {settings.n}: the model keeps "
                    "repeating its training data. Raise --temperature, or drop --new-only."
                )

    def is_known(self, item: str) -> bool:
        """Whether the data had this item, whatever its letter case and spacing."""
        if (known := self._item_hashes) is None:
            return False
        return known.take(known.searchsorted(key := item_hash(item)), mode="clip") == key

    @cached_property
    def _item_hashes(self) -> np.ndarray | None:
        return self.tables["items"].numpy() if "items" in self.tables else None

    def checked(self, prompt: str, settings: Sampling) -> Sampling:
        """The settings, once they and the prompt are known to suit this model."""
        [prompt] = as_texts([prompt])
        if settings.label is not None:
            settings = replace(settings, label=known_label(str(settings.label), self.meta.labels))
        if settings.new_only and not self.sampler.items:
            raise SeqlabError("--new-only is for runs trained on items (--lines or --records).")
        if settings.new_only and self._item_hashes is None:
            raise SeqlabError(f"--new-only is for lists of up to {MAX_HASHED_ITEMS:,} items.")
        if new := self.new_in(prompt):
            shown = " ".join(map(repr, list(dict.fromkeys(new))[:20]))
            console.say(f"These in the prompt are new to the model: {shown}")
        return settings

    def new_in(self, prompt: str) -> list[str]:
        """The words or characters that it has not learned."""
        if self.tokenizer.kind != "word":
            return [letter for letter in prompt if letter not in self.meta.alphabet]
        return [w for w in re.findall(WORD, prompt) if self.tokenizer.inner.token_to_id(w) is None]

    def length(self, settings: Sampling) -> int:
        if settings.length is not None:
            return settings.length
        return 2 * self.meta.longest + 10 if self.sampler.items else PROSE_LENGTH

    @cached_property
    def sampler(self) -> Sampler:
        meta = self.meta
        return Sampler(
            self.module, self.tokenizer, meta.alphabet, meta.start, self.scorer.items, meta.labels
        )

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.tokenizer, self.meta.layout, self.meta.start, bool(self.meta.labels))

    def build(self) -> LanguageModel:
        return LanguageModel(self.plan, self.tokenizer.size)

    def split(self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None) -> TextSplit:
        if window is not None and not (isinstance(window, int) and window > 0):
            raise SeqlabError(f"--window must be a whole number, 1 or more, not {window!r}.")
        corpus: Corpus | None = self.data
        if sources:
            parts = read_parts(sources, self.meta, ctx)
        elif corpus is None:
            raise self._data_is_gone()
        else:
            parts = [corpus.val]
        if corpus is None:
            baseline = self.scorer.frequency_baseline(self.tables["counts"].numpy())
        else:
            baseline = self.scorer.baseline(corpus)
        return TextSplit(((texts, baseline.nats(texts)) for texts in parts), baseline.name, window)

    def score(self, split: TextSplit) -> Evaluation:
        with self.hardware.autocast():
            return Evaluation(self.scorer.scores(self.module, split))

    def export_obstacle(self, format: str) -> str | None:
        shape, tokenizer = self.plan.shape, self.tokenizer
        if format == "onnx":
            return None
        if type(self.module.backbone) is not Hybrid:
            return f"its model is {shape.model}"
        if shape.layers < 2:
            return "with one layer it has no attention, which an LFM2 needs"
        if format == "gguf":
            if tokenizer.kind == "word":
                return "its tokens are words"
            if tokenizer.kind == "bpe" and not tokenizer.merges:
                return "its tokenizer has no merges"
            if tokenizer.kind == "char" and "▁" in self.meta.alphabet:
                return "its text has the character ▁, which llama.cpp would write as a space"
        return None

    def export_note(self) -> str:
        return "".join(
            f"Start each prompt with a label and a line break, as in {heading(label)!r}."
            for label in self.labels[:1]
        )

    def graph(self) -> Graph:
        context = self.plan.shape.context
        metadata = {
            "context": context if self.module.backbone.bounded else None,
            "start": self.meta.start,
            "items": self.sampler.items,
            "boundary": EOS_ID,
            "banned": self.sampler.banned,
            "labels": self.labels,
        }
        inputs = {"tokens": example_tokens(context - 1)}
        return Graph(lambda network, tokens: network(tokens)[0], inputs, "logits", metadata)

    def example(self) -> str:
        if self.meta.layout == "lines":
            return self.generate(n=5, seed=0)
        return self.generate(length=200, seed=0).strip("\n")
