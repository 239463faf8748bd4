"""All that a plan may depend on besides the data: what was asked for, and the budget."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from seqlab import models
from seqlab.config import Options, Settings, flag
from seqlab.data.tokenizer import Tokenizer
from seqlab.errors import SeqlabError
from seqlab.plan import Plan, Shape
from seqlab.tasks import inherit
from seqlab.training.cost import COST

if TYPE_CHECKING:
    from seqlab.pretrained.published import Published
    from seqlab.tasks.model import Model

OptionsT = TypeVar("OptionsT", bound=Options)

STARTUP_SECONDS, TRAINING_SHARE = 2, 0.95  # of a budget, as timed on tiny Shakespeare
SCORING_SHARE = 0.04  # for each of the baseline and the verdict
UNTIMED_SECONDS, UNTIMED_STEPS = 120, 1500  # what a run with no budget is planned as
SIZES = ("width", "layers", "heads", "context", "dropout")
NEUTRAL_SIZES = {"layers": 1, "heads": 1, "dropout": 0.0}


@dataclass(frozen=True)
class Setup(Generic[OptionsT]):
    settings: Settings
    options: OptionsT
    speed: float = 1.0
    """Of one process: see `Hardware.speed`."""
    device_type: str = "cpu"
    world_size: int = 1
    base: "Model[Any, Any] | None" = None
    """The model of --init."""
    saved_tokenizer: Tokenizer | None = None
    """That of the run that is being resumed."""
    published: "Published | None" = None
    """The published model that --init names, or that its run started from."""

    @property
    def batch(self) -> int | None:
        """The examples in a whole step, if --batch was given."""
        settings = self.settings
        return settings.batch and settings.batch * settings.accumulate * self.world_size

    @property
    def allowance(self) -> float:
        """Nominal seconds for each of the baseline and the final scoring."""
        return SCORING_SHARE * (self.settings.seconds or UNTIMED_SECONDS)

    def work(self, epoch_seconds: float) -> float:
        """The budget, in seconds of training on hardware of speed 1."""
        settings = self.settings
        if settings.seconds is not None:
            seconds = max(0.5, TRAINING_SHARE * settings.seconds - STARTUP_SECONDS)
            return seconds * self.speed * self.world_size
        if settings.epochs:
            return settings.epochs * epoch_seconds
        return (settings.steps or UNTIMED_STEPS) / COST.steps

    def repays_compiling(self, work: float) -> bool:
        """Whether a run of this much work, in batches of one shape, is long enough."""
        seconds = min(self.settings.seconds or math.inf, work / self.speed / self.world_size)
        return seconds > COST.compile_break_even.get(self.device_type, math.inf)

    def tokenizer(
        self, train: Callable[[], Tokenizer], texts: Callable[[], list[str]]
    ) -> Tokenizer:
        """A published model's; the resumed run's; the base's, extended; or else a new one."""
        if self.published:
            return self.published.tokenizer
        if self.saved_tokenizer:
            return self.saved_tokenizer
        return self.base.tokenizer.extended(texts()) if self.base else train()

    def alphabet(self, letters: str) -> str:
        """What a model may write: these letters, and any that its base could."""
        return "".join(sorted({*letters, *(self.base.meta.alphabet if self.base else "")}))

    def override(
        self, plan: Plan, steps_per_epoch: Callable[[Plan], int], used: Collection[str] = ()
    ) -> Plan:
        """A recipe's plan, with the user's flags in place of its choices. `used` are sizes that
        the task's network has a use for, whatever its backbone."""
        settings, optimization = self.settings, plan.optimization
        if lr := settings.lr or (self.base and inherit.LR_SCALE * optimization.lr):
            ratio = lr / optimization.lr
            optimization = replace(
                optimization,
                lr=lr,
                embedding_lr=ratio * optimization.embedding_lr,
                other_lr=ratio * optimization.other_lr,
            )
        shape = plan.shape if self.published else self._resized(plan.shape, used)
        plan = replace(plan, shape=shape, optimization=optimization, batch=self.batch or plan.batch)
        if self.base:
            plan = inherit.plan_from(self.base.plan, plan, bool(settings.context))
        steps = settings.steps or plan.steps
        if settings.epochs:
            steps = max(1, round(settings.epochs * steps_per_epoch(plan)))
        return replace(plan, steps=steps, compile=bool(settings.compile))

    def _resized(self, shape: Shape, used: Collection[str]) -> Shape:
        sizes = {n: size for n in SIZES if (size := getattr(self.settings, n)) is not None}
        backbone = models.BACKBONES.get(shape.model)
        unused = backbone.capabilities.unused if backbone else ("width", *NEUTRAL_SIZES)
        for name in (name for name in unused if name not in used and not self.base):
            if sizes.get(name) not in (None, NEUTRAL_SIZES.get(name)):
                raise SeqlabError(
                    f"{flag(name)} would change nothing in --model {shape.model}. Leave it out."
                )
            if name in NEUTRAL_SIZES:
                sizes[name] = NEUTRAL_SIZES[name]
        if width := self.settings.width:
            sizes["hidden"] = width * shape.hidden // shape.width
            fitting = [h for h in range(1, shape.heads + 1) if width % (2 * h) == 0]
            sizes.setdefault("heads", max(fitting, default=1))
        return replace(shape, **sizes)
