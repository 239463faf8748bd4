"""A published model with its tuning merged in, as a folder that needs nothing else."""

import json
import shutil
from pathlib import Path

import torch

from seqlab.pretrained.names import is_folder
from seqlab.pretrained.published import quietly
from seqlab.tasks.published import PublishedModel


@torch.no_grad()
def write(model: PublishedModel, folder: Path) -> None:
    published, origin = model.published, model.published.origin
    merged = published.load("auto")  # in the precision that it was published in
    for name, difference in model.module.get_submodule("backbone").differences().items():  # type: ignore[operator]
        weight = merged.get_parameter(name)
        weight.data = (weight + difference).to(weight.dtype)
    with quietly():
        merged.save_pretrained(folder)
        published.read_tokenizer().save_pretrained(folder)
    model.complete_export(folder)
    card = {"license": origin.license, "base_model": not is_folder(origin.name) and origin.name}
    header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in card.items() if value)
    text = f"Tuned with seqlab from {model.plan.shape.model}, revision {origin.revision}."
    (folder / "README.md").write_text(f"---\n{header}---\n\n{text}\n", "utf-8")
    if (terms := published.folder / "LICENSE").is_file():
        shutil.copyfile(terms, folder / terms.name)
