"""Sampling tokens one at a time, for many samples at once, without recomputing the past.

The sampling is in NumPy, whose calls on one short row cost a fraction of PyTorch's.
"""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from seqlab.config import Sampling
from seqlab.models.base import Backbone, State, select

MIN_TEMPERATURE = 1e-4  # a lower temperature is taken as 0, before dividing by it can overflow
PROMPT_CHUNK = 1024
GROUP = 64


class Predictor(Protocol):
    """A language model, as the sampler sees it."""

    backbone: Backbone

    @property
    def device(self) -> torch.device: ...

    def features(self, tokens: Tensor, state: State = None) -> tuple[Tensor, State]: ...

    def logits(self, x: Tensor) -> Tensor: ...


def unnormalized_probs(logits: np.ndarray, settings: Sampling) -> np.ndarray:
    """How likely each token of (batch, vocabulary) is to be drawn, up to a factor for each row."""
    size = logits.shape[1]
    if settings.temperature < MIN_TEMPERATURE:
        return (np.arange(size) == logits.argmax(1)[:, None]).astype(np.float32)
    probs = logits - logits.max(1, keepdims=True)
    probs *= 1 / min(settings.temperature, 1e30)
    np.exp(probs, out=probs)
    if settings.top_k is not None and settings.top_k < size:
        np.put_along_axis(
            probs, np.argpartition(logits, -settings.top_k)[:, : -settings.top_k], 0, 1
        )
    if settings.top_p is not None and settings.top_p < 1:
        ranked = np.sort(probs)[:, ::-1]
        running = ranked.cumsum(1)
        last = (running >= settings.top_p * running[:, -1:]).argmax(1, keepdims=True)
        probs *= probs >= np.take_along_axis(ranked, last, 1)
    return probs


def sample(logits: np.ndarray, settings: Sampling, rng: np.random.Generator) -> np.ndarray:
    """One token for each row. A running total is slow, so with many rows it is taken over groups
    of tokens, and then within the group that was drawn."""
    probs, (rows, size) = unnormalized_probs(logits, settings), logits.shape
    if rows < 4:
        return _pick(probs, rng)
    groups = _pick(np.add.reduceat(probs, np.arange(0, size, GROUP), axis=1), rng)
    tokens = groups[:, None] * GROUP + np.arange(GROUP)
    within = np.take_along_axis(probs, tokens.clip(max=size - 1), 1) * (tokens < size)
    return groups * GROUP + _pick(within, rng)


def _pick(probs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    running = probs.cumsum(1)
    points = (1 - rng.random((len(probs), 1), np.float32)) * running[:, -1:]
    return (running >= points).argmax(1)


class Continuations:
    """Several continuations of one prompt. `logits` are those of each one's next token."""

    def __init__(self, network: Predictor, prompt: list[int], count: int) -> None:
        self.network, backbone = network, network.backbone
        self.limit = backbone.shape.context if backbone.bounded else None
        self.state: State = None
        self.cached = np.empty((1, 0), np.int64)  # the tokens in a bounded state
        tokens = np.array([prompt[-self.limit if self.limit else 0 :]], np.int64)
        for start in range(0, tokens.size, PROMPT_CHUNK):
            self.extend(tokens[:, start : start + PROMPT_CHUNK])
        self.keep([0] * count)

    def extend(self, tokens: np.ndarray) -> None:
        """Append (batch, time) tokens."""
        if self.limit:
            self.cached = np.concatenate([self.cached, tokens], axis=1)
            if self.cached.shape[1] > self.limit:  # full: refill it from the last half
                self.cached = self.cached[:, -max(1, self.limit // 2) :]
                self.logits, self.state = self._forward(self.cached, None)
                return
        self.logits, self.state = self._forward(tokens, self.state)

    @torch.inference_mode()
    def keep(self, rows: list[int]) -> None:
        """Go on with only these rows."""
        self.state = select(self.state, torch.tensor(rows, device=self.network.device))
        self.cached, self.logits = self.cached[rows], self.logits[rows]

    @torch.inference_mode()
    def _forward(self, tokens: np.ndarray, state: State) -> tuple[np.ndarray, State]:
        x, state = self.network.features(torch.from_numpy(tokens).to(self.network.device), state)
        return self.network.logits(x[:, -1]).float().cpu().numpy(), state
