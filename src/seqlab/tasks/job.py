"""What every task provides for training, and what it is asked."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqlab import models
from seqlab.config import Settings, flag
from seqlab.data import spelling
from seqlab.data.batches import PADDING
from seqlab.data.feed import send
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.models import ladder
from seqlab.models.tokens import TokenHead
from seqlab.plan import Plan
from seqlab.run.folder import TOKENIZER, Run, Snapshot
from seqlab.tasks import inherit
from seqlab.tasks.model import Model, parameters, read_tokenizer
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.step import Batch

SECONDS_A_STEP = 0.04  # a typical step, to plan a run whose length is given in steps


COMPILING_REPAYS = {"cpu": 420, "cuda": 120}  # seconds of training


@dataclass(frozen=True)
class Request:
    """One call of `train`. Its `settings.batch` is a whole step's, over all processes."""

    sources: tuple[str, ...]
    settings: Settings
    hardware: Hardware
    resuming: Snapshot | None = None
    base: Model | None = None
    """The model of --init."""
    processes: int = 1

    @property
    def saved_facts(self) -> dict[str, Any] | None:
        """Those of the run that is being resumed."""
        return self.resuming.manifest().meta if self.resuming else None

    def work(self, seconds_a_pass: float) -> float:
        """The budget, in seconds of training on hardware of speed 1."""
        settings = self.settings
        if settings.seconds is not None:
            return max(0.5, 0.95 * settings.seconds - 2) * self.hardware.speed * self.processes
        if settings.epochs:
            return settings.epochs * seconds_a_pass
        return (settings.steps or 1500) * SECONDS_A_STEP

    @property
    def allowance(self) -> float:
        """Nominal seconds for each of the baseline and the final scoring."""
        return 0.04 * (self.settings.seconds or 120)

    def finish(
        self, plan: Plan, steps_a_pass: Callable[[Plan], int], used: Collection[str] = ()
    ) -> Plan:
        """A recipe's plan, with the user's flags in place of its choices. `used` are sizes that
        the task's network has a use for, whatever its backbone."""
        settings, shape, rates = self.settings, plan.shape, plan.optimization
        sizes = {
            n: getattr(settings, n) for n in ("width", "layers", "heads", "context", "dropout")
        }
        sizes = {name: size for name, size in sizes.items() if size is not None}
        if width := settings.width:
            sizes["hidden"] = width * shape.hidden // shape.width
            fitting = [h for h in range(1, shape.heads + 1) if width % (2 * h) == 0]
            sizes.setdefault("heads", max(fitting, default=1))
        backbone = models.BACKBONES.get(shape.model, ladder.Bigram)  # with none, no size has a use
        for name in backbone.unused:
            if name not in used and not self.base:
                sizes |= self._unused_size(shape.model, name)
        if lr := settings.lr or (self.base and inherit.GENTLENESS * rates.lr):
            ratio = lr / rates.lr
            others = {
                "embedding_lr": ratio * rates.embedding_lr,
                "other_lr": ratio * rates.other_lr,
            }
            rates = replace(rates, lr=lr, **others)  # type: ignore[arg-type]
        batch = settings.batch or plan.batch
        plan = replace(plan, shape=replace(shape, **sizes), optimization=rates, batch=batch)
        if self.base:
            plan = inherit.plan_from(self.base, plan, bool(settings.context))
        steps = settings.steps or plan.steps
        if settings.epochs:
            steps = max(1, round(settings.epochs * steps_a_pass(plan)))
        return replace(plan, steps=steps, compile=bool(settings.compile))

    def _unused_size(self, model: str, name: str) -> dict[str, float]:
        """The true value of a size that this model has no use for."""
        true = {"layers": 1, "heads": 1, "dropout": 0.0}.get(name)
        if getattr(self.settings, name) not in (None, true):
            raise SeqlabError(
                f"{flag(name)} would change nothing in --model {model}. Leave it out."
            )
        return {} if true is None else {name: true}

    def repays_compiling(self, work: float) -> bool:
        """Whether a run of this much work, in batches of one shape, is long enough."""
        seconds = min(
            self.settings.seconds or math.inf, work / self.hardware.speed / self.processes
        )
        return seconds > COMPILING_REPAYS.get(self.hardware.device.type, math.inf)

    def tokenizer(
        self, train: Callable[[], Tokenizer], texts: Callable[[], list[str]]
    ) -> Tokenizer:
        """The resumed run's; or the base's, extended to the texts; or else a new one."""
        if self.resuming and self.resuming.has(TOKENIZER):
            return read_tokenizer(self.resuming)
        return self.base.tokenizer.extended(texts()) if self.base else train()

    def alphabet(self, letters: str) -> str:
        """What a model may write: these letters, and any that its base could."""
        if earlier := self.saved_facts or (self.base and self.base.facts):
            letters += earlier.get("limits", earlier)["alphabet"]
        return "".join(sorted(set(letters)))

    def saved_plan(self, fingerprint: str) -> Plan | None:
        """The plan of the run that is being resumed, once its data is known to be the same."""
        if self.resuming is None:
            return None
        check_data(self.resuming, fingerprint)
        plan = self.resuming.manifest().plan
        return (
            plan if self.settings.compile is None else replace(plan, compile=self.settings.compile)
        )


def check_data(run: Snapshot, fingerprint: str) -> None:
    if run.manifest().fingerprint != fingerprint:
        raise SeqlabError(
            f"The data is not what {run.path} was started on, so the run cannot be "
            "resumed. Restore the data, or start a new run."
        )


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
        """Write what does not change in training."""

    def place(self, hardware: Hardware) -> None:
        """Move the network and the training data to this hardware."""
        self.hardware = hardware
        self.network.to(hardware.device)

    def inherit(self, base: Model) -> None:
        """Start from another run's weights."""
        inherit.take_weights(self.network, base.module.state_dict())

    @abstractmethod
    def batch(self, step: int) -> Batch: ...

    loss: Callable[..., Tensor]

    def families(self) -> dict[str, Tensor]:
        return {}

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

    def tensor(self, array: np.ndarray) -> Tensor:
        return send(array, self.hardware.device)

    def describe(self) -> str:
        shape = self.plan.shape
        return (
            f"Model: {shape.model}, {parameters(self.network):,} parameters; "
            f"layers {shape.layers}, width {shape.width}, context {shape.context}, "
            f"batch {self.plan.batch}, dropout {shape.dropout:g}, "
            f"weight decay {self.plan.optimization.weight_decay:g}; on {self.hardware}."
        )


class TextJob(Job):
    """One whose network has an `embedding` of tokens, and perhaps a `head` that scores them."""

    network: Any
    tokenizer: Tokenizer

    def save(self, run: Run) -> None:
        run.write(TOKENIZER, self.tokenizer.to_json().encode())

    def families(self) -> dict[str, Tensor]:
        if not self.plan.optimization.families:
            return {}
        traits = {"embedding.weight": spelling.AS_INPUT}
        if isinstance(self.network.head, TokenHead):
            traits["head.weight"] = spelling.AS_OUTPUT
        return {
            matrix: torch.from_numpy(spelling.families(self.tokenizer, kind))
            for matrix, kind in traits.items()
        }

    def describe(self) -> str:
        return f"{self.tokenizer.describe()}\n{super().describe()}"


def token_shares(targets: Tensor) -> Tensor:
    """Each row's share of a batch's targets."""
    counts = (targets != PADDING).sum(1)
    return counts / counts.sum()
