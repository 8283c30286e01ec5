"""Dask, as a `map`. Scheduling and the retry of a lost worker's tasks are left to it."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from jmllc.errors import InputError
from jmllc.problems import option, use

if TYPE_CHECKING:
    from jmllc.data.files.source import Map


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
            cures = "give them more memory", use("with a lower number", landmarks=None)
            raise InputError("one part killed several Dask workers.", *cures) from None
