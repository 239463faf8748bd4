"""One network for all series: a window goes in, and three quantiles of each step come out.

The window is normalised by its own level and scale (Kim et al. 2022, RevIN), and a backbone reads
it in patches (Nie et al. 2023, PatchTST). A small head then works on each future step alone. It
sees what the series did at that point of earlier seasons, and that step's known inputs, so the
backbone need not learn to copy.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqlab import models
from seqlab.kernels.dropout import Dropout
from seqlab.models.base import Backbone, Memory, State
from seqlab.plan import Shape
from seqlab.tasks.forecast.windows import from_first_value

LINEAR, MLP = "linear", "mlp"
QUANTILES = (0.1, 0.5, 0.9)
NO_DATE = -(2**62)
MAX_PATCHES = 12
HEAD_WIDTH = 64
NEAR, FAR = 7, 2  # earlier seasons that the head looks at: of the main cycle, and of a longer one
HARMONICS = 4  # of each cycle of the calendar
OUTPUTS = NEAR + FAR + 5  # a logit for each earlier season, three corrections and two widths
AGEING = 0.3  # what each season of age takes from a logit, before any training
OFFSET_SHARE, READOUT_SHARE = 0.3, 0.1  # a path that can fit anything must learn slowly
MIN_SCALE = 0.01  # of the series' mean seasonal change


class Layout(NamedTuple):
    """What a network must know of its data."""

    horizon: int
    season: int
    long_season: int
    """A longer cycle, in whole seasons; or the same."""
    inputs: int
    cycles: Sequence[int]
    """Those of the calendar, in seconds."""

    def distances(self) -> Tensor:
        """(horizon, NEAR + FAR): how far each step is from its like in earlier seasons."""
        steps = torch.arange(self.horizon)[:, None]
        cycles = (self.season, NEAR), (self.long_season, FAR)
        return torch.cat([m * (steps // m + 1 + torch.arange(count)) for m, count in cycles], 1)

    def lookback(self, context: int) -> int:
        return max(context, NEAR * self.season, FAR * self.long_season + self.season)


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
    """Sums up (batch, context, channels) and a few `facts` about it in one vector."""

    def __init__(self, shape: Shape, channels: int, facts: int) -> None:
        super().__init__()
        self.patch = shape.context if shape.model == MLP else -(-shape.context // MAX_PATCHES)
        self.patches = -(-shape.context // self.patch)
        self.embed = nn.Linear(self.patch * channels, shape.width)
        self.embed_facts = nn.Linear(facts, shape.width, bias=False)
        self.backbone = ResidualMLP(shape) if shape.model == MLP else models.build(shape)
        self.dropout = Dropout(shape.dropout)
        self.width = self.patches * self.backbone.out_width

    def forward(self, x: Tensor, facts: Tensor) -> Tensor:
        x = F.pad(x, (0, 0, -x.size(1) % self.patch, 0)).reshape(x.size(0), self.patches, -1)
        features, _ = self.backbone(self.embed(x) + self.embed_facts(facts)[:, None])
        return self.dropout(features.flatten(1))  # (batch, patches * width)


class Window(NamedTuple):
    """A window's values, and what it is normalised by. The last three are (batch, 1)."""

    past: Tensor  # (batch, lookback), with the first value in place of those before it
    seen: Tensor  # 0 before the series' start
    changes: Tensor  # (batch, context), from a season earlier
    level: Tensor
    """The mean of the last season."""
    scale: Tensor
    """The mean absolute deviation."""
    noise: Tensor
    """The mean size of the changes."""

    @classmethod
    def of(cls, past: Tensor, context: int, season: int) -> Self:
        seen, past = 1 - past.isnan().float(), from_first_value(past)
        recent, weights = past[:, -context:], seen[:, -context:]
        level = _mean(past[:, -season:], seen[:, -season:])
        scale = _mean((recent - _mean(recent, weights)).abs(), weights) + MIN_SCALE
        lag = season if season < context else 1
        changes = F.pad((recent[:, lag:] - recent[:, :-lag]) * weights[:, :-lag], (lag, 0))
        count = weights[:, :-lag].sum(1, keepdim=True)
        noise = (changes.abs().sum(1, keepdim=True) + scale) / (count + 1)
        return cls(past, seen, changes, level, scale, noise)


class Lags(NamedTuple):
    """What a series did at each step's place in earlier seasons: (batch, steps, NEAR + FAR)."""

    distances: Tensor
    seen: Tensor
    values: Tensor
    """Less the present level."""
    shapes: Tensor
    """Less the level of their own season. With no season, they are the `values`."""

    @classmethod
    def of(cls, window: Window, steps: Tensor, distances: Tensor, season: int) -> Self:
        past, lookback = window.past - window.level, window.past.size(1)
        places = (lookback + steps[..., None] - distances).clamp(min=0)
        values = shapes = _pick(past, places)
        if season > 1:
            sums = past.cumsum(1)
            means = (sums - F.pad(sums, (season, 0))[:, :-season]) / season
            shapes = values - _pick(means, places + season - 1 - (steps % season)[..., None])
        return cls(distances, _pick(window.seen, places), values, shapes)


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
        self.mlp = ResidualMLP(replace(shape, width=width, hidden=2 * width, layers=1, heads=1))
        self.out = _zero(width, OUTPUTS)

    def forward(
        self,
        summary: Tensor,
        window: Window,
        lags: Lags,
        steps: Tensor,
        known: Tensor,
        dates: Tensor,
    ) -> Tensor:
        ahead, scale, noise = steps + 1.0, window.scale[..., None], window.noise[..., None]
        share = ahead / self.layout.horizon
        earlier = [
            lags.values / scale,
            lags.shapes / scale,
            (lags.shapes - lags.shapes[..., :1]) / noise,
        ]
        h = self.embed_summary(summary)[:, None]
        h = h + self.embed_step(torch.stack([share, share.log(), 1 / ahead], 2))
        h = h + self.embed_lags(_squash(torch.cat([part * lags.seen for part in earlier], 2)))
        if self.layout.inputs:
            h = h + self.embed_known(known)
        if self.layout.cycles:
            h = h + self.embed_dates(self._waves(dates.gather(1, steps)))
        return self.out(self.mlp(h)[0])  # (batch, steps, OUTPUTS)

    def _waves(self, dates: Tensor) -> Tensor:
        """Where each date is in the day, the week and the year."""
        phases = torch.stack([(dates % cycle).float() / cycle for cycle in self.layout.cycles], 2)
        rates = 2 * math.pi * (1 + torch.arange(HARMONICS, device=dates.device))
        angles = (phases[..., None] * rates).flatten(2)
        return torch.cat([angles.sin(), angles.cos()], 2) * (dates != NO_DATE)[..., None]


class QuantileForecaster(nn.Module):
    """It starts as a seasonal average. With `--model linear`, one matrix is all that is added."""

    distances: Tensor

    def __init__(self, shape: Shape, layout: Layout) -> None:
        super().__init__()
        self.context, self.layout = shape.context, layout
        self.lookback = layout.lookback(shape.context)
        self.register_buffer("distances", layout.distances(), persistent=False)
        self.by_step = nn.Parameter(torch.zeros(layout.horizon, OUTPUTS))
        if layout.inputs:
            self.effects = _zero(layout.inputs, 1)
        self.body = None if shape.model == LINEAR else Body(shape, channels=3, facts=3)
        self.readout = _zero(self.body.width if self.body else shape.context, layout.horizon)
        if self.body:
            self.head = Head(shape, layout, self.body.width)

    def forward(
        self, past: Tensor, known: Tensor, dates: Tensor, steps: Tensor | None = None
    ) -> Tensor:
        """(batch, steps, QUANTILES), for these `steps` (batch, steps) of the horizon, or for all."""
        season, inputs = self.layout.season, self.layout.inputs
        if steps is None:
            steps = torch.arange(self.layout.horizon, device=past.device).expand(past.size(0), -1)
        window = Window.of(past[:, -self.lookback :], self.context, season)
        lags = Lags.of(window, steps, self.distances[steps], season)
        level, scale, noise = window.level, window.scale, window.noise
        recent, seen = window.past[:, -self.context :], window.seen[:, -self.context :]
        x, out = (recent - level) / scale * seen, self.by_step[steps]
        known = self._known(known, steps, lags) if inputs else known

        if self.body is None:
            offset = self.readout(x).gather(1, steps)
        else:
            channels = torch.stack([_squash(x), _squash(window.changes / noise), 1 - seen], 2)
            facts = [
                _squash(level / scale),
                (noise / scale).log(),
                _mean((recent == 0).float(), seen),
            ]
            summary = self.body(channels, torch.cat(facts, 1))
            out = out + self.head(summary, window, lags, steps, known, dates)
            # With no season, a weight for each step would only fit the noise in the trends.
            offset = (READOUT_SHARE if season > 1 else 0) * self.readout(summary).gather(1, steps)
        if inputs:
            offset = offset + self.effects(known[..., :inputs])[..., 0]

        logits, (shift, nudge, gain, below, above) = out[..., :-5], out[..., -5:].unbind(2)
        ages = torch.arange(NEAR + FAR, device=past.device) * (AGEING if season > 1 else 2.0)
        attention = (logits - ages + 30 * (lags.seen - 1)).mT.softmax(1)  # faster on this axis
        usual = (attention * lags.shapes.mT).sum(1)
        middle = (
            level + usual * (1 + gain) + OFFSET_SHARE * scale * (offset + shift) + noise * nudge
        )
        reach = noise * (1 + steps // season) ** 0.5  # as in a seasonal random walk
        lower, upper = (
            middle - reach * F.softplus(below + 1),
            middle + reach * F.softplus(above + 1),
        )
        return torch.stack([lower, middle, upper], 2)

    def _known(self, known: Tensor, steps: Tensor, lags: Lags) -> Tensor:
        """Each step's known inputs: less what they usually were, less what they were a season ago
        and lately, and as they are. NaN stands for inputs that are withheld."""
        is_given = 1 - known[:, :1, :1].isnan().float()
        known, rows = known.nan_to_num(), torch.arange(known.size(0), device=known.device)[:, None]
        now = known[rows, self.context + steps]
        places = (self.context + steps[..., None] - lags.distances[..., :NEAR]).clamp(min=0)
        then = known[rows[..., None], places]  # (batch, steps, NEAR, inputs)
        lately = known[:, : self.context][:, -self.layout.season :].mean(1, keepdim=True)
        parts = [now - then.mean(2), now - then[:, :, 0], now - lately, now]
        return torch.cat([*parts, is_given.expand(-1, steps.size(1), 1)], 2)


def _zero(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def _squash(x: Tensor) -> Tensor:
    """Tames outliers as `asinh` does, which PyTorch computes one value at a time."""
    return x.sign() * x.abs().log1p()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)


def _pick(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(1, places.flatten(1)).view_as(places)
