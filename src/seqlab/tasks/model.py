"""What every task's trained model has, and how one is opened."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, NoReturn, Self, TypeVar

import torch
from torch import Tensor, nn

from seqlab import console, models
from seqlab.config import Options
from seqlab.data.sources import Data, InMemory, Inputs, ReadContext, Source, as_sources
from seqlab.data.tables.table import Table, table_of
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError, as_later_file
from seqlab.files import user_path
from seqlab.host import torch_defaults
from seqlab.run.folder import (
    CHECKPOINT,
    MANIFEST,
    RESULTS,
    TABLES,
    TOKENIZER,
    WEIGHTS,
    Run,
    Snapshot,
)
from seqlab.run.manifest import from_json
from seqlab.run.migrations import migrate
from seqlab.tasks import registry
from seqlab.tasks.setup import SIZES, Setup
from seqlab.training.device import Hardware, choose_hardware

if TYPE_CHECKING:
    from seqlab.tasks.base import AnyTask

Scores = dict[str, Any]
MetaT = TypeVar("MetaT")
SplitT = TypeVar("SplitT")
VERBS = {
    **dict.fromkeys(("generate", "stream", "samples", "next_tokens", "inspect"), "generate"),
    **dict.fromkeys(("classify", "classify_file", "probabilities", "explain"), "classify"),
    "translate": "translate", "translate_file": "translate", "forecast": "forecast",
}  # fmt: skip
"""The methods that one task's model has and the others lack."""


class WrongTask(SeqlabError, AttributeError):
    """A model was asked to do another task's job."""


class Evaluation(NamedTuple):
    scores: Scores
    """With the `baseline`'s, under that key."""
    examples: str = ""
    """Some of what was scored, to show."""


class Graph(NamedTuple):
    """What to trace for an ONNX file."""

    call: Callable[..., Tensor]
    """Of the network and the inputs."""
    inputs: Mapping[str, tuple[Tensor, Mapping[int, str]]]
    """An example of each, and a name for each axis whose size may vary."""
    output: str
    metadata: Mapping[str, object]
    defaults: Mapping[str, Tensor] = MappingProxyType({})
    """For the inputs that a caller may leave out."""
    note: str = ""
    """What the file lacks."""


class Model(ABC, Generic[MetaT, SplitT]):
    """A trained model. It holds all of its run, and never looks at the folder again."""

    meta_type: ClassVar[type]
    """A dataclass: what the model must know of its data."""
    headline: tuple[str, ...]
    """The scores that sum up a model, the most telling first."""
    takes_window: ClassVar[bool] = False

    module: nn.Module
    """The plain PyTorch network."""

    def __init__(self, run: Snapshot, hardware: Hardware) -> None:
        self.run, self.path, self.hardware = run, run.folder, hardware
        self.manifest = run.manifest()
        self.plan, self.settings = self.manifest.plan, self.manifest.settings
        self.task = str(self.settings.task)
        self.kind = saved_task(run)
        self.options: Any = saved_options(run)
        self.meta: MetaT = saved_meta(run)
        self.tables = run.read_tensors(TABLES)[0] if run.has(TABLES) else {}
        self.results: dict[str, Any] = run.read_json(RESULTS) if run.has(RESULTS) else {}
        """The held-out scores, verdict and learning curve; empty until the run has finished."""
        self.inputs = Inputs()
        """The run's data, where it is not at the place that the run names."""
        self.module = self.build()

    @abstractmethod
    def build(self) -> nn.Module:
        """An untrained network, from the plan and `meta`."""

    @abstractmethod
    def split(self, sources: tuple[Source, ...], ctx: ReadContext, window: int | None) -> SplitT:
        """The sources, read for `score`; with none, the held-out part of the run's own data."""

    @abstractmethod
    def score(self, split: SplitT) -> Evaluation:
        """The task's only scorer: for the verdict, and for `evaluate`."""

    def evaluate(
        self, data: Data = None, *, window: int | None = None, encoding: str | None = None
    ) -> Scores:
        """Score `data`, or else the run's held-out part, beside a baseline."""
        if window is not None and not self.takes_window:
            raise SeqlabError("--window applies only to runs that generate text.")
        sources, ctx = as_sources(data), ReadContext(encoding, console.say)
        if not sources and window is None and self.results:
            return self.run.read_json(RESULTS)["held_out"]
        with as_later_file():
            return self.score(self.split(sources, ctx, window)).scores

    def rescore(self) -> Scores:
        """Score all of the held-out part again, where the verdict had time for only some."""
        return self.score(self.split((), ReadContext(), None)).scores

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.run)

    @property
    def history(self) -> dict[str, Any]:
        """The learning curve, and how far training has got."""
        return self.results.get("history") or self.run.read_tensors(CHECKPOINT)[1]

    @property
    def verdict(self) -> str:
        """How good the model is, in plain words."""
        return self.results.get("verdict", "This run has not finished, so it has no verdict.")

    @property
    def data(self) -> Any:
        """The run's data, read and split again; None if it has moved or changed."""
        setup, ctx = Setup(self.settings, self.options), ReadContext(self.settings.encoding)
        try:
            data = self.kind.read(saved_inputs(self.run, self.inputs), setup, ctx, self.meta)
        except (SeqlabError, OSError):
            return None
        return data if data.fingerprint == self.manifest.fingerprint else None

    @property
    def why_no_data(self) -> str:
        if None in (*self.manifest.data, *self.manifest.val):
            return "The run was trained on data in memory, and keeps no copy of it."
        return "The run's data has moved or changed."

    def with_data(self, data: Data, val: Data = None) -> Self:
        """The model, given the data that it was trained on, if that was in memory or has moved."""
        model = copy.copy(self)
        model.inputs = Inputs(as_sources(data), as_sources(val))
        if model.data is None:
            raise SeqlabError(f"That is not the data that {self.run.path} was trained on.")
        return model

    @property
    def name(self) -> str:
        return self.plan.shape.model

    def describe(self) -> str:
        plan, shape = self.plan, self.plan.shape
        shared = f" shared by an ensemble of {shape.members}" * (shape.members > 1)
        return (
            f"Model: {shape.model}, {parameters(self.module):,} parameters; "
            f"layers {shape.layers}, width {shape.width}{shared}, context {shape.context}, "
            f"batch {plan.batch}, dropout {shape.dropout:g}, "
            f"weight decay {plan.optimization.weight_decay:g}; on {self.hardware}."
        )

    def sizes_used(self) -> list[str]:
        """Those of the plan's that make a difference to this network."""
        capabilities = models.find(self.plan.shape.model).capabilities
        unused = *capabilities.unused, *["context"] * (capabilities.family == "table")
        return [size for size in SIZES if size not in unused]

    def example(self) -> str:
        """A short piece of the model's output, to show beside its scores."""
        return ""

    def figures(self, scores: Scores) -> list[str]:
        """The scores that `seqlab eval` puts in its table."""
        numbers = [key for key, value in scores.items() if isinstance(value, int | float)]
        return [key for key in numbers if not isinstance(scores[key], bool)]

    def details(self, scores: Scores) -> str:
        """What `seqlab eval` prints below its table."""
        return ""

    def export_obstacle(self, format: str) -> str | None:
        """Why it cannot be written in this format, if it cannot."""
        return f"it was trained to {self.task}"

    def export_note(self) -> str:
        """What a user of any export must know."""
        return ""

    def graph(self) -> Graph:
        """For a model that can be written as ONNX."""
        raise NotImplementedError

    def _data_is_gone(self) -> SeqlabError:
        return SeqlabError(
            f"The data that {self.path} was trained on has moved or changed, so its held-out part "
            "cannot be read again. Give the data to score."
        )

    if not TYPE_CHECKING:  # or a type checker would accept every attribute

        def __getattr__(self, name: str) -> NoReturn:
            if verb := VERBS.get(name):
                raise WrongTask(f"{self.run.path} was trained to {self.task}, so it cannot {verb}.")
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        size = f"{parameters(self.module):,} parameters"
        return f"<seqlab {self.plan.shape.model} to {self.task}, {size}, in {self.run.path}>"


AnyModel = Model[Any, Any]

if TYPE_CHECKING:

    class SomeModel(Model[Any, Any]):
        """A model whose task is known only when the program runs."""

        def __getattr__(self, name: str) -> Any: ...


def load(path: str | os.PathLike[str], device: str | None = None) -> AnyModel:
    return trained_model(Run(user_path(path)).snapshot(), device)


def trained_model(run: Snapshot, device: str | None) -> AnyModel:
    migrate(run)
    if not run.has(WEIGHTS) and not run.has(RESULTS):
        raise SeqlabError(
            f"{run.path} has no weights: nothing was saved yet when its training stopped. "
            f"To train it: seqlab train --resume --out {console.quoted(run.path)}"
        )
    # Asking for bf16 again would only be slow, on hardware that lacks it.
    precision = "fp32" if run.manifest().settings.precision == "fp32" else None
    with torch_defaults():
        model = untrained_model(run, choose_hardware(device, precision))
        try:
            model.module.load_state_dict(run.read_tensors(WEIGHTS)[0])
        except RuntimeError as error:
            name = model.plan.shape.model
            is_users = name in models.BACKBONES and name not in models.BUILT_IN
            advice = "Register it as it was in training." if is_users else "The run is damaged."
            raise SeqlabError(
                f"{run.path / WEIGHTS} does not fit the model {name!r}. {advice}\n{error}"
            ) from error
        model.module.to(model.hardware.device).eval()
    return model


def untrained_model(run: Snapshot, hardware: Hardware | None = None) -> AnyModel:
    """With new weights, on the CPU."""
    return saved_task(run).model(run, hardware or choose_hardware("cpu"))


def saved_task(run: Snapshot) -> "AnyTask":
    manifest = run.manifest()
    return registry.find(str(manifest.settings.task), bool(manifest.plan.origin))


def saved_meta(run: Snapshot) -> Any:
    manifest = run.manifest()
    with run.reading(MANIFEST):
        return from_json(manifest.meta, saved_task(run).model.meta_type)


def saved_options(run: Snapshot) -> Options:
    manifest = run.manifest()
    with run.reading(MANIFEST):
        return from_json(manifest.options, registry.options_type(str(manifest.settings.task)))


def saved_inputs(run: Snapshot, given: Inputs) -> Inputs:
    """Those that are given, or else those that the run names."""

    def sources(given: tuple[Source, ...], names: tuple[str | None, ...]) -> tuple[Source, ...]:
        if not given and None in names:
            raise SeqlabError(f"{run.path} was trained on data in memory. Give that data again.")
        return given or tuple(map(str, names))

    manifest = run.manifest()
    return Inputs(sources(given.data, manifest.data), sources(given.val, manifest.val))


def read_tokenizer(run: Run) -> Tokenizer:
    with run.reading(TOKENIZER):
        return Tokenizer.from_json(run.read(TOKENIZER).decode())


def column_of(data: Any, wanted: str | None) -> Any:
    """A caller's texts. Of a frame, a dict or records: the `wanted` column, or the only one."""
    if not (table := as_table(data)):
        return data
    is_named = wanted and (wanted in table.names or not wanted.isdigit())
    name = table.names[0] if len(table.names) == 1 else is_named and table.find(str(wanted))
    if not name:
        raise SeqlabError(f"{table.name} has the columns {table.names}. Give the one with texts.")
    return table[name]


def as_table(data: Any) -> Table | None:
    """None for a text or a list of texts."""
    if isinstance(data, str) or not isinstance(data, Sized) or not len(data):
        return None
    if isinstance(data, list | tuple) and not isinstance(data[0], Mapping | list | tuple):
        return None
    return table_of(InMemory(data))


def as_texts(texts: str | Iterable[str]) -> Iterator[str]:
    """A caller's one text or many, checked."""
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str) or re.search("[\ud800-\udfff]", text):
            raise SeqlabError(f"Expected valid Unicode text, not {console.shorten(ascii(text))}.")
        yield text


def example_tokens(length: int, axis: str = "time") -> tuple[Tensor, dict[int, str]]:
    """An input for a `Graph`. Tracing takes a size of 0 or 1 for a constant."""
    return torch.ones(3, max(2, length), dtype=torch.int64), {0: "batch", 1: axis}


def parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
