"""One ONNX file: the network, and in its metadata all that is needed to prepare its input."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from seqlab.data.tokenizer import BOUNDARY
from seqlab.errors import SeqlabError
from seqlab.exports.tracing import trace

Graph = tuple[onnx.ModelProto, dict[str, Any]]
"""A graph, and the facts that go with it."""

BATCH = 3  # tracing takes a size of 0 or 1 for a constant


def write(model: Any, path: Path) -> None:
    if model.task != "forecast" and model.plan.shape.context < 2:
        raise SeqlabError("A network with a --context of 1 cannot be exported as onnx.")
    try:
        graph, facts = GRAPHS[model.task](model)
    except torch.onnx.OnnxExporterError as error:  # a user's own backbone can hold anything
        raise SeqlabError(
            f"PyTorch cannot trace {model.plan.shape.model}: "
            f"{str(error.__cause__ or error).splitlines()[0]} All built-in models can be exported."
        ) from error
    metadata = {"seqlab": json.dumps({"task": model.task} | facts)}
    if model.task != "forecast":
        metadata["tokenizer"] = model.tokenizer.to_json()
    onnx.helper.set_model_props(graph, metadata)
    path.write_bytes(graph.SerializeToString())


def _tokens(length: int, axis: str = "time") -> tuple[Tensor, dict[int, str]]:
    return torch.ones(BATCH, length, dtype=torch.int64), {0: "batch", 1: axis}


def _generator(model: Any) -> Graph:
    writer, context = model.writer, model.plan.shape.context
    inputs = {"tokens": _tokens(max(2, context - 1))}
    graph = trace(model.module, lambda network, tokens: network(tokens)[0], inputs, ["logits"])
    return graph, {
        "context": context if model.module.backbone.bounded else None,
        "start": writer.start,
        "items": writer.items,
        "boundary": BOUNDARY,
        "banned": writer.banned,
    }


def _classifier(model: Any) -> Graph:
    from seqlab.tasks.classify.network import MOST_TOKENS

    def calibrated(network: Any, tokens: Tensor) -> Tensor:
        return (network(tokens) * model.blend["network"]).softmax(-1)

    # An example of several passages, so that the graph can read a text of any length.
    inputs = {"tokens": _tokens(2 * model.plan.shape.context + 1)}
    facts = {"classes": model.classes, "boundary": BOUNDARY, "most_tokens": MOST_TOKENS}
    return trace(model.module, calibrated, inputs, ["probabilities"]), facts


def _translator(model: Any) -> Graph:
    context = model.plan.shape.context
    inputs = {
        "source": _tokens(max(2, context - 1), "source_time"),
        "target": _tokens(max(2, context - 2), "target_time"),
    }
    graph = trace(model.module, lambda network, *sides: network(*sides), inputs, ["logits"])
    return graph, {
        "context": context,
        "prefix": " " * (model.tokenizer.kind == "bpe"),
        "boundary": BOUNDARY,
        "banned": model.searcher.banned.nonzero()[:, 0].tolist(),
    }


def _forecaster(model: Any) -> Graph:
    predictors, name = model.newest_predictors, model.predictor
    lookback = predictors.lookback

    def forecast(network: Any, past: Tensor) -> Tensor:
        # The last `lookback` values; before a short series, its first value over again.
        window = past[:, (torch.arange(-lookback, 0) + past.size(1)).clamp(min=0)]
        return replace(predictors, network=network).forecasts(window, [name])[name]

    inputs = {"past": (torch.zeros(BATCH, lookback + 2), {0: "batch", 1: "time"})}
    scales = model.scales(model.facts["names"])
    parts = {key: getattr(scales, key).tolist() for key in ("is_log", "floor", "centre", "spread")}
    series = {
        series: {key: values[i] for key, values in parts.items()}
        for i, series in enumerate(model.facts["names"])
    }
    facts = {"predictor": name, "horizon": model.facts["horizon"], "lookback": lookback}
    return trace(model.module, forecast, inputs, ["future"]), facts | {"series": series}


GRAPHS: dict[str, Callable[[Any], Graph]] = {
    "generate": _generator,
    "classify": _classifier,
    "translate": _translator,
    "forecast": _forecaster,
}
