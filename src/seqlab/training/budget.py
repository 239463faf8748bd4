"""How far along a run is, by the clock or by its steps, and the learning rate that follows."""

import time
from dataclasses import dataclass, field

from seqlab.plan import Optimization


@dataclass
class Clock:
    """Seconds since the run began, counting those spent before an interruption."""

    started: float = field(default_factory=time.monotonic)
    earlier: float = 0.0

    def __call__(self) -> float:
        return self.earlier + time.monotonic() - self.started


@dataclass(frozen=True)
class Budget:
    """Training ends at `steps`, or when the clock reads `deadline`, whichever comes first."""

    steps: int
    clock: Clock
    began: float
    deadline: float | None

    def done(self, step: int) -> float:
        """The share of the run that is over."""
        share = step / self.steps
        if self.deadline is not None and step:
            share = max(share, (self.clock() - self.began) / max(self.deadline - self.began, 1e-9))
        return min(share, 1.0)


def rate(step: int, done: float, settings: Optimization) -> float:
    """The learning rate as a share of its peak: a rise, a plateau, and a straight fall to zero."""
    # A run of very few steps would otherwise end before it had warmed up.
    rising = max((step + 1) / settings.warmup, done / 0.1) if settings.warmup else 1.0
    falling = (1 - done) / settings.cooldown if settings.cooldown else 1.0
    return min(1.0, rising, falling)
