"""What every task provides: a job to train, and a model to use afterwards."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from seqlab import console
from seqlab.config import Data, Settings, as_names, check_encoding, flag
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Plan
from seqlab.run import MANIFEST, RESULTS, TABLES, TOKENIZER, WEIGHTS, Run
from seqlab.training.device import Hardware
from seqlab.training.loop import History

Scores = dict[str, Any]
Read = TypeVar("Read", bound=Any)
SECONDS_A_STEP = 0.04  # a typical step, to plan a run whose length is given in steps
VERBS = {
    "generate": "generate", "stream": "generate", "samples": "generate",
    "classify": "classify", "classify_file": "classify",
    "translate": "translate", "translate_file": "translate", "forecast": "forecast",
}  # fmt: skip
"""The methods that one task's model has and the others lack."""


class WrongTask(SeqlabError, AttributeError):
    """A model was asked to do another task's job."""


@dataclass(frozen=True)
class Request:
    """One call of `train`."""

    sources: tuple[str, ...]
    settings: Settings
    hardware: Hardware
    resuming: Run | None = None

    def work(self, seconds_a_pass: float) -> float:
        """The budget, in seconds of training on hardware of speed 1."""
        settings = self.settings
        if settings.seconds is not None:
            return max(0.5, 0.95 * settings.seconds - 2) * self.hardware.speed
        if settings.epochs:
            return settings.epochs * seconds_a_pass
        return (settings.steps or 1500) * SECONDS_A_STEP

    @property
    def allowance(self) -> float:
        """Nominal seconds for each of the baseline and the final scoring."""
        return 0.04 * (self.settings.seconds or 120)

    def finish(self, plan: Plan, steps_a_pass: Callable[[Plan], int]) -> Plan:
        """A recipe's plan, with the user's flags in place of its choices."""
        settings, shape, rates = self.settings, plan.shape, plan.optimization
        sizes = {
            n: getattr(settings, n) for n in ("width", "layers", "heads", "context", "dropout")
        }
        sizes = {name: size for name, size in sizes.items() if size is not None}
        if width := settings.width:
            sizes["hidden"] = width * shape.hidden // shape.width
            fitting = [h for h in range(1, shape.heads + 1) if width % (2 * h) == 0]
            sizes.setdefault("heads", max(fitting, default=1))
        if settings.lr:
            ratio = settings.lr / rates.lr
            others = {
                "embedding_lr": ratio * rates.embedding_lr,
                "other_lr": ratio * rates.other_lr,
            }
            rates = replace(rates, lr=settings.lr, **others)  # type: ignore[arg-type]
        batch = settings.batch or plan.batch
        plan = replace(plan, shape=replace(shape, **sizes), optimization=rates, batch=batch)
        if settings.epochs:
            return replace(plan, steps=max(1, round(settings.epochs * steps_a_pass(plan))))
        return replace(plan, steps=settings.steps or plan.steps)

    def saved_plan(self, fingerprint: str) -> Plan | None:
        """The plan of the run that is being resumed, once its data is known to be the same."""
        if self.resuming is None:
            return None
        manifest = self.resuming.manifest()
        if manifest["fingerprint"] != fingerprint:
            raise SeqlabError(
                f"The data is not what {self.resuming.path} was started on, so the run cannot be "
                "resumed. Restore the data, or start a new run."
            )
        return Plan.from_json(manifest["plan"])


class Job(ABC):
    """A task's side of training. Creating one reads the data and makes every choice."""

    network: nn.Module
    plan: Plan
    fingerprint: str
    """A hash of the data."""
    facts: dict[str, Any]
    """What the trained model must know of its data, as JSON."""

    def __init__(self, request: Request) -> None:
        self.request, self.settings, self.hardware = request, request.settings, request.hardware

    @abstractmethod
    def save(self, run: Run) -> None:
        """Write what does not change in training, such as the tokenizer."""

    @abstractmethod
    def loss(self, step: int) -> Tensor: ...

    @abstractmethod
    def validate(self) -> float: ...

    def glimpse(self) -> str | None:
        return None

    @abstractmethod
    def reserve(self, validation_seconds: float) -> float: ...

    @abstractmethod
    def conclude(self, run: Run, history: History) -> dict[str, Any]:
        """The run's results: `held_out` scores and a `verdict`, which are saved and so quote no
        data, and `examples`, which are only shown."""

    @abstractmethod
    def next_command(self, run: str) -> str:
        """What to type to use the model."""

    def rng(self, step: int) -> np.random.Generator:
        """The random numbers of one step."""
        return np.random.default_rng([self.settings.seed, step, 1])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.hardware.device)

    def describe(self) -> str:
        shape = self.plan.shape
        return (
            f"Model: {shape.model}, {parameters(self.network):,} parameters; "
            f"layers {shape.layers}, width {shape.width}, context {shape.context}, "
            f"batch {self.plan.batch}, dropout {shape.dropout:g}, "
            f"weight decay {self.plan.optimization.weight_decay:g}; on {self.hardware}."
        )


class Model(ABC):
    """A trained model, opened from its run folder."""

    task: ClassVar[str]
    headline: ClassVar[tuple[str, ...]]
    """The scores that sum up a model, the most telling first."""
    contenders: ClassVar[tuple[str, ...]]
    """The models that `compare` races unless told otherwise."""
    own_models: ClassVar[tuple[str, ...]] = ()
    """What this task's --model takes besides backbones."""

    module: nn.Module
    """The plain PyTorch network."""

    def __init__(self, run: Run, hardware: Hardware) -> None:
        self.run, self.hardware = run, hardware
        self.manifest = run.manifest()
        if not run.has(WEIGHTS) and not run.has(RESULTS):
            raise SeqlabError(
                f"{run.path} has no weights yet: its training was stopped before the first save. "
                f"To train it: seqlab train --resume --out {console.quoted(run.path)}"
            )
        with run.reading(MANIFEST):
            self.plan = Plan.from_json(self.manifest["plan"])
            self.settings = Settings(**self.manifest["settings"])
            self.facts: dict[str, Any] = self.manifest["facts"]
            self.module = self.build()
        with run.reading(WEIGHTS):
            self.module.load_state_dict(run.read_tensors(WEIGHTS)[0])
        self.module.to(hardware.device).eval()

    @property
    def path(self) -> Path:
        return self.run.path

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return read_tokenizer(self.run)

    @cached_property
    def tables(self) -> dict[str, Tensor]:
        return self.run.read_tensors(TABLES)[0]

    @property
    def results(self) -> dict[str, Any]:
        """The held-out scores, verdict and learning curve; empty until the run has finished."""
        return self.run.read_json(RESULTS) if self.run.has(RESULTS) else {}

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
        return self.score(sources, window, encoding)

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

    def _reread(self, read: Callable[[tuple[str, ...], Settings], Read]) -> Read | None:
        """The run's data, if it is still in place and unchanged."""
        try:
            with console.quietly():
                data = read(tuple(self.manifest["data"]), self.settings)
        except (SeqlabError, OSError):
            return None
        return data if data.fingerprint == self.manifest["fingerprint"] else None

    def _data_is_gone(self) -> SeqlabError:
        return SeqlabError(
            f"The data that {self.path} was trained on has moved or changed, so its held-out part "
            "cannot be read again. Give the data to score."
        )

    def __getattr__(self, name: str) -> NoReturn:
        if verb := VERBS.get(name):
            raise WrongTask(f"{self.path} was trained to {self.task}, so it cannot {verb}.")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        size = f"{parameters(self.module):,} parameters"
        return f"<seqlab {self.plan.shape.model} to {self.task}, {size}, in {self.path}>"


def read_tokenizer(run: Run) -> Tokenizer:
    with run.reading(TOKENIZER):
        return Tokenizer.from_json((run.path / TOKENIZER).read_text("utf-8"))


def as_texts(texts: str | Iterable[str]) -> Iterator[str]:
    """A caller's one text or many, checked."""
    for text in [texts] if isinstance(texts, str) else texts:
        if not isinstance(text, str) or re.search("[\ud800-\udfff]", text):
            raise SeqlabError(f"Expected valid Unicode text, not {console.shorten(ascii(text))}.")
        yield text


def parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def how_it_ended(history: History) -> list[str]:
    """A line for the verdict, if training stopped early or earlier weights were kept."""
    lines = []
    if history.ending != "budget":
        lines.append(f"Stopped early, at step {history.step:,}: there was nothing more to gain.")
    if history.best_step < history.step:
        lines.append(f"Kept the weights of step {history.best_step:,}, which scored best.")
    return lines
