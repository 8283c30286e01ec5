"""The models of a folder of stores, by name. Each is loaded when it is first used, and followed from then on."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

from jmllc.errors import StoreError
from jmllc.resources import spare_memory
from jmllc.server.follower import ModelMemory, Served
from jmllc.server.limits import WorkerPool, trim_heap
from jmllc.server.metrics import log
from jmllc.server.responses import RefusalError, unavailable
from jmllc.server.service import Service, Worker
from jmllc.store.versions import NAMING_RULE, Store, store_names

Result = TypeVar("Result")

LOADING_THREADS = 4  # a store whose disk hangs takes one
LOADING_SECONDS = 30  # that a request waits
LISTING = ""  # the key of the task that lists the folder; other tasks are keyed by their models' names


def unknown_model() -> RefusalError:
    """Return the 404 error for a name that none of the stores has."""
    return RefusalError(404, "unknown_model", "There is no such model. /models lists them.", ())


class Registry:
    """Loads, follows and unloads the models of a folder of stores.

    A name from a request is only ever looked up in the folder's listing.
    """

    def __init__(self, worker: Worker) -> None:
        """Raises StoreError if the folder cannot be listed."""
        assert worker.settings.stores
        self.worker, self.settings, self.folder = worker, worker.settings, worker.settings.stores
        limit = self.settings.model_memory
        self.memory = ModelMemory(spare_memory() // 2 // self.settings.workers if limit is None else limit)
        self.services: dict[str, Service] = {}  # those that have been asked for
        self._tasks: dict[str, asyncio.Task[Any]] = {}
        self._loading = WorkerPool(0, LOADING_THREADS)
        self._warn_once = cache(log.warning)
        self.names = self._listed()

    def _listed(self) -> set[str]:
        names, others = store_names(self.folder)
        for name in others:
            self._warn_once(f"A folder is not served. {NAMING_RULE}", folder=ascii(name)[1:-1])
        return set(names)

    def _task(self, name: str, work: Callable[[], Awaitable[Result]]) -> asyncio.Task[Result]:
        """Return the running task of this name, and start `work` as that task if there is none."""

        async def run() -> Result:
            try:
                return await work()
            finally:
                del self._tasks[name]

        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(run())
        return self._tasks[name]

    async def _list(self) -> None:
        try:
            self.names = await asyncio.to_thread(self._listed)
        except StoreError as error:
            self._warn_once("The stores that were last seen go on being served", cause=str(error))
        for name in self.services.keys() - self.names:
            self._forget(name)

    def _forget(self, name: str) -> None:
        self.services.pop(name).log.info("A store has gone")

    async def list_again(self) -> None:
        """Refresh the stores' names from the folder, and forget the stores that have gone."""
        await asyncio.shield(self._task(LISTING, self._list))

    async def service(self, name: str) -> Service:
        """Return the Service of the named store, without loading its model. Raise a 404 error if there is none."""
        if name not in self.names:
            await self.list_again()  # so that a store answers as soon as it is there
            if name not in self.names:
                raise unknown_model()
        if name not in self.services:
            self.services[name] = Service(self.worker, name, self.memory.load)
        return self.services[name]

    async def served(self, service: Service) -> Served | None:
        """Return a store's model, and load it if need be. Raise a 503 error if that fails or takes too long.

        Return None for a store that has no model yet but takes feedback, from which one can be trained.
        """
        if self.services.get(service.name) is not service:  # its folder went while the request waited
            raise unknown_model()
        service.last_used = time.monotonic()
        if served := service.follower.served:
            return served
        try:
            served = await asyncio.wait_for(asyncio.shield(self._checking(service)), LOADING_SECONDS)
        except TimeoutError:
            raise unavailable("model_loading", "The model is still loading.") from None
        if not served and service.follower.failure:
            raise unavailable("model_unavailable", "The model cannot be loaded. The service's log says why.")
        if not served and not service.feedback:
            raise unavailable("model_unavailable", "This store has no current model. Train or promote one.")
        return served

    def _checking(self, service: Service) -> asyncio.Task[Served | None]:
        return self._task(service.name, partial(self._check, service))

    async def _check(self, service: Service) -> Served | None:
        before = service.follower.served
        await self._loading.resume(service.follower.check)
        if before and not service.follower.served and self.services.get(service.name) is service:
            self._forget(service.name)  # its database may have gone with it
        elif service.follower.served is not before:
            self._make_room()
            self._loading.threads.submit(trim_heap)
        return service.follower.served

    def _make_room(self) -> None:
        """Unload the least recently used models until the rest fit. Requests that have one keep it until they end."""
        loaded = {service: model for service in self.services.values() if (model := service.follower.model)}
        for service in sorted(loaded, key=lambda service: service.last_used):
            if self.memory.taken_by(list(loaded.values())) <= self.memory.limit:
                return
            if service.name not in self._tasks:
                del loaded[service]
                service.follower.unload()
                service.log.info("Unloaded a model, to make room")

    async def follow(self) -> None:
        """Look for new stores and changed models at every reload interval, until cancelled."""
        while True:
            await asyncio.sleep(self.settings.reload_interval)
            await self.list_again()
            idle = [one for one in self.services.values() if _is_followed(one) and one.name not in self._tasks]
            due = await asyncio.to_thread(list, (one for one in idle if one.follower.is_due()))
            for service in filter(_is_followed, due):
                self._checking(service)

    def describe(self, name: str) -> dict[str, Any]:
        """Return the name, version and state of a store's model for GET /models, without loading it."""
        follower = self.services[name].follower if name in self.services else None
        version = None
        state = "broken"
        with suppress(StoreError):
            current = Store(self.folder / name).current()
            if not (follower and follower.failure):
                version = current or None
                state = "stored" if current else "empty"
        if follower and (model := follower.model):
            version, state = model.version, "loaded"
        return {"name": name, "model_version": version, "state": state}


def _is_followed(service: Service) -> bool:
    return bool(service.follower.served or service.follower.failure)
