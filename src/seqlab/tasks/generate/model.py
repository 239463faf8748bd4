"""A trained text generator."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from seqlab import console
from seqlab.config import Sampling, Settings
from seqlab.data.tokenizer import WORD
from seqlab.errors import SeqlabError
from seqlab.tasks.generate import inside
from seqlab.tasks.generate.corpus import Corpus
from seqlab.tasks.generate.inside import NextToken, Reading
from seqlab.tasks.generate.large import MOST_HASHED_ITEMS
from seqlab.tasks.generate.layout import item_hash
from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.reading import read_corpus, read_parts
from seqlab.tasks.generate.scoring import Scorer
from seqlab.tasks.generate.writer import Writer
from seqlab.tasks.model import Model, Scores, as_texts

PROSE_LENGTH = 500
MOST_REJECTED = 2000  # copies in a row, after which `new_only` gives up


class Generator(Model):
    """Writes text like its training data. The options are those of `seqlab.config.Sampling`."""

    task = "generate"
    headline = ("nats_per_char", "perplexity")
    contenders = ("bigram", "gpt", "rnn", "gru", "lstm", "transformer", "tcn", "hybrid")
    module: LanguageModel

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
            self.writer, prompt, count, self.checked(prompt, Sampling.of(**options))
        )

    def inspect(self, text: str) -> Reading:
        """How surprising each token of a text is, and what the network attends to or holds."""
        [text] = as_texts([text])
        return inside.read(self.writer, text)

    def pieces(self, prompt: str, settings: Sampling) -> Iterator[str]:
        """`stream`, with an empty piece wherever a step of work gives no text."""
        if settings.n > 1 or settings.new_only:
            gaps = chain([""], repeat("\n" if self.facts["layout"] == "lines" else "\n\n"))
            for sample in self.found(prompt, settings):
                yield "" if sample is None else next(gaps) + sample
            return
        yield prompt
        drafts = self.writer.drafts(prompt, 1, self.length(settings), settings.stops)
        for _, piece in self.writer.write(
            prompt, drafts, settings, np.random.default_rng(settings.seed)
        ):
            yield piece

    def found(self, prompt: str, settings: Sampling) -> Iterator[str | None]:
        """`samples`, with None after each step of work, so that a caller can pause or give up."""
        length, rng = self.length(settings), np.random.default_rng(settings.seed)
        missing, rejected = settings.n, 0
        while missing > 0:
            drafts = self.writer.drafts(
                prompt, missing + min(rejected, 256), length, settings.stops
            )
            yield from (None for _ in self.writer.write(prompt, drafts, settings, rng))
            drawn = (prompt + draft.text for draft in drafts)
            fresh = [
                sample for sample in drawn if not (settings.new_only and self.is_known(sample))
            ]
            yield from fresh[:missing]
            missing, rejected = missing - len(fresh), 0 if fresh else rejected + len(drafts)
            if rejected > MOST_REJECTED:
                raise SeqlabError(
                    f"Found only {settings.n - missing} new items of {settings.n}: the model keeps "
                    "repeating its training data. Raise --temperature, or drop --new-only."
                )

    def is_known(self, item: str) -> bool:
        """Whether the training data had this item, whatever its letter case and spacing."""
        if (known := self._item_hashes) is None:
            return False
        return known.take(known.searchsorted(key := item_hash(item)), mode="clip") == key

    @cached_property
    def _item_hashes(self) -> np.ndarray | None:
        return self.tables["items"].numpy() if "items" in self.tables else None

    def checked(self, prompt: str, settings: Sampling) -> Sampling:
        """The settings, once they and the prompt are known to suit this model."""
        [prompt] = as_texts([prompt])
        if settings.new_only and not self.writer.items:
            raise SeqlabError("--new-only is for runs trained on items (--lines or --records).")
        if settings.new_only and self._item_hashes is None:
            raise SeqlabError(f"--new-only is for lists of up to {MOST_HASHED_ITEMS:,} items.")
        if self.tokenizer.kind == "word":
            new = [
                w for w in re.findall(WORD, prompt) if self.tokenizer.inner.token_to_id(w) is None
            ]
        else:
            new = [letter for letter in prompt if letter not in self.facts["alphabet"]]
        if new:
            shown = " ".join(map(repr, list(dict.fromkeys(new))[:20]))
            console.say(f"These in the prompt are new to the model: {shown}")
        return settings

    def length(self, settings: Sampling) -> int:
        if settings.length is not None:
            return settings.length
        return 2 * self.facts["longest"] + 10 if self.writer.items else PROSE_LENGTH

    @cached_property
    def writer(self) -> Writer:
        facts = self.facts
        items = facts["layout"] != "prose"
        return Writer(self.module, self.tokenizer, facts["alphabet"], facts["start"], items)

    def build(self) -> LanguageModel:
        return LanguageModel(self.plan, self.tokenizer.size)

    def score(self, sources: tuple[str, ...], window: int | None, encoding: str | None) -> Scores:
        if window is not None and not (isinstance(window, int) and window > 0):
            raise SeqlabError(f"--window must be a whole number, 1 or more, not {window!r}.")
        scorer = Scorer(self.tokenizer, self.facts["layout"], self.facts["start"])
        corpus = self.data
        if sources:
            parts = read_parts(sources, scorer.layout, encoding)
        elif corpus is None:
            raise self._data_is_gone()
        else:
            parts = [corpus.held_out]
        if corpus is None:
            baseline = scorer.frequency_baseline(self.tables["counts"].numpy())
        else:
            baseline = scorer.baseline(corpus)
        with self.hardware.autocast():
            return scorer.scores(self.module, parts, baseline, window)

    @staticmethod
    def read_data(sources: tuple[str, ...], settings: Settings, facts: dict[str, Any]) -> Corpus:
        return read_corpus(sources, replace(settings, lines=facts["layout"] == "lines"), facts)

    def example(self) -> str:
        if self.facts["layout"] == "lines":
            return self.generate(n=5, seed=0)
        return self.generate(length=200, seed=0).strip("\n")
