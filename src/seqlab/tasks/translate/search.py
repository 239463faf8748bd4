"""From source texts to their likeliest translations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqlab.config import Search
from seqlab.console import say
from seqlab.data.batches import Rows, by_length, fitted, rounded
from seqlab.data.tokenizer import EOS_ID, Tokenizer
from seqlab.decoding.beam import beam_search
from seqlab.models.base import Memory, State
from seqlab.tasks.translate.data import one_line
from seqlab.tasks.translate.habits import Habits
from seqlab.tasks.translate.network import Seq2Seq

BEAM_TOKENS_AT_ONCE = 8000  # source tokens times beams
SEAMS = r"(?<=[.!?])\s+|(?<=[。！？])", r"(?<=[,;:])\s+|(?<=[，；：])", r"\s+"  # best first


class Candidate(NamedTuple):
    text: str
    score: float
    """The log probability, after the length penalty."""


def encode(texts: Sequence[str], tokenizer: Tokenizer, lead: bool = False) -> Rows:
    """Each text's tokens and a boundary, with another before them if `lead`."""
    # With a space before it, BPE spells the first word as it does any other.
    spaced = [" " + text for text in texts] if tokenizer.kind == "bpe" else texts
    bare = Rows.of(tokenizer.encode_all(spaced))
    places = np.concatenate([bare.starts + bare.lengths, *[bare.starts] * lead])
    starts = bare.starts + (1 + lead) * np.arange(len(bare))
    return Rows(np.insert(bare.tokens, places, EOS_ID), starts, bare.lengths + 1 + lead)


@dataclass(frozen=True)
class Searcher:
    """Translates with a network, within the limits of what it was trained on."""

    network: Seq2Seq
    tokenizer: Tokenizer
    alphabet: str
    """The characters of the training targets."""
    longest: int
    """The most source tokens that are translated in one piece."""
    growth: float
    """A bound on target tokens for each source token."""
    habits: Habits

    def candidates(self, texts: Sequence[str], search: Search) -> list[list[Candidate]]:
        """Each text's translations, best first. An over-long text is translated in pieces."""
        sentences = [self.habits.sentences(one_line(text)) for text in texts]
        flat = [sentence for parts in sentences for sentence in parts]
        is_long = encode(flat or [""], self.tokenizer).lengths > self.longest
        cut = {text: self._pieces(text) for text in compress(flat, is_long)}
        pieces = [[p for text in parts for p in cut.get(text, [text])] for parts in sentences]
        if long := sum(len(parts) > 1 for parts in cut.values()):
            say(f"{long:,} texts are longer than the model can read, and are translated in pieces.")
        found = iter(self._search([piece for parts in pieces for piece in parts], search))
        return [self._joined([next(found) for _ in parts]) for parts in pieces]

    def _joined(self, pieces: list[list[Candidate]]) -> list[Candidate]:
        if len(pieces) == 1:
            return pieces[0]
        best, gap = [ranked[0] for ranked in pieces], " " if " " in self.alphabet else ""
        score = sum(piece.score for piece in best) / max(1, len(best))
        return [Candidate(gap.join(piece.text for piece in best), score)]

    def _pieces(self, text: str) -> list[str]:
        """Cut in two at the best seam nearest the middle, until every piece fits."""
        if len(text) < 2 or encode([text], self.tokenizer).lengths[0] <= self.longest:
            return [text] if text else []
        middle = len(text) // 2
        by_seam = ([found.end() for found in re.finditer(seam, text[:-1])] for seam in SEAMS)
        cut = min(next(filter(None, by_seam), [middle]), key=lambda at: abs(at - middle))
        return self._pieces(text[:cut].strip()) + self._pieces(text[cut:].strip())

    @torch.inference_mode()
    def _search(self, texts: list[str], search: Search) -> list[list[Candidate]]:
        if not texts:
            return []
        rows, device = encode(texts, self.tokenizer), self.banned.device
        context, unfinished = self.network.decoder.shape.context, 0
        results: list[list[Candidate]] = [[] for _ in texts]
        for batch in by_length(rows.lengths, BEAM_TOKENS_AT_ONCE // search.beam):
            source = rows[batch].padded()
            source = fitted(source, min(context, rounded(source.shape[1])))
            memory = self.network.encode(torch.from_numpy(source).to(device))
            longest = np.minimum(context, self.growth * rows.lengths[batch] + 10)
            limits, state = torch.tensor(longest.astype(int), device=device), (*memory, None)
            found = beam_search(self._step, state, limits, search.beam, search.length_penalty)
            for row, hypotheses in zip(batch, found, strict=True):
                unfinished += not hypotheses[0].ended
                # Different tokens can spell the same text; the best of them stands for it.
                scores: dict[str, float] = {}
                for tokens, score, _ in hypotheses:
                    scores.setdefault(one_line(self.tokenizer.decode(tokens)), score)
                results[row] = [Candidate(*item) for item in scores.items()]
        if unfinished:
            say(f"{unfinished:,} translations ran on, and were stopped at the limit on length.")
        return results

    def _step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        values, mask, cache = state
        logits, after = self.network.decode(tokens[:, None], Memory(values, mask), cache)
        logits = logits[:, 0].float().masked_fill_(self.banned, -torch.inf)
        if cache is None:
            logits[:, EOS_ID] = -torch.inf  # no translation is empty
        return logits.log_softmax(-1), (values, mask, after)

    @cached_property
    def banned(self) -> Tensor:
        allowed = self.tokenizer.writable(
            self.alphabet + (" " if self.tokenizer.kind == "bpe" else "")
        )
        allowed[EOS_ID] = True
        return ~torch.tensor(allowed, device=self.network.head.weight.device)
