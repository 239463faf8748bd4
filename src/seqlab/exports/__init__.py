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
from seqlab.run.folder import TOKENIZER
from seqlab.tasks.model import AnyModel

FORMATS = ("hf", "gguf", "onnx")


def export(
    run: AnyModel | str | os.PathLike[str], format: str, out: str | os.PathLike[str]
) -> Path:
    """Write a run as a new transformers folder (hf), GGUF file or ONNX file."""
    if format not in FORMATS:
        raise SeqlabError(f"--format is one of {', '.join(FORMATS)}, not {format!r}.")
    model = opened(run, "cpu")
    if problem := model.export_obstacle(format):
        others = [name for name in FORMATS if not model.export_obstacle(name)]
        advice = f"This run can be exported as {' or '.join(others)}. " if others else ""
        if model.plan.origin:
            raise SeqlabError(f"{model.run.path} cannot be exported as {format}: {problem}.")
        raise SeqlabError(
            f"{model.run.path} cannot be exported as {format}: {problem}. {advice}"
            "hf takes a hybrid generator, the default; gguf takes one with the bpe or char "
            "tokenizer; onnx takes any task's single network, such as --model hybrid or lstm."
        )
    with new_output(user_path(out)) as path, needs_extra("export"), torch_defaults():
        import_module(f"seqlab.exports.{'published' if model.plan.origin else format}").write(
            model, path
        )
    if note := model.export_note():
        say(note)
    if model.run.has(TOKENIZER) or model.plan.origin:
        say(model.tokenizer.what_it_holds())
    return user_path(out)
