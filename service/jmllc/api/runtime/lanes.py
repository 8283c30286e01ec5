"""Threads for the work that would hold up the event loop, each set with a bounded queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from jmllc.api.responses import overloaded

Result = TypeVar("Result")

SMALL_BYTES, SMALL_ROWS = 2**14, 32
MEDIUM_BYTES, MEDIUM_ROWS = 2**19, 512
MOST_LARGE = 8


class Lane:
    """A job has a place only while it waits for a thread or runs, so a slow client never keeps one."""

    def __init__(self, capacity: int, threads: int = 1) -> None:
        self.capacity, self.threads, self.jobs = capacity, ThreadPoolExecutor(threads), 0

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """A 503 if the lane is full."""
        if self.jobs >= self.capacity:
            raise overloaded()
        return await self.resume(work, *arguments)

    async def resume(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """For a response that has started, and so can no longer be refused."""
        self.jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)
        finally:
            self.jobs -= 1


class Lanes:
    """Requests queue only behind others of their own size."""

    def __init__(self, max_pending: int) -> None:
        # With two threads, one computes while the other waits for the GIL.
        self.small, self.medium = Lane(max_pending, threads=2), Lane(max_pending, threads=2)
        self.large = Lane(min(MOST_LARGE, max_pending))  # one thread, so only one large body is ever parsed at once
        self.explaining = Lane(min(MOST_LARGE, max_pending))
        self.exporting = Lane(min(MOST_LARGE, max_pending))
        self.describing = Lane(max_pending)

    def for_size(self, body_bytes: int, rows: int = 0) -> Lane:
        if body_bytes > MEDIUM_BYTES or rows > MEDIUM_ROWS:
            return self.large
        return self.medium if body_bytes > SMALL_BYTES or rows > SMALL_ROWS else self.small
