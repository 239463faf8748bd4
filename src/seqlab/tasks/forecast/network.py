"""One network for all series: a window goes in, and three quantiles of each step come out.

A backbone reads the normalised window, in patches (Nie et al. 2023, PatchTST). A small head then
works on each future step alone, and says how to put that step's forecast together:

    forecast = level + (attention over earlier seasons) + Σ coefficient × term

The terms are those of classical methods: recent levels, slopes, and the effects of known inputs.
So the network starts as a seasonal average, has little to learn before it is useful, and follows
trends beyond the range that it was trained on.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab import models
from seqlab.kernels.dropout import Dropout
from seqlab.models.base import Backbone, Memory, State
from seqlab.plan import Shape
from seqlab.tasks.forecast.baseline import LINEAR
from seqlab.tasks.forecast.features import (
    FAR,
    HARMONICS,
    LEVELS,
    NEAR,
    SLOPES,
    Inputs,
    Lags,
    Layout,
    Window,
    waves,
)

MLP = "mlp"
QUANTILES = (0.1, 0.5, 0.9)
MAX_PATCHES = 12
HEAD_WIDTH = 64
OUTPUTS = (NEAR + FAR, 3, LEVELS + 2, SLOPES, 2)
"""The logits of earlier seasons; the coefficients of three kinds of terms; and two widths."""
AGEING = 0.3  # what each season of age takes from a logit, before any training
# A path that could learn examples by heart is scaled down, so that it learns last.
WINDOW_SHARE, OFFSET_SHARE, READOUT_SHARE, TERM_SHARE = 0.05, 0.3, 0.1, 0.5
LIKENESS, EFFECT = 3.0, 5.0  # and these, of a few weights each, are scaled up


class ResidualMLP(Backbone):
    """Works on each position alone. Given a whole window as one patch, it is the cheapest body."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.up = nn.ModuleList(nn.Linear(shape.width, shape.hidden) for _ in range(shape.layers))
        self.down = nn.ModuleList(_zero(shape.hidden, shape.width) for _ in range(shape.layers))

    def forward(
        self,
        x: Tensor,
        state: State = None,
        *,
        mask: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, State]:
        for up, down in zip(self.up, self.down, strict=True):
            x = x + down(F.silu(up(F.layer_norm(x, x.shape[-1:]))))
        return x, None


class Body(nn.Module):
    """Sums up a window in one vector."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.patch = shape.context if shape.model == MLP else -(-shape.context // MAX_PATCHES)
        self.patches = -(-shape.context // self.patch)
        self.embed = nn.Linear(3 * self.patch, shape.width)
        self.embed_facts = nn.Linear(3 + LEVELS + SLOPES, shape.width, bias=False)
        self.backbone = ResidualMLP(shape) if shape.model == MLP else models.build(shape)
        self.dropout = Dropout(shape.dropout)
        self.width = self.patches * self.backbone.out_width

    def forward(self, window: Window) -> Tensor:
        x = WINDOW_SHARE * window.channels()
        x = F.pad(x, (0, 0, -x.size(1) % self.patch, 0)).reshape(x.size(0), self.patches, -1)
        features, _ = self.backbone(self.embed(x) + self.embed_facts(window.facts())[:, None])
        return self.dropout(features.flatten(1)) / self.patches**0.5  # (batch, patches * width)


class Head(nn.Module):
    """Works on each step alone, and gives its `OUTPUTS`."""

    def __init__(self, shape: Shape, layout: Layout, summary: int) -> None:
        super().__init__()
        self.layout, width = layout, HEAD_WIDTH
        self.embed_summary = nn.Linear(summary, width)
        self.embed_step = nn.Linear(3, width, bias=False)
        self.embed_lags = nn.Linear(3 * (NEAR + FAR), width, bias=False)
        if layout.inputs:
            self.embed_known = nn.Linear(4 * layout.inputs + 1, width, bias=False)
        if layout.cycles:
            self.embed_dates = nn.Linear(2 * HARMONICS * len(layout.cycles), width, bias=False)
        self.mlp = ResidualMLP(
            replace(shape, width=width, hidden=2 * width, layers=min(2, shape.layers), heads=1)
        )
        self.out = _zero(width, sum(OUTPUTS))

    def forward(
        self, summary: Tensor, steps: Tensor, lags: Tensor, inputs: Inputs | None, dates: Tensor
    ) -> Tensor:
        share = (steps + 1) / self.layout.horizon
        h = self.embed_summary(summary)[:, None] + self.embed_lags(lags)
        h = h + self.embed_step(torch.stack([share, share.log(), 1 / (steps + 1)], 2))
        if inputs:
            h = h + self.embed_known(inputs.views)
        if self.layout.cycles:
            h = h + self.embed_dates(waves(dates.gather(1, steps), self.layout.cycles))
        return self.out(self.mlp(h)[0])  # (batch, steps, outputs)


class QuantileForecaster(nn.Module):
    """With `--model linear` it has no body or head: a matrix, and fixed outputs for each step."""

    distances: Tensor

    def __init__(self, shape: Shape, layout: Layout) -> None:
        super().__init__()
        self.context, self.layout = shape.context, layout
        self.lookback = layout.lookback(shape.context)
        self.register_buffer("distances", layout.distances(), persistent=False)
        self.by_step = nn.Parameter(torch.zeros(layout.horizon, sum(OUTPUTS)))
        if layout.inputs:
            self.known_effects = _zero(2 * layout.inputs, 2)
            self.known_likeness = _zero(layout.inputs, 1)
        self.body = None if shape.model == LINEAR else Body(shape)
        self.readout = _zero(self.body.width if self.body else shape.context, layout.horizon)
        if self.body:
            self.head = Head(shape, layout, self.body.width)

    def forward(
        self, past: Tensor, known: Tensor, dates: Tensor, steps: Tensor | None = None
    ) -> Tensor:
        """(batch, steps, QUANTILES), for these `steps` of the horizon, or for all of them."""
        if steps is None:
            steps = torch.arange(self.layout.horizon, device=past.device).expand(past.size(0), -1)
        past, season, distances = (
            past[:, -self.lookback :],
            self.layout.season,
            self.distances[steps],
        )
        window = Window.of(past, self.context, season)
        lags = Lags.of(past, window.level, steps, distances, season)
        inputs = (
            Inputs.of(known, self.context, steps, distances, season) if self.layout.inputs else None
        )
        level, scale, noise, out = window.level, window.scale, window.noise, self.by_step[steps]

        if self.body is None:
            offset = self.readout(window.values / scale).gather(1, steps)
        else:
            summary = self.body(window)
            out = out + self.head(summary, steps, lags.scaled(window), inputs, dates)
            # With no season, a weight for each step would only fit the noise in the trends.
            offset = (READOUT_SHARE if season > 1 else 0) * self.readout(summary).gather(1, steps)
        logits, of_season, of_levels, of_slopes, widths = out.split(OUTPUTS, 2)
        offset = OFFSET_SHARE * scale * offset
        if inputs:  # a day with a promotion can look to the earlier ones that had one
            fixed, relative = self.known_effects(inputs.unusual).unbind(2)
            offset = offset + EFFECT * (fixed + scale * relative)
            logits = logits + F.pad(LIKENESS * self.known_likeness(inputs.unlike)[..., 0], (0, FAR))

        ages = torch.arange(NEAR + FAR, device=past.device) * (AGEING if season > 1 else 2.0)
        attention = (logits - ages + 30 * (lags.seen - 1)).mT.softmax(1)  # faster on this axis
        usual, then = ((attention * part.mT).sum(1) for part in (lags.shapes, lags.values))
        whole = usual + level.clamp(-3 * scale, 3 * scale)  # for effects that multiply
        levels = torch.cat([TERM_SHARE * window.levels, OFFSET_SHARE * scale, noise], 1)
        seasons_ahead = 1 + steps // season
        middle = level + usual + offset
        middle = middle + (of_season * torch.stack([usual, then - usual, whole], 2)).sum(2)
        middle = middle + (of_levels * levels[:, None]).sum(2)
        middle = middle + (of_slopes * window.slopes[:, None]).sum(2) * TERM_SHARE * seasons_ahead

        reach = noise * seasons_ahead**0.5  # as in a seasonal random walk
        below, above = F.softplus(widths + 1).unbind(2)
        return torch.stack([middle - reach * below, middle, middle + reach * above], 2)


def _zero(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
