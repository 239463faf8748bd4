"""From sampled tokens to text: lengths, stop strings and the ends of items."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch

from seqlab.config import Sampling
from seqlab.data.tokenizer import BOUNDARY, Decoder, Tokenizer
from seqlab.decoding.sampling import Continuations, draw
from seqlab.tasks.generate.network import LanguageModel

SAMPLES_AT_ONCE = 256
TOKENS_A_CHARACTER = 16  # a bound, for a model that writes only pieces of characters


class Draft:
    """One sample in progress."""

    def __init__(self, decoder: Decoder, length: int, stop: str | None) -> None:
        self.decoder, self.room, self.stop = decoder, length, stop or ""
        self.held = ""  # not shown yet, since it may turn out to begin the stop text
        self.finished = False

    def push(self, token: int) -> str:
        """The text that this token makes final."""
        text = self.held + self.decoder.push(token)
        self.finished = token == BOUNDARY
        if self.stop and self.stop in text:
            text, self.finished = text.partition(self.stop)[0], True
        self.held = ""
        if self.stop and not self.finished:
            starts = (self.stop[:n] for n in range(len(self.stop) - 1, 0, -1))
            self.held = next((start for start in starts if text.endswith(start)), "")
        text = text.removesuffix(self.held)[: self.room]
        self.room -= len(text)
        self.finished |= self.room == 0
        return text


@dataclass(frozen=True)
class Writer:
    """Samples text from a language model."""

    network: LanguageModel
    tokenizer: Tokenizer
    alphabet: str
    """The characters of the training text."""
    start: int
    items: bool

    def continuations(
        self, prompt: str, count: int, length: int, settings: Sampling, generator: torch.Generator
    ) -> list[str]:
        texts: list[str] = []
        while len(texts) < count:
            pieces: list[list[str]] = [[] for _ in range(min(count - len(texts), SAMPLES_AT_ONCE))]
            for sample, piece in self.pieces(prompt, len(pieces), length, settings, generator):
                pieces[sample].append(piece)
            texts += map("".join, pieces)
        return texts

    def pieces(
        self, prompt: str, count: int, length: int, settings: Sampling, generator: torch.Generator
    ) -> Iterator[tuple[int, str]]:
        """Each new piece of text as it is written, with the number of its sample."""
        device, ids = self.banned.device, self.tokenizer.encode(prompt).tolist()
        ids = [self.start, *ids] if self.items or not ids else ids
        batch = Continuations(self.network, torch.tensor(ids, device=device), count)
        drafts = {
            i: Draft(Decoder(self.tokenizer, prompt), length, settings.stop) for i in range(count)
        }
        banned = self.banned.clone()
        banned[BOUNDARY] = not (self.items and prompt)  # an item is never empty
        for _ in range(TOKENS_A_CHARACTER * (length + len(settings.stop or ""))):
            tokens = draw(batch.logits.masked_fill(banned, -torch.inf), settings, generator)
            banned = self.banned
            for (sample, draft), token in zip(drafts.items(), tokens.tolist(), strict=True):
                if piece := draft.push(token):
                    yield sample, piece
            going = [row for row, draft in enumerate(drafts.values()) if not draft.finished]
            if not going:
                return
            if len(going) < len(drafts):
                drafts = {i: draft for i, draft in drafts.items() if not draft.finished}
                batch.keep(rows := torch.tensor(going, device=device))
                tokens = tokens[rows]
            batch.extend(tokens[:, None])

    @cached_property
    def banned(self) -> torch.Tensor:
        allowed = self.tokenizer.writable(self.alphabet)
        allowed[BOUNDARY] = self.items
        return ~torch.tensor(allowed, device=self.network.embedding.weight.device)
