"""Sharing the cores with other programs.

PyTorch's threads spin while they wait for each other. Alone that is the fastest way, but when
another program holds a core, they spin away the time that their partner needs. GNU OpenMP all but
stops spinning once it has more threads than there are cores, so a few idle ones switch it off.
The work is still divided as before, and so the results do not change.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import torch

LOOK_EVERY = 0.25  # seconds
CROWDED, CLEAR = 0.3, 0.05  # of a core's time, spent queueing for one


class Crowding:
    def __init__(self) -> None:
        self.looked_at, self.queued = time.monotonic(), _seconds_queued()
        self.clear: threading.Event | None = None

    def look(self) -> None:
        if (elapsed := time.monotonic() - self.looked_at) < LOOK_EVERY:
            return
        before, self.queued, self.looked_at = self.queued, _seconds_queued(), time.monotonic()
        queueing, threads = (self.queued - before) / elapsed, torch.get_num_threads()
        if queueing < CLEAR:
            self.close()
        elif queueing > CROWDED and self.clear is None and threads > 1:
            self.clear = threading.Event()
            for _ in range(max(1, len(os.sched_getaffinity(0)) // threads)):
                threading.Thread(target=_idle_pool, args=[self.clear], daemon=True).start()

    def close(self) -> None:
        if self.clear:
            self.clear.set()
        self.clear = None


def _idle_pool(until: threading.Event) -> None:
    torch.ones(1 << 20)  # each Python thread that works in parallel gets its own OpenMP threads
    until.wait()


def _seconds_queued() -> float:
    """How long this process's threads have waited for a core. Only Linux says."""
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # a thread may have just ended
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9
