"""Limits on the memory, the threads and the turns of the event loop that requests may take."""

import asyncio
import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from jmllc.server.responses import overloaded

STALLED = "jmllc.stalled"  # put in the scope of a request whose body has stopped arriving

NEVER_REFUSED_BYTES = 2**16  # a connection's buffers take as much
MODEST_BYTES = 2**22
MODEST_RESERVE = 2**26  # beyond the limit, for modest requests, so that large ones cannot crowd them out

SMALL_BYTES, SMALL_ROWS = 2**14, 32
MEDIUM_BYTES, MEDIUM_ROWS = 2**19, 512
MOST_LARGE = 8

REQUESTS_A_TURN = 32  # enough that batching pays
REFUSAL_SECONDS = 1  # or clients that retry at once would fill each turn with their refusals

Result = TypeVar("Result")


def prepare_heap() -> None:
    """Make glibc keep freed memory for the next small request, and make Arrow use the same heap."""
    # Once glibc has freed a block this large it keeps smaller ones, and spares each request its page faults.
    np.empty(2**24, np.uint8)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # or Arrow would keep a second heap


def trim_heap() -> None:
    """Give the memory that a very large request has freed back to the system. This needs glibc."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


class MemoryBudget:
    """Limits the bytes that requests hold between them: their bodies, their rows and their unread responses."""

    def __init__(self, limit: int, within: "MemoryBudget | None" = None) -> None:
        self.limit, self.within = limit, within
        self.taken = 0

    def take(self, size: int, held: int) -> None:
        """Reserve `size` more bytes for a request that already has `held`, or raise a 503 error.

        Only what other requests hold counts against it, so a request that is alone always fits.
        """
        if held + size > NEVER_REFUSED_BYTES:
            reserve = MODEST_RESERVE if held + size <= MODEST_BYTES else 0
            if self.taken - held >= self.limit + reserve:
                raise overloaded()
        if self.within:
            self.within.take(size, held)
        self.taken += size

    def release(self, size: int) -> None:
        """Give back bytes that `take` reserved."""
        if self.within:
            self.within.release(size)
        self.taken -= size


class WorkerPool:
    """Threads with a bounded queue, for work that would hold up the event loop.

    A job has a place only while it waits for a thread or runs, so a slow client never keeps one.
    """

    def __init__(self, capacity: int, width: int = 1, threads: Executor | None = None) -> None:
        self.capacity = capacity
        self.threads = threads or ThreadPoolExecutor(width)
        self.jobs = 0
        self._turns = asyncio.Semaphore(2 * width)  # enough that a thread finds its next job waiting

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Call `work` on a thread and return its result. Raise a 503 error if the pool is full."""
        if self.jobs >= self.capacity:
            raise overloaded()
        return await self.resume(work, *arguments)

    async def resume(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Call `work` on a thread even if the pool is full, as for a response that has already started."""
        self.jobs += 1
        try:
            async with self._turns:
                return await asyncio.get_running_loop().run_in_executor(self.threads, work, *arguments)
        finally:
            self.jobs -= 1


@cache
def _threads(kind: str, width: int) -> Executor:
    """Return the process's threads for one kind of work."""
    return ThreadPoolExecutor(width)


class WorkerPools:
    """One model's worker pool for each size and kind of work, so that requests queue only behind others like them.

    The pools of several models have their own queues for the same threads, and take turns however long any queue is.
    """

    def __init__(self, max_pending: int) -> None:
        def pool(kind: str, capacity: int, width: int = 1) -> WorkerPool:
            return WorkerPool(capacity, width, _threads(kind, width))

        few = min(MOST_LARGE, max_pending)
        self.small = pool("small", max_pending, 2)  # with two threads, one computes while the other waits for the GIL
        self.medium = pool("medium", max_pending, 2)
        self.large = pool("large", few)  # one thread, so only one large body is ever parsed at once
        self.explaining = pool("explaining", few)
        self.exporting = pool("exporting", few)
        self.describing = pool("describing", max_pending)


class TurnLimit:
    """Limits the requests to one model that start in each turn of the event loop.

    This keeps turns short however busy that model is, since a request to any other model needs several turns.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.waiting = 0
        self._places = asyncio.Semaphore(REQUESTS_A_TURN)

    async def take(self) -> None:
        """Wait for a place in a turn of the event loop. Raise a 503 error if too many requests are waiting."""
        if self.waiting >= self.capacity:
            await asyncio.sleep(REFUSAL_SECONDS)
            raise overloaded()
        self.waiting += 1
        try:
            await self._places.acquire()
        finally:
            self.waiting -= 1
        asyncio.get_running_loop().call_soon(self._places.release)


class DaemonThread(Executor):
    """Runs jobs in order on one thread, which lives only while there is work, so that idle models cost no threads.

    Unlike a ThreadPoolExecutor's threads, it cannot keep the process from ending when a database hangs.
    """

    def __init__(self) -> None:
        self._jobs = deque[tuple[Future[Any], Callable[[], Any]]]()  # the first is running
        self._lock = threading.Lock()

    def submit(self, work: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        future = Future[Result]()
        with self._lock:
            self._jobs.append((future, partial(work, *arguments, **keywords)))
            if len(self._jobs) == 1:
                threading.Thread(target=self._run, daemon=True).start()
        return future

    def _run(self) -> None:
        while True:
            future, work = self._jobs[0]
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
            with self._lock:
                self._jobs.popleft()
                if not self._jobs:
                    return
