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


class Budget:
    """Training ends at `steps`, or in time to finish within `seconds`, whichever comes first."""

    def __init__(self, steps: int, seconds: float | None, clock: Clock, began: float) -> None:
        self.steps, self.seconds, self.clock, self.began = steps, seconds, clock, began
        self.deadline: float | None = None
        self.since, self.done_then = began, 0.0  # when the deadline last moved

    def reserve(self, needed: float) -> None:
        """Leave this many seconds for the verdict. The rest of the schedule stretches or shrinks
        to fit, so that the learning rate never jumps."""
        if self.seconds is None:
            return
        if self.deadline is not None:
            self.done_then, self.since = self._done_by_clock(), self.clock()
        deadline = self.seconds - min(needed, MAX_RESERVE * (self.seconds - self.began))
        # Where starting up took the whole budget, a model is better late than untrained.
        self.deadline = max(deadline, self.began + min(1.0, self.seconds / 4))

    def done(self, step: int) -> float:
        """The share of the run that is over."""
        return min(1.0, max(step / self.steps, self._done_by_clock() if step else 0.0))

    def _done_by_clock(self) -> float:
        if self.deadline is None:
            return 0.0
        share = (self.clock() - self.since) / max(self.deadline - self.since, 1e-9)
        return min(1.0, self.done_then + (1 - self.done_then) * share)


def lr_multiplier(step: int, done: float, settings: Optimization) -> float:
    """The learning rate as a share of its peak: warm-up, constant, and linear decay to zero."""
    # A run of very few steps would otherwise end before it had warmed up.
    rising = max((step + 1) / settings.warmup, done / 0.1) if settings.warmup else 1.0
    falling = (1 - done) / settings.cooldown if settings.cooldown else 1.0
    return min(1.0, rising, falling)
