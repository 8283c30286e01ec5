"""The processors and memory that this process may use, container limits included."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

CGROUP = Path("/sys/fs/cgroup")

Item = TypeVar("Item")
Result = TypeVar("Result")


def _cgroup_numbers(*names: str) -> list[int]:
    """The positive numbers in these cgroup files; "max" and -1 mean no limit."""
    words = [word for name in names if (CGROUP / name).is_file() for word in (CGROUP / name).read_text().split()]
    return [int(word) for word in words if word.isdigit()]


def processors() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match _cgroup_numbers("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period]:
            return max(1, min(visible, math.floor(quota / period)))
    return visible


def spare_memory(limit: int | None = None) -> int:
    """The bytes that this process can still take, if it may hold `limit` in all."""
    import psutil

    ceilings = _cgroup_numbers("memory.max", "memory/memory.limit_in_bytes") + ([limit] if limit else [])
    held = psutil.Process().memory_info().rss
    return int(max(0, min([psutil.virtual_memory().available, *(ceiling - held for ceiling in ceilings)])))


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Map in order, with only as many results waiting as there are threads."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work that has threads of its own. BLAS's would spin after each product, and take half their time."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """With a thread per processor, so that the element-wise steps between products use every core too."""
    with one_blas_thread():
        yield from in_threads(work, items, processors())
