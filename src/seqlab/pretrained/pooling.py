"""How an encoder makes one vector of a text, as its sentence-transformers files say."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

MODES = {
    "cls": "cls_token",
    "max": "max_tokens",
    "mean": "mean_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean": "weightedmean_tokens",
    "lasttoken": "lasttoken",
}
"""With the name of each one's flag, in older files."""


@dataclass(frozen=True)
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    max_length: int | None = None
    lowercase: bool = False
    prompt: str = ""
    """Comes before each text."""

    def __call__(self, x: Tensor, mask: Tensor) -> Tensor:
        """From (batch, time, width), and a mask that is False on the padding at the right."""
        return torch.cat([_pooled(mode, x.float(), mask) for mode in self.modes], dim=-1)

    def saved(self, width: int) -> dict[str, object]:
        """As its file, in the older form, which every version reads."""
        flags = {f"pooling_mode_{flag}": mode in self.modes for mode, flag in MODES.items()}
        return {"word_embedding_dimension": width, **flags}


def _pooled(mode: str, x: Tensor, mask: Tensor) -> Tensor:
    lengths = mask.sum(1, keepdim=True)
    if mode == "max":
        return x.masked_fill(~mask[..., None], -torch.inf).amax(1)
    positions = torch.arange(1, x.size(1) + 1, device=x.device)
    weights = {
        "cls": (positions == 1) & mask,
        "lasttoken": positions == lengths,
        "mean": mask / lengths,
        "mean_sqrt_len_tokens": mask / lengths.sqrt(),
        "weightedmean": mask * positions / (lengths * (lengths + 1) / 2),
    }[mode]
    return (weights.float()[:, None] @ x)[:, 0]


def read_pooling(folder: Path) -> Pooling | None:
    def read(*path: str) -> Any:
        file = folder.joinpath(*path)
        return json.loads(file.read_bytes()) if file.is_file() else {}

    paths = [module["path"] for module in read("modules.json") if "Pooling" in module["type"]]
    if not paths:
        return None
    saved, reading = read(paths[0], "config.json"), read("sentence_bert_config.json")
    flagged = [mode for mode, flag in MODES.items() if saved.get(f"pooling_mode_{flag}")]
    modes = saved.get("pooling_mode") or flagged or "mean"
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if unknown := {*modes} - {*MODES}:
        raise ValueError(f"its pooling, {min(unknown)}, is unknown")
    modes = tuple(mode for mode in MODES if mode in modes)
    general = read("config_sentence_transformers.json")
    prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name"), "")
    return Pooling(modes, reading.get("max_seq_length"), bool(reading.get("do_lower_case")), prompt)
