"""A trained classifier whose network is a published text encoder with a linear head."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from torch import Tensor, nn

from seqlab.data.batches import Rows
from seqlab.pretrained import encoder
from seqlab.pretrained.backbone import PretrainedBackbone
from seqlab.pretrained.pooling import Pooling
from seqlab.tasks.classify.model import Classifier
from seqlab.tasks.classify.network import in_batches
from seqlab.tasks.published import PublishedModel

ENCODER = "encoder"
"""Its name among the parts of the blend."""


class EncoderNetwork(nn.Module):
    """Maps tokens (batch, time), padded with -1, to logits (batch, classes)."""

    def __init__(self, backbone: PretrainedBackbone, pooling: Pooling, classes: int) -> None:
        super().__init__()
        self.backbone, self.pooling = backbone, pooling
        self.head = nn.Linear(len(pooling.modes) * backbone.model.config.hidden_size, classes)

    def embed(self, tokens: Tensor) -> Tensor:
        return encoder.embed(self.backbone, self.pooling, tokens)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        # Not as a product, which autocast would round: a probe's weights are large.
        return (x[:, None] * self.head.weight).sum(-1) + self.head.bias

    def scores(self, texts: Rows) -> np.ndarray:
        return in_batches(self, texts, self.head.weight.device)


class EncoderClassifier(PublishedModel, Classifier):
    published_kind = "encoder"
    network_part = ENCODER

    @property
    def pooling(self) -> Pooling:
        return self.published.pooling or Pooling()

    @property
    def has_network(self) -> bool:
        return True

    def build(self) -> Any:
        backbone = self.published.backbone(self.plan.shape, self.plan.tuning)
        return EncoderNetwork(backbone, self.pooling, len(self.classes))

    def encode(self, texts: Sequence[str]) -> Rows:
        return encoder.encode(texts, self.tokenizer, self.pooling, self.plan.shape.context)

    def complete_export(self, folder: Path) -> None:
        """As sentence-transformers' modules, the last of which is the head."""
        head, pooling = self.module.head, self.pooling
        kinds = ["Transformer", "Pooling", "Normalize", "Dense"]
        files = {
            "modules.json": [
                {"idx": i, "name": str(i), "path": f"{i}_{kind}" if i else ""}
                | {"type": f"sentence_transformers.models.{kind}"}
                for i, kind in enumerate(kinds)
            ],
            "sentence_bert_config.json": {
                "max_seq_length": self.plan.shape.context, "do_lower_case": pooling.lowercase
            },
            "config_sentence_transformers.json": {
                "prompts": {"text": pooling.prompt},
                "default_prompt_name": "text" if pooling.prompt else None
            },
            "1_Pooling/config.json": pooling.saved(head.in_features // len(pooling.modes)),
            "3_Dense/config.json": {
                "in_features": head.in_features, "out_features": head.out_features, "bias": True,
                "activation_function": "torch.nn.modules.linear.Identity",
            },
            "classes.json": self.classes,
        }  # fmt: skip
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content, indent=1) + "\n", "utf-8")
        weights = {f"linear.{name}": value for name, value in head.state_dict().items()}
        safetensors.torch.save_file(weights, folder / "3_Dense/model.safetensors")

    def export_note(self) -> str:
        part = self.results.get("held_out", {}).get("parts", {}).get(ENCODER)
        alone = f", which alone scored {part['accuracy']:.1%}" if part else ""
        return (
            f"The n-gram models cannot be exported, so this is the encoder with its head{alone}. "
            "In sentence-transformers, `encode` gives a logit for each name in classes.json. "
            f"{self.fields_note()}"
        ).strip()
