"""Scaling rules, which fit regularisation and learning rates to the length of a run.

The constants were fitted by validation loss on tiny Shakespeare.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from seqlab.config import Settings
from seqlab.training.cost import COST

REFERENCE_STEPS, LR_EXPONENT = 1000, 0.4  # learning rates fall as this power of a run's length
MIN_LR_SCALE = 0.6
MIN_DECAY_STEPS, MIN_WEIGHT_DECAY = 600, 0.01


@dataclass(frozen=True)
class PowerLaw:
    """A scaling rule: coefficient · x ^ exponent."""

    coefficient: float
    exponent: float

    def __call__(self, x: float) -> float:
        return self.coefficient * x**self.exponent


@dataclass(frozen=True)
class Pace:
    """How a run is expected to go through its data."""

    epochs: float
    steps_per_epoch: float

    @classmethod
    def expected(cls, settings: Settings, steps_per_epoch: float, affordable_epochs: float) -> Self:
        if settings.steps:
            return cls(settings.steps / steps_per_epoch, steps_per_epoch)
        if settings.seconds:
            max_steps = settings.seconds * COST.max_steps
            affordable_epochs = min(affordable_epochs, max_steps / steps_per_epoch)
        return cls(settings.epochs or affordable_epochs, steps_per_epoch)

    @property
    def steps(self) -> float:
        return self.epochs * self.steps_per_epoch

    def overfit_risk(self, safe: float, limiting: float) -> float:
        """0 up to the epochs that are `safe`, rising to 1 where overfitting is the limit."""
        return float(np.clip(math.log(self.epochs / safe) / math.log(limiting / safe), 0, 1))

    def lr_scale(self, limit: float) -> float:
        """A factor for the learning rates: a short run needs higher ones."""
        return float(np.clip((REFERENCE_STEPS / self.steps) ** LR_EXPONENT, MIN_LR_SCALE, limit))

    def weight_decay(self, lr: float, memory_epochs: float, limit: float) -> float:
        """The weights average about the last 1 / (lr · decay) updates, best set to a few epochs."""
        memory = min(memory_epochs * self.steps_per_epoch, max(MIN_DECAY_STEPS, self.steps / 2))
        return round(float(np.clip(1 / (lr * memory), MIN_WEIGHT_DECAY, limit)), 3)
