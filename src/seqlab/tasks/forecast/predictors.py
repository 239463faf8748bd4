"""All the ways that a run can forecast."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from seqlab.host import torch_defaults
from seqlab.tasks.forecast import baseline
from seqlab.tasks.forecast.baseline import LINEAR, MEAN
from seqlab.tasks.forecast.smoothing import ETS, SMOOTHERS
from seqlab.tasks.forecast.windows import Origins, Series, Windows, from_first_value

NETWORK = "network"
VALUES_AT_ONCE = 32_768  # windows times steps


class Forecasts(NamedTuple):
    """By predictor, scaled, and NaN for the windows that a predictor did not run on."""

    middles: dict[str, np.ndarray]  # (windows, horizon)
    widths: dict[str, np.ndarray]  # (2, windows, horizon): below and above, to hold about 80%

    def joined(self, other: "Forecasts") -> "Forecasts":
        parts = zip(self, other, strict=True)
        return Forecasts(*({n: np.concatenate([a[n], b[n]], -2) for n in a} for a, b in parts))


@dataclass(frozen=True)
class Predictors:
    """Those that work on a window alone."""

    network: nn.Module
    network_name: str
    matrices: Mapping[str, Tensor]
    context: int

    @torch_defaults()  # a caller's bf16 would keep only three digits
    @torch.inference_mode()
    def __call__(
        self, series: Series, origins: Origins, smoothed: np.ndarray, blind: bool = False
    ) -> Forecasts:
        """With the forecasts that `smoothing` made. If `blind`, no known input is used."""
        parts, device = [], next(self.network.parameters()).device
        for chunk in origins.chunks(max(16, min(1024, VALUES_AT_ONCE // series.horizon))):
            past, known, dates = (part.to(device) for part in series.windows(chunk))
            parts.append(self.of(Windows(past, known * torch.nan if blind else known, dates)))
        middles = {
            name: torch.cat([p[0][name] for p in parts]).cpu().numpy() for name in parts[0][0]
        }
        widths = {self.network_name: torch.cat([p[1] for p in parts], 1).cpu().numpy()}
        middles |= dict(zip(SMOOTHERS, smoothed, strict=False))
        return Forecasts(middles, widths | {ETS: smoothed[[-1, -1]]})

    def of(self, windows: Windows) -> tuple[dict[str, Tensor], Tensor]:
        """Each one's forecast, and the network's widths."""
        past = windows.past
        lower, middle, upper = self.network(*windows).unbind(2)
        recent = past[:, -self.context :]
        mean = recent.nan_to_num().sum(1, keepdim=True) / (~recent.isnan()).sum(1, keepdim=True)
        made = {n: baseline.apply(m.to(past.device), past) for n, m in self.matrices.items()}
        if LINEAR in made:  # fitted to a spell of fast growth, it would compound without end
            filled = from_first_value(recent)
            low, high = filled.amin(1, keepdim=True), filled.amax(1, keepdim=True)
            reach = (high - low) * max(2, 2 * middle.size(1) / self.context)
            made[LINEAR] = made[LINEAR].clamp(low - reach, high + reach)
        made = {MEAN: mean.expand_as(middle), **made, self.network_name: middle}
        return made, torch.stack([middle - lower, upper - middle])
