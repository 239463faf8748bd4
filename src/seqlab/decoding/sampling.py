"""Drawing tokens one at a time, for many samples at once, without recomputing the past."""

from typing import Protocol

import torch
from torch import Tensor

from seqlab.config import Sampling
from seqlab.models.base import Backbone, State, select

COLDEST = 1e-4  # a lower temperature is taken as 0, before dividing by it can overflow
PROMPT_CHUNK = 1024


class Predictor(Protocol):
    """A language model, as the sampler sees it."""

    backbone: Backbone

    def features(self, tokens: Tensor, state: State = None) -> tuple[Tensor, State]: ...

    def logits(self, x: Tensor) -> Tensor: ...


def chances(logits: Tensor, settings: Sampling) -> Tensor:
    """How likely each token of (batch, vocabulary) is to be drawn, up to a factor for each row."""
    if settings.temperature < COLDEST:
        return torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1)
    if settings.top_k is not None and settings.top_k < logits.size(-1):
        best = logits.topk(settings.top_k)
        logits = torch.full_like(logits, -torch.inf).scatter_(-1, best.indices, best.values)
    odds = (logits / min(settings.temperature, 1e30)).softmax(-1)
    if settings.top_p is not None and settings.top_p < 1:
        ranked, order = odds.sort(descending=True)
        odds.scatter_(-1, order, ranked * (ranked.cumsum(-1) - ranked < settings.top_p))
    return odds


def draw(logits: Tensor, settings: Sampling, generator: torch.Generator) -> Tensor:
    """One token for each row."""
    # One random number a row, where `torch.multinomial` draws one for every token.
    running = chances(logits, settings).cumsum(-1)
    point = 1 - torch.rand(len(logits), 1, generator=generator).to(logits.device)
    return torch.searchsorted(running, point * running[:, -1:])[:, 0]


class Continuations:
    """Several continuations of one prompt. `logits` holds the odds of each one's next token."""

    def __init__(self, network: Predictor, prompt: Tensor, count: int) -> None:
        self.network = network
        backbone = network.backbone
        self.limit = backbone.shape.context if backbone.bounded else None
        self.state: State = None
        self.cached = prompt.new_empty(1, 0)  # the tokens in a bounded state
        for chunk in prompt[None, -self.limit if self.limit else 0 :].split(PROMPT_CHUNK, dim=1):
            self.extend(chunk)
        self.keep(prompt.new_zeros(count))

    @torch.inference_mode()
    def extend(self, tokens: Tensor) -> None:
        """Append (batch, time) tokens."""
        if self.limit:
            self.cached = torch.cat([self.cached, tokens], dim=1)
            if self.cached.size(1) > self.limit:  # full: refill it from the last half
                self.cached = tokens = self.cached[:, -max(1, self.limit // 2) :]
                self.state = None
        x, self.state = self.network.features(tokens, self.state)
        self.logits = self.network.logits(x[:, -1])

    @torch.inference_mode()
    def keep(self, rows: Tensor) -> None:
        """Go on with only these rows."""
        self.state, self.cached, self.logits = select((self.state, self.cached, self.logits), rows)
