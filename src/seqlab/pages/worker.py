"""The one thread that runs a served model.

Requests take turns on it, a slice of work at a time. None is ever batched with another, so each
gets the answer that it would get alone; and work that nobody is waiting for is not continued.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from seqlab import console

SLICE = 0.02  # seconds
T = TypeVar("T")


class Worker:
    def __init__(self) -> None:
        self.waiting: SimpleQueue[tuple[Future[Any], Callable[[], Any], list[str]]] = SimpleQueue()

    def work(self, goes_on: Callable[[], bool]) -> None:
        """Do the calls on this thread. It should be the one that has used PyTorch so far: a second
        would get a second pool of threads, which makes both run at half the speed."""
        while goes_on():
            try:
                future, work, notes = self.waiting.get(timeout=0.1)
            except Empty:
                continue
            if future.set_running_or_notify_cancel():
                try:
                    with console.noting(notes):
                        future.set_result(work())
                except Exception as error:  # it is raised again in the request that asked
                    future.set_exception(error)

    async def call(self, work: Callable[[], T], notes: list[str] | None = None) -> T:
        """What the work says goes in `notes`."""
        self.waiting.put((future := Future[T](), work, [] if notes is None else notes))
        return await asyncio.wrap_future(future)

    async def slices(
        self, work: Iterator[T], notes: list[str] | None = None
    ) -> AsyncIterator[list[T]]:
        while results := await self.call(lambda: _some(work), notes):
            yield results

    async def finish(
        self, work: Iterator[T], request: Request, notes: list[str] | None = None
    ) -> list[T]:
        """All the results, unless the client leaves first."""
        results = []
        async for some in self.slices(work, notes):
            results += some
            if await request.is_disconnected():
                raise ClientDisconnect
        return results


def _some(work: Iterator[T]) -> list[T]:
    results, end = [], time.monotonic() + SLICE
    for result in work:
        results.append(result)
        if time.monotonic() > end:
            break
    return results
