"""A generator's scores, and its baseline's on the same text."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from seqlab.data.tokenizer import Tokenizer, code_points
from seqlab.errors import SeqlabError
from seqlab.tasks.generate import baseline as ngram
from seqlab.tasks.generate.corpus import Corpus, characters, subsample
from seqlab.tasks.generate.labels import bare, heading, label_of
from seqlab.tasks.generate.layout import Layout
from seqlab.tasks.generate.network import LanguageModel
from seqlab.tasks.generate.windows import Windows, encode, usual_windows
from seqlab.tasks.model import Scores

MAX_BASELINE_CHARACTERS = 12_000_000
OWN = 0.8  # the weight of a label's own n-gram


class Baseline(NamedTuple):
    name: str
    nats: Callable[[list[str]], float]
    """Its total loss on some texts."""


class TextSplit(NamedTuple):
    parts: Iterable[tuple[list[str], float]]
    """Texts, as many as fit in memory at a time, with the baseline's total loss on them."""
    baseline: str
    window: int | None = None
    """With one, consecutive windows of that many characters. Without, overlapping ones, so that
    each token has about the context that it has in sampling."""


@dataclass(frozen=True)
class Scorer:
    """Scores texts that are laid out, and tokenized, as a run's training text was."""

    tokenizer: Tokenizer
    layout: Layout
    start: int
    is_labelled: bool = False
    """If so, each item starts with its label, which is given and so is not scored."""

    @property
    def items(self) -> bool:
        return self.layout != "prose"

    def scores(self, network: LanguageModel, split: TextSplit) -> Scores:
        count = tokens = unknown = 0
        nats = baseline_nats = 0.0
        for texts, their_nats in split.parts:
            rows = encode(texts, self.tokenizer, self.start, self.items)
            count += characters(texts) + self.items * len(texts)
            tokens += int((rows.lengths - 1).sum())
            size, overlap = usual_windows(network)
            if split.window is not None:
                longest = size if network.backbone.bounded else 16 * size
                size, overlap = min(max(1, int(split.window * tokens / count)), longest), 0
            losses, targets = Windows.over(rows, size, overlap).score(network)
            nats, baseline_nats = nats + float(losses.sum()), baseline_nats + their_nats
            unknown += int(np.sum(targets == self.tokenizer.unknown))
            if self.is_labelled:
                headings = [heading(label_of(text)) for text in texts]
                rows = encode(headings, self.tokenizer, self.start, items=False)
                losses, targets = Windows.over(rows, size, overlap).score(network)
                nats, tokens = nats - float(losses.sum()), tokens - len(targets)
                count -= characters(headings)
        if not tokens:
            raise SeqlabError("There is no text to score.")

        def figures(nats: float) -> Scores:
            by_word = self.tokenizer.kind == "word"  # <unk> hides characters, so none are counted
            return {
                "nats_per_char": None if by_word else nats / count,
                "bits_per_char": None if by_word else nats / count / math.log(2),
                "perplexity": math.exp(min(nats / tokens, 700)),
            }

        return figures(nats) | {
            "unknown_rate": unknown / tokens,
            "characters": count,
            "tokens": tokens,
            "window": round(size * count / tokens, 1),
            "window_tokens": size,
            "window_overlap": overlap,
            "baseline": {"name": split.baseline} | figures(baseline_nats),
        }

    def baseline(self, corpus: Corpus, limit: float = MAX_BASELINE_CHARACTERS) -> Baseline:
        """An n-gram model counted on at most `limit` characters of the training text."""
        counted = subsample(corpus.train, self.layout, min(limit, MAX_BASELINE_CHARACTERS))
        symbols, by_word = self.symbols(corpus.bare(counted)), self.tokenizer.kind == "word"
        # A larger alphabet makes long n-grams too rare to be of use.
        shares = np.bincount(symbols) / len(symbols)
        order = 6 if (shares**2).sum() > 1 / 40 and not by_word else 4
        order = ngram.best_order(symbols, order, self._floor)
        name = f"{'word' if by_word else 'character'} {order}-gram"
        name += " for each label" if self.is_labelled else ""
        if characters(counted) < corpus.characters:
            name += f" of {corpus.share_named(characters(counted))}"
        own = {
            label: ngram.KneserNey(self.symbols(texts), order)
            for label, texts in self._by_label(counted).items()
            if label
        }
        return Baseline(name, partial(self._ngram_nats, ngram.KneserNey(symbols, order), own))

    def frequency_baseline(self, counts: np.ndarray) -> Baseline:
        """From the (symbol, count) rows that a run keeps, for when its training text is gone."""
        unit = "word" if self.tokenizer.kind == "word" else "character"
        nats = partial(self._ngram_nats, ngram.KneserNey(np.repeat(*counts.T), order=1), {})
        return Baseline(f"{unit} frequencies (an n-gram model needs the training text)", nats)

    def symbols(self, texts: list[str]) -> np.ndarray:
        """Characters or word ids, with `ngram.START` before each text and after each item."""
        if self.tokenizer.kind == "word":
            symbols = encode(texts, self.tokenizer, ngram.START, self.items).tokens
        else:
            symbols = code_points("\0" + "\0".join(texts) + "\0")
        return symbols if self.items else symbols[:-1]

    def _by_label(self, texts: list[str]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for text in texts if self.is_labelled else ():
            groups[label_of(text)].append(bare(text))
        return groups or {"": texts}

    def _floor(self, symbols: np.ndarray) -> np.ndarray:
        """With nothing known, a character costs what its bytes would, as in the network."""
        if self.tokenizer.kind == "word":
            return np.full(len(symbols), 1 / self.tokenizer.size)
        return 256.0 ** -(1 + np.searchsorted([0x80, 0x800, 0x10000], symbols, side="right"))

    def _ngram_nats(
        self, model: ngram.KneserNey, own: Mapping[str, ngram.KneserNey], texts: list[str]
    ) -> float:
        """Each label's `own` model is averaged with that of all the text."""
        nats = 0.0
        for label, group in self._by_label(texts).items():
            symbols = self.symbols(group)
            log_probs = model.log_probabilities(symbols, self._floor(symbols))
            if label in own:
                theirs = own[label].log_probabilities(symbols, np.exp(log_probs))
                log_probs = np.logaddexp(theirs + np.log(OWN), log_probs + np.log(1 - OWN))
            nats -= log_probs[1:].sum() if self.items else log_probs[symbols != ngram.START].sum()
        return float(nats)
