"""The training loop that every task and model shares."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Literal, Protocol

import torch
from torch import Tensor, nn

from seqlab import console
from seqlab.errors import Interrupted, SeqlabError
from seqlab.plan import Plan
from seqlab.run import CHECKPOINT, WEIGHTS, Run
from seqlab.training.budget import Budget, Clock, rate
from seqlab.training.device import Hardware
from seqlab.training.optimizer import Optimizer

CHECKS = 10  # times that the held-out loss is measured in a run; fewer in one of seconds
PATIENCE = 3  # checks in a row that must be clearly worse than the best, to stop early
CLEARLY = 1.02
SAVE_EVERY = 60.0  # seconds; the most work that a kill can lose
GLIMPSE_EVERY = 8.0  # seconds
SHOW_EVERY = 0.25  # seconds; reading the loss makes the CPU wait for a GPU


class Trainable(Protocol):
    """What the loop needs from a task."""

    network: nn.Module
    plan: Plan
    hardware: Hardware

    def loss(self, step: int) -> Tensor:
        """The loss of this step's batch, which must depend only on the step and the seed."""

    def validate(self) -> float:
        """A quick held-out loss."""

    def glimpse(self) -> str | None:
        """A line that shows how the model is coming along."""

    def reserve(self, validation_seconds: float) -> float:
        """Seconds to leave for the verdict, given how long `validate` takes."""


@dataclass
class History:
    """What has happened so far. With the tensors, it is all that a checkpoint holds."""

    step: int = 0
    seconds: float = 0.0
    """On the run's clock."""
    began: float | None = None
    """The clock when training began."""
    training_seconds: float = 0.0
    checks: list[dict[str, float]] = field(default_factory=list)
    next_check: int = 1
    best_step: int = 0
    best_loss: float = math.inf
    ending: Literal["budget", "converged", "overfitting"] = "budget"


class Trainer:
    """Trains a task's network, and leaves its best weights in the network and in the run."""

    def __init__(
        self, task: Trainable, run: Run, seed: int, seconds: float | None, clock: Clock
    ) -> None:
        self.task, self.run, self.seed, self.seconds, self.clock = task, run, seed, seconds, clock
        self.network = task.network
        self.optimizer = Optimizer(self.network, task.plan.optimization, task.hardware.dtype)
        self.best = self._copy_of_weights()
        self.history = History()
        self.recent: list[Tensor] = []  # losses that have not been read yet
        self.smoothed: float | None = None
        self.saved_at = self.shown_at = self.glimpsed_at = 0.0
        self.estimated = False
        if run.has(CHECKPOINT):
            self._restore()

    def fit(self) -> History:
        history, plan = self.history, self.task.plan
        budget = self._budget()
        checks = CHECKS if self.seconds is None else min(CHECKS, math.ceil(self.seconds / 2))
        with _signals() as stop, console.progress() as show:
            while (done := budget.done(history.step)) < 1:
                if done * checks >= history.next_check:
                    history.next_check = int(done * checks) + 1
                    self._check()
                    if self.seconds is not None and self._is_overfitting():
                        history.ending = "overfitting"
                        break
                    self._save()
                self._step(rate(history.step, done, plan.optimization))
                if stop.is_set():
                    self._interrupt()
                if self.clock() - self.shown_at > SHOW_EVERY:
                    self._report(show, budget)
            else:
                self._check()
                if self.seconds is not None and history.step == plan.steps:
                    history.ending = "converged"
            history.training_seconds = self.clock() - budget.began
            self.network.load_state_dict(self.best)
            self.network.eval()
            self.run.write_tensors(WEIGHTS, self.best)
        return history

    def _step(self, share_of_peak_rate: float) -> None:
        # Dropout is seeded by the step, so neither validation nor a resume can change it.
        _seed((self.seed * 1_000_003 + self.history.step) % 2**63, self.task.hardware.device)
        if not self.network.training:
            self.network.train()
        with self.task.hardware.autocast():
            loss = self.task.loss(self.history.step)
        loss.backward()
        self.optimizer.step(share_of_peak_rate)
        self.recent.append(loss.detach())
        self.history.step += 1

    def _budget(self) -> Budget:
        before = self.clock()
        loss = self._validate()
        validating = self.clock() - before
        if self.history.began is None:
            self.history.began, self.history.best_loss = self.clock(), loss
            self.history.checks.append({"step": 0, "seconds": self.clock(), "held_out": loss})
        self.saved_at = self.glimpsed_at = self.shown_at = self.clock()
        deadline = None
        if self.seconds is not None:
            deadline = self.seconds - validating - self.task.reserve(validating)
            # Where starting up took the whole budget, a model is better late than untrained.
            deadline = max(deadline, self.history.began + min(1.0, self.seconds / 4))
        return Budget(self.task.plan.steps, self.clock, self.history.began, deadline)

    def _validate(self) -> float:
        self.network.eval()
        with torch.inference_mode(), self.task.hardware.autocast():
            return self._sane(self.task.validate())

    def _check(self) -> None:
        history, training, held_out = self.history, self._training_loss(), self._validate()
        history.checks.append(
            {
                "step": history.step,
                "seconds": self.clock(),
                "training": training,
                "held_out": held_out,
            }
        )
        if held_out < history.best_loss:
            history.best_step, history.best_loss = history.step, held_out
            self.best = self._copy_of_weights()

    def _is_overfitting(self) -> bool:
        """Whether the held-out loss has stayed worse than its best while the training loss fell."""
        last = self.history.checks[1:][-PATIENCE:]
        worse = [check["held_out"] > CLEARLY * self.history.best_loss for check in last]
        # A loss that is high but falling again is recovering as the learning rate falls.
        return sum(worse) == PATIENCE and last[-1]["held_out"] >= last[0]["held_out"]

    def _training_loss(self) -> float:
        if self.recent:
            weight = 1.0 if self.smoothed is None else 1 - 0.95 ** len(self.recent)
            mean = self._sane(torch.stack(self.recent).float().mean().item())
            self.smoothed = weight * mean + (1 - weight) * (self.smoothed or 0.0)
            self.recent.clear()
        return self.smoothed or 0.0

    def _sane(self, loss: float) -> float:
        """Stop the run if this loss is NaN, or far worse than before any training."""
        checks = self.history.checks
        if loss < (4 * checks[0]["held_out"] + 10 if checks else math.inf):
            return loss
        self.run.write_tensors(WEIGHTS, self.best)
        raise SeqlabError(
            f"Training diverged: the loss was {loss:.4g} by step {self.history.step:,}. "
            f"The learning rate, {self.task.plan.optimization.lr:g}, is probably too high; try a "
            f"lower --lr. {self.run.path} keeps the last good weights, from step "
            f"{self.history.best_step:,}."
        )

    def _report(self, show: console.Update, budget: Budget) -> None:
        now, step = self.clock(), self.history.step
        done = budget.done(step)
        left = console.duration((now - budget.began) * (1 - done) / done)
        if self.seconds is None and not self.estimated:
            console.say(f"{budget.steps:,} steps will take about {left}. Ctrl-C saves and stops.")
            self.estimated = True
        losses = (
            f"loss {self._training_loss():.3f}, held-out {self.history.checks[-1]['held_out']:.3f}"
        )
        show(done, f"step {step:,}, {losses}, about {left} left")
        self.shown_at = now
        if now - self.glimpsed_at > max(GLIMPSE_EVERY, now / 3) and done < 0.8:
            self.network.eval()
            if glimpse := self.task.glimpse():
                console.say(f"      {glimpse}")
            self.glimpsed_at = now
        if now - self.saved_at > SAVE_EVERY:
            self._save()

    def _interrupt(self) -> None:
        # This extra validation is kept out of the history, which must not show the interruption.
        improved = self._validate() < self.history.best_loss
        self._save(self._copy_of_weights() if improved else self.best)
        raise Interrupted(
            f"Stopped at step {self.history.step:,}, and saved a usable model. To finish it:\n"
            f"  seqlab train --resume --out {console.quoted(self.run.path)}"
        )

    def _save(self, usable: dict[str, Tensor] | None = None) -> None:
        self._training_loss()  # a diverged network must not replace a good checkpoint
        self.history.seconds = self.saved_at = self.clock()
        self.run.write_tensors(WEIGHTS, usable or self.best)
        self.run.write_tensors(CHECKPOINT, self._live_tensors(), asdict(self.history))

    def _restore(self) -> None:
        tensors, history = self.run.read_tensors(CHECKPOINT)
        with self.run.reading(CHECKPOINT):
            for name, tensor in self._live_tensors().items():
                tensor.copy_(tensors[name])
            self.history = History(**history)
        self.clock.earlier = self.history.seconds

    def _live_tensors(self) -> dict[str, Tensor]:
        parts = {
            "now": self.network.state_dict(),
            "best": self.best,
            "optimizer": self.optimizer.state(),
        }
        return {
            f"{part}.{name}": t for part, tensors in parts.items() for name, t in tensors.items()
        }

    def _copy_of_weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.network.state_dict().items()}


def _seed(seed: int, device: torch.device) -> None:
    if device.type == "cpu":  # `torch.manual_seed` would walk the stack for every absent GPU
        torch.default_generator.manual_seed(seed)
    else:
        torch.manual_seed(seed)


@contextmanager
def _signals() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag, so that the step in hand can finish."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
