"""The one thread that runs a served model.

Requests take turns on it, a slice of work at a time. None is ever batched with another, so each
gets the answer that it would get alone; and work that nobody is waiting for is not continued.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from seqlab import console

SLICE = 0.02  # seconds
T = TypeVar("T")


class Worker:
    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="seqlab")

    async def call(self, work: Callable[[], T]) -> T:
        def quietly() -> T:
            with console.quietly():
                return work()

        return await asyncio.wrap_future(self.thread.submit(quietly))

    async def slices(self, work: Iterator[T]) -> AsyncIterator[list[T]]:
        while results := await self.call(lambda: _some(work)):
            yield results

    async def finish(self, work: Iterator[T], request: Request) -> list[T]:
        """All the results, unless the client leaves first."""
        results = []
        async for some in self.slices(work):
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
