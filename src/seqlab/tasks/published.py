"""What the tasks share where a run starts from a published model."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from seqlab.plan import Shape
from seqlab.pretrained.names import short_name
from seqlab.pretrained.published import Kind, Published, reopen
from seqlab.pretrained.tokenizer import PublishedTokenizer
from seqlab.tasks.model import Model, parameters
from seqlab.tasks.setup import Setup
from seqlab.training.optimizer import trainable

MAY_HAVE_SEEN = "A published model may have seen these texts before, which would flatter it."


class PublishedModel(Model[Any, Any]):
    """Its run holds only what was trained. The rest is read from the cache or the folder."""

    published_kind: ClassVar[Kind]

    @cached_property
    def published(self) -> Published:
        assert self.plan.origin
        return reopen(self.plan.origin, self.published_kind, self.hardware)

    @cached_property
    def tokenizer(self) -> PublishedTokenizer:
        return self.published.tokenizer

    def sizes_used(self) -> list[str]:
        return ["width", "layers", "context"]

    def export_obstacle(self, format: str) -> str | None:
        tool = {"gguf": "llama.cpp's convert_hf_to_gguf.py", "onnx": "optimum-cli export onnx"}
        if format not in tool:
            return None
        return f"it starts from a published model. Convert its hf export with {tool[format]}"

    def complete_export(self, folder: Path) -> None:
        """Add what the task needs to the folder of the tuned model and its tokenizer."""
        raise NotImplementedError

    def describe(self) -> str:
        plan, layers = self.plan, self.plan.shape.layers
        lead = f"Model: {plan.shape.model}, {parameters(self.module):,} parameters"
        if not plan.steps:
            return f"{lead}, frozen; on {self.hardware}."
        what = f"adapters of rank {plan.tuning.rank} on" if plan.tuning.rank else "the matrices of"
        where = "all" if plan.tuning.layers == layers else f"the last {plan.tuning.layers} of"
        count = sum(parameter.numel() for parameter in trainable(self.module))
        return (
            f"{lead}; tuning {count:,}, {what} {where} {layers} layers; "
            f"context {plan.shape.context}, batch {plan.batch}; on {self.hardware}."
        )


def published_of(setup: Setup[Any]) -> Published:
    assert setup.published
    return setup.published


def shape_of(published: Published, context: int) -> Shape:
    sizes, name = published.sizes, short_name(published.name)
    return Shape(
        model=name, width=sizes.width, hidden=sizes.width, layers=sizes.layers, context=context,
        causal=published.kind == "causal",
    )  # fmt: skip
