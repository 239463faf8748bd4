"""What every task provides for training, and what it is asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqlab.config import Settings
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Plan
from seqlab.run import TOKENIZER, Run
from seqlab.tasks.model import parameters, read_tokenizer
from seqlab.training.device import Hardware
from seqlab.training.history import History

SECONDS_A_STEP = 0.04  # a typical step, to plan a run whose length is given in steps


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

    def tokenizer(self, train: Callable[[], Tokenizer]) -> Tokenizer:
        """The resumed run's, or else a new one."""
        if self.resuming and self.resuming.has(TOKENIZER):
            return read_tokenizer(self.resuming)
        return train()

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

    loss_scale = 1.0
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
