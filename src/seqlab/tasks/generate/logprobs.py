"""Log probabilities of tokens, in the form of OpenAI's completions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from seqlab.data.batches import Rows
from seqlab.data.tokenizer import Decoder, Tokenizer
from seqlab.tasks.generate.sampler import Sampler
from seqlab.tasks.generate.windows import Windows, usual_windows

Logprobs = dict[str, list[Any]]
"""For each token: its text, its log probability, the likeliest tokens, and where it starts."""
KEYS = "tokens", "token_logprobs", "top_logprobs", "text_offset"


class Recorder:
    """Describes one choice's tokens in turn, each with the `top` likeliest in its place."""

    def __init__(self, tokenizer: Tokenizer, top: int, before: str = "") -> None:
        self.pieces, self.top = tokenizer.pieces, top
        self.decoder, self.offset = Decoder(tokenizer, before), len(before)

    def entry(self, token: int, logits: np.ndarray | None) -> Logprobs:
        own = likeliest = None
        if logits is not None:
            shifted = logits - logits.max()
            log_probs = shifted - np.log(np.exp(shifted).sum())
            best = np.argpartition(-log_probs, min(self.top, len(logits) - 1))[: self.top]
            shown = sorted({token, *best.tolist()}, key=lambda each: -log_probs[each])
            likeliest = {self._text(each): float(log_probs[each]) for each in shown}
            own = float(log_probs[token])
        values = self._text(token), own, likeliest, self.offset
        self.offset += len(self.decoder.push(token))
        return {key: [value] for key, value in zip(KEYS, values, strict=True)}

    def _text(self, token: int) -> str:
        """A part of a character is spelt in bytes."""
        piece = self.pieces[token]
        text = piece.decode(errors="ignore")
        return text if text.encode() == piece else "bytes:" + "".join(f"\\x{b:02x}" for b in piece)


def of_prompt(sampler: Sampler, ids: list[int], label: str | None, top: int) -> Iterator[Logprobs]:
    """Nothing precedes the first token of prose, so it has no probability."""
    recorder = Recorder(sampler.tokenizer, top)
    lead = sampler.prompt_ids(sampler.headed("", label)) if sampler.items else []
    if ids and not lead:
        yield recorder.entry(ids[0], None)
    if len(lead) + len(ids) > 1:
        windows = Windows.over(Rows.of([np.array(lead + ids)]), *usual_windows(sampler.network))
        batches, skipped = torch.inference_mode()(windows.logits)(sampler.network), len(lead) - 1
        rows = (row for batch in batches for row in zip(*(t.cpu() for t in batch), strict=True))
        for place, (logits, token) in enumerate(rows):
            if place >= skipped:
                yield recorder.entry(int(token), logits.numpy())


def joined(parts: list[Logprobs]) -> Logprobs:
    return {key: [value for part in parts for value in part[key]] for key in KEYS}
