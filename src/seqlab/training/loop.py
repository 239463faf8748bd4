"""The training loop that every task and model shares."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Protocol

import torch
from torch import Tensor, nn

from seqlab import console
from seqlab.errors import Interrupted, SeqlabError
from seqlab.plan import Plan
from seqlab.run import CHECKPOINT, WEIGHTS, Run
from seqlab.training.budget import Budget, Clock, rate
from seqlab.training.device import Hardware
from seqlab.training.history import History
from seqlab.training.optimizer import Optimizer
from seqlab.training.reporter import Reporter

CHECKS = 10  # times that the held-out loss is measured in a run; fewer in one of seconds
SAVE_EVERY = 60.0  # seconds; the most work that a kill can lose


class Trainable(Protocol):
    """What the loop needs from a task."""

    network: nn.Module
    plan: Plan
    hardware: Hardware
    loss_scale: float
    """Brings `loss` to the units of `validate`, so that the two can be shown side by side."""

    def loss(self, step: int) -> Tensor:
        """The loss of this step's batch, which must depend only on the step and the seed."""

    def validate(self) -> float:
        """A quick held-out loss."""

    def glimpse(self) -> str | None:
        """A line that shows how the model is coming along."""

    def reserve(self, validation_seconds: float) -> float:
        """Seconds to leave for the verdict, given how long `validate` takes."""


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
        self.saved_at = 0.0
        if run.has(CHECKPOINT):
            self._restore()

    def fit(self) -> History:
        history, plan = self.history, self.task.plan
        budget = self._budget()
        checks = CHECKS if self.seconds is None else min(CHECKS, math.ceil(self.seconds / 2))
        with _signals() as stop, console.progress() as show:
            reporter = Reporter(show, budget, self._glimpse)
            while (done := budget.done(history.step)) < 1:
                if done * checks >= history.next_check:
                    history.next_check = int(done * checks) + 1
                    self._check()
                    if self.seconds is not None and history.is_overfitting():
                        history.ending = "overfitting"
                        break
                    self._save()
                self._step(rate(history.step, done, plan.optimization))
                if stop.is_set():
                    self._interrupt()
                if reporter.is_due:
                    reporter.report(history, self._training_loss())
                if self.clock() - self.saved_at > SAVE_EVERY:
                    self._save()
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
        before = self.clock()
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
        self.history.stepping_seconds += self.clock() - before

    def _budget(self) -> Budget:
        before = self.clock()
        loss = self._validate()
        validating = self.clock() - before
        if self.history.began is None:
            self.history.began = self.clock()
            self.history.record(self.history.began, held_out=loss)
        self.saved_at = self.clock()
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

    def _glimpse(self) -> str | None:
        self.network.eval()
        return self.task.glimpse()

    def _check(self) -> None:
        training, held_out = self._training_loss(), self._validate()
        if self.history.record(self.clock(), training=training, held_out=held_out):
            self.best = self._copy_of_weights()

    def _training_loss(self) -> float:
        if self.recent:
            scale = self.task.loss_scale
            weight = 1.0 if self.smoothed is None else 1 - 0.95 ** len(self.recent)
            mean = self._sane(torch.stack(self.recent).float().mean().item() * scale)
            self.smoothed = weight * mean + (1 - weight) * (self.smoothed or 0.0)
            self.recent.clear()
        return self.smoothed or 0.0

    def _sane(self, loss: float) -> float:
        """Stop the run if this loss shows that it has diverged."""
        if self.history.is_sane(loss):
            return loss
        self.run.write_tensors(WEIGHTS, self.best)
        raise SeqlabError(
            f"Training diverged: the loss was {loss:.4g} by step {self.history.step:,}. "
            f"The learning rate, {self.task.plan.optimization.lr:g}, is probably too high; try a "
            f"lower --lr. {self.run.path} keeps the last good weights, from step "
            f"{self.history.best_step:,}."
        )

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
        now, optimizer = self.network.state_dict(), self.optimizer.state()
        parts = {"now": now, "best": self.best, "optimizer": optimizer}
        return {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}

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
