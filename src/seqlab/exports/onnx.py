"""One ONNX file: the network, and in its metadata all that is needed to prepare its input."""

import json
from pathlib import Path

import onnx
import torch

from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.exports.tracing import trace
from seqlab.run.folder import TOKENIZER
from seqlab.tasks.model import AnyModel


def write(model: AnyModel, path: Path) -> None:
    reads_text = model.run.has(TOKENIZER)
    if reads_text and model.plan.shape.context < 2:
        raise SeqlabError("A network with a --context of 1 cannot be exported as onnx.")
    graph = model.graph()
    try:
        proto = trace(model.module, graph.call, graph.inputs, [graph.output])
    except torch.onnx.OnnxExporterError as error:  # a user's own backbone can hold anything
        raise SeqlabError(
            f"PyTorch cannot trace {model.plan.shape.model}: "
            f"{str(error.__cause__ or error).splitlines()[0]} All built-in models can be exported."
        ) from error
    for name, default in graph.defaults.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(default.numpy(), name))
    metadata = {"seqlab": json.dumps({"task": model.task, **graph.metadata})}
    if reads_text:
        metadata["tokenizer"] = model.tokenizer.to_json()
    onnx.helper.set_model_props(proto, metadata)
    path.write_bytes(proto.SerializeToString())
    if graph.note:
        say(graph.note)
