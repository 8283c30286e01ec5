"""The processors and memory that this process may use, within a container's or a systemd unit's limits."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

CGROUP = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

Item = TypeVar("Item")
Result = TypeVar("Result")


def _cgroups(controller: str) -> list[Path]:
    """The folders whose limits bind this process: its own cgroup and every one above, in version 2 or version 1."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.is_file() else []
    folders = [CGROUP, CGROUP / controller]  # a container may see its own cgroup as the root
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            root, own = CGROUP / controller if controllers else CGROUP, Path(path.lstrip("/"))
            folders += [root / part for part in (own, *own.parents)]
    return list(dict.fromkeys(folders))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The positive numbers in these cgroup files; "max" and -1 mean no limit."""
    words = [
        word for name in names if os.access(folder / name, os.R_OK) for word in (folder / name).read_text().split()
    ]
    return [int(word) for word in words if word.isdigit()]


def processors() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                count = min(count, quota // period)
    return max(1, count)


def spare_memory(limit: int | None = None) -> int:
    """The bytes that this process can still take, if it may hold `limit` in all."""
    import psutil

    ceilings = [limit] if limit else []
    for folder in _cgroups("memory"):
        ceilings += _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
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


def byte_size(text: str | int) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", str(text).strip().lower())):
        raise ValueError("write a size such as 512MiB or 4GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))
