"""What a task is. `pipeline.py` calls these methods, in the order that they stand here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqlab.config import Options
from seqlab.data import subwords
from seqlab.data.batcher import send
from seqlab.data.batches import PAD_ID
from seqlab.data.sources import Inputs, ReadContext
from seqlab.data.tokenizer import Tokenizer
from seqlab.plan import Plan
from seqlab.tasks.inherit import take_weights
from seqlab.tasks.model import Evaluation, Model
from seqlab.tasks.setup import Setup
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.loop import CHECKS
from seqlab.training.step import Batch


class Dataset(Protocol):
    """A task's data, read and split."""

    @property
    def fingerprint(self) -> str:
        """A hash, which tells whether it has changed."""

    def describe(self) -> str: ...


OptionsT = TypeVar("OptionsT", bound=Options)
DatasetT = TypeVar("DatasetT", bound=Dataset)
PreparedT = TypeVar("PreparedT", bound="Prepared[Any]")
ModelT = TypeVar("ModelT", bound=Model[Any, Any])
ObjectiveT = TypeVar("ObjectiveT", bound="Objective[Any, Any]")


@dataclass(frozen=True, kw_only=True)
class Prepared(Generic[DatasetT]):
    """The data, with all that is fitted to it before the network is. A task adds its encodings."""

    data: DatasetT
    tokenizer: Tokenizer | None = None
    tables: Mapping[str, Tensor] = field(default_factory=dict)
    """Saved with the run: a baseline's weights, scales or counts."""
    notes: tuple[str, ...] = ()


class Objective(ABC, Generic[ModelT, PreparedT]):
    """A model and its data, as the training loop sees them."""

    loss_scale = 1.0
    """Brings `loss` to the units of `val_loss`, so that the two can be shown side by side."""
    has_outliers = False
    """Whether a batch's loss can be huge in a sound run."""
    keeps_last = False
    """Whether the last weights are kept, whatever the held-out loss."""
    checks = CHECKS
    """How many times to validate."""
    progress = 0.0
    """The share of the run, or of its present stage, that is over."""
    test: Any
    """The split for the verdict to score: as much of the held-out data as there is time for."""
    test_share = 1.0

    def __init__(self, model: ModelT, prepared: PreparedT, setup: Setup[Any]) -> None:
        self.model, self.prepared, self.setup = model, prepared, setup
        self.network, self.plan, self.settings = model.module, model.plan, setup.settings
        self.place(model.hardware)

    def place(self, hardware: Hardware) -> None:
        """Move the network, and whatever batches are cut from, to this hardware."""
        self.hardware = self.model.hardware = hardware
        self.network.to(hardware.device)

    @abstractmethod
    def batch(self, step: int) -> Batch:
        """It must depend only on the step, `progress` and the seed, which torch has been given."""

    loss: Callable[..., Tensor]
    """The mean loss of some rows of a batch's tensors."""

    @abstractmethod
    def val_loss(self) -> float:
        """A quick validation loss."""

    def reserve(self, validation_seconds: float) -> float:
        """Seconds to leave for the verdict, given how long `val_loss` takes."""
        return validation_seconds

    def start_refit(self, scored_weights: dict[str, Tensor]) -> None:
        """For a plan with a `refit`: draw batches from every row from now on."""
        raise NotImplementedError

    def preview(self) -> str | None:
        """A line that shows how the model is coming along."""
        return None

    def subword_groups(self) -> dict[str, Tensor]:
        """For the matrices with a row for each token: the groups that share their updates."""
        if not self.plan.optimization.subword_lr:
            return {}
        traits = {"embedding.weight": subwords.AS_INPUT, "head.weight": subwords.AS_OUTPUT}
        tokenizer = self.model.tokenizer
        return {n: torch.from_numpy(subwords.groups(tokenizer, t)) for n, t in traits.items()}

    def describe(self) -> str:
        return self.model.describe()

    def tensor(self, array: np.ndarray) -> Tensor:
        return send(array, self.hardware.device)


@dataclass(frozen=True)
class Verdict:
    lines: list[str]
    """How good the model is. They are saved, and so quote no data."""
    examples: str = ""
    """Only shown."""
    results: Mapping[str, object] = field(default_factory=dict)
    """Anything more for results.json."""


class Task(ABC, Generic[OptionsT, DatasetT, PreparedT, ObjectiveT]):
    """One job that seqlab can learn. It holds no state."""

    options: type[OptionsT]
    model: ClassVar[type[Model[Any, Any]]]
    objective: type[ObjectiveT]
    recipes: ClassVar[tuple[str, ...]] = ("tuned",)
    contenders: ClassVar[tuple[str, ...]] = ()
    """The models that `compare` races unless told otherwise."""
    own_models: ClassVar[tuple[str, ...]] = ()
    """What its --model takes besides backbones, the default first."""
    needs_data: ClassVar[bool] = True

    def fixed_by(self, base: Any) -> dict[str, object]:
        """The options that --init takes from this model, besides its sizes."""
        return {}

    @abstractmethod
    def read(self, inputs: Inputs, setup: Setup[OptionsT], ctx: ReadContext, meta: Any) -> DatasetT:
        """Read and split the data. With a saved run's `meta`, do so just as that run did."""

    @abstractmethod
    def prepare(self, data: DatasetT, setup: Setup[OptionsT]) -> PreparedT:
        """Tokenize, scale, and fit the baselines."""

    @abstractmethod
    def plan(self, prepared: PreparedT, setup: Setup[OptionsT]) -> tuple[Plan, object]:
        """Every choice, and the model's `meta`. It is pure, and a resume does not ask again."""

    def inherit(self, model: Any, base: Any) -> None:
        """Start from another run's weights."""
        take_weights(model.module, base.module.state_dict())

    def finalize(self, objective: ObjectiveT) -> None:
        """After training and before scoring: calibrate, blend or choose, on validation data."""

    def evaluate(self, objective: ObjectiveT) -> Evaluation:
        """The scores for the verdict."""
        return objective.model.score(objective.test)

    @abstractmethod
    def verdict(self, objective: ObjectiveT, found: Evaluation, history: History) -> Verdict: ...

    def next_command(self, model: Any, run: str) -> str:
        """What to type to use the model."""
        return f"seqlab eval {run}"


AnyTask = Task[Any, Any, Any, Any]


def token_shares(targets: Tensor) -> Tensor:
    """Each row's share of a batch's targets."""
    counts = (targets != PAD_ID).sum(1)
    return counts / counts.sum()
