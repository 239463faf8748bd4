"""What every task's trained model has."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from torch import nn

from seqlab import console, models
from seqlab.config import Data, Settings, as_names, check_encoding, flag
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError, as_later_file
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
from seqlab.training.device import choose_hardware

Scores = dict[str, Any]
VERBS = {
    **dict.fromkeys(("generate", "stream", "samples", "next_tokens", "inspect"), "generate"),
    **dict.fromkeys(("classify", "classify_file", "probabilities", "explain"), "classify"),
    "translate": "translate", "translate_file": "translate", "forecast": "forecast",
}  # fmt: skip
"""The methods that one task's model has and the others lack."""


class WrongTask(SeqlabError, AttributeError):
    """A model was asked to do another task's job."""


class Model(ABC):
    """A trained model. It holds all of its run, and never looks at the folder again."""

    task: ClassVar[str]
    headline: ClassVar[tuple[str, ...]]
    """The scores that sum up a model, the most telling first."""
    contenders: ClassVar[tuple[str, ...]]
    """The models that `compare` races unless told otherwise."""
    own_models: ClassVar[tuple[str, ...]] = ()
    """What this task's --model takes besides backbones."""

    module: nn.Module
    """The plain PyTorch network."""

    def __init__(self, run: Snapshot, device: str | None) -> None:
        self.run, self.path, self.manifest = run, run.folder, run.manifest()
        if not run.has(WEIGHTS) and not run.has(RESULTS):
            raise SeqlabError(
                f"{run.path} has no weights: nothing was saved yet when its training stopped. "
                f"To train it: seqlab train --resume --out {console.quoted(run.path)}"
            )
        self.plan, self.settings, self.facts = (
            self.manifest.plan,
            self.manifest.settings,
            self.manifest.meta,
        )
        # Asking for bf16 again would only be slow, on hardware that lacks it.
        self.hardware = choose_hardware(
            device, "fp32" if self.settings.precision == "fp32" else None
        )
        name, weights = self.plan.shape.model, run.read_tensors(WEIGHTS)[0]
        is_users = name in models.BACKBONES and name not in models.BUILT_IN
        with nullcontext() if is_users else run.reading(MANIFEST):  # their errors are their own
            self.module = self.build()
        try:
            self.module.load_state_dict(weights)
        except RuntimeError as error:
            advice = "Register it as it was in training." if is_users else "The run is damaged."
            raise SeqlabError(
                f"{run.path / WEIGHTS} does not fit the model {name!r}. {advice}\n{error}"
            ) from error
        self.module.to(self.hardware.device).eval()
        if run.has(RESULTS):
            run.read_json(RESULTS)
        self.tables = run.read_tensors(TABLES)[0] if run.has(TABLES) else {}

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.run)

    @property
    def results(self) -> dict[str, Any]:
        """The held-out scores, verdict and learning curve; empty until the run has finished."""
        return self.run.read_json(RESULTS) if self.run.has(RESULTS) else {}

    @property
    def history(self) -> dict[str, Any]:
        """The learning curve, and how far training has got."""
        return self.results.get("history") or self.run.read_tensors(CHECKPOINT)[1]

    @property
    def verdict(self) -> str:
        """How good the model is, in plain words."""
        return self.results.get("verdict", "This run has not finished, so it has no verdict.")

    def evaluate(
        self, data: Data = None, *, window: int | None = None, encoding: str | None = None
    ) -> Scores:
        """Score `data`, or else the run's held-out part, beside a baseline."""
        if window is not None and self.task != "generate":
            raise SeqlabError(f"{flag('window')} applies only to runs that generate text.")
        check_encoding(encoding)
        sources = as_names(data)
        if not sources and window is None and self.results:
            return self.results["held_out"]
        with as_later_file():
            return self.score(sources, window, encoding)

    @property
    def data(self) -> Any:
        """The run's data, read and split again; None if it has moved or changed."""
        try:
            with console.quietly():
                data = self.read_data(
                    tuple(map(str, self.manifest.data)), self.settings, self.facts
                )
        except (SeqlabError, OSError):
            return None
        return data if data.fingerprint == self.manifest.fingerprint else None

    @staticmethod
    @abstractmethod
    def read_data(sources: tuple[str, ...], settings: Settings, facts: dict[str, Any]) -> Any:
        """Data, read and split as it was for the run that has these facts."""

    @abstractmethod
    def build(self) -> nn.Module:
        """An untrained network like the saved one."""

    @abstractmethod
    def score(self, sources: tuple[str, ...], window: int | None, encoding: str | None) -> Scores:
        """Score the sources; with none, the held-out part, read again from the run's data."""

    def example(self) -> str:
        """A short piece of the model's output, to show beside its scores."""
        return ""

    def details(self, scores: Scores) -> str:
        """What `seqlab eval` prints below its table."""
        return ""

    def _data_is_gone(self) -> SeqlabError:
        return SeqlabError(
            f"The data that {self.path} was trained on has moved or changed, so its held-out part "
            "cannot be read again. Give the data to score."
        )

    if not TYPE_CHECKING:  # or a type checker would accept every attribute

        def __getattr__(self, name: str) -> NoReturn:
            if verb := VERBS.get(name):
                raise WrongTask(f"{self.path} was trained to {self.task}, so it cannot {verb}.")
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        size = f"{parameters(self.module):,} parameters"
        return f"<seqlab {self.plan.shape.model} to {self.task}, {size}, in {self.path}>"


def read_tokenizer(run: Run) -> Tokenizer:
    with run.reading(TOKENIZER):
        return Tokenizer.from_json(run.read(TOKENIZER).decode())


def as_texts(texts: str | Iterable[str]) -> Iterator[str]:
    """A caller's one text or many, checked."""
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str) or re.search("[\ud800-\udfff]", text):
            raise SeqlabError(f"Expected valid Unicode text, not {console.shorten(ascii(text))}.")
        yield text


def parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
