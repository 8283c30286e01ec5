"""Threads for the work that would hold up the event loop, each set with a bounded queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from jmllc.api.responses import overloaded

Result = TypeVar("Result")

SMALL_BYTES, SMALL_ROWS = 2**14, 32
MEDIUM_BYTES, MEDIUM_ROWS = 2**19, 512
MOST_LARGE = 8


class Lane:
    """A job has a place only while it waits for a thread or runs, so a slow client never keeps one."""

    def __init__(self, capacity: int, width: int = 1, threads: ThreadPoolExecutor | None = None) -> None:
        self.capacity, self.width, self.threads, self.jobs = capacity, width, threads or ThreadPoolExecutor(width), 0
        self._turns = asyncio.Semaphore(2 * width)  # enough that a thread finds its next job waiting

    def shared(self) -> "Lane":
        """Another queue for the same threads. The two take turns, however long one of them is."""
        return Lane(self.capacity, self.width, self.threads)

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """A 503 if the lane is full."""
        if self.jobs >= self.capacity:
            raise overloaded()
        return await self.resume(work, *arguments)

    async def resume(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """For a response that has started, and so can no longer be refused."""
        self.jobs += 1
        try:
            async with self._turns:
                return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)
        finally:
            self.jobs -= 1


@dataclass(frozen=True)
class Lanes:
    """Requests queue only behind others of their own size."""

    small: Lane
    medium: Lane
    large: Lane
    explaining: Lane
    exporting: Lane
    describing: Lane

    @classmethod
    def of(cls, max_pending: int) -> "Lanes":
        few = min(MOST_LARGE, max_pending)
        return cls(
            small=Lane(max_pending, width=2),  # with two threads, one computes while the other waits for the GIL
            medium=Lane(max_pending, width=2),
            large=Lane(few),  # one thread, so only one large body is ever parsed at once
            explaining=Lane(few),
            exporting=Lane(few),
            describing=Lane(max_pending),
        )

    def shared(self) -> "Lanes":
        return Lanes(**{name: lane.shared() for name, lane in vars(self).items()})

    def for_size(self, body_bytes: int, rows: int = 0) -> Lane:
        if body_bytes > MEDIUM_BYTES or rows > MEDIUM_ROWS:
            return self.large
        return self.medium if body_bytes > SMALL_BYTES or rows > SMALL_ROWS else self.small
