"""Writing a model in formats that other programs run."""

import os
from importlib import import_module
from pathlib import Path

from seqlab.api import opened
from seqlab.console import say
from seqlab.errors import SeqlabError
from seqlab.extras import needs_extra
from seqlab.files import new_output, user_path
from seqlab.host import torch_defaults
from seqlab.tasks.model import Model

FORMATS = ("hf", "gguf", "onnx")


def export(run: Model | str | os.PathLike[str], format: str, out: str | os.PathLike[str]) -> Path:
    """Write a run as a new transformers folder (hf), GGUF file or ONNX file."""
    if format not in FORMATS:
        raise SeqlabError(f"--format is one of {', '.join(FORMATS)}, not {format!r}.")
    model = opened(run, "cpu")
    if problem := _obstacle(model, format):
        others = [name for name in FORMATS if not _obstacle(model, name)]
        advice = f"This run can be exported as {' or '.join(others)}. " if others else ""
        raise SeqlabError(
            f"{model.path} cannot be exported as {format}: {problem}. {advice}"
            "hf takes a hybrid generator, the default; gguf takes one with the bpe or char "
            "tokenizer; onnx takes any task's single network, such as --model hybrid or lstm."
        )
    with new_output(user_path(out)) as path, needs_extra("export"), torch_defaults():
        import_module(f"seqlab.exports.{format}").write(model, path)
    if model.task != "forecast":
        say(model.tokenizer.what_it_holds())
    return user_path(out)


def _obstacle(model: Model, format: str) -> str | None:
    if format == "onnx":
        return "it is a blend with n-gram models" if model.facts.get("blended") else None
    if model.task != "generate":
        return f"it was trained to {model.task}"
    if model.plan.shape.model != "hybrid":
        return f"its model is {model.plan.shape.model}"
    if model.plan.shape.layers < 2:
        return "with one layer it has no attention, which an LFM2 needs"
    if format == "gguf":
        tokenizer = model.tokenizer
        if tokenizer.kind == "word":
            return "its tokens are words"
        if tokenizer.kind == "bpe" and not tokenizer.merges:
            return "its tokenizer has no merges"
        if tokenizer.kind == "char" and "▁" in model.facts["alphabet"]:
            return "its text has the character ▁, which llama.cpp would write as a space"
    return None
