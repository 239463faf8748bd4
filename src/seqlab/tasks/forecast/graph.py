"""A forecaster as one graph: the part of its blend that works on a window alone."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
import torch
from torch import Tensor, nn

from seqlab.tasks.forecast.features import NO_DATE
from seqlab.tasks.forecast.scales import Scales
from seqlab.tasks.forecast.smoothing import SMOOTHERS
from seqlab.tasks.forecast.verdict import shares
from seqlab.tasks.forecast.windows import Windows
from seqlab.tasks.model import Graph

if TYPE_CHECKING:
    from seqlab.tasks.forecast.model import Forecaster


def graph(model: "Forecaster") -> Graph:
    meta, predictors, blend = model.meta, model.predictors(is_final=True), model.choices.final
    lookback, context, horizon = model.reach
    weights = {name: weight for name, weight in blend.weights.items() if name not in SMOOTHERS}
    weights = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    names = [*meta.known, *meta.days]
    absent = {
        "dates": torch.full((1, horizon), NO_DATE),
        "known": torch.full((1, context + horizon, len(names)), torch.nan),
    }
    optional = [key for key, is_read in (("dates", meta.cycles), ("known", names)) if is_read]

    def forecast(network: nn.Module, past: Tensor, *given: Tensor) -> Tensor:
        places = torch.arange(-lookback, 0) + past.size(1)
        past = past[:, places.clamp(min=0)].masked_fill(places < 0, torch.nan)
        rows = torch.arange(past.size(0))  # an input that is left out has one row for all
        dates, known = (
            part[rows.clamp(max=part.size(0) - 1)]
            for part in (absent | dict(zip(optional, given, strict=True))).values()
        )
        made, _ = replace(predictors, network=network).of(Windows(past, known, dates))
        return torch.stack([weight * made[name] for name, weight in weights.items()]).sum(0)

    inputs = {"past": (torch.zeros(3, lookback + 2), {0: "batch", 1: "time"})}
    inputs |= {key: (torch.cat([absent[key]] * 3), {0: f"{key}_batch"}) for key in optional}
    scales = pd.DataFrame(Scales(*model.tables["scales"].numpy())._asdict(), meta.names)
    scales = scales[["is_log", "floor", "centre", "spread"]].astype({"is_log": bool})
    if meta.known:
        scales["known_centre"], scales["known_spread"] = model.tables["input_scales"].tolist()
    metadata = {
        "predictor": blend.name, "weights": weights, "horizon": horizon, "lookback": lookback,
        "context": context, "known": names, "series": scales.to_dict("index"),
    }  # fmt: skip
    note = ""
    if left := {name: weight for name, weight in blend.weights.items() if name in SMOOTHERS}:
        note = (
            f"The file forecasts with {shares(weights)}. The run's own forecast also has "
            f"{shares(left)}, which are fitted to each series and cannot be exported. For a file "
            "that matches its run and its scores, train with --model mlp."
        )
    return Graph(forecast, inputs, "future", metadata, {key: absent[key] for key in optional}, note)
