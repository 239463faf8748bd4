"""From sampled tokens to text: lengths, stop strings and the ends of items."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqlab.config import Sampling
from seqlab.data.tokenizer import Decoder, Tokenizer
from seqlab.decoding.sampling import Continuations, sample
from seqlab.tasks.generate.labels import heading
from seqlab.tasks.generate.network import LanguageModel

SAMPLES_AT_ONCE = 256
TOKENS_A_CHARACTER = 16  # a bound, for a model that writes only pieces of characters


class Draft:
    """One sample in progress. It ends at a boundary, a stop text, or a limit on its length."""

    def __init__(self, decoder: Decoder, length: int, stops: Sequence[str], tokens: int) -> None:
        self.decoder, self.room, self.stops, self.max_tokens = decoder, length, stops, tokens
        self.parts: list[str] = []
        self.held = ""  # not shown yet, since it may turn out to begin a stop text
        self.tokens = 0
        self.last: tuple[int, np.ndarray]
        """The newest token, and the network's logits for its place."""
        self.stopped = False
        self.finished = not (length and tokens)

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def push(self, token: int) -> str:
        """The text that this token makes final."""
        text, self.held = self.held + self.decoder.push(token), ""
        self.tokens += 1
        cuts = [text.index(stop) for stop in self.stops if stop in text]
        self.stopped = token == self.decoder.eos or bool(cuts)
        self.finished = self.stopped or self.tokens == self.max_tokens
        if cuts:
            text = text[: min(cuts)]
        elif self.stops and not self.finished:
            ends = (text[i:] for i in range(len(text)))
            self.held = next((e for e in ends if any(s.startswith(e) for s in self.stops)), "")
        text = text.removesuffix(self.held)[: self.room]
        self.room -= len(text)
        self.finished |= self.room == 0
        self.parts.append(text)
        return text


@dataclass(frozen=True)
class Sampler:
    """Samples text from a language model."""

    network: LanguageModel
    tokenizer: Tokenizer
    alphabet: str
    """The characters of the training text."""
    start: int
    items: bool
    labels: Mapping[str, int]
    """How many training items each has, commonest first."""

    def drafts(
        self, prompt: str, count: int, length: int, stops: Sequence[str], tokens: int | None = None
    ) -> list[Draft]:
        if tokens is None:
            tokens = TOKENS_A_CHARACTER * (length + sum(map(len, stops)))
        return [Draft(Decoder(self.tokenizer, prompt), length, stops, tokens) for _ in range(count)]

    def continuations(
        self, prompt: str, count: int, length: int, settings: Sampling, rng: np.random.Generator
    ) -> list[str]:
        drafts = self.drafts(prompt, count, length, settings.stops)
        for _ in self.write(prompt, drafts, settings, rng):
            pass
        return [draft.text for draft in drafts]

    def write(
        self, prompt: str, drafts: list[Draft], settings: Sampling, rng: np.random.Generator
    ) -> Iterator[tuple[int, str]]:
        """Fill in the drafts, giving each token's text, if any, with the number of its draft."""
        waiting = [(i, draft) for i, draft in enumerate(drafts) if not draft.finished]
        for label, rows in self._groups(len(waiting), settings.label, rng):
            going = [waiting[row] for row in rows]
            batch, logits = self.begin(prompt, len(going), label)
            while True:
                tokens = sample(logits, settings, rng)
                for row, ((number, draft), token) in enumerate(
                    zip(going, tokens.tolist(), strict=True)
                ):
                    draft.last = token, batch.logits[row]
                    yield number, draft.push(token)
                rows = [row for row, (_, draft) in enumerate(going) if not draft.finished]
                if not rows:
                    break
                if len(rows) < len(going):
                    going, tokens = [going[row] for row in rows], tokens[rows]
                    batch.keep(rows)
                batch.extend(tokens[:, None])
                logits = batch.logits + self.logit_bias

    def _groups(
        self, count: int, label: str | None, rng: np.random.Generator
    ) -> Iterator[tuple[str | None, list[int]]]:
        """The samples to write together. With no `label`, each gets one at random."""
        names, drawn = [label], np.zeros(count, int)
        if self.labels and not label:
            names, sizes = [*self.labels], np.array([*self.labels.values()])
            drawn = rng.choice(len(names), count, p=sizes / sizes.sum())
        for number in np.unique(drawn):
            rows = np.flatnonzero(drawn == number).tolist()
            for first in range(0, len(rows), SAMPLES_AT_ONCE):
                yield names[number], rows[first : first + SAMPLES_AT_ONCE]

    def headed(self, prompt: str, label: str | None) -> str:
        """After its label, which is the commonest unless one is given."""
        return heading(label or next(iter(self.labels))) + prompt if self.labels else prompt

    def begin(self, prompt: str, count: int, label: str | None) -> tuple[Continuations, np.ndarray]:
        """Read a prompt, and give the logits of the tokens that may come first."""
        batch = Continuations(self.network, self.prompt_ids(self.headed(prompt, label)), count)
        logits = batch.logits + self.logit_bias
        if not prompt:  # an item is never empty
            logits[:, self.tokenizer.eos] = -np.inf
        return batch, logits

    def prompt_ids(self, prompt: str) -> list[int]:
        ids = self.tokenizer.encode(prompt).tolist()
        return [self.start, *ids] if self.items or not ids else ids

    @cached_property
    def banned(self) -> list[int]:
        allowed = self.tokenizer.writable(self.alphabet)
        allowed[self.tokenizer.eos] = self.items
        return [token for token, is_allowed in enumerate(allowed) if not is_allowed]

    @cached_property
    def logit_bias(self) -> np.ndarray:
        """Minus infinity for the banned tokens."""
        logit_bias = np.zeros(self.tokenizer.size, np.float32)
        logit_bias[self.banned] = -np.inf
        return logit_bias
