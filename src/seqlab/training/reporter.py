"""What the user sees while a model trains."""

from collections.abc import Callable

from seqlab import console
from seqlab.training.budget import Budget
from seqlab.training.history import History

SHOW_EVERY = 0.25  # seconds; reading the loss makes the CPU wait for a GPU
PREVIEW_EVERY = 8.0  # seconds, at first


class Reporter:
    """Shows the losses and the time left, and now and then a glimpse of the model's output."""

    def __init__(
        self, show: console.Update, budget: Budget, steps: int, preview: Callable[[], str | None]
    ) -> None:
        self.show, self.budget, self.steps, self.preview = show, budget, steps, preview
        self.shown_at = self.previewed_at = budget.clock()
        self.owes_estimate = budget.deadline is None

    @property
    def is_due(self) -> bool:
        return self.budget.clock() - self.shown_at > SHOW_EVERY

    def report(self, history: History, train_loss: float) -> None:
        budget = self.budget
        now, (start, end) = budget.clock(), budget.shares
        done = start + (end - start) * budget.done(history.step)
        left = console.duration((now - budget.began) * (1 - done) / done)
        if self.owes_estimate:
            console.say(f"{self.steps:,} steps will take about {left}. Ctrl-C saves and stops.")
        losses = f"loss {train_loss:.3f}, held-out {history.checks[-1]['held_out']:.3f}"
        self.show(done, f"step {history.step:,}, {losses}, about {left} left")
        self.shown_at, self.owes_estimate = now, False
        if now - self.previewed_at > max(PREVIEW_EVERY, now / 3) and done < 0.8:
            self.previewed_at = now
            if preview := self.preview():
                console.say(f"      {preview}")
