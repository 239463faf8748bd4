"""Beam search over a batch of inputs. A beam of 1 is greedy decoding."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from seqlab.data.tokenizer import EOS_ID
from seqlab.models.base import State, select

Step = Callable[[Tensor, State], tuple[Tensor, State]]
"""From each row's last token (rows,) and its state, the next log probabilities and state."""


class Hypothesis(NamedTuple):
    tokens: list[int]
    score: float
    """The log probability, divided by length to the power of the length penalty."""
    ended: bool
    """False if it was stopped by the limit on length."""


@torch.inference_mode()
def beam_search(
    step: Step, state: State, limits: Tensor, width: int, length_penalty: float
) -> list[list[Hypothesis]]:
    """Each input's hypotheses, best first. `limits` holds the most tokens for each input.

    A hypothesis that has ended keeps its place in the beam, at no further cost.
    """
    device, count = limits.device, len(limits)
    results: list[list[Hypothesis]] = [[] for _ in range(count)]
    inputs = torch.arange(count, device=device)  # those still being searched
    scores = torch.zeros(count, 1, device=device)  # (inputs, beams)
    tokens = torch.full((count, 1), EOS_ID, device=device)  # (inputs · beams, time)
    ended = torch.zeros(count, dtype=torch.bool, device=device)
    while len(inputs):
        log_probs, state = step(tokens[:, -1], state)
        # No beam can have more than `width` children that survive, so look at only those.
        log_probs, children = log_probs.topk(min(width, log_probs.size(1)))
        log_probs[ended], children[ended] = -torch.inf, EOS_ID
        log_probs[ended, 0] = 0
        beams, candidates = scores.size(1), (scores.view(-1, 1) + log_probs).view(len(inputs), -1)
        scores, chosen = candidates.topk(min(width, candidates.size(1)))
        parents = (
            chosen // log_probs.size(1) + beams * torch.arange(len(inputs), device=device)[:, None]
        )
        new = children.view(len(inputs), -1).gather(1, chosen)
        grown = torch.cat([tokens[parents], new[..., None]], dim=2)  # (inputs, beams, time)
        over = (new == EOS_ID) | scores.isinf()
        done = over.all(1) | (limits[inputs] < grown.size(2))
        finished = inputs[done].tolist(), grown[done, :, 1:].tolist(), scores[done].tolist()
        for number, rows, totals in zip(*finished, strict=True):
            results[number] = _ranked(rows, totals, length_penalty)
        inputs, scores, ended = inputs[~done], scores[~done], over[~done].flatten()
        tokens, state = grown[~done].flatten(0, 1), select(state, parents[~done].flatten())
    return results


def _ranked(rows: list[list[int]], totals: list[float], length_penalty: float) -> list[Hypothesis]:
    hypotheses = []
    for row, total in zip(rows, totals, strict=True):
        if total > -torch.inf:
            ended = EOS_ID in row
            tokens = row[: row.index(EOS_ID)] if ended else row
            hypotheses.append(
                Hypothesis(tokens, total / (len(tokens) + ended) ** length_penalty, ended)
            )
    return sorted(
        hypotheses, key=lambda hypothesis: (hypothesis.ended, hypothesis.score), reverse=True
    )
