"""Rules of thumb that fit regularisation and learning rates to the length of a run."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from seqlab.config import Settings
from seqlab.training.cost import COST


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

    passes: float
    steps_a_pass: float

    @classmethod
    def expected(cls, settings: Settings, steps_a_pass: float, affordable_passes: float) -> Self:
        if settings.steps:
            return cls(settings.steps / steps_a_pass, steps_a_pass)
        if settings.seconds:
            most_steps = settings.seconds * COST.max_steps
            affordable_passes = min(affordable_passes, most_steps / steps_a_pass)
        return cls(settings.epochs or affordable_passes, steps_a_pass)

    @property
    def steps(self) -> float:
        return self.passes * self.steps_a_pass

    def caution(self, safe: float, limiting: float) -> float:
        """0 up to the passes that are `safe`, rising to 1 where overfitting is the limit."""
        return float(np.clip(math.log(self.passes / safe) / math.log(limiting / safe), 0, 1))

    def haste(self, most: float) -> float:
        """A factor for the learning rates: a short run needs longer strides."""
        return float(np.clip((1000 / self.steps) ** 0.4, 0.6, most))

    def weight_decay(self, lr: float, remembered_passes: float, most: float) -> float:
        """Decay makes a model forget in 1 / (lr · decay) steps, best set to a few passes."""
        memory = min(remembered_passes * self.steps_a_pass, max(600, self.steps / 2))
        return round(float(np.clip(1 / (lr * memory), 0.01, most)), 3)
