"""Sharing the cores with other programs.

PyTorch's threads spin while they wait for each other. Alone that is the fastest way, but when
another program holds a core, they spin away the time that their partner needs. GNU OpenMP all but
stops spinning once it has more threads than there are cores, so a few idle ones switch it off.
The work is still divided as before, and so the results do not change.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

LOOK_EVERY = 0.2  # seconds
CROWDED, CLEAR = 0.3, 0.05  # of a core's time, spent queueing for one


class Crowding:
    def __init__(self) -> None:
        self.threads = torch.get_num_threads()
        self.began, self.queued_before = time.monotonic(), _seconds_queued()

    def notes(self) -> list[str]:
        """A line for the verdict, if much of the time so far went in waiting for a core."""
        queued = _seconds_queued() - self.queued_before
        share = queued / (max(time.monotonic() - self.began, 1.0) * self.threads)
        if share < CROWDED:
            return []
        return [f"Other programs held the cores for {min(share, 0.99):.0%} of this run's time."]

    def watch(self, finished: threading.Event) -> None:
        clear, looked_at, queued = None, self.began, self.queued_before
        while not finished.wait(LOOK_EVERY):
            before, queued, now = queued, _seconds_queued(), time.monotonic()
            queueing, looked_at = (queued - before) / (now - looked_at), now
            if clear and 0 <= queueing < CLEAR:  # it is negative when a thread has ended
                clear.set()
                clear = None
            elif not clear and queueing > CROWDED:
                clear = threading.Event()
                for _ in range(max(1, len(os.sched_getaffinity(0)) // self.threads)):
                    threading.Thread(target=_idle_pool, args=[clear], daemon=True).start()
        if clear:
            clear.set()


@contextmanager
def sharing_cores() -> Iterator[Crowding]:
    """Within this block, the threads do not spin while the cores are crowded."""
    crowding, finished = Crowding(), threading.Event()
    watcher = threading.Thread(target=crowding.watch, args=[finished], daemon=True)
    if crowding.threads > 1:
        watcher.start()
    try:
        yield crowding
    finally:
        finished.set()
        if watcher.is_alive():
            watcher.join()


def _idle_pool(until: threading.Event) -> None:
    torch.ones(1 << 20)  # each Python thread that works in parallel gets its own OpenMP threads
    until.wait()


def _seconds_queued() -> float:
    """How long this process's threads have waited for a core. Only Linux says."""
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # a thread may have just ended
            nanoseconds += int(file.read_bytes().split()[1])
    return nanoseconds / 1e9
