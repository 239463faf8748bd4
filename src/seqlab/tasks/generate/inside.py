"""Looking inside a generator: its surprise, its attention, its hidden units and its predictions."""

from typing import NamedTuple

import numpy as np
import torch

from seqlab.config import Sampling
from seqlab.decoding.sampling import unnormalized_probs
from seqlab.errors import SeqlabError
from seqlab.models.attention_maps import attention_maps
from seqlab.models.gpt import Attention
from seqlab.tasks.generate.sampler import Sampler
from seqlab.tasks.generate.windows import Windows, encode, usual_windows


class NextToken(NamedTuple):
    text: str
    """Empty for the end of an item; an escape such as \\xe4 for a part of a character."""
    chance: float


class Reading(NamedTuple):
    tokens: list[str]
    """As whole characters. An item ends with an empty one."""
    surprise: np.ndarray
    """Each token's loss, in bits."""
    attention: dict[int, np.ndarray]
    """By layer, from 1: (heads, tokens, 1 + tokens) for as many tokens as the context holds.
    The first column is the start of the text."""
    units: np.ndarray
    """(tokens, width): the backbone's output after each of those same tokens."""


def next_tokens(sampler: Sampler, prompt: str, count: int, settings: Sampling) -> list[NextToken]:
    probs = unnormalized_probs(sampler.begin(prompt, 1, settings.label)[1], settings)[0]
    probs /= probs.sum()
    return [
        NextToken(
            sampler.tokenizer.pieces[token].decode(errors="backslashreplace"), float(probs[token])
        )
        for token in np.argsort(-probs, kind="stable")[:count]
        if probs[token]
    ]


@torch.inference_mode()
def read(sampler: Sampler, text: str) -> Reading:
    network, rows = sampler.network, encode([text], sampler.tokenizer, sampler.start, sampler.items)
    if rows.lengths[0] < 2:
        raise SeqlabError("There is no text to inspect.")
    size, overlap = usual_windows(network)
    nats, targets = Windows.over(rows, size, overlap).score(network)
    tokens, starts = sampler.tokenizer.spelt(targets)

    # The position of each token's last byte, after the start; the network is judged there.
    lasts = np.append(starts[1:], len(targets))
    lasts = lasts[lasts < size]
    first = torch.from_numpy(rows.padded()[:, : 1 + lasts.max(initial=0)]).to(network.device)
    outputs = []
    maps = attention_maps(network, lambda: outputs.append(network.features(first)[0]))
    columns = np.append(0, 1 + starts[: len(lasts)])
    attention = [np.add.reduceat(weights.numpy()[:, lasts], columns, axis=2) for weights in maps]
    return Reading(
        tokens,
        np.add.reduceat(nats, starts) / np.log(2),
        dict(zip(_attending_layers(network.backbone, len(maps)), attention, strict=True)),
        outputs[0][0].float().cpu().numpy()[lasts],
    )


def _attending_layers(backbone: torch.nn.Module, count: int) -> list[int]:
    blocks = enumerate(getattr(backbone, "blocks", []), 1)
    layers = [i for i, block in blocks for m in block.modules() if isinstance(m, Attention)]
    return layers if len(layers) == count else list(range(1, count + 1))  # a user's own backbone
