"""The processors, the memory and the Dask cluster that a job may use."""

import gc
import os
import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController

from jmllc.errors import Hint, InputError, option, use

if TYPE_CHECKING:
    from jmllc.data.files import Map

CGROUP = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

Item = TypeVar("Item")
Result = TypeVar("Result")

RESERVED_MEMORY = 96 * 2**20  # BLAS buffers and the interpreter's own growth; up to half less for few rows

WORKING_ROOM = 2**25  # for what a step needs whatever its size


# Processors, threads and free memory, within a container's or a systemd unit's limits.


def _cgroups(controller: str) -> list[Path]:
    """Return the folders whose limits bind this process: its own cgroup and all above it, in version 1 or 2."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.is_file() else []
    folders = [CGROUP, CGROUP / controller]  # a container may see its own cgroup as the root
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            root = CGROUP / controller if controllers else CGROUP
            own = Path(path.lstrip("/"))
            folders += [root / part for part in (own, *own.parents)]
    return list(dict.fromkeys(folders))


def _numbers(folder: Path, *names: str) -> list[int]:
    """Return the numbers in these cgroup files, without "max" and -1, which mean no limit."""
    files = [folder / name for name in names if os.access(folder / name, os.R_OK)]
    return [int(word) for file in files for word in file.read_text().split() if word.isdigit()]


def processors() -> int:
    """Return how many processors this process may use, given its affinity and any CPU quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                count = min(count, quota // period)
    return max(1, count)


def spare_memory(limit: int | None = None) -> int:
    """Return the bytes that this process can still take, if it may hold `limit` in all."""
    import psutil

    ceilings = [limit] if limit else []
    for folder in _cgroups("memory"):
        ceilings += _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
    held = psutil.Process().memory_info().rss
    return int(max(0, min([psutil.virtual_memory().available, *(ceiling - held for ceiling in ceilings)])))


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yield `work(item)` for each item in order, from a thread pool that runs at most `threads` items ahead."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@lru_cache(1)
def _libraries(imported_modules: int) -> ThreadpoolController:
    """Find the libraries that have threads. That takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread in a `with` block, for work that has threads of its own.

    BLAS's threads would spin after each product, and take half the time of the others.
    """
    limit: AbstractContextManager[Any] = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
    return limit


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` in order from a thread per processor, so that element-wise steps use every core too."""
    with one_blas_thread():
        yield from in_threads(work, items, processors())


def byte_size(text: str | int) -> int:
    """Parse a size such as 512MiB or 4GB into bytes, or raise ValueError."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", str(text).strip().lower())
    if not match:
        raise ValueError("write a size such as 512MiB or 4GB.")
    number, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(float(number) * base**power)


# Checks that refuse a step which would not fit in memory, before it allocates anything.


def give_back(limit: int | None) -> None:
    """Make the allocators return freed memory to the system. Under a memory limit, collect garbage first."""
    import pyarrow as pa  # here, so that serving does not load it

    if limit:
        gc.collect()
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def room(limit: int | None) -> int:
    """Return the bytes that this process can still take, after giving back what it has freed."""
    give_back(limit)
    return spare_memory(limit)


def readable_bytes(count: float) -> str:
    """Format a number of bytes in MiB or GiB."""
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def shortage(step: str, needed: float, spare: float, *hints: Hint | str) -> InputError:
    """Return the error for a step that needs more bytes than are spare."""
    cause = f"{step} needs about {readable_bytes(needed)} more memory, but the limit leaves {readable_bytes(spare)}."
    return InputError(cause, *hints, use("to allow more", memory_limit=None))


def require_memory(step: str, needed: float, limit: int | None, *hints: Hint | str) -> None:
    """Raise InputError, with these hints, unless the bytes that a step needs fit within the limit."""
    spare = room(limit)
    if needed + WORKING_ROOM > spare:
        raise shortage(step, needed + WORKING_ROOM, spare, *hints)


# Dask, as a `map`. Scheduling and the retry of a lost worker's tasks are left to it.


def _itself(value: Any) -> Any:
    return value


def _call(work: Callable[[Any], Any], item: Any) -> Any:
    return work(item)


def cluster_map(client: Any, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Yield `work(item)` for each item from a Dask cluster, with only a few results waiting at a time.

    Results come in order, so that sums do not depend on timing.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # A task, not scattered data: it is sent once, and Dask can remake it if its worker dies.
        shared = client.submit(_itself, work, pure=False)
    running: deque[Any] = deque()
    for item in items:
        running.append(client.submit(_call, shared, item, pure=False))
        if len(running) > 2 * max(1, sum(client.nthreads().values())):
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@contextmanager
def cluster(address: str | None) -> Iterator["Map | None"]:
    """Connect to a Dask scheduler, or start one if the address is "local", and yield a `map` that runs on it.

    Without an address, yield None.
    """
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker, LocalCluster
    except ImportError:
        raise InputError(
            option("dask") + " needs the dask extra: install jmllc with `pip install '.[dask]'`."
        ) from None
    with ExitStack() as stack:
        target: Any = address
        if address == "local":
            target = stack.enter_context(LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None))
        try:
            client = stack.enter_context(Client(target, timeout=15))
            client.wait_for_workers(1, timeout=120)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the Dask scheduler at {address}: {error}") from None
        try:
            yield partial(cluster_map, client)
        except KilledWorker:
            hints = "give them more memory", use("with a lower number", landmarks=None)
            raise InputError("one part killed several Dask workers.", *hints) from None
