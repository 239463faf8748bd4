"""The training loop that every task and model shares."""

import math
from dataclasses import asdict, replace
from statistics import median_low
from threading import Event
from typing import Protocol

import torch
from torch import Tensor

from seqlab import console
from seqlab.config import Settings
from seqlab.errors import Diverged, Interrupted
from seqlab.run.folder import CHECKPOINT, WEIGHTS, Run
from seqlab.signals import stop_requests
from seqlab.training.budget import Budget, Clock, lr_multiplier
from seqlab.training.distributed import Distributed
from seqlab.training.history import History
from seqlab.training.metrics import Callback, Metrics
from seqlab.training.reporter import Reporter
from seqlab.training.step import Steppable, Stepper

CHECKS = 10  # times that the held-out loss is measured in a run; fewer in one of seconds
SAVE_EVERY = 60.0  # seconds; the most work that a kill can lose
LOG_EVERY = 1.0
REFIT_TOLERANCE = 0.02  # a refit starts from later weights if they score within this
MIN_REFIT = 0.5  # of its planned steps
STILL_HOLDS = "still holds the old run"


class Trainable(Steppable, Protocol):
    """What the loop needs from a task."""

    settings: Settings
    loss_scale: float
    """Brings `loss` to the units of `val_loss`, so that the two can be shown side by side."""
    has_outliers: bool
    """Whether a batch's loss can be huge in a sound run."""
    keeps_last: bool
    """Whether the last weights are kept, whatever the held-out loss."""
    checks: int
    progress: float

    def val_loss(self) -> float:
        """A quick held-out loss."""

    def preview(self) -> str | None:
        """A line that shows how the model is coming along."""

    def start_refit(self, scored_weights: dict[str, Tensor]) -> None:
        """Draw batches from every row from now on."""

    def reserve(self, validation_seconds: float) -> float:
        """Seconds to leave for the verdict, given how long `val_loss` takes."""


class Trainer:
    """Trains a task's network, and leaves its final weights in the network and in the run."""

    def __init__(
        self,
        task: Trainable,
        run: Run,
        clock: Clock,
        distributed: Distributed,
        callback: Callback | None = None,
    ) -> None:
        self.task, self.run, self.clock, self.distributed = task, run, clock, distributed
        self.network, settings = task.network, task.settings
        self.seconds = settings.seconds
        self.stepper = Stepper(task, distributed, settings.seed, settings.accumulate)
        self.best = self._copy_of_weights()
        self.history = History()
        self.recent: list[Tensor] = []  # losses that have not been read yet
        self.validation_seconds: list[float] = []
        self.smoothed: float | None = None
        self.lr_multiplier = self.saved_at = self.logged_at = 0.0
        if run.has(CHECKPOINT):
            self._restore()
        self.metrics = Metrics(run, callback if distributed.is_main else None, self.history.step)

    def fit(self) -> History:
        history, plan = self.history, self.task.plan
        if not plan.steps:  # the task does without its network
            self.run.write_tensors(WEIGHTS, self.network.state_dict())
            return history
        self.stepper.warm_up()
        with stop_requests() as stop, console.progress() as show:
            reporter = Reporter(show, self._budget(), plan.steps, self._preview)
            if history.refit_step is None:
                self._train(reporter, stop)
                self.network.load_state_dict(self.best)
            if plan.refit and (budget := self._refit_budget(reporter.budget)):
                reporter.budget = budget
                self.task.start_refit(self.best)
                self._train(reporter, stop)
                self._log(training=self._train_loss())
            history.training_seconds = self.clock() - reporter.budget.began
            self.network.eval()
            self.run.write_tensors(WEIGHTS, self.network.state_dict())
        return history

    def _train(self, reporter: Reporter, stop: Event) -> None:
        """One stage. A refit has no rows left to validate on."""
        history, budget = self.history, reporter.budget
        validates = history.refit_step is None
        checks = self.task.checks
        checks = checks if self.seconds is None else min(checks, math.ceil(self.seconds / 2))
        while True:
            # Clocks differ, so all processes go by whichever is furthest on.
            done, stopped = self.distributed.all_reduce_max(
                budget.done(history.step), stop.is_set()
            )
            if done >= 1:
                break
            if stopped:
                self._interrupt()
            if validates and done * checks >= history.next_check:
                history.next_check = int(done * checks) + 1
                self._check()
                if self.seconds is not None and history.is_overfitting():
                    history.ending = "overfitting"
                    return
                self._save()
                budget.reserve(self._time_to_finish())
            taken, self.task.progress = history.step - budget.first_step, done
            self._step(lr_multiplier(taken, done, self.task.plan.optimization))
            self._periodic(reporter)
        if validates:
            self._check()
            if self.seconds is not None and history.step == budget.steps:
                history.ending = "converged"

    def _step(self, lr_multiplier: float) -> None:
        before, self.lr_multiplier = self.clock(), lr_multiplier
        if not self.network.training:
            self.network.train()
        self.recent.append(self.stepper(self.history.step, lr_multiplier))
        self.history.step += 1
        self.history.stepping_seconds += self.clock() - before

    def _periodic(self, reporter: Reporter) -> None:
        """Whatever has come due by the clock. None of it changes the weights."""
        if reporter.is_due:
            reporter.report(self.history, self._train_loss())
        if self.clock() - self.logged_at > LOG_EVERY:
            self._log(training=self._train_loss())
        if self.clock() - self.saved_at > SAVE_EVERY:
            self._save()

    def _budget(self) -> Budget:
        loss = self._val_loss()
        if self.history.began is None:
            self.history.began = self.clock()
            self.history.record(self.history.began, held_out=loss)
            self._log(held_out=loss)
        self.saved_at = self.clock()
        plan = self.task.plan
        steps, shares = plan.steps - int(plan.refit * plan.steps), (0, 1 - plan.refit)
        budget = Budget(steps, self.seconds, self.clock, self.history.began, shares)
        budget.reserve(self._time_to_finish())
        return budget

    def _refit_budget(self, first: Budget) -> Budget | None:
        """Under a time budget, its length follows from how long the first stage went on gaining."""
        history, plan = self.history, self.task.plan
        steps = plan.steps - first.steps
        if self.seconds is not None:
            steps = round(steps * max(history.best_step / first.steps, MIN_REFIT))
        if not steps:
            return None
        if history.refit_step is None:
            history.refit_step, history.refit_began = history.step, self.clock()
        budget = replace(
            first, steps=history.refit_step + steps, shares=(first.shares[1], 1),
            first_step=history.refit_step, since=history.refit_began,
        )  # fmt: skip
        budget.reserve(self._time_to_finish())
        return budget

    def _time_to_finish(self) -> float:
        """For the last validation and the verdict. The first validation also prepares kernels, and
        any one can be held up by another program, so none decides this alone."""
        typical = median_low(self.validation_seconds[-3:])
        return typical + self.task.reserve(typical)

    def _val_loss(self) -> float:
        before = self.clock()
        self.network.eval()
        with torch.inference_mode(), self.task.hardware.autocast():
            loss = self.distributed.broadcast(
                self.task.val_loss() if self.distributed.is_main else 0.0
            )
        self.validation_seconds.append(self.clock() - before)
        return self._sane(loss)

    def _preview(self) -> str | None:
        self.network.eval()
        return self.task.preview() if self.distributed.is_main else None

    def _check(self) -> None:
        losses = {"training": self._train_loss(), "held_out": self._val_loss()}
        tolerance = REFIT_TOLERANCE if self.task.plan.refit else 0.0
        tolerance = math.inf if self.task.keeps_last else tolerance
        if self.history.record(self.clock(), tolerance, **losses):
            self.best = self._copy_of_weights()
        self._log(**losses)

    def _log(self, **losses: float) -> None:
        self.logged_at, lr = self.clock(), self.lr_multiplier * self.task.plan.optimization.lr
        self.metrics.log({"step": self.history.step, "seconds": self.logged_at, "lr": lr} | losses)

    def _train_loss(self) -> float:
        if self.recent:
            scale = self.task.loss_scale
            weight = 1.0 if self.smoothed is None else 1 - 0.95 ** len(self.recent)
            mean = torch.stack(self.recent).float().mean().item() * scale
            if not (self.task.has_outliers and math.isfinite(mean)):
                self._sane(mean)
            self.smoothed = weight * mean + (1 - weight) * (self.smoothed or 0.0)
            self.recent.clear()
        return self.smoothed or 0.0

    def _sane(self, loss: float) -> float:
        """Stop the run if this loss shows that it has diverged."""
        if self.history.is_sane(loss):
            return loss
        self.run.write_tensors(WEIGHTS, self.best)
        kept = f"keeps the last good weights, from step {self.history.best_step:,}"
        raise Diverged(
            f"Training diverged: the loss was {loss:.4g} by step {self.history.step:,}. "
            f"The learning rate, {self.task.plan.optimization.lr:g}, is probably too high; try a "
            f"lower --lr. {self.run.path} {STILL_HOLDS if self.run.is_replacement else kept}."
        )

    def _interrupt(self) -> None:
        # This extra validation is kept out of the history, which must not show the interruption.
        improved = self.history.refit_step is None and self._val_loss() < self.history.best_loss
        self._save(self._copy_of_weights() if improved else self.best)
        saved = "a usable model. To finish it"
        if self.run.is_replacement:
            saved = f"its progress. {self.run.path} {STILL_HOLDS}. To finish the new one"
        raise Interrupted(f"Stopped at step {self.history.step:,}, and saved {saved}:")

    def _save(self, usable: dict[str, Tensor] | None = None) -> None:
        self._train_loss()  # a diverged network must not replace a good checkpoint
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
        now, optimizer = self.network.state_dict(), self.stepper.optimizer.state()
        parts = {"now": now, "best": self.best, "optimizer": optimizer}
        return {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}

    def _copy_of_weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
