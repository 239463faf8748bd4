"""How far along a run is, by the clock or by its steps, and the learning rate that follows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from seqlab.plan import Optimization

MAX_RESERVE = 1 / 3  # of the time after starting up, however slow validation has seemed


@dataclass
class Clock:
    """Seconds since the run began, counting those spent before an interruption.

    Not by `time.monotonic`, which on Windows can tick more slowly than a step.
    """

    started: float = field(default_factory=time.perf_counter)
    earlier: float = 0.0

    def __call__(self) -> float:
        return self.earlier + time.perf_counter() - self.started

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.perf_counter()
        try:
            yield
        finally:
            self.started += time.perf_counter() - before


@dataclass
class Budget:
    """Training ends at `steps`, or in time to finish within `seconds`, whichever comes first."""

    steps: int
    seconds: float | None
    clock: Clock
    began: float
    shares: tuple[float, float] = (0.0, 1.0)
    """Where this stage starts and ends, in a run that has two."""
    first_step: int = 0
    since: float | None = None
    """When the stage began, or its deadline last moved."""
    deadline: float | None = field(default=None, init=False)
    done_then: float = field(default=0.0, init=False)

    def reserve(self, needed: float) -> None:
        """Leave this many seconds for the verdict. The rest of the schedule stretches or shrinks
        to fit, so that the learning rate never jumps."""
        if self.seconds is None:
            return
        if self.deadline is not None:
            self.done_then, self.since = self._done_by_clock(), self.clock()
        deadline = self.seconds - min(needed, MAX_RESERVE * (self.seconds - self.began))
        # Where starting up took the whole budget, a model is better late than untrained.
        length = max(deadline - self.began, min(1.0, self.seconds / 4))
        self.deadline = self.began + self.shares[1] * length

    def done(self, step: int) -> float:
        """The share of the stage that is over."""
        by_steps = (step - self.first_step) / (self.steps - self.first_step)
        return min(1.0, max(by_steps, self._done_by_clock() if by_steps else 0.0))

    def _done_by_clock(self) -> float:
        if self.deadline is None:
            return 0.0
        since = self.since or self.began
        share = (self.clock() - since) / max(self.deadline - since, 1e-9)
        return min(1.0, self.done_then + (1 - self.done_then) * share)


def lr_multiplier(step: int, done: float, settings: Optimization) -> float:
    """The learning rate as a share of its peak: warm-up, constant, and linear decay to zero."""
    # A run of very few steps would otherwise end before it had warmed up.
    rising = max((step + 1) / settings.warmup, done / 0.1) if settings.warmup else 1.0
    falling = (1 - done) / settings.cooldown if settings.cooldown else 1.0
    return min(1.0, rising, falling)
