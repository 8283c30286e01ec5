"""The processors, the memory and the Dask cluster that a job may use."""

import gc
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from jmllc.errors import Hint, InputError, option, use

if TYPE_CHECKING:
    from jmllc.data.files import Map

CGROUP = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")

Item = TypeVar("Item")
Result = TypeVar("Result")

RESERVED_MEMORY = 96 * 2**20  # BLAS buffers and the interpreter's own growth; up to half less for few rows

WORKING_ROOM = 2**25  # for what a step needs whatever its size


# The processors and memory that this process may use, within a container's or a systemd unit's limits.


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


# Refuse a step that would not fit in the memory that a job may use, before it allocates anything.


def give_back(limit: int | None) -> None:
    """Have the allocators return what earlier steps have freed. Under a limit, a pass for cycles is worth its time."""
    import pyarrow as pa  # here, so that serving does not load it

    if limit:
        gc.collect()
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def room(limit: int | None) -> int:
    give_back(limit)
    return spare_memory(limit)


def readable_bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def shortage(step: str, needed: float, spare: float, *hints: Hint | str) -> InputError:
    cause = f"{step} needs about {readable_bytes(needed)} more memory, but the limit leaves {readable_bytes(spare)}."
    return InputError(cause, *hints, use("to allow more", memory_limit=None))


def require_memory(step: str, needed: float, limit: int | None, *hints: Hint | str) -> None:
    if needed + WORKING_ROOM > (spare := room(limit)):
        raise shortage(step, needed + WORKING_ROOM, spare, *hints)


# Dask, as a `map`. Scheduling and the retry of a lost worker's tasks are left to it.


def _itself(value: Any) -> Any:
    return value


def _call(work: Callable[[Any], Any], item: Any) -> Any:
    return work(item)


def cluster_map(client: Any, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order, so that sums do not depend on timing, with only a few of them waiting."""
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
