"""The record of a run's training."""

import math
from dataclasses import dataclass, field
from typing import Literal

PATIENCE = 3  # checks in a row that must be clearly worse than the best, to stop early
CLEARLY, LEVEL = 1.02, 0.995


@dataclass
class History:
    """What has happened so far. With the tensors, it is all that a checkpoint holds."""

    step: int = 0
    seconds: float = 0.0
    """On the run's clock."""
    began: float | None = None
    """The clock when training began."""
    training_seconds: float = 0.0
    stepping_seconds: float = 0.0
    """The same, less validation and saving."""
    checks: list[dict[str, float]] = field(default_factory=list)
    next_check: int = 1
    best_step: int = 0
    best_loss: float = math.inf
    ending: Literal["budget", "converged", "overfitting"] = "budget"
    refit_step: int | None = None
    refit_began: float = 0.0
    """The step and the clock from which no rows were held out."""

    def record(self, seconds: float, tolerance: float = 0.0, **losses: float) -> bool:
        """Add a check, and say whether its `held_out` loss is the best so far, or nearly."""
        self.checks.append({"step": self.step, "seconds": seconds, **losses})
        if is_best := losses["held_out"] < (1 + tolerance) * self.best_loss:
            self.best_step, self.best_loss = self.step, min(losses["held_out"], self.best_loss)
        return is_best

    def is_overfitting(self) -> bool:
        """Whether the held-out loss has stayed clearly above its best, and is not coming back."""
        last = [check["held_out"] for check in self.checks[1:][-PATIENCE:]]
        return (
            self.best_step < self.step
            and sum(loss > CLEARLY * self.best_loss for loss in last) == PATIENCE
            and last[-1] >= last[0]
        )

    def was_falling(self) -> bool:
        """Whether the last third of the checks brought a held-out loss clearly below any before."""
        losses = [check["held_out"] for check in self.checks]
        earlier = losses[: len(losses) * 2 // 3]
        return bool(earlier) and losses[-1] < LEVEL * min(earlier)

    def is_sane(self, loss: float) -> bool:
        """False for NaN, and for a loss far worse than before any training."""
        return loss < (4 * self.checks[0]["held_out"] + 10 if self.checks else math.inf)

    def notes(self, may_train_longer: bool = True) -> list[str]:
        """Lines for the verdict, if training stopped early or earlier weights were kept."""
        lines, last = [], self.step if self.refit_step is None else self.refit_step
        if self.ending == "converged" and may_train_longer and self.was_falling():
            lines.append(
                f"Stopped at step {last:,}, the most that this much data is given. The held-out "
                "loss was still falling, so more --steps may do better."
            )
        elif self.ending != "budget":
            lines.append(f"Stopped early, at step {last:,}: there was nothing more to gain.")
        if self.best_step < last:
            lines.append(f"Kept the weights of step {self.best_step:,}, which scored best.")
        return lines
